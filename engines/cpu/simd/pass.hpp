// A pass: one pointwise computation over a block of floats.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

inline constexpr int max_pass_inputs = 4;

struct PassCall {
  std::array<Spread, max_pass_inputs> inputs;  ///< As many as the kernel reads.
  Block output;                                ///< May be any of the inputs.
  std::int64_t rows;
  std::int64_t columns;
  float alpha;
  float beta;
  const Formula* formula = nullptr;  ///< For the kernels of f64.
};

using PassKernel = void (*)(const PassCall& call);

/// A formula's kernel in f32, which takes its alpha and beta from the call.
PassKernel formula_kernel(const Formula& formula, InstructionSet set);

/// The steps that usually follow a convolution or a matmul, in one pass: the first input, times
/// the second if `scaled`, plus the next `addends` (up to two), clipped to alpha..beta. It rounds
/// as the separate steps would.
PassKernel affine_kernel(bool scaled, int addends, InstructionSet set);

/// The first input, less the next if `shifted`, times the next if `scaled`. The call clips nothing:
/// its alpha and beta are infinite.
PassKernel dequantize_kernel(bool shifted, bool scaled, InstructionSet set);

}  // namespace keirin::engines
