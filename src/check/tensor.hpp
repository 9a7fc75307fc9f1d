// A tensor in guarded memory, and the checks of what a run did to it.
#pragma once

#include "src/check/elements.hpp"
#include "src/check/memory.hpp"

namespace keirin::detail {

/// What the check of an output asks of whoever runs the kernels.
struct Oracle {
  /// The right values of these elements.
  std::function<std::vector<Expected>(const Positions&)> expected;
  /// Resets all tensors, and runs the kernels again.
  std::function<void()> run_again;
};

/// It has a copy of its initial contents in host memory.
class GuardedTensor {
 public:
  /// An input that holds an output too is `overwritten`. One that is `written` needs no fill.
  GuardedTensor(Device& device, PlanPort port, Access access, const Fill& fill,
                const Placement& placement);

  std::byte* data() const { return memory_.data(); }
  const std::byte* initial() const { return initial_.data(); }
  Bytes download() const;
  void restore_contents() const;
  void reset() const;  ///< Restores the guard zones too.

  /// Finds writes to the guard zones, to an input, and between the elements of an output.
  void check_memory(Findings& findings) const;
  /// Finds elements of `output`, which this tensor holds, that were never written or that are wrong
  /// at one of these positions. It may leave other contents, so `check_memory` comes first.
  void check_values(const PlanPort& output, Positions positions, const Oracle& oracle,
                    const Strictness& strictness, Findings& findings);

 private:
  Positions never_written(Positions suspects, const Oracle& oracle);

  PlanPort port_;
  Access access_;
  GuardedMemory memory_;
  Bytes initial_;
};

}  // namespace keirin::detail
