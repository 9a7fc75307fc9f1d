#pragma once

#include <keirin/engine.hpp>

#include "engines/cuda/profile.hpp"

namespace keirin::cuda_plugin::cublaslt {

/// `cuda.cublaslt`, for one GPU. If that is at hand, it must be current.
Engine engine(const DeviceProfile& gpu);

}  // namespace keirin::cuda_plugin::cublaslt
