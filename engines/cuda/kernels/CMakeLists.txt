# The engines, which choose kernels and their geometry. They need no part of CUDA: whatever links
# them supplies `launch`, for a GPU here and for the host in the tests.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(keirin_kernel_engines STATIC ${sources})
target_include_directories(keirin_kernel_engines PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(keirin_kernel_engines PUBLIC keirin)
# They describe work and do none, so they gain nothing from more.
target_compile_options(keirin_kernel_engines PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
# Their files share long headers, so they are compiled as one, unless clang-tidy is to read each.
if(NOT KEIRIN_CHECK STREQUAL "lint")
  set_target_properties(keirin_kernel_engines PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

set(oldest 0)
if(TARGET keirin_cuda)
  file(GLOB bodies CONFIGURE_DEPENDS bodies/*.cu)
  add_library(keirin_cuda_kernels OBJECT ${bodies})
  target_link_libraries(keirin_cuda_kernels PUBLIC keirin_kernel_engines)
  set_target_properties(keirin_cuda_kernels PROPERTIES
                        CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
  target_compile_options(keirin_cuda_kernels PRIVATE -std=c++20 --expt-relaxed-constexpr)
  # One PTX, for the oldest GPU, is assembled for all: making it is a third of the time. A word
  # such as `native` is left to CMake.
  string(REGEX MATCHALL "[0-9]+" architectures "${CMAKE_CUDA_ARCHITECTURES}")
  if(architectures)
    list(SORT architectures COMPARE NATURAL)
    list(GET architectures 0 oldest)
    list(TRANSFORM architectures PREPEND sm_)
    list(JOIN architectures "," machines)
    set_target_properties(keirin_cuda_kernels PROPERTIES CUDA_ARCHITECTURES OFF)
    target_compile_options(keirin_cuda_kernels PRIVATE "-arch=compute_${oldest}"
                                                       "-code=${machines},compute_${oldest}")
  elseif(CMAKE_CUDA_ARCHITECTURES STREQUAL "native")
    string(REGEX MATCHALL "[0-9]+" architectures "${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
    list(SORT architectures COMPARE NATURAL)
    list(GET architectures 0 oldest)
  endif()
  target_link_libraries(keirin_cuda PRIVATE keirin_cuda_kernels)
endif()
target_compile_definitions(keirin_kernel_engines PRIVATE KEIRIN_OLDEST_GPU=${oldest})
