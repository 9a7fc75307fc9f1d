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

  void make(const Blueprint::Call& call) const {
    Context own = context;
    own.threads = std::min(context.threads, call.kernel->threads);
    (*call.kernel)(own, [&](std::size_t slot) { return address(call, slot); });
  }
};

}  // namespace keirin::detail
