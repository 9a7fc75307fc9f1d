// The instruction sets that kernels are compiled for, and the choice among them at run time.
//
// A file of vector code is compiled once for each target by Highway's foreach_target.h. It ends in
// a table of function pointers, and KEIRIN_DISPATCH picks the table for a device. Everything above
// those tables is ordinary code, compiled once.
#pragma once

#include <keirin/device.hpp>

namespace keirin::engines {

/// `portable` is the compiler's baseline: SSE2 on x86-64, NEON on Arm, plain C++ elsewhere.
enum class Target : std::uint8_t { portable, avx2, avx512 };

/// A target, with the dot-product instructions that some of its CPUs add.
struct InstructionSet {
  Target target = Target::portable;
  bool int8_dot = false;  ///< Of u8 by s8: VNNI, or Arm's `usdot`.
  bool bf16_dot = false;
  bool signed_dot = false;  ///< Of s8 by s8: Arm's `sdot`.

  bool has_int8_dot() const { return int8_dot || signed_dot; }
  /// Whether the dot products of bytes also run without their instructions.
  bool emulates_quads() const;
  /// The floats in a vector.
  int lanes() const { return 4 << static_cast<int>(target); }
};

/// The most floats in a vector of any target.
inline constexpr int max_lanes = 16;

InstructionSet instruction_set_of(const DeviceFacts& device);

/// The name of the best instruction set that the host runs and that is not beyond `cap`, or of
/// the compiler's baseline if that is. An empty cap is no limit, and an unknown one an error.
std::string best_instruction_set(const std::string& cap);

/// The compiled one of `portable`, `avx2` and `avx512` that is for this target.
template <class Function>
Function* for_target(Target target, Function* portable, std::type_identity_t<Function*> avx2,
                     std::type_identity_t<Function*> avx512) {
  if (target == Target::avx512) return avx512;
  return target == Target::avx2 ? avx2 : portable;
}

}  // namespace keirin::engines

/// The address of `function`, of namespace HWY_NAMESPACE, as compiled for an instruction set.
#define KEIRIN_DISPATCH(instruction_set, function)                                        \
  ::keirin::engines::for_target((instruction_set).target, &HWY_STATIC_DISPATCH(function), \
                                HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))
