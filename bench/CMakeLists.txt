add_executable(kernels kernels.cpp)
target_link_libraries(kernels PRIVATE sfumato_library DNNL::dnnl)

add_library(kernel_times STATIC kernel_times.cpp)
target_link_libraries(kernel_times PUBLIC sfumato_library)
foreach(program time_abinet time_classifier)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE kernel_times)
endforeach()

add_executable(peak peak.cpp)
target_compile_options(peak PRIVATE -O2)
target_include_directories(peak PRIVATE .)
target_link_libraries(peak PRIVATE sfumato_library hwy::hwy)

add_custom_target(benchmarks DEPENDS kernels network_probe peak time_abinet time_classifier)
