// Attention in f32 arithmetic, for the types and shapes that the vendor's library refuses.
#pragma once

#include "engines/cuda/kernels/device/chain.hpp"
#include "engines/cuda/kernels/device/contraction.hpp"
#include "engines/cuda/kernels/device/team.hpp"

namespace keirin::cuda_plugin::kernels {

/// Whether a key with this score is hidden from a query whose largest score is `peak`.
template <class Real>
KEIRIN_DEVICE bool is_hidden(Real score, Real peak) {
  return score == -HUGE_VALF || (score <= hiding_mask && !(peak <= hiding_mask));
}

/// What a query sees, and how it scores that.
struct Scoring {
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t size;  ///< Of a query or a key.
  float scale;
  Causal causal;
  View key_length;  ///< Its positions are the heads of all batches.
  View query = {};
  View key = {};
  View mask = {};
  bool mask_is_boolean = false;  ///< Then its view has bytes.

  /// The score of a pair, from its scaled product and its entry of the mask.
  template <class Real>
  KEIRIN_DEVICE Real masked(Real product, Real entry) const {
    if (mask_is_boolean) return entry != 0 ? product : -HUGE_VALF;
    return entry <= hiding_mask ? entry : product + entry;
  }

  KEIRIN_DEVICE std::int64_t valid_keys(std::int64_t head) const {
    if (!key_length.present()) return keys;
    const std::int64_t given = in_memory<std::int32_t>(key_length.data, key_length.offset(head));
    return std::min(std::max<std::int64_t>(given, 0), +keys);
  }
  KEIRIN_DEVICE std::int64_t visible_keys(std::int64_t valid, std::int64_t row) const {
    if (causal == Causal::none) return valid;
    return std::min(valid, row + 1 + (causal == Causal::top_left ? 0 : valid - queries));
  }

  void for_each_view(const auto& visit) {
    for (View* view : {&query, &key, &mask, &key_length}) visit(*view);
  }
};

/// A block takes eight queries, one for each lane, through the keys in tiles, with a running
/// maximum and sum. First a thread scores one key of the tile. Then a team for each column of the
/// result shares out the tile's values. So each key or value that is loaded serves eight queries.
/// The runs of the keys lie along their last axis, and all others along the sequence.
struct Attend {
  using Tile = std::array<Vector, block_threads>;

  Scoring scoring;
  std::int64_t columns;
  Team team;
  Radix column_tiles;
  Radix query_tiles;
  View value;
  View log_sum_exp;
  Output output;
  UndefinedSoftmax undefined;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    const Queries own = queries_of(block);
    PerThread<Running> running;
    block.each([&](int thread) { running[thread] = {splat(-HUGE_VALF), {}, {}, {}}; });
    KEIRIN_ROLL
    for (std::int64_t first_key = 0; first_key < own.seen; first_key += block_threads) {
      PerThread<Vector> scores = score(block, own, first_key);
      PerThread<Vector> maxima = scores;
      Team{block_threads}.reduce(block, maxima, [](const Vector& a, const Vector& b) {
        return vector_of([&](int lane) { return most(a[lane], b[lane]); });
      });
      const Tile& weights = block.share<Tile>([&](int thread, Tile& shared) {
        shared[thread] = running[thread].weigh(scores[thread], maxima[thread]);
      });
      block.each([&](int thread) { add_values(own, first_key, thread, weights, running[thread]); });
    }
    finish(block, own, running);
  }

  void for_each_view(const auto& visit) {
    scoring.for_each_view(visit);
    visit(value);
    visit(log_sum_exp);
    output.for_each_view(visit);
  }

 private:
  struct Queries {
    std::int64_t head;
    std::int64_t first;
    std::int64_t row;  ///< The first, counted over all heads.
    int count;
    std::int64_t first_column;
    std::int64_t valid;
    std::int64_t seen;  ///< The keys that the last of them sees.
  };

  /// One thread's part of the sums.
  struct Running {
    Vector maximum;
    Vector sum;
    Vector weighted;
    Vector unweighted;  ///< The sum of 0 times each value that is seen.

