// A caller reserves a lane, opens its loop there and starts on the tasks. The workers that the
// roster deals to that lane watch it, and join each loop that opens.
//
// A model is dozens of loops with short gaps between them, so a lane stays on the roster for a
// while after a loop. If it left at once, workers would change callers at every gap, or be woken
// with no core to run on. Callers that share the pool strike off the lanes that have fallen idle,
// and a lone caller never reads the clock. Both callers and workers look at the roster after each
// task, so even one long loop gives up workers when others come, and regains them when they go.
#include "src/core/threads.hpp"

#include <hwy/cache_control.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "src/core/fork.hpp"
#include "src/core/roster.hpp"
#include "src/core/shared_loop.hpp"

namespace keirin::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Bridges the serial work between one kernel and the next, since waking takes tens of µs.
constexpr std::chrono::microseconds spin_time{200};
/// About a microsecond of spinning, which makes the cost of reading the clock negligible.
constexpr int pauses_per_round = 32;
/// How long an idle lane stays on the roster. It bridges the gap between two calls from Python.
constexpr std::chrono::microseconds lane_patience{500};
/// Several reviews in a row must find a lane idle, so a gap between two loops does not count.
constexpr std::chrono::microseconds review_period{100};
/// How many sleepers each thread wakes. A wake costs the waker a system call of a few µs, and takes
/// tens of µs to act, so the tree is wide: three levels reach 85 threads.
constexpr int wake_fan_out = 4;

template <class Condition>
bool spin_until(std::chrono::microseconds limit, const Condition& holds) {
  if (holds()) return true;
  const auto deadline = Clock::now() + limit;
  while (Clock::now() < deadline) {
    for (int pause = 0; pause < pauses_per_round; ++pause) {
      hwy::Pause();
      if (holds()) return true;
    }
  }
  return false;
}

class alignas(false_sharing_bytes) Sleeper {
 public:
  void sleep_unless(const auto& is_called) {
    std::unique_lock lock(mutex_);
    is_asleep_ = true;
    // A waker that found `is_asleep_` false had already made its call, so no call is missed.
    if (is_called()) is_asleep_ = false;
    woken_.wait(lock, [&] { return !is_asleep_; });
  }

  void wake() {
    if (!is_asleep_) return;
    std::unique_lock lock(mutex_);
    is_asleep_ = false;
    lock.unlock();
    woken_.notify_one();
  }

 private:
  std::atomic<bool> is_asleep_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
};

class Team;

/// The team whose tasks this thread is doing, if any.
thread_local const Team* current_team = nullptr;
/// A caller goes back to its lane, where it finds the same workers.
thread_local int last_lane = 0;

/// The workers of one process. They count from 1, since a caller is worker 0 of its own loop.
class Team {
 public:
  Team(int threads, bool spins, PlaceWorker place)
      : threads_(threads),
        workers_(threads),
        place_(place),
        spin_limit_(spins ? spin_time : std::chrono::microseconds{0}) {
    for (int lane = 0; lane < most_callers; ++lane) lanes_.emplace_back(threads);
  }

  ~Team() {
    stopping_ = true;
    for (Worker& worker : workers_) {
      worker.sleeper.wake();
      if (worker.thread.joinable()) worker.thread.join();
    }
  }

  /// A forked child has none of its parent's threads.
  bool is_inherited() const { return fork_depth_ != fork_depth(); }

  /// Does nothing if this thread is inside one of the team's loops, or if no lane is free.
  bool try_run(std::int64_t tasks, int seats, LoopBody body) {
    if (current_team == this || !reserve_lane()) return false;
    const int lane = last_lane;
    const Visit visit(*this, lanes_[lane], seats);
    SharedLoop& loop = lanes_[lane].loop;
    Roster roster = roster_with(lane);
    loop.open(tasks, seats, std::min(seats, roster.seats_of(lane)), body);
    call_workers(roster, lane, seats);
    loop.take_tasks(0, [&] {
      if (roster.lanes == only_lane(lane) && in_use_ == roster.lanes) return true;
      roster = roster_with(lane);
      call_workers(roster, lane, seats);
      return true;
    });
    return true;
  }

 private:
  struct Worker {
    Sleeper sleeper;
    std::thread thread;
  };

  struct Lane {
    explicit Lane(int threads) : loop(threads) {}

    SharedLoop loop;
    std::atomic<bool> is_reserved = false;
    std::atomic<Clock::time_point> seen_reserved = Clock::time_point();  ///< By a review.
  };

  /// A caller's time in a lane that it has reserved. It ends when the last helper has left.
  class Visit {
   public:
    Visit(const Team& team, Lane& lane, int seats)
        : team_(team), lane_(lane), seats_(seats), outer_(std::exchange(current_team, &team)) {}
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

    ~Visit() {
      lane_.loop.close(seats_, [&](const auto& has_left) {
        while (!spin_until(team_.spin_limit_, has_left)) std::this_thread::yield();
      });
      lane_.is_reserved.store(false, std::memory_order_release);
      current_team = outer_;
    }

   private:
    const Team& team_;
    Lane& lane_;
    int seats_;
    const Team* outer_;
  };

