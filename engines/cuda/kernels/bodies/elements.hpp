// The bodies of maps and image filters. Include it after a definition of `launch`, which it
// instantiates.
#pragma once

#include "engines/cuda/kernels/device/images.hpp"
#include "engines/cuda/kernels/device/pointwise.hpp"
#include "engines/cuda/kernels/launch.hpp"

namespace keirin::cuda_plugin::kernels {

template void launch(const VectorMap&, std::int64_t, void*);
template void launch(const Transposition&, std::int64_t, void*);
template void launch(const ScalarMap&, std::int64_t, void*);

template void launch(const ImageFilter<PoolAxis>&, std::int64_t, void*);
template void launch(const ImageFilter<PoolGradientAxis>&, std::int64_t, void*);
template void launch(const ImageFilter<ResampleAxis>&, std::int64_t, void*);
template void launch(const ImageFilter<ResampleGradientAxis>&, std::int64_t, void*);

}  // namespace keirin::cuda_plugin::kernels
