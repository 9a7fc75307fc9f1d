#include "engines/cuda/kernels/launch.cuh"
// After that:
#include "engines/cuda/kernels/bodies/elements.hpp"
