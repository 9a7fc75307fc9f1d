// One caller's loop, which other threads may join and leave while it runs.
//
// The tasks are cut into contiguous shares, one for each thread that is expected. A thread takes
// the share of its seat, so that it meets the same data on every run, and then steals from the
// others. The caller steals too, so it finishes whether or not anyone turns up.
//
// Only the caller writes the gate. A helper first takes a seat and then looks at the gate, while
// the caller first closes the gate and then looks at the seats, so one of them always sees the
// other. Joining and leaving thus write to no cache line that all the threads need.
#pragma once

#include <atomic>
#include <keirin/device.hpp>
#include <memory_resource>
#include <vector>

namespace keirin::detail {

/// Two cache lines, because processors fetch lines in pairs.
inline constexpr std::size_t false_sharing_bytes = 128;

class SharedLoop {
 public:
  /// It differs from one loop to the next, so a helper can tell whether it has been in this one.
  struct Gate {
    std::uint32_t loop = 0;
    int seats = 0;  ///< Those below this number may be taken. It is 0 between loops.

    bool operator==(const Gate&) const = default;
  };

  explicit SharedLoop(int most_seats,
                      std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : seats_(most_seats, memory) {}

  /// What the constructor takes from `memory`, with room to align it.
  static std::size_t bytes_for(int most_seats) { return (most_seats + 1) * sizeof(Seat); }

  Gate gate() const {
    const std::uint64_t word = gate_;
    return {static_cast<std::uint32_t>(word >> 32), static_cast<int>(word & 0xFFFF'FFFF)};
  }

  /// A seat's number is the worker number that `body` gets. `shares` is at most `seats`.
  void open(std::int64_t tasks, int seats, int shares, LoopBody body) {
    for (int share = 0; share < shares; ++share) {
      seats_[share].next_task.store(tasks * share / shares, std::memory_order_relaxed);
      seats_[share].end_task = tasks * (share + 1) / shares;
    }
    shares_ = shares;
    body_ = body;
    gate_ = std::uint64_t{++loops_} << 32 | seats;
  }

  /// Does tasks until all are claimed, or until `stays()`, which is asked after each, is false.
  void take_tasks(int seat, const auto& stays) {
    const LoopBody body = body_;
    const int shares = shares_;
    for (int distance = 0; distance < shares; ++distance) {
      Seat& owner = seats_[(seat + distance) % shares];
      // A thief looks before it claims, which leaves a finished share's cache line with its owner.
      while (distance == 0 || owner.next_task.load(std::memory_order_relaxed) < owner.end_task) {
        const std::int64_t task = owner.next_task.fetch_add(1, std::memory_order_relaxed);
        if (task >= owner.end_task) break;
        body(task, seat);
        if (!stays()) return;
      }
    }
  }

  /// The same for a helper that has seen `seats` on the gate. If an earlier helper is still in its
  /// seat, it takes the next free one.
  void help(int seat, int seats, const auto& stays) {
    for (int tried = 1; seats_[seat].is_taken.exchange(true); ++tried) {
      if (tried == seats - 1) return;
      seat = seat % (seats - 1) + 1;
    }
    if (seat < gate().seats) take_tasks(seat, stays);
    seats_[seat].is_taken.store(false, std::memory_order_release);
  }

  /// Lets no more helpers in, and passes `wait_until` the condition that each has left.
  void close(int seats, const auto& wait_until) {
    gate_ = 0;
    for (int seat = 1; seat < seats; ++seat) wait_until([&] { return !seats_[seat].is_taken; });
  }

 private:
  struct alignas(false_sharing_bytes) Seat {
    std::atomic<std::int64_t> next_task = 0;
    std::int64_t end_task = 0;
    std::atomic<bool> is_taken = false;
  };

  static constexpr auto no_body = [](std::int64_t /*task*/, int /*worker*/) {};

  std::pmr::vector<Seat> seats_;

  alignas(false_sharing_bytes) std::atomic<std::uint64_t> gate_ = 0;
  std::uint32_t loops_ = 0;
  int shares_ = 1;
  LoopBody body_{&no_body};
};

}  // namespace keirin::detail
