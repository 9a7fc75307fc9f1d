// Loops that are unrolled as they are compiled, so that an array they index can live in registers.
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

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

/// Before a loop whose length is a small constant. It compiles faster than `unrolled`, but the
/// index cannot be a template argument.
#define KEIRIN_UNROLL _Pragma("GCC unroll 32")

#endif
