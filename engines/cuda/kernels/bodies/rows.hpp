// The bodies of reductions, softmax and the norms. Include it after a definition of `launch`, which
// it instantiates.
#pragma once

#include "engines/cuda/kernels/device/rows.hpp"
#include "engines/cuda/kernels/launch.hpp"

namespace keirin::cuda_plugin::kernels {

template void launch(const Accumulate<Total>&, std::int64_t, void*);
template void launch(const Merge<Total, Quotient>&, std::int64_t, void*);
template void launch(const Accumulate<WideProduct>&, std::int64_t, void*);
template void launch(const Merge<WideProduct, Quotient>&, std::int64_t, void*);

template void launch(const Rows<SoftmaxRule>&, std::int64_t, void*);
template void launch(const Accumulate<Exponentials>&, std::int64_t, void*);
template void launch(const Merge<Exponentials, Summary<SoftmaxRule>>&, std::int64_t, void*);
template void launch(const Rescale<SoftmaxRule>&, std::int64_t, void*);

template void launch(const Rows<NormRule>&, std::int64_t, void*);
template void launch(const Accumulate<Moments>&, std::int64_t, void*);
template void launch(const Merge<Moments, Summary<NormRule>>&, std::int64_t, void*);
template void launch(const Rescale<NormRule>&, std::int64_t, void*);

}  // namespace keirin::cuda_plugin::kernels
