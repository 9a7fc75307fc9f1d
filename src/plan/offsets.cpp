// No arrangement is smaller than the largest live set, and finding the best one is NP-hard. One
// pass in the order of time is quick for any graph, and often gets there. Otherwise buffers are
// placed largest first, in rounds, with those that ended up too high going earlier in the next.
#include "src/plan/offsets.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <queue>
#include <utility>
#include <vector>

#include "src/core/fail.hpp"
#include "src/plan/workspace.hpp"

namespace keirin::detail {
namespace {

/// An arrangement within this factor of the largest live set is not worth more planning time.
constexpr double near_enough = 1.1;
/// Of a buffer's weight, each time that it ends up too high.
constexpr double promotion = 1.5;
/// A round looks at each pair of buffers that are alive together. These keep all rounds together
/// in proportion to the graph, however wide it is.
constexpr std::size_t most_rounds = 32;
constexpr std::size_t most_pairs_per_buffer = 256;

constexpr std::size_t endless = std::size_t{1} << 63;

std::size_t end_of(const Lifetime& lifetime) {
  return lifetime.offset + aligned_size(lifetime.bytes);
}

/// The free parts of an endless workspace. There are seldom more than a few, and every new size of
/// a model comes here, so a short array serves better than a tree.
class Gaps {
 public:
  /// From the start of the tightest gap that fits.
  std::size_t take(std::size_t bytes) {
    // Where it does not fit, the difference wraps round, and is larger than the last gap's.
    const auto gap = std::ranges::min_element(
        gaps_, {}, [&](const Gap& each) { return each.end - each.begin - bytes; });
    const std::size_t offset = std::exchange(gap->begin, gap->begin + bytes);
    if (gap->begin == gap->end) gaps_.erase(gap);
    return offset;
  }

  void give_back(std::size_t begin, std::size_t end) {
    auto above = std::ranges::find_if(gaps_, [&](const Gap& gap) { return gap.begin >= end; });
    if (above->begin == end) {
      above->begin = begin;
    } else {
      above = gaps_.insert(above, {begin, end});
    }
    if (above == gaps_.begin() || (above - 1)->end != begin) return;
    (above - 1)->end = above->end;
    gaps_.erase(above);
  }

 private:
  struct Gap {
    std::size_t begin;
    std::size_t end;
  };

  std::vector<Gap> gaps_ = {{0, endless}};  ///< Ascending.
};

struct Survey {
  std::size_t largest_live_set = 0;
  std::size_t pairs = 0;  ///< Of buffers that are alive together.
};

Survey place_in_order_of_time(std::span<Lifetime> lifetimes) {
  Survey survey;
  Gaps gaps;
  const auto dies_later = [](const Lifetime* a, const Lifetime* b) { return a->last > b->last; };
  std::priority_queue<const Lifetime*, std::vector<const Lifetime*>, decltype(dies_later)> alive;
  std::size_t live_bytes = 0;
  for (Lifetime& lifetime : lifetimes) {
    for (; !alive.empty() && alive.top()->last < lifetime.first; alive.pop()) {
      gaps.give_back(alive.top()->offset, end_of(*alive.top()));
      live_bytes -= aligned_size(alive.top()->bytes);
    }
    lifetime.offset = gaps.take(aligned_size(lifetime.bytes));
    live_bytes += aligned_size(lifetime.bytes);
    if (end_of(lifetime) > endless / 2) {
      fail(ErrorCode::out_of_memory, "the plan's intermediates need more than 2^62 bytes");
    }
    survey = {std::max(survey.largest_live_set, live_bytes), survey.pairs + alive.size()};
    alive.push(&lifetime);
  }
  return survey;
}

class HeaviestFirst {
 public:
  explicit HeaviestFirst(std::span<const Lifetime> lifetimes)
      : lifetimes_(lifetimes.begin(), lifetimes.end()),
        neighbours_(lifetimes.size()),
        order_(lifetimes.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    for (const int buffer : order_) {
      weights_.push_back(static_cast<double>(lifetimes[buffer].bytes));
      for (int later = buffer + 1;
           later < std::ssize(lifetimes) && lifetimes[later].first <= lifetimes[buffer].last;
           ++later) {
        neighbours_[buffer].push_back(later);
        neighbours_[later].push_back(buffer);
      }
    }
  }

  /// Places every buffer anew, and promotes those that end above `goal`.
  std::span<const Lifetime> round(std::size_t goal) {
    std::ranges::stable_sort(order_, std::greater(), [&](int buffer) { return weights_[buffer]; });
    for (Lifetime& lifetime : lifetimes_) lifetime.offset = unplaced;
    for (const int buffer : order_) {
      lifetimes_[buffer].offset = lowest_room_for(buffer);
      if (end_of(lifetimes_[buffer]) > goal) weights_[buffer] *= promotion;
    }
    return lifetimes_;
  }

 private:
  static constexpr std::size_t unplaced = std::numeric_limits<std::size_t>::max();

  std::size_t lowest_room_for(int buffer) {
    taken_.clear();
    for (const int neighbour : neighbours_[buffer]) {
      const Lifetime& other = lifetimes_[neighbour];
      if (other.offset != unplaced) taken_.emplace_back(other.offset, end_of(other));
    }
    std::ranges::sort(taken_);
    std::size_t offset = 0;
    for (const auto& [begin, end] : taken_) {
      if (offset + lifetimes_[buffer].bytes <= begin) break;
      offset = std::max(offset, end);
    }
    return offset;
  }

  std::vector<Lifetime> lifetimes_;
  std::vector<std::vector<int>> neighbours_;  ///< Those that are alive together with each.
  std::vector<double> weights_;
  std::vector<int> order_;
  std::vector<std::pair<std::size_t, std::size_t>> taken_;
};

std::size_t span_of(std::span<const Lifetime> lifetimes) {
  std::size_t span = 0;
  for (const Lifetime& each : lifetimes) span = std::max(span, each.offset + each.bytes);
  return span;
}

}  // namespace

std::size_t assign_offsets(std::span<Lifetime> lifetimes, std::size_t slack) {
  if (lifetimes.size() < 2) return span_of(lifetimes);
  const auto [largest_live_set, pairs] = place_in_order_of_time(lifetimes);
  const auto goal = static_cast<std::size_t>(near_enough * static_cast<double>(largest_live_set));
  std::size_t best = span_of(lifetimes);
  if (best <= goal + slack) return best;
  const std::size_t rounds =
      std::min(most_rounds, most_pairs_per_buffer * lifetimes.size() / pairs);
  if (rounds == 0) return best;
  HeaviestFirst search(lifetimes);
  for (std::size_t round = 0; round < rounds && best > goal; ++round) {
    const std::span<const Lifetime> placed = search.round(goal);
    if (span_of(placed) >= best) continue;
    best = span_of(placed);
    std::ranges::copy(placed, lifetimes.begin());
  }
  return best;
}

}  // namespace keirin::detail
