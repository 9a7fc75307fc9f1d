#include "engines/cpu/indexing/row_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/indexing/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

template <Function function, class V>
HWY_INLINE V combined(V total, V update) {
  if constexpr (function == Function::add) {
    return total + update;
  } else if constexpr (function == Function::mul) {
    return total * update;
  } else if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return function == Function::min ? minimum(total, update) : maximum(total, update);
  } else {
    return function == Function::min ? hn::Min(total, update) : hn::Max(total, update);
  }
}

template <class T, Function function>
void combine_rows(void* result, const void* updates, std::span<const RowMove> moves,
                  std::int64_t columns) {
  constexpr hn::ScalableTag<T> tag;
  constexpr std::int64_t width = hn::MaxLanes(tag);
  for (const RowMove move : moves) {
    T* to = static_cast<T*>(result) + move.to;
    const T* from = static_cast<const T*>(updates) + move.from;
    std::int64_t left = columns;
    for (; left >= width; left -= width, to += width, from += width) {
      hn::StoreU(combined<function>(hn::LoadU(tag, to), hn::LoadU(tag, from)), tag, to);
    }
    if (left == 0) continue;
    const auto last = combined<function>(hn::LoadN(tag, to, left), hn::LoadN(tag, from, left));
    store_first(last, tag, to, left);
  }
}

template <class T>
RowKernel kernel_in(Function function) {
  if (function == Function::add) return combine_rows<T, Function::add>;
  if (function == Function::mul) return combine_rows<T, Function::mul>;
  return function == Function::min ? combine_rows<T, Function::min>
                                   : combine_rows<T, Function::max>;
}

RowKernel kernel_for(Function function, Type type) {
  if (type == f32) return kernel_in<float>(function);
  if (type == f64) return kernel_in<double>(function);
  if (type == s64) return kernel_in<std::int64_t>(function);
  if (type == s32) return kernel_in<std::int32_t>(function);
  if (type == s16) return kernel_in<std::int16_t>(function);
  if (type == u64) return kernel_in<std::uint64_t>(function);
  if (type == u32) return kernel_in<std::uint32_t>(function);
  if (type == u16) return kernel_in<std::uint16_t>(function);
  return type == s8 ? kernel_in<std::int8_t>(function) : kernel_in<std::uint8_t>(function);
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

RowKernel row_kernel(Function function, Type type, InstructionSet set) {
  return KEIRIN_DISPATCH(set, kernel_for)(function, type);
}

}  // namespace keirin::engines
#endif
