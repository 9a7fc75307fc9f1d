// Keeping a tile in registers: loops that are unrolled as they are compiled, and some restraints on
// the compiler.
#if defined(KEIRIN_UNROLL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_UNROLL_INL_H
#undef KEIRIN_UNROLL_INL_H
#else
#define KEIRIN_UNROLL_INL_H
#endif

#include <utility>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

template <int Value>
using Index = std::integral_constant<int, Value>;

template <class Body, int... Values>
HWY_INLINE void unrolled(const Body& body, std::integer_sequence<int, Values...> /*values*/) {
  (body(Index<Values>()), ...);
}

/// Calls `body(Index<0>())` up to `body(Index<Count - 1>())`.
template <int Count, class Body>
HWY_INLINE void unrolled(const Body& body) {
  unrolled(body, std::make_integer_sequence<int, Count>());
}

/// The same value, of which the compiler may assume nothing. Otherwise it keeps a register for each
/// address of an unrolled loop, and runs out of them.
template <class Scalar>
HWY_INLINE Scalar opaque(Scalar value) {
  asm("" : "+r"(value));
  return value;
}

/// The same value, from which nothing is computed ahead of a branch or a loop that may not need it.
template <class Scalar>
HWY_INLINE Scalar pinned(Scalar value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// sum + a * b, in the sum's own register. Left to itself, GCC moves the sums of an unrolled loop
/// between registers until some spill, and loads a shared factor again for each use.
HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  return hn::MulAdd(a, b, sum);
#endif
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

/// Before a loop whose length is a small constant. It compiles faster than `unrolled`, but the
/// index cannot be a template argument.
#define KEIRIN_UNROLL _Pragma("GCC unroll 32")

#endif
