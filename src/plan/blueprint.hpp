// A plan without its UIDs, names and constants: what the cache holds.
#pragma once

#include <keirin/plan.hpp>

#include "src/plan/call.hpp"

namespace keirin::detail {

/// A folded call. All that it writes lies in one allocation.
struct Fold {
  KernelCall call;
  std::size_t bytes = 0;
  std::string key = {};  ///< Equal keys and equal constants give equal bytes.
};

/// Where a buffer of the planner's own lies: in the workspace, or in what a fold makes.
struct Home {
  int fold = -1;
  std::size_t offset = 0;
};

struct Blueprint {
  std::vector<Buffer> buffers;
  std::vector<Home> homes;  ///< One for each buffer.
  std::vector<Port> ports;
  std::vector<Fold> folds;  ///< Each after those that it reads from.
  std::vector<KernelCall> calls;
  std::vector<PlanStep> steps;
  std::size_t workspace_bytes = 0;
  int threads = 1;

  /// Roughly what it takes of the host's memory.
  std::size_t host_bytes() const;
};

/// Adds the packing calls, takes out what is folded, and gives every buffer a home.
Blueprint make_blueprint(Program program, std::vector<KernelCall> calls, int threads);

}  // namespace keirin::detail
