// The microkernel for pairs of 16-bit integers, of which the right ones are held as bytes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/microkernel_s8_pairs.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/gemm/microkernel-inl.h"

namespace keirin::engines::HWY_NAMESPACE {

template void multiply<S8Pairs>(const Product&);

}  // namespace keirin::engines::HWY_NAMESPACE
