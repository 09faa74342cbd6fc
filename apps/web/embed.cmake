# cmake -DFILES=... -DOUTPUT=... -P embed.cmake: writes the definition of web::files().
set(rows "")
foreach(file ${FILES})
  get_filename_component(name ${file} NAME)
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND rows "    {\"${name}\", \"${bytes}\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"web_files.h\"

using namespace std::string_view_literals;

constexpr sfumato::web::File kFiles[] = {
${rows}};

std::span<const sfumato::web::File> sfumato::web::files() { return kFiles; }
")
