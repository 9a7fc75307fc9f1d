// The pool alone: how it shares its workers among callers.
#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <latch>

#include "src/core/roster.hpp"
#include "src/core/threads.hpp"

namespace keirin::detail {
namespace {

using namespace std::chrono_literals;

/// The parameter says whether idle threads spin.
class Pool : public testing::TestWithParam<bool> {
 protected:
  static std::shared_ptr<ThreadPool> pool_of(int threads) {
    return make_thread_pool(threads, GetParam(), [](std::thread& /*worker*/) {});
  }
};

INSTANTIATE_TEST_SUITE_P(SpinningOrNot, Pool, testing::Bool());

void run(ThreadPool& pool, std::int64_t tasks, int workers, const auto& body) {
  pool.run(tasks, workers, LoopBody(&body));
}

void on_threads(int count, const auto& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(work, index);
}

/// The patience is there to catch a wait without end, not to judge speed.
bool eventually(const auto& holds) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(100us);
  }
  return true;
}

/// Returns only when all the threads have been inside at once.
void meet(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  run(pool, pool.threads(), pool.threads(), [&](std::int64_t /*task*/, int /*worker*/) {
    ++arrived;
    EXPECT_TRUE(eventually([&] { return arrived == pool.threads(); }));
  });
}

/// Its counts are not atomic, so the thread sanitizer sees a missing order or a shared number.
void check_loop(ThreadPool& pool, int tasks, int workers) {
  std::vector<int> done(tasks);
  std::vector<int> scratch(workers);
  run(pool, tasks, workers, [&](std::int64_t task, int worker) {
    EXPECT_EQ(++scratch.at(worker), 1);
    if (task % 7 == 0) std::this_thread::yield();
    ++done.at(task);
    --scratch[worker];
  });
  EXPECT_EQ(std::ranges::count(done, 1), tasks);
}

/// A caller that is inside a single loop for as long as it lives.
class Caller {
 public:
  explicit Caller(ThreadPool& pool)
      : thread_([this, &pool](const std::stop_token& stop) {
          constexpr int tasks = 300'000;  // They outlast the patience of `eventually`.
          run(pool, tasks, pool.threads(), [&](std::int64_t /*task*/, int worker) {
            if (stop.stop_requested()) return;
            seen_ |= 1U << worker;
            std::this_thread::sleep_for(1ms);
          });
        }) {}

  /// How many threads, with its own, do its tasks in the next while.
  int threads() {
    seen_ = 0;
    std::this_thread::sleep_for(10ms);
    return std::popcount(seen_.load());
  }

 private:
  std::atomic<unsigned> seen_ = 0;
  std::jthread thread_;
};

TEST(Roster, DealsTheWorkersThatCallersLeaveOver) {
  const Roster roster{8, 0b10011};
  std::vector<std::pair<int, int>> posts;
  for (int worker = 1; worker < 8; ++worker) {
    if (const auto post = roster.post_of(worker)) posts.emplace_back(post->lane, post->seat);
  }
  EXPECT_EQ(posts, (decltype(posts){{0, 1}, {1, 1}, {4, 1}, {0, 2}, {1, 2}}));
}

TEST(Roster, GivesEachSeatOneWorkerAndUsesEveryThread) {
  for (const int threads : {1, 2, 3, 16, 64, 100}) {
    for (const Lanes lanes : {Lanes{1}, only_lane(63), Lanes{0b110}, Lanes{0xF0F1}, ~Lanes{0}}) {
      const Roster roster{threads, lanes};
      int working = 0;
      for (int lane = 0; lane < most_callers; ++lane) {
        if ((lanes & only_lane(lane)) == 0) continue;
        working += roster.seats_of(lane);
        for (int seat = 1; seat < roster.seats_of(lane); ++seat) {
          const std::optional<Post> post = roster.post_of(roster.worker_at({lane, seat}));
          ASSERT_TRUE(post);
          EXPECT_EQ(std::pair(post->lane, post->seat), std::pair(lane, seat));
        }
      }
      EXPECT_EQ(working, std::max(threads, roster.callers()));
    }
  }
}

