# The page's files go into the program as they are: nothing bundles them, so no Node is needed.
file(GLOB_RECURSE files CONFIGURE_DEPENDS *.html *.css *.js *.svg *.woff2)
set(source ${CMAKE_CURRENT_BINARY_DIR}/web_files.cpp)
add_custom_command(
  OUTPUT ${source}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=${source}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${files} embed.cmake
  VERBATIM)
add_library(web_files OBJECT ${source})
target_include_directories(web_files PUBLIC .)
target_link_libraries(sfumato PRIVATE web_files)
