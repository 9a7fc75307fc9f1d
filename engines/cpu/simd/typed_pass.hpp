// Passes over blocks whose lanes are not f32, and the conversions between kinds of lane. They take
// the calls of pass.hpp, whose pitches and steps count floats whatever the lanes hold.
#pragma once

#include "engines/cpu/simd/pass.hpp"

namespace keirin::engines {

/// What the elements of a block are. Narrower integers are held in whichever lanes they come in.
enum class Lanes : std::uint8_t { f32, s32, s64, f64, u32, u64 };

/// These compute in lanes of s32 and are then wrapped, and f32 holds all their values.
constexpr bool is_narrow_integer(Type type) {
  return type == s8 || type == u8 || type == s16 || type == u16;
}

/// The lanes in which a step of this type computes.
constexpr Lanes lanes_for(Type type) {
  if (type == s32 || is_narrow_integer(type)) return Lanes::s32;
  if (type == u32 || type == u64) return type == u32 ? Lanes::u32 : Lanes::u64;
  return type == s64 ? Lanes::s64 : type == f64 ? Lanes::f64 : Lanes::f32;
}

/// The lanes that a Grid can load a tensor into without losing any of it.
constexpr Lanes lanes_that_load(Type type) {
  return is_narrow_integer(type) ? Lanes::f32 : lanes_for(type);
}

/// The room that a lane takes, in floats.
constexpr int width_of(Lanes lanes) {
  return lanes == Lanes::s64 || lanes == Lanes::u64 || lanes == Lanes::f64 ? 2 : 1;
}

/// The spec with which a Grid moves a tensor to or from these lanes. Integers pass for f32 bits.
inline TensorSpec as_lanes(TensorSpec spec, Lanes lanes) {
  if (lanes == Lanes::s32 || lanes == Lanes::u32) spec.type = f32;
  return spec;
}

/// For any function that a step in these lanes can have, but `convert`. A comparison gives 1 or 0
/// in the same lanes. The kernels of f64 take the formula from the call.
PassKernel step_kernel(const Formula& formula, Lanes lanes, InstructionSet set);

/// Floats round and saturate on the way to integers, and integers wrap.
PassKernel conversion_kernel(Lanes from, Lanes to, InstructionSet set);

/// 1 where the input is not 0.
PassKernel nonzero_kernel(Lanes lanes, InstructionSet set);

/// The first two take the range of a narrow integer type as the call's alpha and beta.
struct NarrowingKernels {
  PassKernel wrap;      ///< In lanes of s32.
  PassKernel saturate;  ///< In lanes of f32. It rounds, and takes NaN and -0 to 0.
  /// From f64 to f32, rounding to odd, so that a narrower float is then rounded as if only once.
  PassKernel round_to_odd;
  PassKernel saturate_to_u64;  ///< From lanes of s64.
  PassKernel saturate_to_s64;  ///< From lanes of u64.
};

const NarrowingKernels& narrowing_kernels(InstructionSet set);

}  // namespace keirin::engines
