// Tasks that each need scratch memory for as much as a whole line.
#pragma once

#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

/// With fewer tasks than threads, only each task has scratch, and not each thread. So one long line
/// takes no more memory on many threads than on one.
class LineTasks {
 public:
  LineTasks(std::int64_t total, double cycles, int threads)
      : total_(total), tasks_(std::min(total, task_count(cycles, threads))), threads_(threads) {}

  /// How many parts of the workspace are in use at once.
  int owners() const { return static_cast<int>(std::min<std::int64_t>(tasks_, threads_)); }

  /// Calls `body(part, owner)` for parts of 0..total, where the owner is for `Scratch::at`.
  void run(const Context& context, const auto& body) const {
    context.parallel_for(tasks_, [&](std::int64_t task, int worker) {
      body(part_of(total_, tasks_, task), tasks_ <= threads_ ? static_cast<int>(task) : worker);
    });
  }

 private:
  std::int64_t total_;
  std::int64_t tasks_;
  int threads_;
};

}  // namespace keirin::engines
