#include "src/core/fork.hpp"

#include <pthread.h>

#include <memory>

namespace keirin::detail {
namespace {

std::shared_mutex gate;
BriefMutex renewing;
int depth = 0;  // It changes only while the process has one thread.

[[gnu::constructor]] void watch_for_forks() {
  const auto in_child = [] {
    ++depth;
    std::construct_at(&gate);  // Only the parent's thread could unlock it.
  };
  pthread_atfork([] { gate.lock(); }, [] { gate.unlock(); }, in_child);
}

}  // namespace

int fork_depth() { return depth; }

std::shared_mutex& fork_gate() { return gate; }

void LongMutex::lock() {
  if (fork_depth_ != depth) {
    const std::lock_guard lock(renewing);
    if (fork_depth_ != depth) std::construct_at(&mutex_);
    fork_depth_ = depth;
  }
  mutex_.lock();
}

}  // namespace keirin::detail
