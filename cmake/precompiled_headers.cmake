# Most of a file's compile time goes on the same few headers, so targets share them precompiled.
# GCC takes such a header only with the options that it was made with, so these two, which the
# library needs, are given to all.
add_compile_options(-fPIC -pthread)

# precompile_headers(NAME [HEADER...]): a target to name in reuse_headers.
function(precompile_headers name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <any> <array> <atomic> <charconv> <chrono> <cmath> <filesystem> <functional> <map>
    <memory> <mutex> <numeric> <optional> <random> <ranges> <set> <span> <string> <unordered_map>
    <vector> <fmt/format.h> <fmt/ranges.h> ${ARGN})
endfunction()

# reuse_headers(NAME TARGET...)
function(reuse_headers name)
  foreach(target ${ARGN})
    target_precompile_headers(${target} REUSE_FROM ${name})
  endforeach()
endfunction()
