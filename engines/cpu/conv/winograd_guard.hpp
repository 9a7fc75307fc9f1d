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
//
// A tile's rounding errors also follow products that belong to no output. Inside an image those
// are the neighbouring tile's outputs, but at its edge, and in a weight gradient, they may dwarf
// the whole result. So a convolution raises the alarm for such an edge (see winograd_edges.hpp),
// and a weight gradient if its sums at the points are far larger than its taps.
#pragma once

#include <atomic>
#include <cmath>

#include "engines/cpu/conv/convolution.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {

/// Rounding errors are some 3e-7 of what is summed at the points. Up to this many times the largest
/// output, they stay within what the note `winograd` declares.
inline constexpr float most_amplification = 32;

/// The guard keeps it in the cache line before the workspace that it gives the kernel, and looks at
/// it after the run.
struct Alarm {
  static Alarm& of(const Context& context) {
    return *reinterpret_cast<Alarm*>(context.workspace - cache_line);
  }

  bool has_rung() const { return is_raised || largest_sum > most_amplification * largest_output; }

  std::atomic<bool> is_raised = false;
  std::atomic<float> largest_sum = 0;  ///< At the points. Only a weight gradient tells these two.
  std::atomic<float> largest_output = 0;
};

/// What a guarded kernel shows its outputs to, before the epilogue.
class OutputCheck {
 public:
  explicit OutputCheck(InstructionSet set) : kernels_(survey_kernels(set)) {}

  void operator()(const Context& context, ConstBlock outputs, std::int64_t rows,
                  std::int64_t columns) const {
    if (!kernels_.all_below(outputs, rows, columns, HUGE_VALF)) Alarm::of(context).is_raised = true;
  }

  /// The same for a weight gradient, which also shows the sums that its taps are interpolated from.
  void note_taps(const Context& context, ConstBlock taps, std::int64_t rows,
                 std::int64_t columns) const {
    const float largest = kernels_.largest_magnitude(taps, rows, columns);
    if (!std::isfinite(largest)) Alarm::of(context).is_raised = true;
    raise(Alarm::of(context).largest_output, largest);
  }
  void note_sums(const Context& context, ConstBlock sums, std::int64_t rows,
                 std::int64_t columns) const {
    raise(Alarm::of(context).largest_sum, kernels_.largest_magnitude(sums, rows, columns));
  }

 private:
  static void raise(std::atomic<float>& largest, float to) {
    for (float old = largest; old < to && !largest.compare_exchange_weak(old, to);) {
    }
  }

  const SurveyKernels& kernels_;
};

/// Both configs have a Recipe as their detail, and so has the result. Either both pack their
/// weights or neither does. The direct one packs them only when it is needed, in the workspace.
Config guarded(Config winograd, const Config& direct, const Problem& problem);

}  // namespace keirin::engines
