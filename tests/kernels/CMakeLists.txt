# The GPU kernels' own source, compiled for the host. It needs no part of CUDA.
add_library(host_gpu OBJECT host_gpu.cpp)
target_link_libraries(host_gpu PUBLIC keirin_kernel_engines)
target_compile_options(host_gpu PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
