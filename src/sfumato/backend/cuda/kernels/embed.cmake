# Puts the text of device/ into the library, for NVRTC to compile when the program runs.

file(GLOB device_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/device/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_files})
set(device_rows "")
foreach(path ${device_files})
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND device_rows "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/device_files.cpp.in device_files.cpp @ONLY)
target_sources(sfumato_library PRIVATE ${PROJECT_BINARY_DIR}/device_files.cpp)
