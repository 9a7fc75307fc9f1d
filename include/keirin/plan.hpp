// A Plan: kernels in order, ready to run on the caller's buffers.
#pragma once

#include <iosfwd>
#include <keirin/graph.hpp>
#include <keirin/request.hpp>

namespace KEIRIN_API keirin {

namespace detail {
struct PlanData;
}

/// The buffer of one input or output.
struct Binding {
  Uid uid;
  const void* data;  ///< Written through if the tensor is an output. Null only if it is empty.
};

struct RunOptions {
  /// At least `Plan::workspace_bytes`, at any alignment. Without it the library lends its own.
  std::span<std::byte> workspace = {};
  int threads = 0;  ///< Fewer than the plan was sized for; 0 is all of them.
  void* stream = nullptr;
};

/// An input or an output of a plan, which each run must bind.
struct PlanPort {
  Uid uid = 0;
  std::string name;
  TensorSpec spec;  ///< How it must lie in memory, open layouts included.
};

/// One kernel of a plan.
struct PlanStep {
  Problem problem;
  std::string tag;  ///< Of the candidate that runs it.
  std::vector<Note> notes;
  bool layout_copy = false;  ///< The planner added it; the graph did not ask for it.
  int threads = 1;           ///< The plan's, unless a race found fewer to be faster.
  /// It runs in one parallel loop with the step before. A profile divides that loop's time among
  /// its steps as one thread's was divided, or evenly if that thread got no task.
  bool joined = false;
};

/// What each step took in one run of a plan.
struct Profile {
  std::vector<PlanStep> steps;
  std::vector<double> seconds;  ///< One for each step.

  /// JSON that chrome://tracing and Perfetto open.
  std::string chrome_trace() const;
};

/// Immutable, cheap to copy and safe to run from many threads. It outlives its Graph and Runtime.
class Plan {
 public:
  explicit Plan(std::shared_ptr<const detail::PlanData> data) : data_(std::move(data)) {}

  /// Needs one binding for each input and output. Allocates nothing when given a workspace.
  void run(std::span<const Binding> bindings, const RunOptions& options = {}) const;
  void run(std::initializer_list<Binding> bindings, const RunOptions& options = {}) const {
    run(std::span(bindings), options);
  }
  /// The error that `run` would have thrown, if any.
  [[nodiscard]] std::optional<Error> try_run(std::span<const Binding> bindings,
                                             const RunOptions& options = {}) const noexcept;

  /// Runs the plan, and waits for each step in turn to time it.
  Profile profile(std::span<const Binding> bindings, const RunOptions& options = {}) const;

  std::size_t workspace_bytes() const;
  /// How an input or output must lie in memory, open layouts included.
  const TensorSpec& spec(Uid uid) const;
  /// In the order in which the graph declared them, whether or not an output depends on them.
  std::vector<PlanPort> inputs() const;
  std::vector<PlanPort> outputs() const;
  std::span<const PlanStep> steps() const;
  /// Whether a step fell back to the reference engine, which is very slow.
  bool uses_reference() const;

 private:
  friend struct detail::PlanData;
  std::shared_ptr<const detail::PlanData> data_;
};

/// A line for each step: what was fused, the layouts and the candidate; a profile adds the times.
std::ostream& operator<<(std::ostream& stream, const Plan& plan);
std::ostream& operator<<(std::ostream& stream, const Profile& profile);

}  // namespace keirin
