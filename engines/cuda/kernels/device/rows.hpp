// Softmax and the norms. Each finds a *centre* of a set (its maximum or its mean), then a *spread*
// from the deviations, and rescales the deviations by it. A *rule* says how.
//
// `Rows` does all that with the set in registers. A set that does not fit, or that lies across the
// innermost axis, is folded first and then read again by `Rescale`.
#pragma once

#include "engines/cuda/kernels/device/folds.hpp"
#include "engines/cuda/kernels/device/pointwise.hpp"

namespace keirin::cuda_plugin::kernels {

struct CentreAndSpread {
  float centre;
  float spread;
};

/// The spread is the reciprocal of the sum of exponentials, or the sum's logarithm.
struct SoftmaxRule {
  using Fold = Exponentials;

  SoftmaxForm form;

  KEIRIN_DEVICE static float empty() { return -HUGE_VALF; }
  /// It may drop a NaN, which the sum does not.
  KEIRIN_DEVICE static float combine(float a, float b) { return std::fmax(a, b); }
  KEIRIN_DEVICE float centre(float maximum) const {
    return form == SoftmaxForm::inf_as_zero && maximum == -HUGE_VALF ? 0 : maximum;
  }
  /// Gives a deviation's term of the sum, and replaces it by what `finish` needs.
  KEIRIN_DEVICE float absorb(float& deviation) const {
    const float term = std::exp(deviation);
    if (form != SoftmaxForm::log) deviation = term;
    return term;
  }
  KEIRIN_DEVICE float spread(float sum) const {
    return form == SoftmaxForm::log ? std::log(sum) : sum == 0 ? 0 : 1 / sum;
  }
  KEIRIN_DEVICE CentreAndSpread of(Fold::State state) const {
    return {centre(state.maximum), spread(state.sum)};
  }
  KEIRIN_DEVICE void record(std::int64_t /*set*/, CentreAndSpread /*found*/) const {}
  KEIRIN_DEVICE Vector finish(Run /*run*/, const Vector& held, const Vector& spread) const {
    if (form == SoftmaxForm::log)
      return vector_of([&](int lane) { return held[lane] - spread[lane]; });
    return vector_of([&](int lane) { return held[lane] * spread[lane]; });
  }

  void for_each_view(const auto& /*visit*/) {}
};

/// The spread is the variance.
struct NormRule {
  using Fold = Moments;

  bool centred;
  std::int64_t count;  ///< Of a set's elements.
  float epsilon;
  View scale;
  View shift;
  View mean;  ///< An output, like `variance`, whose positions are the sets.
  View variance;

  KEIRIN_DEVICE static float empty() { return 0; }
  KEIRIN_DEVICE static float combine(float a, float b) { return a + b; }
  KEIRIN_DEVICE float centre(float sum) const { return centred ? sum / count : 0; }
  KEIRIN_DEVICE static float absorb(float deviation) { return deviation * deviation; }
  KEIRIN_DEVICE float spread(float squares) const { return squares / count; }
  KEIRIN_DEVICE CentreAndSpread of(Fold::State state) const {
    const double average = centred ? state.sum / count : 0;
    const double mean_square = most(state.squares / count - average * average, 0.0);
    return {static_cast<float>(average), static_cast<float>(mean_square)};
  }
  KEIRIN_DEVICE void record(std::int64_t set, CentreAndSpread found) const {
    if (mean.present()) mean.f32_at(set) = found.centre;
    if (variance.present()) variance.f32_at(set) = found.spread;
  }
  /// Divides where the root is exact, and so has at most 12 bits, since the quotient may be too.
  KEIRIN_DEVICE static float over_root(float x, float square) {
    const float inverse = inverse_root(square);
    const float root =
        std::bit_cast<float>((std::bit_cast<std::uint32_t>(square * inverse) + 0x800) & ~0xFFFU);
    return root * root == square ? x / root : x * inverse;
  }
  KEIRIN_DEVICE Vector finish(Run run, const Vector& deviation, const Vector& spread) const {
    const Vector gain = scale.present() ? load(scale, run) : splat(1);
    const Vector scaled = vector_of(
        [&](int lane) { return over_root(deviation[lane], spread[lane] + epsilon) * gain[lane]; });
    if (!shift.present()) return scaled;
    const Vector bias = load(shift, run);
    return vector_of([&](int lane) { return scaled[lane] + bias[lane]; });
  }

