// Folding sets of elements into a few numbers, in two launches and with no atomics.
//
// `Accumulate` reads the tensor once, along its innermost axis whether or not that is folded. It
// cuts each set into enough parts to fill the GPU, and leaves a state for each in the workspace.
// `Merge` combines a set's states and hands the outcome on.
#pragma once

#include "engines/cuda/kernels/device/chain.hpp"
#include "engines/cuda/kernels/device/team.hpp"

namespace keirin::cuda_plugin::kernels {

/// A sum, minimum or maximum of what a chain makes of x.
struct Total {
  using State = float;

  Function function = Function::add;
  VectorChain prologue = {};

  KEIRIN_DEVICE State empty() const {
    if (function == Function::add) return 0;
    return function == Function::min ? HUGE_VALF : -HUGE_VALF;
  }
  KEIRIN_DEVICE Vector terms(Run run, const Vector& x) const { return prologue(run, x); }
  KEIRIN_DEVICE State add(State a, float b) const { return merge(a, b); }
  KEIRIN_DEVICE State merge(State a, State b) const {
    if (function == Function::add) return a + b;
    return function == Function::min ? least(a, b) : most(a, b);
  }

  void for_each_view(const auto& visit) { prologue.for_each_view(visit); }
};

/// A fold of x as it is.
struct PlainFold {
  KEIRIN_DEVICE static Vector terms(Run /*run*/, const Vector& x) { return x; }
  void for_each_view(const auto& /*visit*/) {}
};

/// A product with its exponent kept apart, so that no order of multiplying leaves the range.
struct WideProduct : PlainFold {
  struct State {
    double significand;
    double exponent;
  };

  KEIRIN_DEVICE static State empty() { return {1, 0}; }
  KEIRIN_DEVICE static State add(State a, double x) { return merge(a, {x, 0}); }
  KEIRIN_DEVICE static State merge(State a, State b) {
    int carry = 0;
    const double significand = std::frexp(a.significand * b.significand, &carry);
    return {significand, a.exponent + b.exponent + carry};
  }
  KEIRIN_DEVICE static float value_of(State a) {
    constexpr double beyond_f32 = 256;
    const double exponent = std::fmin(std::fmax(a.exponent, -beyond_f32), beyond_f32);
    return static_cast<float>(std::ldexp(a.significand, static_cast<int>(exponent)));
  }
};

/// The sums of x and of its square. In double the squares are exact, and the variance survives
/// their cancellation as far as f32 can tell the elements from their mean.
struct Moments : PlainFold {
  struct State {
    double sum;
    double squares;
  };

  KEIRIN_DEVICE static State empty() { return {}; }
  KEIRIN_DEVICE static State add(State a, double x) { return merge(a, {x, x * x}); }
  KEIRIN_DEVICE static State merge(State a, State b) {
    return {a.sum + b.sum, a.squares + b.squares};
  }
};

/// The maximum, and the sum of exp(x - maximum).
struct Exponentials : PlainFold {
  struct State {
    float maximum;
    float sum;
  };

  KEIRIN_DEVICE static State empty() { return {-HUGE_VALF, 0}; }
  KEIRIN_DEVICE static State add(State a, float x) {
    return merge(a, {x, x < HUGE_VALF ? 1 : NAN});
  }
  KEIRIN_DEVICE static State merge(State a, State b) {
    const State high = b.maximum > a.maximum ? b : a;
    const State low = b.maximum > a.maximum ? a : b;
    const float scale = low.maximum == -HUGE_VALF ? 0 : std::exp(low.maximum - high.maximum);
    return {high.maximum, high.sum + low.sum * scale};
  }
};

/// The runs are numbered [line of sets, depth, column]. If they lie along a kept axis, each lane
/// has a set of its own; otherwise there is one column, and all lanes are of one set.
template <class Fold>
struct Accumulate {
  using State = typename Fold::State;
  using States = std::array<State, lanes>;
  /// This kernel only reads, so it needs more loads under way than those that also write.
  static constexpr int batch = 3;

  Runs runs;
  std::int64_t lines;
  std::int64_t depth;
  std::int64_t columns;
  bool set_per_lane;
  Runs set_runs;  ///< The sets of each line and column.
  Team team;      ///< Its members go down a column. Its span covers `team.spacing` columns.
  Radix parts;
  Radix column_tiles;
  View x;
  Fold fold;
  View states;  ///< [set, part]

