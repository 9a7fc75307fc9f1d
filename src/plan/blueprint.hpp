// A plan without its UIDs, names and constants: what the cache holds.
#pragma once

#include <keirin/plan.hpp>

#include "src/plan/choice.hpp"

namespace keirin::detail {

/// One call of a kernel's `run` or `pack`.
struct KernelCall {
  enum class Part : std::uint8_t { run, pack };

  std::shared_ptr<const BuiltStep> built;
  Part part = Part::run;
  /// One for each operand, then the packed weights, then the kernel's workspace. What the call
  /// does not get has no buffer.
  std::vector<Place> places = {};
  int step = 0;  ///< Of the blueprint, unless the call is folded.

  const Problem& problem() const { return built->step().problem; }
  std::size_t packed_slot() const { return places.size() - 2; }
  std::size_t workspace_slot() const { return places.size() - 1; }

  /// `addresses` has one entry for each place, and `context` the threads and the stream.
  void operator()(void* const* addresses, Context& context) const {
    context.arguments = {problem().operands, {addresses, packed_slot()}};
    context.packed = addresses[packed_slot()];
    context.workspace = static_cast<std::byte*>(addresses[workspace_slot()]);
    (part == Part::run ? built->kernel.run : built->kernel.pack)(context);
  }
};

/// A call that reads only constants. All that it writes lies in one allocation.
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
  std::vector<Candidate> candidates;  ///< One for each step.
  std::size_t workspace_bytes = 0;
  int threads = 1;

  /// Roughly what it takes of the host's memory.
  std::size_t footprint() const;
};

Blueprint make_blueprint(Program program, std::vector<BuiltStep> built, int threads);

}  // namespace keirin::detail
