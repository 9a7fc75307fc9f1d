// No arrangement is smaller than the largest live set, and finding the best one is NP-hard. One
// pass in the order of time is quick for any graph, and often gets there. Otherwise buffers are
// placed largest first, in rounds, with those that ended up too high going earlier in the next.
#include "src/plan/offsets.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <vector>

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

std::size_t end_of(const Lifetime& lifetime) {
  return lifetime.offset + aligned_size(lifetime.bytes);
}

/// The free parts of an endless workspace.
class Gaps {
 public:
  Gaps() { add(0, std::numeric_limits<std::size_t>::max()); }

  /// From the start of the tightest gap that fits.
  std::size_t take(std::size_t bytes) {
    const auto [size, offset] = *by_size_.lower_bound({bytes, 0});
    remove(by_offset_.find(offset));
    if (size > bytes) add(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (const auto above = by_offset_.find(offset + bytes); above != by_offset_.end()) {
      bytes += remove(above);
    }
    if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
      if (const auto below = std::prev(next); below->first + below->second == offset) {
        offset = below->first;
        bytes += remove(below);
      }
    }
    add(offset, bytes);
  }

 private:
  using SizeByOffset = std::map<std::size_t, std::size_t>;

  void add(std::size_t offset, std::size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  std::size_t remove(SizeByOffset::iterator gap) {
    const auto [offset, size] = *gap;
    by_size_.erase({size, offset});
    by_offset_.erase(gap);
    return size;
  }

  SizeByOffset by_offset_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;  ///< Each with its offset.
};

struct Survey {
  std::size_t largest_live_set = 0;
  std::size_t pairs = 0;  ///< Of buffers that are alive together.
};

Survey place_in_order_of_time(std::span<Lifetime> lifetimes) {
  Survey survey;
  Gaps gaps;
  std::multimap<int, const Lifetime*> alive;  // By their last calls.
  std::size_t live_bytes = 0;
  for (Lifetime& lifetime : lifetimes) {
    for (; !alive.empty() && alive.begin()->first < lifetime.first; alive.erase(alive.begin())) {
      const Lifetime& dead = *alive.begin()->second;
      gaps.give_back(dead.offset, aligned_size(dead.bytes));
      live_bytes -= aligned_size(dead.bytes);
    }
    lifetime.offset = gaps.take(aligned_size(lifetime.bytes));
    live_bytes += aligned_size(lifetime.bytes);
    survey = {std::max(survey.largest_live_set, live_bytes), survey.pairs + alive.size()};
    alive.emplace(lifetime.last, &lifetime);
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

std::size_t assign_offsets(std::span<Lifetime> lifetimes) {
  if (lifetimes.size() < 2) return span_of(lifetimes);
  const auto [largest_live_set, pairs] = place_in_order_of_time(lifetimes);
  const auto goal = static_cast<std::size_t>(near_enough * static_cast<double>(largest_live_set));
  std::size_t best = span_of(lifetimes);
  if (best <= goal) return best;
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