  void for_each_view(const auto& visit) {
    for (View* view : {&scale, &shift, &mean, &variance}) visit(*view);
  }
};

/// The runs that a thread of `Rows` holds. More would leave room for too few threads.
inline constexpr int held_runs = 4;

/// A team for each set, whose `depth` runs follow each other.
template <class Rule>
struct Rows {
  Runs runs;
  std::int64_t sets;
  int depth;
  Team team;
  View x;
  Rule rule;
  Output output;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    PerThread<Share> own;
    PerThread<float> centre;
    PerThread<float> sum;
    block.each([&](int thread) {
      own[thread] = load_share(team.span_of(block, thread), team.rank_of(thread));
      centre[thread] = rule.empty();
      own[thread].for_each(
          [&](float value) { centre[thread] = rule.combine(centre[thread], value); });
    });
    team.reduce(block, centre, [&](float a, float b) { return rule.combine(a, b); });
    block.each([&](int thread) {
      centre[thread] = rule.centre(centre[thread]);
      sum[thread] = 0;
      own[thread].for_each([&](float& value) {
        value -= centre[thread];
        sum[thread] += rule.absorb(value);
      });
    });
    team.reduce(block, sum, [](float a, float b) { return a + b; });
    block.each([&](int thread) {
      const std::int64_t set = team.span_of(block, thread);
      if (set >= sets) return;
      const float spread = rule.spread(sum[thread]);
      if (team.rank_of(thread) == 0) rule.record(set, {centre[thread], spread});
      KEIRIN_ROLL
      for (int next = team.rank_of(thread); next < depth; next += team.size) {
        const Run run = runs[set * depth + next];
        output.finish(run, rule.finish(run, take_first(own[thread].values), splat(spread)));
      }
    });
  }

  void for_each_view(const auto& visit) {
    visit(x);
    rule.for_each_view(visit);
    output.for_each_view(visit);
  }

 private:
  /// One thread's elements.
  struct Share {
    std::array<Vector, held_runs> values;
    std::array<int, held_runs> counts;

    template <class Visit>
    KEIRIN_DEVICE void for_each(const Visit& visit) {
      KEIRIN_UNROLL
      for (int turn = 0; turn < held_runs; ++turn) {
        if (counts[turn] == 0) break;
        KEIRIN_UNROLL
        for (int lane = 0; lane < lanes; ++lane) {
          if (lane < counts[turn]) visit(values[turn][lane]);
        }
      }
    }
  };

  KEIRIN_DEVICE Share load_share(std::int64_t set, int rank) const {
    Share share = {};
    std::array<Bits, held_runs> fetched = {};
    KEIRIN_UNROLL
    for (int turn = 0; turn < held_runs; ++turn) {
      if (set >= sets || rank + turn * team.size >= depth) break;
      const Run run = runs[set * depth + rank + turn * team.size];
      share.counts[turn] = run.count;
      fetched[turn] = fetch(x, run);
    }
    KEIRIN_UNROLL
    for (int turn = 0; turn < held_runs; ++turn) share.values[turn] = widen(x, fetched[turn]);
    return share;
  }
};

/// The sink of a rule's fold. It leaves in the workspace what `Rescale` reads.
template <class Rule>
struct Summary {
  Rule rule;
  View centres;
  View spreads;

  KEIRIN_DEVICE void receive(std::int64_t set, bool is_first,
                             typename Rule::Fold::State state) const {
    const CentreAndSpread found = rule.of(state);
    centres.f32_at(set) = found.centre;
    spreads.f32_at(set) = found.spread;
    if (is_first) rule.record(set, found);
  }

  void for_each_view(const auto& visit) {
    rule.for_each_view(visit);
    visit(centres);
    visit(spreads);
  }
};

template <class Rule>
struct Rescale {
  Runs runs;
  View x;
  View centres;
  View spreads;
  Rule rule;
  Output output;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    const auto finish = [&](Run run, const Bits& fetched) {
      const Vector centre = centres.present() ? load(centres, run) : Vector{};
      const Vector values = widen(x, fetched);
      const Vector held = vector_of([&](int lane) {
        float deviation = values[lane] - centre[lane];
        rule.absorb(deviation);
        return deviation;
      });
      output.finish(run, rule.finish(run, held, load(spreads, run)));
    };
    stream(block, runs, [&](Run run) { return fetch(x, run); }, finish);
  }

  void for_each_view(const auto& visit) {
    for (View* view : {&x, &centres, &spreads}) visit(*view);
    rule.for_each_view(visit);
    output.for_each_view(visit);
  }
};

}  // namespace keirin::cuda_plugin::kernels
