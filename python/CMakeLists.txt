if(SFUMATO_PYTHON)
  set(Python_EXECUTABLE ${SFUMATO_PYTHON})
endif()
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module
                                             Development.SABIModule)
# Only nanobind is taken from Python's prefix, whose other libraries may be other builds of ours.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_folder
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(nanobind_DIR ${nanobind_folder} CACHE PATH "" FORCE)
find_package(nanobind 2.12 CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_core PRIVATE sfumato_library)

# build/python/sfumato is the whole package: the module, its stub, and links to the sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/sfumato)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                       INSTALL_RPATH_USE_LINK_PATH ON)
nanobind_add_stub(python_package MODULE sfumato._core OUTPUT ${package}/_core.pyi
                  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core
                  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt)
file(MAKE_DIRECTORY ${package})
file(REMOVE ${package}/_core.${Python_SOABI}.so)  # Python would prefer one left by an older build.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sfumato sfumato/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sfumato/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/assets ${package}/assets SYMBOLIC)

if(TARGET sfumato_mpi)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sfumato-mpi.so ${package}/sfumato-mpi.so SYMBOLIC)
endif()

if(SKBUILD)
  install(TARGETS _core DESTINATION sfumato)
  install(FILES ${package}/_core.pyi DESTINATION sfumato)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/assets DESTINATION sfumato)
  if(TARGET sfumato_mpi)
    install(TARGETS sfumato_mpi DESTINATION sfumato)
  endif()
endif()
