// Each worker takes its own contiguous share of a loop's tasks, so that it meets the same data on
// every run, and then steals from the other shares. The caller steals too, so it finishes a loop
// whether or not any worker turns up.
#include "src/core/threads.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "src/core/fork.hpp"

namespace keirin::detail {
namespace {

/// Bridges the serial work between one kernel and the next, since waking takes tens of µs.
constexpr std::chrono::microseconds spin_time{200};
/// About a microsecond of spinning, which makes the cost of reading the clock negligible.
constexpr int pauses_per_round = 32;
/// Two cache lines, because processors fetch lines in pairs.
constexpr std::size_t false_sharing_bytes = 128;

template <class Condition>
bool spin_until(std::chrono::microseconds limit, const Condition& holds) {
  if (holds()) return true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (std::chrono::steady_clock::now() < deadline) {
    for (int pause = 0; pause < pauses_per_round; ++pause) {
      hwy::Pause();
      if (holds()) return true;
    }
  }
  return false;
}

/// The state of the current loop, in one word so that a worker can check it and enter at once.
struct Gate {
  static constexpr std::uint64_t one_inside = 1;
  static constexpr std::uint64_t one_invited = std::uint64_t{1} << 16;
  static constexpr std::uint64_t one_loop = std::uint64_t{1} << 32;

  std::uint64_t word;

  int inside() const { return static_cast<std::uint16_t>(word); }
  /// The workers below this number may enter. It is 0 between loops.
  int invited() const { return static_cast<std::uint16_t>(word / one_invited); }
  std::uint64_t loop() const { return word / one_loop; }
};

/// The workers of one process. Worker 0 is whichever thread calls `try_run`.
class Team {
 public:
  Team(int threads, bool spins, PlaceWorker place)
      : workers_(threads),
        place_(place),
        spin_limit_(spins ? spin_time : std::chrono::microseconds{0}) {}

  ~Team() {
    stopping_ = true;
    for (Worker& worker : workers_) {
      wake(worker);
      if (worker.thread.joinable()) worker.thread.join();
    }
  }

  /// A forked child has none of its parent's threads.
  bool is_inherited() const { return fork_depth_ != fork_depth(); }

  /// Does nothing if another loop is running.
  bool try_run(std::int64_t tasks, int invited, LoopBody body) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    start(invited);
    share_out(tasks, invited);
    body_ = body;
    gate_ += Gate::one_loop + invited * Gate::one_invited;
    for (int index = 1; index < invited; ++index) wake(workers_[index]);
    take_tasks(0, invited);
    gate_ -= invited * Gate::one_invited;
    while (!spin_until(spin_limit_, [&] { return Gate{gate_}.inside() == 0; })) {
      std::this_thread::yield();
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct alignas(false_sharing_bytes) Worker {
    std::atomic<std::int64_t> next_task = 0;
    std::int64_t end_task = 0;
    std::atomic<bool> parked = false;
    std::mutex mutex;
    std::condition_variable woken;
    std::thread thread;
  };

  void start(int count) {
    try {
      for (; started_ < count; ++started_) {
        workers_[started_].thread = std::thread(&Team::serve, this, started_);
        place_(workers_[started_].thread);
      }
    } catch (const std::exception&) {
      // The system has no more threads to give, so the others steal the missing ones' shares.
      started_ = static_cast<int>(workers_.size());
    }
  }

  void share_out(std::int64_t tasks, int invited) {
    for (int index = 0; index < invited; ++index) {
      workers_[index].next_task.store(tasks * index / invited, std::memory_order_relaxed);
      workers_[index].end_task = tasks * (index + 1) / invited;
    }
  }

  void take_tasks(int index, int invited) {
    const LoopBody body = body_;
    for (int distance = 0; distance < invited; ++distance) {
      Worker& owner = workers_[(index + distance) % invited];
      // A thief looks before it claims, which leaves a finished share's cache line with its owner.
      while (distance == 0 || owner.next_task.load(std::memory_order_relaxed) < owner.end_task) {
        const std::int64_t task = owner.next_task.fetch_add(1, std::memory_order_relaxed);
        if (task >= owner.end_task) break;
        body(task, index);
      }
    }
  }

  void serve(int index) {
    std::uint64_t last_loop = 0;
    const auto is_called = [&] {
      const Gate gate{gate_};
      return (gate.loop() != last_loop && index < gate.invited()) || stopping_;
    };
    while (!stopping_) {
      if (!spin_until(spin_limit_, is_called)) {
        park(workers_[index], is_called);
        continue;
      }
      const Gate gate{gate_.fetch_add(Gate::one_inside)};
      if (index < gate.invited()) take_tasks(index, gate.invited());
      gate_ -= Gate::one_inside;
      last_loop = gate.loop();
    }
  }

  template <class Condition>
  static void park(Worker& worker, const Condition& is_called) {
    std::unique_lock lock(worker.mutex);
    worker.parked = true;
    // A caller that found `parked` false has already opened the gate, so no call is missed.
    if (is_called()) worker.parked = false;
    worker.woken.wait(lock, [&] { return !worker.parked; });
  }

  static void wake(Worker& worker) {
    if (!worker.parked) return;
    std::unique_lock lock(worker.mutex);
    worker.parked = false;
    lock.unlock();
    worker.woken.notify_one();
  }

  static constexpr auto no_body = [](std::int64_t /*task*/, int /*worker*/) {};

  std::vector<Worker> workers_;
  const PlaceWorker place_;
  const std::chrono::microseconds spin_limit_;
  const int fork_depth_ = fork_depth();
  std::atomic<bool> stopping_ = false;

  alignas(false_sharing_bytes) std::atomic<bool> busy_ = false;
  int started_ = 1;

  alignas(false_sharing_bytes) std::atomic<std::uint64_t> gate_ = 0;
  LoopBody body_{&no_body};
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
    const auto invited = static_cast<int>(std::min<std::int64_t>({tasks, workers, threads_}));
    if (invited > 1 && team().try_run(tasks, invited, body)) return;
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

std::shared_ptr<ThreadPool> make_thread_pool(int threads, int cores, PlaceWorker place) {
  return std::make_shared<OwnThreads>(threads, threads <= cores, place);
}

}  // namespace keirin::detail
