#include "engines/cpu/sequences/scan_kernels.hpp"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/sequences/scan_kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

template <class T>
constexpr std::int64_t floats_in = sizeof(T) / 4;

template <bool is_product, class T>
HWY_INLINE T combined(T total, T value) {
  if constexpr (is_product) return total * value;
  return total + value;
}

/// Calls `step(from, to)` for each step of a line in its turn. The pitches are between its steps.
HWY_INLINE void for_each_step(const ScanCall& call, ConstBlock from, Block to, const auto& step) {
  const std::int64_t steps = call.steps;
  if (call.reverse) {
    from = {from.row(steps - 1), -from.pitch};
    to = {to.row(steps - 1), -to.pitch};
  }
#pragma GCC unroll 4
  for (std::int64_t index = 0; index < steps; ++index) step(from.row(index), to.row(index));
}

/// Takes one line, or a vector of lines, from its total so far to the end of the block.
template <bool is_product>
HWY_INLINE void scan_line(const ScanCall& call, ConstBlock from, Block to, float* kept,
                          const auto& load, const auto& store) {
  auto total = load(kept);
  if (call.exclusive) {
    for_each_step(call, from, to, [&](const float* x, float* result) KEIRIN_VECTOR_LAMBDA {
      const auto before = total;
      total = combined<is_product>(total, load(x));
      store(before, result);
    });
  } else {
    for_each_step(call, from, to, [&](const float* x, float* result) KEIRIN_VECTOR_LAMBDA {
      total = combined<is_product>(total, load(x));
      store(total, result);
    });
  }
  store(total, kept);
}

template <class T, bool is_product>
void along_rows(const ScanCall& call) {
  const auto load = [](const float* from) KEIRIN_VECTOR_LAMBDA {
    T value;
    std::memcpy(&value, from, sizeof(T));
    return value;
  };
  const auto store = [](T value, float* to)
                         KEIRIN_VECTOR_LAMBDA { std::memcpy(to, &value, sizeof(T)); };
  for (std::int64_t line = 0; line < call.lines; ++line) {
    scan_line<is_product>(call, {call.from.row(line), floats_in<T>},
                          {call.to.row(line), floats_in<T>}, call.totals + line * floats_in<T>,
                          load, store);
  }
}

template <class T, bool is_product>
void down_columns(const ScanCall& call) {
  const auto scan_vector = [&](std::int64_t at, auto part) KEIRIN_VECTOR_LAMBDA {
    const auto load = [&](const float* from) KEIRIN_VECTOR_LAMBDA {
      return hn::BitCast(hn::ScalableTag<T>(), part.load(from));
    };
    const auto store = [&](auto values, float* to)
                           KEIRIN_VECTOR_LAMBDA { part.store(hn::BitCast(floats, values), to); };
    scan_line<is_product>(call, {call.from.data + at, call.from.pitch},
                          {call.to.data + at, call.to.pitch}, call.totals + at, load, store);
  };
  for_each_vector(call.lines * floats_in<T>, scan_vector);
}

template <class T>
ScanKernels kernels_of(ReduceMode mode) {
  if (mode == ReduceMode::product) return {along_rows<T, true>, down_columns<T, true>};
  return {along_rows<T, false>, down_columns<T, false>};
}

ScanKernels kernels_for(ReduceMode mode, Lanes kind) {
  // Both are unsigned here, so that they wrap.
  if (kind == Lanes::s64 || kind == Lanes::u64) return kernels_of<std::uint64_t>(mode);
  return kind == Lanes::f64 ? kernels_of<double>(mode) : kernels_of<float>(mode);
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

ScanKernels scan_kernels(ReduceMode mode, Lanes lanes, InstructionSet set) {
  return KEIRIN_DISPATCH(set, kernels_for)(mode, lanes);
}

}  // namespace keirin::engines
#endif
