// Keirin's own GPU kernels, as engines.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cuda/kernels/bad_index.hpp"

namespace keirin::cuda_plugin {

/// An older GPU can run neither our kernels nor a vendor's config that needs a `Pass`.
Need built_for_the_gpu();

/// Listing and building their candidates makes no call to CUDA.
std::vector<Engine> kernel_engines(const BadIndex& bad_index = BadIndex());

}  // namespace keirin::cuda_plugin
