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

/// A buffer that the parts of an alternative pass between them.
struct Temporary {
  std::size_t bytes = 0;
  bool is_folded = false;
};

struct Part {
  Task task = {};
  /// For each operand, a slot of the original problem, or counting on from those a temporary.
  std::vector<int> buffers = {};
};

/// Tasks that together do the work of one.
struct Alternative {
  std::vector<Part> parts = {};
  int main = 0;  ///< The part that does the operation. The others copy, widen or do its epilogue.
  Changes changes = 0;
  int operands = 0;  ///< Of the original problem.
  std::vector<Temporary> temporaries = {};

  const Task& main_task() const { return parts[main].task; }
  std::size_t temporary_bytes(bool folded) const;
};

/// Those that make a difference to this task.
Changes possible_changes(const Task& task);
/// Its temporaries have this alignment.
Alternative make_alternative(const Task& task, Changes changes, int alignment);
/// Whether the changes put sums in f32 in the place of exact ones.
bool loses_exactness(const Problem& problem, Changes changes);
std::string_view changes_text(Changes changes);

}  // namespace keirin::detail
