// Winograd's algorithm on floats stands aside for the direct one where it would be wrong.
//
// Its transforms mix the pixels of a tile and multiply by fractions. So a NaN, an infinity or an
// overflow would reach outputs whose windows do not hold it, and sums of whole numbers, which a
// mask or a count relies on, would not come out whole. A transform of subnormal numbers loses most
// of their bits. All three depend on the data, so a candidate's tag cannot tell which kernel will
// run:
//
// - Weights are surveyed when they are packed, for an output channel that is all whole numbers or
//   all tiny, and each run looks for an image that is all tiny. A weight gradient surveys the
//   channels of both of its factors, at each run.
// - The kernel tests the outputs of each tile, while they are in L1, and raises an alarm if one is
//   not finite. The direct algorithm then does the whole problem again, so the bits do not depend
//   on how the work was cut into tasks.
// - A result that overwrites an operand cannot be done again, so there the factors are tested
//   first.
#pragma once

#include <atomic>

#include "engines/cpu/conv/convolution.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {

/// What a guarded kernel shows its outputs to, before the epilogue.
class OutputCheck {
 public:
  explicit OutputCheck(InstructionSet set) : kernels_(survey_kernels(set)) {}

  void operator()(const Context& context, ConstBlock outputs, std::int64_t rows,
                  std::int64_t columns) const {
    if (kernels_.all_below(outputs, rows, columns, std::numeric_limits<float>::infinity())) return;
    alarm(context).store(1, std::memory_order_relaxed);
  }

  /// The guard keeps it in the cache line before the workspace that it gives the kernel.
  static std::atomic_ref<int> alarm(const Context& context) {
    return std::atomic_ref(*reinterpret_cast<int*>(context.workspace - cache_line));
  }

 private:
  const SurveyKernels& kernels_;
};

/// Both configs have a Recipe as their detail, and so has the result. Either both pack their
/// weights or neither does. The direct one packs them only when it is needed, in the workspace.
Config guarded(Config winograd, const Config& direct, const Problem& problem);

}  // namespace keirin::engines
