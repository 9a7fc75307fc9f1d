// The microkernel for pairs of bf16.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/microkernel_bf16_pairs.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/gemm/microkernel-inl.h"

namespace keirin::engines::HWY_NAMESPACE {

#if HWY_TARGET != HWY_AVX2
template void multiply<WidenedPairs>(const Product&);
#endif
#if HWY_TARGET == HWY_AVX3
template void multiply<Bf16Pairs>(const Product&);
#endif

}  // namespace keirin::engines::HWY_NAMESPACE
