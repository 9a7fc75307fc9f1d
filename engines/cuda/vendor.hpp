// What the engines of cuDNN and cuBLASLt have in common.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::cuda_plugin {

/// Above our own kernels, where NVIDIA's have the tensor cores.
inline constexpr int contraction_priority = 60;

Need no_empty_tensor();

/// The bytes to which a tensor's first element is aligned.
int alignment_of(const TensorSpec& spec);
/// Whether the caller lets f32 factors be rounded to TF32.
inline bool allows_tf32(const Problem& problem) {
  return problem.numerics.math != MathMode::strict;
}

/// NVIDIA's fused ReLU, clip, min and max may turn NaN into a number. This notes `drops_nan` on the
/// engine's configs that have such a step. If that is the last, it adds configs with the knob
/// `clamp=apart`, which leave it to a pass of our own over the result.
Engine with_honest_clamps(Engine engine);

}  // namespace keirin::cuda_plugin
