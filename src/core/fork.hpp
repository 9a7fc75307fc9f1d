// Locks that a fork cannot leave held by a thread that the child does not have.
#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

namespace keirin::detail {

/// How many forks lie between this process and the one that loaded the library.
int fork_depth();

/// A fork waits until no thread shares this, so a child never sees what is done under it half
/// done. Never hold it over long work, or while waiting for a LongMutex.
std::shared_mutex& fork_gate();

/// Guards data. A fork waits until it is free.
class BriefMutex {
 public:
  void lock() {
    fork_gate().lock_shared();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    fork_gate().unlock_shared();
  }

 private:
  std::mutex mutex_;
};

/// Makes threads take turns at long work, which a child can start again. A fork does not wait for
/// it, and the child finds it free.
class LongMutex {
 public:
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<int> fork_depth_ = fork_depth();
};

}  // namespace keirin::detail
