// A candidate that has been built, with the places of its arguments.
#pragma once

#include <alloca.h>

#include "src/core/threads.hpp"
#include "src/select/candidate.hpp"

namespace keirin::detail {

/// One call of a kernel's `run` or `pack`. Calls of equal problems may share the candidate and the
/// kernel, and then differ only in their places.
struct KernelCall {
  Candidate candidate;
  std::shared_ptr<const Kernel> kernel;
  /// One for each operand, then the packed weights, then the kernel's workspace. What the call
  /// does not get has no buffer.
  std::vector<Place> places = {};
  bool is_folded = false;     ///< It reads only constants, and is made once, with the plan.
  int threads = max_threads;  ///< The most that it runs on.
  bool packs = false;
  int step = 0;  ///< Of the plan, unless the call is folded.

  const Problem& problem() const { return alternative_of(candidate).main_step().problem; }
  Origin origin() const { return alternative_of(candidate).main_step().origin; }
  std::size_t packed_slot() const { return places.size() - 2; }
  std::size_t workspace_slot() const { return places.size() - 1; }

  /// `context` has the threads and the stream. `address_of` is asked for each place in turn.
  void operator()(Context& context, const auto& address_of) const {
    auto* const addresses = static_cast<void**>(alloca(places.size() * sizeof(void*)));
    for (std::size_t slot = 0; slot < places.size(); ++slot)
      addresses[slot] = address_of(places[slot]);
    context.arguments = {problem().operands, {addresses, packed_slot()}};
    context.packed = addresses[packed_slot()];
    context.workspace = static_cast<std::byte*>(addresses[workspace_slot()]);
    (packs ? kernel->pack : kernel->run)(context);
  }
};

/// The places of a call that does this step, with none yet for packed weights and a workspace.
inline std::vector<Place> places_for(const Step& step) {
  std::vector<Place> places(step.places.size() + 2);
  std::ranges::copy(step.places, places.begin());
  return places;
}

}  // namespace keirin::detail
