# Adds the CUDA plugin if the toolkit is here. The top folder includes this, since a language must
# be enabled above every target that uses it.
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No CUDA plugin: nvcc was not found")
  return()
endif()
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The GPUs that our kernels are compiled for")
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
find_path(KEIRIN_CUDNN_HEADERS cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS}
          DOC "The folder of cuDNN 9's headers")
if(NOT KEIRIN_CUDNN_HEADERS)
  message(STATUS "No CUDA plugin: cudnn_graph.h was not found; set KEIRIN_CUDNN_HEADERS")
  return()
endif()
add_subdirectory(engines/cuda)