    /// Moves the sums to a new maximum, and gives the scores' weights. A hidden key's is negative.
    KEIRIN_DEVICE Vector weigh(const Vector& scores, const Vector& maxima) {
      return vector_of([&](int lane) {
        const float raised = most(maximum[lane], maxima[lane]);
        const float centre = raised == -HUGE_VALF ? 0 : raised;
        const float shrink = std::exp(maximum[lane] - centre);
        const float weight = std::exp(scores[lane] - centre);
        if (is_hidden(maximum[lane], raised)) weighted[lane] = unweighted[lane] = 0;
        maximum[lane] = raised;
        sum[lane] = sum[lane] * shrink + weight;
        weighted[lane] *= shrink;
        return is_hidden(scores[lane], raised) ? -1 : weight;
      });
    }
  };

  KEIRIN_DEVICE static int up_to(int limit, std::int64_t left) {
    return static_cast<int>(std::min<std::int64_t>(left, limit));
  }

  /// Adds `factors[i] * rows[i]` for eight i.
  KEIRIN_DEVICE static void add_products(const Vector& factors, const Vector* rows, Vector& sums) {
    KEIRIN_UNROLL
    for (int row = 0; row < lanes; ++row) {
      sums = vector_of([&](int lane) { return sums[lane] + factors[row] * rows[row][lane]; });
    }
  }

  KEIRIN_DEVICE Queries queries_of(const Block& block) const {
    std::int64_t head = block.index;
    const std::int64_t first_column = column_tiles.peel(head) * team.spacing;
    const std::int64_t first = query_tiles.peel(head) * lanes;
    const int count = up_to(lanes, scoring.queries - first);
    const std::int64_t valid = scoring.valid_keys(head);
    return {head,
            first,
            head * scoring.queries + first,
            count,
            first_column,
            valid,
            scoring.visible_keys(valid, first + count - 1)};
  }

  KEIRIN_DEVICE PerThread<Vector> score(const Block& block, const Queries& own,
                                        std::int64_t first_key) const {
    PerThread<Vector> scores = {};
    KEIRIN_ROLL
    for (std::int64_t done = 0; done < scoring.size; done += block_threads) {
      const int length = up_to(block_threads, scoring.size - done);
      const Tile& queries = block.share<Tile>([&](int thread, Tile& shared) {
        const Run run{own.row * scoring.size + done + thread, own.count};
        shared[thread] = thread < length ? load(scoring.query, run) : Vector{};
      });
      block.each([&](int thread) {
        if (first_key + thread >= own.seen) return;
        const View& key = scoring.key;
        const std::int64_t row = own.head * scoring.keys + first_key + thread;
        const std::int64_t offset = key.offset(row * scoring.size + done);
        KEIRIN_ROLL
        for (int at = 0; at < length; at += lanes) {
          const Bits bits = fetch(key, offset + at * key.lane_stride, up_to(lanes, length - at));
          add_products(widen(key, bits), &queries[at], scores[thread]);
        }
      });
    }
    block.each([&](int thread) {
      const std::int64_t key = first_key + thread;
      const bool masked = scoring.mask.present() && key < own.seen;
      const Run run{own.row * scoring.keys + key, own.count};
      const Vector mask = masked ? load(scoring.mask, run) : Vector{};
      scores[thread] = vector_of([&](int lane) {
        const bool visible = key < scoring.visible_keys(own.valid, own.first + lane);
        return visible ? scoring.masked(scores[thread][lane] * scoring.scale, mask[lane])
                       : -HUGE_VALF;
      });
    });
    return scores;
  }

  KEIRIN_DEVICE std::int64_t column_of(const Queries& own, int thread) const {
    return own.first_column + (thread & (team.spacing - 1));
  }

