# The plugin links only the CUDA runtime, statically, so it loads where there is no driver. It
# opens cuDNN and cuBLASLt itself.
file(GLOB sources CONFIGURE_DEPENDS *.cpp cudnn/*.cpp cublaslt/*.cpp)
add_library(keirin_cuda_objects OBJECT ${sources})
target_include_directories(keirin_cuda_objects PUBLIC "${PROJECT_SOURCE_DIR}")
target_include_directories(keirin_cuda_objects SYSTEM PUBLIC "${KEIRIN_CUDNN_HEADERS}"
                                                             ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(keirin_cuda_objects PUBLIC keirin fmt::fmt ${CMAKE_DL_LIBS}
                                          PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(keirin_cuda_objects
                           PUBLIC KEIRIN_STUB_DRIVER="${CUDA_cuda_driver_LIBRARY}")
# It describes work and does none, so it gains nothing from more.
target_compile_options(keirin_cuda_objects PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_precompile_headers(keirin_cuda_objects PRIVATE ${precompiled_headers})

add_library(keirin_cuda MODULE)
target_link_libraries(keirin_cuda PRIVATE keirin_cuda_objects CUDA::cudart_static)
