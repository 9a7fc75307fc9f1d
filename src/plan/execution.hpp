// The calls of a blueprint, with the addresses and the threads of one run.
#pragma once

#include "src/plan/blueprint.hpp"

namespace keirin::detail {

struct Execution {
  const Blueprint& blueprint;
  std::byte* const* bases;
  std::byte* const* constants;
  Context context;  ///< With the threads and the stream.

  std::byte* address(const Blueprint::Call& call, std::size_t slot) const {
    const Address& address = blueprint.addresses[call.first_address + slot];
    return (address.base < 0 ? constants[~address.base] : bases[address.base]) + address.offset;
  }

  /// Makes a loop's calls, as `Blueprint::for_each_loop` gives them. `seconds` is for `run_join`.
  void make(std::span<const Blueprint::Call> calls, const Join* join,
            std::span<double> seconds = {}) const {
    if (join != nullptr) return run_join(*join, *this, seconds);
    const Blueprint::Call& call = calls.front();
    Context own = context;
    own.threads = std::min(context.threads, call.kernel->threads);
    (*call.kernel)(own, [&](std::size_t slot) { return address(call, slot); });
  }
};

}  // namespace keirin::detail