  /// Sets `last_lane`. Lanes on the roster come first, so threads that take turns count as one.
  bool reserve_lane() {
    const Lanes in_use = in_use_;
    for (Lanes lanes : {in_use & only_lane(last_lane), in_use, ~in_use}) {
      for (; lanes != 0; lanes &= lanes - 1) {
        const int lane = std::countr_zero(lanes);
        if (lanes_[lane].is_reserved.exchange(true, std::memory_order_acquire)) continue;
        last_lane = lane;
        return true;
      }
    }
    return false;
  }

  /// Brings the roster up to date, with the caller's own lane on it.
  Roster roster_with(int lane) {
    const Lanes own = only_lane(lane);
    if (in_use_ == own) return {threads_, own};
    if ((in_use_ & own) == 0) in_use_ |= own;
    review_lanes();
    return {threads_, in_use_ | own};
  }

  /// Strikes off the idle ones. A caller that comes back just then puts its lane on again.
  void review_lanes() {
    const Clock::time_point now = Clock::now();
    Clock::time_point last = last_review_;
    if (now - last < review_period || !last_review_.compare_exchange_strong(last, now)) return;
    for (Lanes lanes = in_use_; lanes != 0; lanes &= lanes - 1) {
      const int index = std::countr_zero(lanes);
      Lane& lane = lanes_[index];
      if (lane.is_reserved) {
        lane.seen_reserved = now;
      } else if (now - lane.seen_reserved.load() > lane_patience) {
        in_use_ &= ~only_lane(index);
      }
    }
  }

  void call_workers(const Roster& roster, int lane, int seats) {
    const int last_seat = std::min(seats, roster.seats_of(lane)) - 1;
    if (last_seat == 0) return;
    start(roster.worker_at({lane, last_seat}) + 1);
    wake_below(roster, {lane, 0}, seats);
  }

  /// The seats of a lane make a tree, with the caller at its root.
  void wake_below(const Roster& roster, Post post, int seats) {
    const int first = post.seat * wake_fan_out + 1;
    if (first >= seats) return;
    const int end = std::min({first + wake_fan_out, seats, roster.seats_of(post.lane)});
    for (int seat = first; seat < end; ++seat) {
      workers_[roster.worker_at({post.lane, seat})].sleeper.wake();
    }
  }

  void start(int count) {
    if (started_ >= count) return;
    const std::lock_guard lock(starting_);
    try {
      for (; started_ < count; ++started_) {
        std::thread& thread = workers_[started_].thread;
        thread = std::thread(&Team::serve, this, started_.load());
        place_(thread);
      }
    } catch (const std::exception&) {
      // The system has no more threads to give, so the others steal the missing ones' shares.
      started_ = threads_;
    }
  }

  void serve(int index) {
    current_team = this;
    while (!stopping_) keep_post(index, {threads_, in_use_});
  }

  /// Helps with the loops of one lane, or sleeps, until the roster changes.
  void keep_post(int index, const Roster& roster) {
    Sleeper& sleeper = workers_[index].sleeper;
    const auto stays = [&] { return in_use_ == roster.lanes && !stopping_; };
    const std::optional<Post> post = roster.post_of(index);
    if (!post) return sleeper.sleep_unless([&] { return !stays(); });

    SharedLoop& loop = lanes_[post->lane].loop;
    SharedLoop::Gate gate;
    SharedLoop::Gate served;
    const auto is_called = [&] {
      gate = loop.gate();
      return (gate != served && post->seat < gate.seats) || !stays();
    };
    while (true) {
      while (!spin_until(spin_limit_, is_called)) sleeper.sleep_unless(is_called);
      if (!stays()) return;
      wake_below(roster, *post, gate.seats);
      loop.help(post->seat, gate.seats, stays);
      served = gate;
    }
  }

  const int threads_;
  std::vector<Worker> workers_;
  std::deque<Lane> lanes_;
  const PlaceWorker place_;
  const std::chrono::microseconds spin_limit_;
  const int fork_depth_ = fork_depth();
  std::atomic<bool> stopping_ = false;
  std::atomic<int> started_ = 1;
  std::atomic<Lanes> in_use_ = 0;

  alignas(false_sharing_bytes) std::atomic<Clock::time_point> last_review_ = Clock::time_point();
  std::mutex starting_;
};

class OwnThreads final : public ThreadPool {
 public:
  OwnThreads(int threads, bool spins, PlaceWorker place)
      : threads_(threads), spins_(spins), place_(place), team_(new Team(threads, spins, place)) {}

  ~OwnThreads() override {
    if (!team_.load()->is_inherited()) delete team_;
  }

  int threads() const override { return threads_; }

  void run(std::int64_t tasks, int workers, LoopBody body) override {
    const auto seats = static_cast<int>(std::min<std::int64_t>({tasks, workers, threads_}));
    if (seats > 1 && team().try_run(tasks, seats, body)) return;
    for (std::int64_t task = 0; task < tasks; ++task) body(task, 0);
  }

 private:
  /// An inherited team is abandoned: its threads cannot be joined and its locks may be held.
  Team& team() {
    Team* current = team_;
    if (!current->is_inherited()) return *current;
    Team* const fresh = new Team(threads_, spins_, place_);
    if (!team_.compare_exchange_strong(current, fresh)) delete fresh;
    return *team_;
  }

  const int threads_;
  const bool spins_;
  const PlaceWorker place_;
  std::atomic<Team*> team_;
};

}  // namespace

std::shared_ptr<ThreadPool> make_thread_pool(int threads, bool spins, PlaceWorker place) {
  return std::make_shared<OwnThreads>(threads, spins, place);
}

}  // namespace keirin::detail
