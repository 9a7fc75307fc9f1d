// A test of all of an input's values, for kernels whose fast path needs them finite or small.
#pragma once

#include <atomic>

#include "engines/cpu/simd/loops.hpp"
#include "engines/cpu/simd/source.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {

class Magnitudes {
 public:
  Magnitudes(const Problem& problem, Role role, InstructionSet set)
      : elements_(problem[role].elements()),
        in_memory_order_(problem, role, {{}, problem[role].axis_order()}, set),
        kernels_(survey_kernels(set)) {}

  /// A NaN's magnitude is not below any limit.
  bool are_below(float limit, const Context& context) const {
    constexpr std::int64_t block_floats = 4096;  // In L1.
    std::atomic<bool> are_below = true;
    for_each_part(context, elements_, 1, elements_ / 4.0, [&](Range part, int /*worker*/) {
      alignas(cache_line) float buffer[block_floats];
      for_each_piece(part, block_floats, max_lanes, [&](Range piece) {
        if (!are_below) return;
        const Rect rect = {0, 1, piece.begin, piece.size()};
        const ConstBlock values = in_memory_order_.view(context.arguments, rect, buffer);
        if (!kernels_.all_below(values, 1, piece.size(), limit)) are_below = false;
      });
    });
    return are_below;
  }

 private:
  std::int64_t elements_;
  Source in_memory_order_;
  const SurveyKernels& kernels_;
};

}  // namespace keirin::engines
