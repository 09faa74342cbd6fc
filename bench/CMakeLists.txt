add_executable(kernels kernels.cpp)
target_link_libraries(kernels PRIVATE sfumato_library DNNL::dnnl)

add_library(kernel_times STATIC kernel_times.cpp)
target_link_libraries(kernel_times PUBLIC sfumato_library)
foreach(program profile time_abinet time_classifier)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE kernel_times)
endforeach()

add_custom_target(benchmarks DEPENDS kernels profile time_abinet time_classifier)
