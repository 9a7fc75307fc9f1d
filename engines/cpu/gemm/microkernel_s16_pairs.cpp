// The microkernel for pairs of 16-bit integers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/microkernel_s16_pairs.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/gemm/microkernel-inl.h"

namespace keirin::engines::HWY_NAMESPACE {

template void multiply<S16Pairs>(const Product&);

}  // namespace keirin::engines::HWY_NAMESPACE
