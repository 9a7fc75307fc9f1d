#include "engines/cuda/kernels/launch.cuh"
// This include instantiates `launch`, so it must stay second.
#include "engines/cuda/kernels/bodies/rows.hpp"
