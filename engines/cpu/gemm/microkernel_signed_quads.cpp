// The microkernel for quads of signed bytes, which only the portable target has.
#include <hwy/highway.h>

#include "engines/cpu/gemm/microkernel-inl.h"

namespace keirin::engines::HWY_NAMESPACE {

#if HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3
template void multiply<SignedQuads>(const Product&);
#endif

}  // namespace keirin::engines::HWY_NAMESPACE
