// The microkernel for quads of bytes, with a dot product.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/microkernel_byte_quads.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/gemm/microkernel-inl.h"

namespace keirin::engines::HWY_NAMESPACE {

template void multiply<ByteQuads>(const Product&);

}  // namespace keirin::engines::HWY_NAMESPACE
