// Running part of a test in a forked child, under caps on its memory and time.
#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <functional>

namespace keirin::test {

inline constexpr std::size_t mebibyte = 1 << 20;

/// Succeeds if `work` ends with its expectations met. A child that hangs is ended by an alarm.
inline testing::AssertionResult in_child(const std::function<void()>& work) {
  constexpr unsigned patience_seconds = 120;
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(patience_seconds);
    EXPECT_NO_THROW(work());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "the child: " << (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "failed");
}

inline void set_soft_limit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(value, limit.rlim_max);
  ASSERT_EQ(setrlimit(resource, &limit), 0);
}

/// Lets the address space grow by only so much from now on.
inline void cap_memory(std::size_t more_bytes) {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  set_soft_limit(RLIMIT_AS, pages * sysconf(_SC_PAGESIZE) + more_bytes);
}

inline void lift_memory_cap() { set_soft_limit(RLIMIT_AS, RLIM_INFINITY); }

/// The processor time is there to catch work without end, not to judge speed.
inline testing::AssertionResult under_caps(std::size_t bytes, const std::function<void()>& work) {
  constexpr rlim_t processor_seconds = 20;
  return in_child([&] {
    cap_memory(bytes);
    set_soft_limit(RLIMIT_CPU, processor_seconds);
    set_soft_limit(RLIMIT_CORE, 0);
    work();
  });
}

}  // namespace keirin::test
