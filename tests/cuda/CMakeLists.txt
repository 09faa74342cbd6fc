add_library(mock_gpu OBJECT mock_driver.cpp mock_libraries.cpp ../unit/cuda_kernels/host_gpu.cpp)
target_include_directories(mock_gpu PUBLIC .. ../unit)
target_compile_options(mock_gpu PUBLIC -O0)
get_source_file_property(host_gpu_definitions ../unit/cuda_kernels/host_gpu.cpp DIRECTORY ..
                         COMPILE_DEFINITIONS)
target_compile_definitions(mock_gpu PRIVATE ${host_gpu_definitions})
target_link_libraries(mock_gpu PUBLIC sfumato_library)

# Apart from unit_tests, since it is what travels to a GPU.
add_executable(cuda_tests backend_test.cpp routines_test.cpp steps_test.cpp ../unit/ops/cases.cpp
                          ../unit/ops/model_cases.cpp ../unit/support/tensors.cpp)
target_link_libraries(cuda_tests PRIVATE mock_gpu GTest::gmock_main)
reuse_headers(test_headers cuda_tests)
add_test(NAME cuda_tests COMMAND cuda_tests --gtest_brief=1 --gtest_filter=-Slow*)

add_executable(cuda_survey survey.cpp)
target_link_libraries(cuda_survey PRIVATE mock_gpu)

add_executable(mock_sfumato mock_program.cpp $<TARGET_OBJECTS:sfumato>)
target_link_libraries(mock_sfumato PRIVATE mock_gpu $<TARGET_PROPERTY:sfumato,LINK_LIBRARIES>)
