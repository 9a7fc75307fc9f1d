// The microkernel for quads of bytes, without a dot product.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/microkernel_corrected_quads.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/gemm/microkernel-inl.h"

namespace keirin::engines::HWY_NAMESPACE {

template void multiply<CorrectedQuads>(const Product&);

}  // namespace keirin::engines::HWY_NAMESPACE
