// Which of a pool's workers help which of its callers.
//
// Each caller has a lane, and the roster is the set of lanes in use. Callers do tasks themselves,
// so each one takes the place of a worker, and no more threads work than the pool was made for. The
// workers that remain are dealt to the lanes like cards. With 8 threads:
//
//   lanes in use    worker 1   2   3   4   5   6   7
//   0                      0   0   0   0   0   0   0
//   0, 1                   0   1   0   1   0   1   asleep
//   0, 1, 4                0   1   4   0   1   asleep
//
// Every thread works this out for itself from one word. While that word stays the same, a worker
// keeps its caller and its seat, and so meets the data that it has in its cache.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

namespace keirin::detail {

/// A set of lanes, with a bit for each.
using Lanes = std::uint64_t;
inline constexpr int most_callers = 64;

constexpr Lanes only_lane(int lane) { return Lanes{1} << lane; }

/// A thread's place among those that share a caller's loops. The caller has seat 0.
struct Post {
  int lane = 0;
  int seat = 0;
};

struct Roster {
  int threads = 1;
  Lanes lanes = 0;

  int callers() const { return std::popcount(lanes); }

  /// Workers count from 1. One that has given its place to a caller has no post.
  std::optional<Post> post_of(int worker) const {
    if (lanes == 0 || worker > threads - callers()) return std::nullopt;
    Lanes later = lanes;
    for (int rank = (worker - 1) % callers(); rank > 0; --rank) later &= later - 1;
    return Post{std::countr_zero(later), 1 + (worker - 1) / callers()};
  }

  /// The inverse of `post_of`.
  int worker_at(Post post) const { return 1 + rank_of(post.lane) + (post.seat - 1) * callers(); }

  /// How many threads a lane in use has, with its caller.
  int seats_of(int lane) const {
    return std::max(1, 1 + (threads - 1 - rank_of(lane)) / callers());
  }

 private:
  int rank_of(int lane) const { return std::popcount(lanes & (only_lane(lane) - 1)); }
};

}  // namespace keirin::detail
