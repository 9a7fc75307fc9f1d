// The bodies of contractions and attention. Include it after a definition of `launch`, which it
// instantiates.
#pragma once

#include "engines/cuda/kernels/device/attention.hpp"
#include "engines/cuda/kernels/launch.hpp"

namespace keirin::cuda_plugin::kernels {

template void launch(const Contraction&, std::int64_t, void*);
template void launch(const Attend&, std::int64_t, void*);
template void launch(const ScoreGradients&, std::int64_t, void*);

}  // namespace keirin::cuda_plugin::kernels
