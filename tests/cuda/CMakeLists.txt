# cuda_tests plans against the real cuDNN, and runs on a GPU if there is one. Here it also runs on
# the mock GPUs, as do the conformance tests and the command line.
target_sources(cuda_tests PRIVATE "${PROJECT_SOURCE_DIR}/engines/cuda/cudnn/errata.cpp")
target_compile_definitions(cuda_tests PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
                           "$<TARGET_PROPERTY:keirin_kernel_engines,COMPILE_DEFINITIONS>")
add_executable(cuda_benchmark benchmark.cpp)
target_link_libraries(cuda_benchmark PRIVATE keirin fmt::fmt CUDA::cudart)
target_include_directories(cuda_benchmark PRIVATE "${PROJECT_SOURCE_DIR}")
add_dependencies(cuda_tests keirin_cuda)
add_dependencies(cuda_benchmark keirin_cuda)
set(output "${PROJECT_BINARY_DIR}/tests")
set_target_properties(cuda_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${output}")

get_filename_component(cudnn_folder "${KEIRIN_CUDNN_HEADERS}" DIRECTORY)
find_library(KEIRIN_CUDNN_FILE NAMES libcudnn.so.9 HINTS "${cudnn_folder}/lib" ${CUDAToolkit_LIBRARY_DIR})
if(NOT KEIRIN_CUDNN_FILE OR NOT TARGET CUDA::cublasLt)
  message(STATUS "No tests on the mock GPUs: libcudnn.so.9 or libcublasLt was not found")
  return()
endif()

add_library(mock_gpu SHARED mock/runtime.cpp)
target_link_libraries(mock_gpu PRIVATE keirin_cuda_objects host_gpu)
add_library(mock_libraries MODULE mock/cublaslt.cpp mock/cudnn.cpp mock/cudnn_graph.cpp)
target_include_directories(mock_libraries PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(mock_libraries SYSTEM PRIVATE "${KEIRIN_CUDNN_HEADERS}")
# Whatever it lacks is found in the real libraries behind it.
target_link_options(mock_libraries PRIVATE LINKER:--no-as-needed)
target_link_libraries(mock_libraries PRIVATE mock_gpu keirin "${KEIRIN_CUDNN_FILE}" CUDA::cublasLt)
target_compile_options(mock_gpu PRIVATE -O0)
target_compile_options(mock_libraries PRIVATE -O1)
set_target_properties(mock_gpu mock_libraries PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${output}"
                                                         CXX_VISIBILITY_PRESET default)

set(on_mock "${CMAKE_COMMAND}" -E env "LD_PRELOAD=$<TARGET_FILE:mock_gpu>"
            "KEIRIN_CUDNN_LIBRARY=$<TARGET_FILE:mock_libraries>"
            "KEIRIN_CUBLASLT_LIBRARY=$<TARGET_FILE:mock_libraries>")
add_test(NAME cuda_on_mock COMMAND ${on_mock} KEIRIN_TEST_GPU=cuda $<TARGET_FILE:cuda_tests> --gtest_filter=OnAGpu*)
add_test(NAME conformance_on_mock COMMAND ${on_mock} KEIRIN_TEST_GPU=cuda.cu KEIRIN_TEST_COUNT=4
                                          $<TARGET_FILE:conformance_tests> --gtest_filter=*EveryCandidate*)
add_test(NAME conformance_sees_a_vendor_that_builds_nothing
         COMMAND ${on_mock} MOCK_CUDNN_BUILDS_NOTHING=1 KEIRIN_TEST_GPU=cuda.cudnn KEIRIN_TEST_COUNT=4
                 $<TARGET_FILE:conformance_tests> --gtest_filter=*EveryCandidate*conv*)
set_tests_properties(conformance_sees_a_vendor_that_builds_nothing PROPERTIES
                     PASS_REGULAR_EXPRESSION "no candidate builds of cuda.cudnn")
if(TARGET keirin_python)
  add_test(NAME python_on_mock COMMAND ${on_mock} "PYTHONPATH=${PROJECT_BINARY_DIR}/python"
           $<TARGET_FILE:Python::Interpreter> -m pytest --quiet "${CMAKE_CURRENT_SOURCE_DIR}/test_streams.py")
endif()
add_test(NAME cuda_missing_parts
         COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/missing_parts.sh" $<TARGET_FILE:keirin_cli>
                 $<TARGET_SONAME_FILE:keirin> $<TARGET_FILE:mock_gpu> $<TARGET_FILE:mock_libraries>)
