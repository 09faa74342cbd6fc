cmake_minimum_required(VERSION 3.25)
project(sfumato VERSION 0.1.0 LANGUAGES CXX)

option(SFUMATO_TESTS "Build the tests, benchmarks and examples" ON)
option(SFUMATO_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(SFUMATO_THREAD_SANITIZE "Build with the thread sanitizer" OFF)
set(SFUMATO_PYTHON "" CACHE FILEPATH "The Python to build the package for, if any")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Only the kernels' speed matters to users, and -O1 builds the rest in much less time.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(SFUMATO_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  add_compile_options(-Wno-maybe-uninitialized)  # The sanitizers make GCC raise false alarms.
  add_link_options(-fsanitize=address,undefined)
elseif(SFUMATO_THREAD_SANITIZE)
  # Every file: the linker keeps one copy of an inline function, and its atomics must be seen.
  add_compile_options(-fsanitize=thread -O0 -Wno-tsan)
  add_link_options(-fsanitize=thread)
endif()

find_package(TBB CONFIG REQUIRED)
find_package(dnnl 3 CONFIG REQUIRED)
find_package(hwy 1.2 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(vips REQUIRED IMPORTED_TARGET vips)
find_path(HTTPLIB_FOLDER httplib.h REQUIRED)  # Its CMake package would turn on TLS and zstd.
find_library(LMDB_LIBRARY lmdb REQUIRED)  # conda-forge's build has no pkg-config file.

include(cmake/precompiled_headers.cmake)
precompile_headers(common_headers)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/sfumato/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/sfumato/backend/cpu/*.cpp)
# Every eager op passes through these.
file(GLOB eager_sources src/sfumato/core/*.cpp)
list(FILTER eager_sources INCLUDE REGEX "/(buffer|dtype|eager|layout|op|shape|tensor)\\.cpp$")
set_source_files_properties(${kernel_sources} ${eager_sources} src/sfumato/ops/views.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;-fopenmp-simd"
                                       SKIP_PRECOMPILE_HEADERS ON)
include(cmake/instruction_sets.cmake)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_DEFINITIONS ${instruction_sets})
set_source_files_properties(src/sfumato/core/version.cpp
                            PROPERTIES COMPILE_DEFINITIONS SFUMATO_VERSION="${PROJECT_VERSION}")
add_library(sfumato_library STATIC ${library_sources})
set_target_properties(sfumato_library PROPERTIES OUTPUT_NAME sfumato)
target_include_directories(sfumato_library PUBLIC src)
target_link_libraries(sfumato_library
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE TBB::tbb DNNL::dnnl hwy::hwy CURL::libcurl ICU::uc OpenSSL::Crypto
          ${LMDB_LIBRARY} PkgConfig::vips ZLIB::ZLIB)
include(src/sfumato/backend/cuda/kernels/embed.cmake)

# Only a job of several processes loads this, from beside the program. Nothing else needs MPI.
pkg_check_modules(mpi IMPORTED_TARGET ompi-c)
if(mpi_FOUND)
  add_library(sfumato_mpi MODULE src/mpi/transport.cpp)
  set_target_properties(sfumato_mpi PROPERTIES PREFIX "" OUTPUT_NAME sfumato-mpi
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  target_include_directories(sfumato_mpi PRIVATE src)
  target_compile_definitions(sfumato_mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(sfumato_mpi PRIVATE PkgConfig::mpi)
  add_dependencies(sfumato_library sfumato_mpi)
endif()

file(GLOB program_sources CONFIGURE_DEPENDS apps/cli/*.cpp apps/server/*.cpp)
add_executable(sfumato ${program_sources})
target_include_directories(sfumato SYSTEM PRIVATE ${HTTPLIB_FOLDER})
target_link_libraries(sfumato PRIVATE sfumato_library CLI11::CLI11 OpenSSL::Crypto)
reuse_headers(common_headers sfumato_library sfumato)
add_subdirectory(apps/web)

# Programs look for the starter model and the vocabularies in ../share, from their own folder.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/sfumato)
foreach(asset starter vocabularies)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/assets/${asset} ${PROJECT_BINARY_DIR}/share/sfumato/${asset}
       SYMBOLIC)
endforeach()

if(SKBUILD OR EXISTS "${SFUMATO_PYTHON}")
  add_subdirectory(python)
endif()

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(SFUMATO_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