  KEIRIN_DEVICE void operator()(const Block& block) const {
    PerThread<States> own;
    block.each([&](int thread) { own[thread] = accumulate(place_of(block, thread)); });
    if (set_per_lane) {
      team.reduce(block, own, [&](States a, const States& b) {
        KEIRIN_UNROLL
        for (int lane = 0; lane < lanes; ++lane) a[lane] = fold.merge(a[lane], b[lane]);
        return a;
      });
    } else {
      PerThread<State> merged;
      block.each([&](int thread) {
        merged[thread] = fold.empty();
        KEIRIN_UNROLL
        for (const State& state : own[thread]) merged[thread] = fold.merge(merged[thread], state);
      });
      team.reduce(block, merged, [&](State a, State b) { return fold.merge(a, b); });
      block.each([&](int thread) { own[thread][0] = merged[thread]; });
    }
    block.each([&](int thread) { save(place_of(block, thread), own[thread]); });
  }

  void for_each_view(const auto& visit) {
    visit(x);
    fold.for_each_view(visit);
    visit(states);
  }

 private:
  struct Place {
    std::int64_t line;
    std::int64_t column;
    std::int64_t part;
    int rank;
    bool idle;
  };

  KEIRIN_DEVICE Place place_of(const Block& block, int thread) const {
    std::int64_t line = team.span_of(block, thread);
    const std::int64_t tile = column_tiles.peel(line);
    const std::int64_t part = parts.peel(line);
    const std::int64_t column = tile * team.spacing + (thread & (team.spacing - 1));
    return {line, column, part, team.rank_of(thread), line >= lines || column >= columns};
  }

  KEIRIN_DEVICE States accumulate(const Place& place) const {
    States sums;
    KEIRIN_UNROLL
    for (State& state : sums) state = fold.empty();
    if (place.idle) return sums;
    const std::int64_t step = parts.size * team.size * columns;
    const std::int64_t top = place.line * depth * columns + place.column;
    const std::int64_t end = top + depth * columns;
    KEIRIN_ROLL
    for (std::int64_t next = top + (place.part * team.size + place.rank) * columns; next < end;) {
      std::array<Run, batch> own = {};
      std::array<Bits, batch> fetched = {};
      KEIRIN_UNROLL
      for (int turn = 0; turn < batch; ++turn, next += step) {
        if (next >= end) break;
        own[turn] = runs[next];
        fetched[turn] = fetch(x, own[turn]);
      }
      KEIRIN_ROLL
      for (int turn = 0; turn < batch && own[0].count > 0; ++turn) {
        const Run run = take_first(own);
        const Vector terms = fold.terms(run, widen(x, take_first(fetched)));
        KEIRIN_UNROLL
        for (int lane = 0; lane < lanes; ++lane) {
          if (lane < run.count) sums[lane] = fold.add(sums[lane], terms[lane]);
        }
      }
    }
    return sums;
  }

  KEIRIN_DEVICE void save(const Place& place, const States& sums) const {
    if (place.idle || place.rank != 0) return;
    const Run sets = set_runs[place.line * columns + place.column];
    KEIRIN_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane >= sets.count) break;
      const std::int64_t set = sets.position + lane * states.lane_stride;
      in_memory<State>(&states.f32_at(0), set * parts.size + place.part) = sums[lane];
    }
  }
};

/// A team for each set. Sets may come in groups, whose members all get the whole group's outcome.
/// That goes to `sink.receive(set, is_first_of_group, state)`.
template <class Fold, class Sink>
struct Merge {
  using State = typename Fold::State;

  std::int64_t sets;
  Radix group;
  std::int64_t states_per_group;
  Team team;
  View states;
  Fold fold;
  Sink sink;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    PerThread<State> own;
    block.each([&](int thread) {
      own[thread] = fold.empty();
      const std::int64_t set = team.span_of(block, thread);
      if (set >= sets) return;
      const std::int64_t first = group.divisor.quotient(set) * states_per_group;
      for (std::int64_t next = team.rank_of(thread); next < states_per_group; next += team.size) {
        own[thread] = fold.merge(own[thread], in_memory<State>(&states.f32_at(0), first + next));
      }
    });
    team.reduce(block, own, [&](State a, State b) { return fold.merge(a, b); });
    block.each([&](int thread) {
      const std::int64_t set = team.span_of(block, thread);
      if (set >= sets || team.rank_of(thread) != 0) return;
      std::int64_t groups_before = set;
      sink.receive(set, group.peel(groups_before) == 0, own[thread]);
    });
  }

  void for_each_view(const auto& visit) {
    visit(states);
    sink.for_each_view(visit);
  }
};

/// The sink of a `Total` or a `WideProduct`.
struct Quotient {
  std::int64_t divisor = 1;
  Output output = {};

  KEIRIN_DEVICE void receive(std::int64_t set, bool /*is_first*/, float total) const {
    output.finish({set, 1}, splat(total / divisor));
  }
  KEIRIN_DEVICE void receive(std::int64_t set, bool is_first, WideProduct::State product) const {
    receive(set, is_first, WideProduct::value_of(product));
  }
  void for_each_view(const auto& visit) { output.for_each_view(visit); }
};

}  // namespace keirin::cuda_plugin::kernels
