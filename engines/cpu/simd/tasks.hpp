// Cutting work into tasks, and workspace into one part for each worker.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::engines {

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return a >= 0 ? a / b : -ceil_div(-a, b);
}

inline constexpr std::int64_t cache_line = 64;

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

/// The part of `range` that is in `bounds`. If there is none, it is empty but still within `range`.
constexpr Range overlap(Range range, Range bounds) {
  const std::int64_t begin = std::clamp(bounds.begin, range.begin, range.end);
  return {begin, std::clamp(bounds.end, begin, range.end)};
}

/// Cuts a range of line * period + position at the ends of lines: `visit(line, positions)`.
void for_each_run(Range range, std::int64_t period, const auto& visit) {
  for (std::int64_t line = range.begin / period; line * period < range.end; ++line) {
    visit(line, overlap({0, period}, {range.begin - line * period, range.end - line * period}));
  }
}

/// Cuts a range into nearly equal pieces of at most `most`, a multiple of `unit`.
void for_each_piece(Range range, std::int64_t most, std::int64_t unit, const auto& visit) {
  if (range.size() <= most) return visit(range);
  const std::int64_t size = round_up(ceil_div(range.size(), ceil_div(range.size(), most)), unit);
  for (std::int64_t begin = range.begin; begin < range.end; begin += size) {
    visit(Range{begin, std::min(begin + size, range.end)});
  }
}

/// Part `index` of `parts` nearly equal ones of 0..total, each starting at a multiple of `unit`.
constexpr Range part_of(std::int64_t total, std::int64_t parts, std::int64_t index,
                        std::int64_t unit = 1) {
  const std::int64_t units = ceil_div(total, unit);
  return {std::min(total, units * index / parts * unit),
          std::min(total, units * (index + 1) / parts * unit)};
}

/// How many tasks to make of work that takes about `cycles` on one core. Work that is worth less
/// than a hand-over to another thread stays in one task; the rest gives each thread a few, so
/// that a thread that is held up can be relieved.
constexpr std::int64_t task_count(double cycles, int threads) {
  constexpr double hand_over_cycles = 4000;
  constexpr std::int64_t tasks_per_thread = 4;
  const double worthwhile = cycles / hand_over_cycles;
  if (threads == 1 || worthwhile < 2) return 1;
  if (worthwhile >= static_cast<double>(tasks_per_thread * threads)) {
    return tasks_per_thread * threads;
  }
  const auto tasks = static_cast<std::int64_t>(worthwhile);
  return tasks < threads ? tasks : tasks / threads * threads;
}

/// Takes the fastest coordinate, which has `count` values, off a flat index.
inline std::int64_t peel(std::int64_t& index, std::int64_t count) {
  return std::exchange(index, index / count) % count;
}

/// The layout of one worker's part of the workspace.
class Scratch {
 public:
  /// Sets aside whole cache lines, and returns their offset for `at`.
  std::int64_t reserve(std::int64_t bytes) {
    return std::exchange(bytes_, bytes_ + round_up(bytes, cache_line));
  }
  std::int64_t reserve_floats(std::int64_t count) { return reserve(count * 4); }

  std::size_t workspace(int threads) const { return static_cast<std::size_t>(bytes_ * threads); }

  template <class T = float>
  T* at(const Context& context, int worker, std::int64_t offset) const {
    return reinterpret_cast<T*>(context.workspace + worker * bytes_ + offset);
  }

 private:
  std::int64_t bytes_ = 0;
};

}  // namespace keirin::engines
