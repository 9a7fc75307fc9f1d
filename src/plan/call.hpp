// The kernels that have been chosen and built for a problem, in the order in which they are called.
#pragma once

#include <alloca.h>

#include "src/core/threads.hpp"
#include "src/select/candidate.hpp"

namespace keirin::detail {

/// One call of a kernel's `run` or `pack`.
struct KernelCall {
  static constexpr int no_buffer = -1;

  Candidate candidate;
  std::shared_ptr<const Kernel> kernel;
  /// One for each operand, then the packed weights, then the kernel's workspace. They are numbered
  /// as an alternative's are: the step's operands first, and then the temporaries.
  std::vector<int> buffers = {};
  bool is_folded = false;     ///< It reads only constants, and is made once, with the plan.
  int threads = max_threads;  ///< The most that it runs on.
  bool packs = false;
  bool is_idle = false;  ///< All its outputs are empty, so it is listed but not made.
  std::string key = {};  ///< If it is folded: equal keys and equal constants give equal bytes.

  const Task& task() const { return alternative_of(candidate).main_task(); }
  const Problem& problem() const { return task().problem; }
  std::size_t packed_slot() const { return buffers.size() - 2; }
  std::size_t workspace_slot() const { return buffers.size() - 1; }

  /// `context` has the threads and the stream. `address_of` is asked for each slot in turn.
  void operator()(Context& context, const auto& address_of) const {
    with_arguments(context, address_of, [&](const Kernel& built, const Context& complete) {
      (packs ? built.pack : built.run)(complete);
    });
  }
  /// Completes the context likewise, and calls `use(kernel, context)`.
  void with_arguments(Context& context, const auto& address_of, const auto& use) const {
    auto* const addresses = static_cast<void**>(alloca(buffers.size() * sizeof(void*)));
    for (std::size_t slot = 0; slot < buffers.size(); ++slot) addresses[slot] = address_of(slot);
    context.arguments = {problem().operands, {addresses, packed_slot()}};
    context.packed = addresses[packed_slot()];
    context.workspace = static_cast<std::byte*>(addresses[workspace_slot()]);
    use(*kernel, context);
  }
};

/// How a problem is done. All the steps that have that problem share it.
struct Choice {
  int operands = 0;
  std::vector<Temporary> temporaries = {};
  std::vector<KernelCall> calls = {};

  /// Roughly what it takes of the host's memory.
  std::size_t host_bytes() const;
};

/// Takes a call for each part of an alternative, and adds packings and workspaces.
Choice make_choice(const Alternative& alternative, std::vector<KernelCall> calls);

}  // namespace keirin::detail
