find_package(GTest CONFIG REQUIRED)

precompile_headers(test_headers <gmock/gmock.h>)
target_compile_options(test_headers PRIVATE -O0)
target_link_libraries(test_headers PRIVATE GTest::gmock_main)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${test_sources})
target_include_directories(unit_tests PRIVATE unit)
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE sfumato_library hwy::hwy GTest::gmock_main)
reuse_headers(test_headers unit_tests)
set_source_files_properties(unit/cuda_kernels/host_gpu.cpp PROPERTIES COMPILE_DEFINITIONS
  "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";HOST_SHIM=\"${CMAKE_CURRENT_SOURCE_DIR}/unit/cuda_kernels/shim\"")

# Suites named Slow* are left to `./run test slow`.
add_test(NAME unit_tests COMMAND unit_tests --gtest_brief=1 --gtest_filter=-Slow*
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Small programs through which the Python tests reach the library.
file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.cpp)
foreach(source ${tool_sources})
  get_filename_component(tool ${source} NAME_WE)
  add_executable(${tool} ${source})
  target_link_libraries(${tool} PRIVATE sfumato_library)
  reuse_headers(common_headers ${tool})
endforeach()

add_subdirectory(cuda)

# `./run fuzz` builds and runs the fuzzers. Compiling them here keeps them in step with the library.
file(GLOB fuzzer_sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzzers OBJECT ${fuzzer_sources})
target_link_libraries(fuzzers PRIVATE sfumato_library)
reuse_headers(common_headers fuzzers)
