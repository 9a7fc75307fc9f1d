// A Rig: a plan with filled buffers and a workspace, ready to run and to be checked.
#pragma once

#include <keirin/runtime.hpp>
#include <map>

#include "cli/check/buffer.hpp"
#include "cli/check/setup.hpp"
#include "cli/time/stopwatch.hpp"

namespace keirin::cli {

/// How much of a large output to compare, as the reference engine's work in multiply-adds.
struct Coverage {
  double whole;    ///< An output that costs no more is compared in full.
  double sampled;  ///< What to spend on any other.
};

class Rig {
 public:
  /// `forward` has run, and has the outputs that this setup's inputs ask for. The setup must
  /// outlive the rig.
  Rig(Device& device, const Setup& setup, Plan plan, int threads, Rig* forward = nullptr);

  /// The same buffers under another plan of the graph, with the same layouts.
  Rig with_plan(Plan plan) const;
  /// Drops its own buffers for those of another rig of an equal setup, except for the weights.
  void share_activations(const Rig& other);

  void run() const { plan_.run(bindings_, options_); }
  /// Runs on the initial contents, and compares with the reference engine. Checks too that the
  /// inputs, the guard zones and the gaps are as they were, and that every element was written.
  Comparison check(const Runtime& runtime, const Coverage& coverage, Phases& phases);
  /// Runs twice on the initial contents, and compares the bits.
  Comparison check_repeatable();

 private:
  Buffer& buffer(Uid uid) const { return *buffers_.at(uid); }
  Fill saved(std::string_view name);
  void bind();
  void make_workspace();
  void reset();
  void check_memory(Comparison& comparison);
  void check_written(const Setup::Output& output, Comparison& comparison);

  Device* device_;
  const Setup* setup_;
  Plan plan_;
  std::map<Uid, std::shared_ptr<Buffer>> buffers_;  ///< An output shares that of its alias.
  std::shared_ptr<Buffer> workspace_;
  std::vector<Binding> bindings_;
  RunOptions options_;
};

}  // namespace keirin::cli