TEST_P(Pool, DoesEveryTaskOnceWhileCallersComeAndGo) {
  for (const int threads : {2, 3, 9}) {
    const auto pool = pool_of(threads);
    on_threads(4, [&](int caller) {
      for (int round = 0; round < 150; ++round) {
        check_loop(*pool, (round * 7 + caller) % 40, 1 + (round + caller) % threads);
        if (round % (3 + caller) == 0) std::this_thread::sleep_for(caller * 400us);
      }
    });
  }
}

TEST_P(Pool, SharesItsWorkersEvenlyEvenInTheMiddleOfALoop) {
  const auto pool = pool_of(6);
  Caller first(*pool);
  const auto gets = [](Caller& caller, int threads) {
    return eventually([&] { return caller.threads() == threads; });
  };
  EXPECT_TRUE(gets(first, 6));
  {
    Caller second(*pool);
    EXPECT_TRUE(gets(first, 3) && gets(second, 3));
    Caller third(*pool);
    EXPECT_TRUE(gets(first, 2) && gets(second, 2) && gets(third, 2));
  }
  EXPECT_TRUE(gets(first, 6));
}

TEST_P(Pool, LeavesTheCoresToAsManyCallersAsItHasThreads) {
  const auto pool = pool_of(2);
  std::optional<Caller> first(*pool);
  ASSERT_TRUE(eventually([&] { return first->threads() == 2; }));
  Caller second(*pool);
  EXPECT_TRUE(eventually([&] { return first->threads() == 1 && second.threads() == 1; }));
  first.reset();
  EXPECT_TRUE(eventually([&] { return second.threads() == 2; }));
}

TEST_P(Pool, GivesAllItsWorkersToEachOfSeveralThreadsThatTakeTurns) {
  const auto pool = pool_of(4);
  for (int turn = 0; turn < 5; ++turn) on_threads(1, [&](int /*caller*/) { meet(*pool); });
}

TEST_P(Pool, ServesMoreCallersThanItHasLanes) {
  const auto pool = pool_of(3);
  constexpr int callers = most_callers + 6;
  std::latch all_inside(callers);
  std::atomic<int> done = 0;
  on_threads(callers, [&](int /*caller*/) {
    const std::thread::id own = std::this_thread::get_id();
    std::atomic<bool> has_arrived = false;
    run(*pool, 5, 3, [&](std::int64_t /*task*/, int /*worker*/) {
      // A worker holds on to one task, so that it cannot do them all before the caller has one.
      if (std::this_thread::get_id() == own && !has_arrived.exchange(true)) all_inside.count_down();
      all_inside.wait();
      ++done;
    });
  });
  EXPECT_EQ(done, 5 * callers);
  std::this_thread::sleep_for(2ms);
  meet(*pool);
}

TEST_P(Pool, WakesEveryLevelOfItsTree) {
  const auto pool = pool_of(30);
  for (int round = 0; round < 8; ++round) {
    meet(*pool);
    std::this_thread::sleep_for(round * round * 100us);
  }
}

TEST_P(Pool, KeepsALoopWithinATaskOnItsThread) {
  const auto pool = pool_of(3);
  std::atomic<int> done = 0;
  run(*pool, 12, 3, [&](std::int64_t /*task*/, int /*worker*/) {
    const std::thread::id own = std::this_thread::get_id();
    run(*pool, 10, 3, [&](std::int64_t /*task*/, int worker) {
      EXPECT_EQ(std::pair(std::this_thread::get_id(), worker), std::pair(own, 0));
      ++done;
    });
  });
  EXPECT_EQ(done, 120);
  meet(*pool);
}

TEST_P(Pool, LetsATaskUseAnotherPool) {
  const auto outer = pool_of(2);
  const auto inner = pool_of(3);
  run(*outer, 8, 2, [&](std::int64_t /*task*/, int /*worker*/) { check_loop(*inner, 20, 3); });
}

TEST_P(Pool, WorksOnAfterAnExceptionOnTheCallingThread) {
  const auto pool = pool_of(3);
  std::atomic<bool> has_thrown = false;
  const auto body = [&](std::int64_t /*task*/, int worker) {
    if (worker == 0) {
      has_thrown = true;
      throw std::runtime_error("of the caller");
    }
    eventually([&] { return has_thrown.load(); });
  };
  EXPECT_THROW(run(*pool, 9, 3, body), std::runtime_error);
  meet(*pool);
}

}  // namespace
}  // namespace keirin::detail