  KEIRIN_DEVICE void add_values(const Queries& own, std::int64_t first_key, int thread,
                                const Tile& weights, Running& running) const {
    if (column_of(own, thread) >= columns) return;
    const int length = up_to(block_threads, own.seen - first_key);
    KEIRIN_ROLL
    for (int at = team.rank_of(thread) * lanes; at < length; at += team.size * lanes) {
      const std::int64_t row = own.head * scoring.keys + first_key + at;
      const Run run{row * columns + column_of(own, thread), up_to(lanes, length - at)};
      const Vector values = load(value, run);
      KEIRIN_UNROLL
      for (int key = 0; key < lanes; ++key) {
        KEIRIN_UNROLL
        for (int lane = 0; lane < lanes; ++lane) {
          const float weight = weights[at + key][lane];
          if (weight < 0) continue;
          running.weighted[lane] += values[key] * weight;
          if (undefined == UndefinedSoftmax::zero) running.unweighted[lane] += values[key] * 0;
        }
      }
    }
  }

  KEIRIN_DEVICE void finish(const Block& block, const Queries& own,
                            PerThread<Running>& running) const {
    PerThread<Vector> sums;
    PerThread<Vector> weighted;
    PerThread<Vector> unweighted;
    block.each([&](int thread) {
      sums[thread] = running[thread].sum;
      weighted[thread] = running[thread].weighted;
      unweighted[thread] = running[thread].unweighted;
    });
    const auto add = [](const Vector& a, const Vector& b) {
      return vector_of([&](int lane) { return a[lane] + b[lane]; });
    };
    Team{block_threads}.reduce(block, sums, add);
    team.reduce(block, weighted, add);
    if (undefined == UndefinedSoftmax::zero) team.reduce(block, unweighted, add);
    block.each([&](int thread) {
      const Vector& sum = sums[thread];
      const std::int64_t column = column_of(own, thread);
      if (team.rank_of(thread) != 0) return;
      if (column == 0 && log_sum_exp.present()) {
        store(log_sum_exp, {own.row, own.count}, vector_of([&](int lane) {
                return running[thread].maximum[lane] + std::log(sum[lane]);
              }));
      }
      if (column >= columns) return;
      output.finish({own.row * columns + column, own.count}, vector_of([&](int lane) {
                      if (undefined == UndefinedSoftmax::zero && !(sum[lane] > 0)) {
                        return unweighted[thread][lane];
                      }
                      const bool is_zero = sum[lane] == 0 && undefined != UndefinedSoftmax::nan;
                      return is_zero ? 0 : weighted[thread][lane] / sum[lane];
                    }));
    });
  }
};

/// The first step of the gradient: for each query and key, the probability and the gradient of
/// their product. Three contractions do the rest. All views have the positions of those pairs.
struct ScoreGradients {
  std::int64_t elements;
  std::int64_t columns;
  Radix keys;
  Radix queries;
  Scoring scoring;
  View value;
  View y;
  View dy;
  View log_sum_exp;
  View probabilities;
  View gradients;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    block.each([&](int thread) {
      const std::int64_t position = block.index * block_threads + thread;
      if (position >= elements) return;
      std::int64_t head = position;
      const std::int64_t key = keys.peel(head);
      const std::int64_t query = queries.peel(head);
      const auto product = [&](const View& a, const View& b, std::int64_t length) {
        return dot(a, a.offset(position), b, b.offset(position), length);
      };
      const double centre = log_sum_exp.read(position);
      double probability = 0;
      double gradient = 0;
      if (key < scoring.visible_keys(scoring.valid_keys(head), query) && centre != -HUGE_VAL) {
        const double mask = scoring.mask.present() ? scoring.mask.read(position) : 0;
        const double score =
            scoring.masked(product(scoring.query, scoring.key, scoring.size) * scoring.scale, mask);
        if (!is_hidden(score, centre)) {
          probability = std::exp(score - centre);
          gradient = probability * (product(dy, value, columns) - product(dy, y, columns));
        }
      }
      probabilities.write(position, probability);
      gradients.write(position, gradient * scoring.scale);
    });
  }

  void for_each_view(const auto& visit) {
    scoring.for_each_view(visit);
    for (View* view : {&value, &y, &dy, &log_sum_exp, &probabilities, &gradients}) visit(*view);
  }
};

}  // namespace keirin::cuda_plugin::kernels
