# The components `program` and `development`. `./run install` adds the libraries that they need.

install(TARGETS sfumato DESTINATION bin COMPONENT program)
if(TARGET sfumato_mpi)
  install(TARGETS sfumato_mpi DESTINATION bin COMPONENT program)
endif()
install(DIRECTORY assets/ DESTINATION share/sfumato COMPONENT program)
install(FILES LICENSE README.md DESTINATION share/doc/sfumato COMPONENT program)
install(DIRECTORY docs DESTINATION share/doc/sfumato COMPONENT program)

function(install_completion shell folder name)
  set(file ${PROJECT_BINARY_DIR}/completion/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/completion)
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:sfumato>]] completion ${shell}
                                OUTPUT_FILE [[${file}]] COMMAND_ERROR_IS_FATAL ANY)"
          COMPONENT program)
  install(FILES ${file} DESTINATION share/${folder} COMPONENT program)
endfunction()
install_completion(bash bash-completion/completions sfumato)
install_completion(zsh zsh/site-functions _sfumato)
install_completion(fish fish/vendor_completions.d sfumato.fish)

# The files that the library links with, so that its users need no package of theirs.
get_target_property(dependencies sfumato_library LINK_LIBRARIES)
foreach(dependency ${dependencies})
  if(TARGET ${dependency})
    get_target_property(type ${dependency} TYPE)
    if(type STREQUAL INTERFACE_LIBRARY)
      set(dependency $<TARGET_PROPERTY:${dependency},INTERFACE_LINK_LIBRARIES>)
    else()
      set(dependency $<TARGET_LINKER_FILE:${dependency}>)
    endif()
  endif()
  list(APPEND linked_files ${dependency})
endforeach()

set(package ${PROJECT_BINARY_DIR}/cmake)
configure_file(cmake/sfumato-config.cmake.in ${package}/sfumato-config.cmake.in @ONLY)
file(GENERATE OUTPUT ${package}/sfumato-config.cmake INPUT ${package}/sfumato-config.cmake.in)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${package}/sfumato-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)

install(TARGETS sfumato_library DESTINATION lib COMPONENT development)
install(DIRECTORY src/sfumato DESTINATION include COMPONENT development FILES_MATCHING PATTERN *.h)
install(FILES ${package}/sfumato-config.cmake ${package}/sfumato-config-version.cmake
        DESTINATION lib/cmake/sfumato COMPONENT development)
