// Checking a plan, and so an engine, against the reference engine. The tuner, `keirin bench` and
// Keirin's own tests use the same checks.
//
//   for (const Candidate& candidate : runtime.candidates(graph, {.keep = {"my.engine"}})) {
//     const Findings findings = Rig(runtime, graph, runtime.plan(graph, candidate)).check();
//     for (const std::string& fault : findings.faults) std::cerr << fault << '\n';
//   }
#pragma once

#include <keirin/engine.hpp>
#include <keirin/runtime.hpp>
#include <map>

namespace KEIRIN_API keirin {

namespace detail {
class GuardedMemory;
class GuardedTensor;
}  // namespace detail

/// What to put in an input. One of the two is set, and its values are stored as `write_element`
/// stores them.
struct Fill {
  /// Any one element, from a random number that is at least 0 and below 1. This is the quick form,
  /// since only a few thousand are drawn for any tensor. Tensors with the same name, type and
  /// strides get the same values.
  std::function<double(double uniform)> draw = {};
  /// The element at a logical row-major position.
  std::function<double(std::int64_t position)> at = {};
};

/// Values that are valid for an input of a problem, such as indices that lie inside their axis.
/// They keep results away from overflow and from subnormal numbers.
Fill valid_fill(const Problem& problem, int slot);
/// Weights of s8 as quantising a trained layer leaves them: they fill the range, but most are
/// small. A kernel whose speed depends on its weights must be timed on such.
Fill trained_weights();
/// The standard deviation of the values that `trained_weights` gives.
inline constexpr double trained_weights_spread = 30;

/// Where a tensor has unmapped pages, in which even a read whose value is never used is a crash.
enum class Fence : std::uint8_t {
  none,
  around,  ///< Beyond both guard zones.
  before,  ///< Just before the first element, in the place of that guard zone.
  after,   ///< Just after the last element, as far as the tensor's alignment allows.
};

/// How tensors lie in memory. Each has a guard zone on either side.
struct Placement {
  Fence fence = Fence::none;  ///< It applies only to host memory.
  /// The first element lies this many elements past an address that suits any vector, unless the
  /// tensor declares an alignment or touches a fence.
  unsigned skew = 0;
  std::size_t guard_bytes = 1024;
};

/// A constant for a graph, with NaN in its guard zones and between its elements.
Constant make_constant(std::string_view name, const TensorSpec& spec, const Fill& fill,
                       const Placement& placement = {});

/// The further error of a candidate with the note `winograd`, as a share of its largest output.
inline constexpr double winograd_error = 2e-5;
/// The same for all of these notes together: `reduced_precision` adds bf16's epsilon.
double declared_error(std::span<const Note> notes);
/// The notes of all the plan's steps.
std::vector<Note> notes_of(const Plan& plan);

/// How to compare one output. An element passes if some value within the allowance of the expected
/// one rounds to it. That one rule covers ties, saturation and overflow, and gives narrow types no
/// slack beyond their rounding. By default there is no allowance.
struct Strictness {
  // The allowance is the largest of these four.
  double relative = 0;  ///< As in benchdnn, it is absolute where the expected value is below 1e-5.
  double absolute = 0;
  double of_largest = 0;    ///< Times the largest expected value, for sums that cancel.
  double of_tolerance = 0;  ///< Times `Expected::tolerance`.
  double declared = 0;      ///< Times the largest expected value, and added to the allowance.
  /// If not 0, an f32 output that needs more than `relative` and `absolute` anywhere must also have
  /// errors whose L2 norm is within this share of the expected values'.
  double of_norm = 0;
  double most_zeros = 0.3;  ///< An output with a larger share of zeros shows too little.
  /// A larger output is compared on a sample of about this size, which has all of its corners.
  std::int64_t most_elements = std::numeric_limits<std::int64_t>::max();
  /// Whether an element that fails may pass all the same. Without this function it may if its
  /// `Expected::tolerance` is infinite.
  bool (*excuses)(Type type, double got, const Expected& expected, double allowance) = nullptr;
};

/// What a check found. All is well if there are no errors.
struct Findings {
  std::int64_t errors = 0;
  std::vector<std::string> faults = {};  ///< The first ten errors, in words.
  std::int64_t compared = 0;             ///< The number of elements.
  bool too_many_zeros = false;           ///< See `Strictness::most_zeros`.
  double run_seconds = 0;
  double reference_seconds = 0;

  void add_fault(std::string fault);
};

/// Compares the output at `data`, in host memory, with the expected values of the elements at these
/// logical row-major positions. Without positions they are those of the first elements, in order.
void compare(const PlanPort& output, const void* data, std::span<const std::int64_t> positions,
             std::span<const Expected> expected, const Strictness& strictness, Findings& findings);

/// A plan with its inputs, its outputs and its workspace in guarded memory on the runtime's device.
/// The outputs and the workspace start as poison, and so does whatever lies around and between the
/// elements of a tensor. So a stray read spoils a result, and a stray write shows. An output that
/// declares an alias is run in place. Copies of a rig share its memory.
class Rig {
 public:
  /// `plan` is any plan of `graph`, which must outlive the rig. An input without a fill gets floats
  /// from -1 to 1 or integers up to 7, so an input of indices needs one. `threads` are as in
  /// `RunOptions`.
  Rig(Runtime runtime, const Graph& graph, Plan plan, const std::map<Uid, Fill>& fills = {},
      const Placement& placement = {}, int threads = 0);
  /// The same tensors under another plan with the same layouts. The inputs in `fills` get new
  /// memory.
  Rig with_plan(Plan plan, const std::map<Uid, Fill>& fills = {}) const;

  /// Runs the plan on the initial contents. Finds what `check_memory` finds, elements that were
  /// never written, and elements that differ from the reference engine's. An output that is not in
  /// `strictness` is compared in full, and is allowed the reference's tolerance and the error that
  /// the plan's notes declare. The plan may be run more than once, and what it throws is passed on.
  Findings check(const std::map<Uid, Strictness>& strictness = {});

  // The parts of a check, for other checks and for timing.
  void reset();  ///< Restores the initial contents.
  void run() const { plan_.run(bindings_, options_); }
  /// Finds writes to inputs, to guard zones and between the elements of outputs.
  Findings check_memory() const;
  /// What an input or an output holds now, laid out as `Plan::spec` says.
  std::vector<std::byte> contents(Uid uid) const;
  /// `Runtime::reference` for the initial contents.
  std::vector<Expected> expected(Uid output, std::span<const std::int64_t> positions) const;

  const Plan& plan() const { return plan_; }

 private:
  void allocate(const std::map<Uid, Fill>& fills);

  Runtime runtime_;
  const Graph* graph_;
  Plan plan_;
  Placement placement_;
  std::map<Uid, std::shared_ptr<detail::GuardedTensor>> tensors_;  ///< Aliases share one.
  std::shared_ptr<detail::GuardedMemory> workspace_;
  std::vector<Binding> bindings_;
  RunOptions options_;
};

}  // namespace keirin
