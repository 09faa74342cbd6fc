# The engine and the tests of its ops alone, which scripts/aarch64.sh cross-compiles.
cmake_minimum_required(VERSION 3.25)
project(sfumato_ops LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/instruction_sets.cmake)

set(folders core ops autodiff compiler backend/reference)
list(TRANSFORM folders REPLACE ".+" ${root}/src/sfumato/\\0/*.cpp)
file(GLOB_RECURSE engine CONFIGURE_DEPENDS ${folders})
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${root}/src/sfumato/backend/cpu/*.cpp)
file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/unit/ops/*.cpp ${root}/tests/unit/support/tensors.cpp)
list(FILTER engine EXCLUDE REGEX /version.cpp$)
list(FILTER kernels EXCLUDE REGEX /onednn_conv.cpp$)
list(FILTER tests EXCLUDE REGEX /huge_tensor_test.cpp$)
set_source_files_properties(${engine} PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "-O2;-fopenmp-simd"
                                                  COMPILE_DEFINITIONS ${instruction_sets})

# There is no oneDNN to link with, so the convolutions that it would take go to the reference.
file(CONFIGURE OUTPUT no_onednn.cpp CONTENT [[
#include "sfumato/backend/cpu/kernels.h"
const sfumato::cpu::KernelFamily sfumato::cpu::kOneDnnConv{[](const Node&) { return false; }};
]])
set_property(SOURCE ${root}/src/sfumato/backend/cpu/cpu.cpp APPEND
             PROPERTY COMPILE_OPTIONS -idirafter$ENV{CMAKE_PREFIX_PATH}/include)  # For its header.

add_executable(op_tests ${engine} ${kernels} ${tests} ${PROJECT_BINARY_DIR}/no_onednn.cpp)
target_compile_options(op_tests PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_include_directories(op_tests PRIVATE ${root}/src ${root}/tests/unit)
target_link_libraries(op_tests PRIVATE gmock_main gmock gtest hwy fmt tbb)
