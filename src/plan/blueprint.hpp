// A plan without its UIDs, names and constants: an outline at one set of sizes, with its kernels.
#pragma once

#include <keirin/plan.hpp>

#include "src/core/fork.hpp"
#include "src/lower/outline.hpp"
#include "src/plan/call.hpp"
#include "src/plan/footprint.hpp"
#include "src/plan/join.hpp"

namespace keirin::detail {

/// One for each form of an outline.
using Choices = std::vector<std::shared_ptr<const Choice>>;

/// Where an argument of a call is. Each run has a table of bases: the ports, then the three below.
/// A negative base is the complement of the number of a constant buffer.
struct Address {
  enum BeyondPorts : std::uint8_t { workspace, sizes, null, count };

  int base = 0;
  std::size_t offset = 0;
};

struct Blueprint {
  struct Call {
    const KernelCall* kernel;
    int step;  ///< Of `steps`.
    int first_address;
  };

  std::shared_ptr<const Outline> outline;
  Choices choices;
  int threads = 1;

  std::vector<TensorSpec> ports = {};
  std::vector<Footprint> footprints = {};  ///< Of each port, then of the workspace.
  std::vector<std::int64_t> sizes = {};
  std::vector<Call> calls = {};         ///< Those that each run makes.
  std::vector<Address> addresses = {};  ///< For each slot of each call.
  std::vector<Join> joins = {};
  std::size_t workspace_bytes = 0;

  /// They are listed only when somebody asks, since that takes longer than all the rest.
  const std::vector<PlanStep>& steps() const;
  /// The outline's buffers, followed by the temporaries of each step in turn.
  std::vector<Buffer> buffers() const;
  /// Calls `visit(call, place_of)` for each call in order, with those that are folded or idle.
  /// `place_of(slot)` is the place of an argument among `buffers`.
  void for_each_call(const auto& visit) const;
  /// Calls `visit(calls, join)` for each join, and with null for each call that is in none.
  void for_each_loop(const auto& visit) const;
  /// Roughly what it takes of the host's memory.
  std::size_t host_bytes() const;

  mutable LongMutex listing = {};
  mutable std::vector<PlanStep> listed_steps = {};
};

std::shared_ptr<const Blueprint> make_blueprint(std::shared_ptr<const Outline> outline,
                                                Choices choices, const SizeValues& values,
                                                int threads, std::size_t l2_bytes);

void Blueprint::for_each_call(const auto& visit) const {
  auto first_temporary = static_cast<int>(outline->buffers.size());
  for (const Outline::Step& step : outline->steps) {
    const Choice& choice = *choices[step.form];
    for (const KernelCall& call : choice.calls) {
      visit(call, [&](std::size_t slot) {
        const int buffer = call.buffers[slot];
        if (buffer >= choice.operands) return Place{first_temporary + buffer - choice.operands};
        return buffer < 0 ? Place{} : outline->places[step.first_place + buffer];
      });
    }
    first_temporary += static_cast<int>(choice.temporaries.size());
  }
}

void Blueprint::for_each_loop(const auto& visit) const {
  auto next = joins.begin();
  for (int call = 0; call < std::ssize(calls);) {
    const Join* const join = next != joins.end() && next->first == call ? &*next++ : nullptr;
    const int count = join != nullptr ? join->count : 1;
    visit(std::span(calls).subspan(std::exchange(call, call + count), count), join);
  }
}

}  // namespace keirin::detail
