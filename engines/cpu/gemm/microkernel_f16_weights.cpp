// The microkernel for floats by weights of f16.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/microkernel_f16_weights.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/gemm/microkernel-inl.h"

namespace keirin::engines::HWY_NAMESPACE {

template void multiply<Widening<hwy::float16_t>>(const Product&);

}  // namespace keirin::engines::HWY_NAMESPACE
