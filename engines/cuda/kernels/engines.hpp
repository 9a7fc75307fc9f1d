// Keirin's own GPU kernels, as engines.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::cuda_plugin {

/// Listing and building their candidates makes no call to CUDA.
std::vector<Engine> kernel_engines();

}  // namespace keirin::cuda_plugin
