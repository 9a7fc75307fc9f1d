// The ways to do a step: as it is, or changed into a problem that more engines take.
#pragma once

#include "src/lower/program.hpp"

namespace keirin::detail {

/// A set of changes to a step. In numerical order, the sets go from cheap to costly.
using Changes = unsigned;
inline constexpr Changes copy_inputs = 1;     ///< To the canonical dense layout.
inline constexpr Changes copy_outputs = 2;    ///< From it, and never in place.
inline constexpr Changes split_epilogue = 4;  ///< It becomes a Pointwise problem of its own.
inline constexpr Changes widen_operands = 8;  ///< Quantised and narrow ones become f32 first.
inline constexpr Changes all_changes = 15;

/// Steps that together do the work of one.
struct Alternative {
  std::vector<Step> steps = {};
  int main = 0;  ///< The step that does the operation. The others copy, widen or do its epilogue.
  Changes changes = 0;
  std::size_t temporary_bytes = 0;
  std::size_t folded_bytes = 0;  ///< Of its copies of constants.

  const Step& main_step() const { return steps[main]; }
};

/// Those that make a difference to this step.
Changes possible_changes(const Step& step);
/// Adds the temporaries that it needs to the program. They cost nothing if it goes unused.
Alternative make_alternative(Program& program, const Step& step, Changes changes);
/// Whether the changes put sums in f32 in the place of exact ones.
bool loses_exactness(const Problem& problem, Changes changes);
std::string_view changes_text(Changes changes);

}  // namespace keirin::detail
