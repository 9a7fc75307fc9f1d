// Loops that are shared out among as many threads as their work is worth.
#pragma once

#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

/// Shares 0..total out among the threads, in as many parts as work of about `cycles` is worth, and
/// calls `body(part, worker)` for each. Parts start at multiples of `unit`, and none is empty.
void for_each_part(const Context& context, std::int64_t total, std::int64_t unit, double cycles,
                   const auto& body) {
  const std::int64_t tasks = std::min(ceil_div(total, unit), task_count(cycles, context.threads));
  context.parallel_for(tasks, [&](std::int64_t task, int worker) {
    body(part_of(total, tasks, task, unit), worker);
  });
}

/// The same, but it calls `body(index, worker)` for each index of each part.
void for_each_index(const Context& context, std::int64_t total, double cycles, const auto& body) {
  for_each_part(context, total, 1, cycles, [&](Range part, int worker) {
    for (std::int64_t index = part.begin; index < part.end; ++index) body(index, worker);
  });
}

}  // namespace keirin::engines
