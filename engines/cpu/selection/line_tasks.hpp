// Tasks that each need scratch memory for as much as a whole line.
#pragma once

#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

/// With fewer tasks than threads, only each task has scratch, and not each thread. So one long line
/// takes no more memory on many threads than on one.
class LineTasks {
 public:
  LineTasks(std::int64_t most_tasks, double cycles, int threads)
      : tasks_(std::min(most_tasks, task_count(cycles, threads))), threads_(threads) {}

  std::int64_t count() const { return tasks_; }
  /// How many parts of the workspace are in use at once.
  int owners() const { return static_cast<int>(std::min<std::int64_t>(tasks_, threads_)); }

  /// Calls `body(task, owner)`, where the owner is for `Scratch::at`.
  void run(const Context& context, const auto& body) const {
    context.parallel_for(tasks_, [&](std::int64_t task, int worker) {
      body(task, tasks_ <= threads_ ? static_cast<int>(task) : worker);
    });
  }

 private:
  std::int64_t tasks_;
  int threads_;
};

}  // namespace keirin::engines
