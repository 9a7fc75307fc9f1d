// Attention with an online softmax, as in FlashAttention.
//
// A query's result is the sum of exp(score - max) * value over its keys, divided by the sum of
// exp(score - max). That seems to need all the scores before any weight, but a row can go by the
// largest score so far. When a later block of keys raises it from m to n, both sums so far are
// multiplied by exp(m - n), and are then what they would have been with n from the start.
//
// So a task takes some rows of one group through the keys, a block at a time, and keeps the maximum
// and the two sums for each row. Only a strip of rows by one block of scores ever exists.
//
// With many rows, each block of keys and values is packed into L2 once for all of them. With few,
// packing would cost more than the products, so keys and values are streamed from where they lie,
// and long ones are split among tasks whose sums are then merged.
//
// A deterministic plan takes all the keys as one block, on the tile. A query's sums then run over
// its own keys in order, so its bits depend neither on other queries nor on any padding.
//
// A hidden value has the weight 0, which does not stop a NaN or an infinity. So a task whose sums
// are not finite goes through its keys again, and leaves hidden values out of the products.
#include <cmath>
#include <keirin/needs.hpp>

#include "engines/cpu/attention/head_factor.hpp"
#include "engines/cpu/attention/scores.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/at_most.hpp"
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/loops.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// Beyond two tiles' rows, reading the keys again for each tile costs more than packing them.
constexpr std::int64_t most_streamed_rows = 2 * tile_rows;
/// Where the keys of one feature are adjacent, this makes each stream a page or two long.
constexpr std::int64_t streamed_block_keys = 1024;

/// By the shape alone, so that the order of the sums does not depend on the threads.
std::int64_t key_parts_for(const Scores& scores) {
  constexpr std::int64_t enough_tasks = 64;
  constexpr std::int64_t fewest_keys = 512;  // Fewer would not pay for the merge.
  const std::int64_t wanted = ceil_div(enough_tasks, std::max<std::int64_t>(1, scores.key_heads));
  return std::max<std::int64_t>(1, std::min(wanted, scores.keys / fewest_keys));
}

std::int64_t block_keys_for(const Scores& scores, const Request& request, bool streams) {
  if (streams) return std::clamp<std::int64_t>(scores.keys, 1, streamed_block_keys);
  if (request.problem.numerics.deterministic) return std::max<std::int64_t>(scores.keys, 1);
  return scores.block_keys(scores.features + scores.value_features, request.device);
}

/// The progress of some rows.
struct Sums {
  RunningSoftmax* softmax;
  Block values;
};

enum class Weighing : std::uint8_t {
  plain,
  careful,  ///< Hidden values are left out.
  zero,     ///< The same, and every weight is 0.
};

class Forward {
 public:
  Forward(const Request& request, bool streams)
      : Forward(request, request.problem, instruction_set_of(request.device), streams) {}

  std::size_t workspace() const { return scratch_.workspace(threads_) + sums_.workspace(slots()); }

  void run(Context context) const {
    const std::int64_t tasks = scores_.key_heads * row_parts_ * key_parts_;
    context.threads = std::min(context.threads, threads_);
    context.parallel_for(tasks, [&](std::int64_t task, int worker) {
      const std::int64_t head = task / (row_parts_ * key_parts_);
      const Range rows = scores_.rows(head, row_parts_, task % row_parts_);
      if (rows.size() == 0) return;
      const Sums sums = sums_at(context, key_parts_ > 1 ? task : worker);
      const Range all =
          scores_.visible(rows, {0, scores_.keys}, scores_.length(context.arguments, head));
      const Range keys = part_of(all.size(), key_parts_, task % key_parts_, max_lanes);
      attend(context, worker, rows, keys, sums, Weighing::plain);
      if (scores_.can_hide() &&
          !survey_->all_below(sums.values, rows.size(), scores_.value_features, infinity)) {
        attend(context, worker, rows, keys, sums, Weighing::careful);
      }
      if (key_parts_ == 1) finish(context, worker, rows, sums);
    });
    if (key_parts_ > 1) merge_parts(context);
  }

 private:
  Forward(const Request& request, const Problem& problem, InstructionSet set, bool streams)
      : scores_(problem, problem.as<Attention>(), set),
        query_(problem[Role::query], by_position, set),
        key_(problem[Role::key], HeadFactor::Sum::over_features, set, streams),
        value_(problem[Role::value], HeadFactor::Sum::over_keys, set, streams),
        epilogue_(problem, by_position, set),
        kernels_(&attention_kernels(set)),
        survey_(&survey_kernels(set)),
        undefined_(problem.as<Attention>().undefined),
        threads_(scores_.threads(request)),
        block_keys_(block_keys_for(scores_, request, streams)),
        row_parts_(streams ? 1 : scores_.row_parts(request)),
        key_parts_(streams ? key_parts_for(scores_) : 1) {
    if (problem.has(Role::log_sum_exp)) {
      log_sum_exp_.emplace(problem[Role::log_sum_exp], by_position, set);
    }
    const std::int64_t rows = scores_.most_rows(row_parts_);
    const std::int64_t strip = std::min(rows, strip_rows) * spread_floats(block_keys_);
    queries_at_ = scratch_.reserve_floats(rows * scores_.features);
    keys_at_ = scratch_.reserve_floats(key_.scratch_floats(block_keys_));
    values_at_ = scratch_.reserve_floats(value_.scratch_floats(block_keys_));
    scores_at_ = scratch_.reserve_floats(strip);
    mask_at_ = scratch_.reserve_floats(problem.has(Role::mask) ? strip : 0);
    visible_at_ = scratch_.reserve_floats(value_.visible_scratch_floats());
    sums_.reserve(rows * sizeof(RunningSoftmax));
    weighted_at_ = sums_.reserve_floats(rows * spread_floats(scores_.value_features));
  }

  /// Sums belong to a worker, or to a task if they must last until the merge.
  int slots() const {
    return key_parts_ > 1 ? static_cast<int>(scores_.key_heads * key_parts_) : threads_;
  }

  Sums sums_at(const Context& context, std::int64_t slot) const {
    std::byte* start =
        context.workspace + scratch_.workspace(threads_) + sums_.workspace(static_cast<int>(slot));
    return {
        reinterpret_cast<RunningSoftmax*>(start),
        {reinterpret_cast<float*>(start + weighted_at_), spread_floats(scores_.value_features)}};
  }

  void attend(const Context& context, int worker, Range rows, Range all, const Sums& sums,
              Weighing weighing) const {
    const std::int64_t head = rows.begin / scores_.group_rows;
    const Arguments& arguments = context.arguments;
    const auto scratch = [&](std::int64_t offset) { return scratch_.at(context, worker, offset); };
    std::fill_n(sums.softmax, rows.size(), RunningSoftmax{});
    std::fill_n(sums.values.data, rows.size() * sums.values.pitch, 0.F);
    const ConstBlock queries =
        query_.view(arguments.get(Role::query), {rows.begin, rows.size(), 0, scores_.features},
                    scratch(queries_at_));
    const Block weights = {scratch(scores_at_), spread_floats(block_keys_)};
    const std::int64_t length = scores_.length(arguments, head);
    for (std::int64_t first = all.begin; first < all.end; first += block_keys_) {
      const Range block = {first, std::min(all.end, first + block_keys_)};
      const auto keys = key_.prepare({arguments.get(Role::key), head, block}, scratch(keys_at_));
      const auto values =
          value_.prepare({arguments.get(Role::value), head, block}, scratch(values_at_));
      for (std::int64_t top = 0; top < rows.size(); top += strip_rows) {
        const Range strip = {rows.begin + top, std::min(rows.end, rows.begin + top + strip_rows)};
        const Range seen = scores_.visible(strip, block, length);
        if (seen.size() == 0) continue;
        key_.multiply({{queries.row(top), queries.pitch}, strip.size(), weights}, keys,
                      seen.size());
        scores_.for_each_row(arguments, strip, seen, length, weights, scratch(mask_at_),
                             [&](std::int64_t index, const ScoreRow& row) {
                               weigh(row, sums, top + index, weighing);
                             });
        const HeadProduct weighted = {
            weights, strip.size(), {sums.values.row(top), sums.values.pitch}, true};
        if (weighing == Weighing::plain) {
          value_.multiply(weighted, values, seen.size());
        } else {
          value_.multiply_visible(weighted, weights, values, seen.size(), scratch(visible_at_));
        }
      }
    }
  }

  void weigh(const ScoreRow& row, const Sums& sums, std::int64_t index, Weighing weighing) const {
    if (weighing == Weighing::zero) {
      std::fill_n(row.scores, row.keys, 0.F);
      return mark_hidden(row, infinity, row.scores);
    }
    RunningSoftmax& softmax = sums.softmax[index];
    const RunningSoftmax before = softmax;
    const float shrink = kernels_->weigh(row, softmax);
    if (weighing == Weighing::careful) mark_hidden(row, softmax.max, row.scores);
    if (before.sum == 0) return;
    forget_if_eclipsed(before.max, softmax.max, sums.values.row(index));
    kernels_->scale(sums.values.row(index), scores_.value_features, shrink);
  }

  /// Keys that finite entries of a mask hide have weights until a key turns up that is not hidden.
  void forget_if_eclipsed(float own_max, float max, float* values) const {
    if (own_max > -infinity && is_eclipsed(own_max, max)) {
      std::fill_n(values, scores_.value_features, 0.F);
    }
  }

  void merge_parts(const Context& context) const {
    constexpr double cycles_per_row = 60;     // For the two exponentials.
    constexpr double cycles_per_float = 0.5;  // Most of which other cores wrote.
    const std::int64_t rows = scores_.key_heads * scores_.group_rows;
    const double cycles = static_cast<double>(rows * key_parts_) *
                          (cycles_per_row + cycles_per_float * scores_.value_features);
    for_each_part(context, rows, 1, cycles, [&](Range part, int worker) {
      for_each_run(part, scores_.group_rows,
                   [&](std::int64_t head, Range run) { merge_rows(context, worker, head, run); });
    });
  }

  /// `rows` count from the head's first.
  void merge_rows(const Context& context, int worker, std::int64_t head, Range rows) const {
    const Sums total = sums_at(context, head * key_parts_);
    for (std::int64_t part = 1; part < key_parts_; ++part) {
      const Sums next = sums_at(context, head * key_parts_ + part);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        forget_if_eclipsed(total.softmax[row].max, next.softmax[row].max, total.values.row(row));
        forget_if_eclipsed(next.softmax[row].max, total.softmax[row].max, next.values.row(row));
        kernels_->merge(total.softmax[row], total.values.row(row), next.softmax[row],
                        next.values.row(row), scores_.value_features);
      }
    }
    const std::int64_t first = head * scores_.group_rows;
    finish(context, worker, {first + rows.begin, first + rows.end},
           {total.softmax + rows.begin, {total.values.row(rows.begin), total.values.pitch}});
  }

  void finish(const Context& context, int worker, Range rows, const Sums& sums) const {
    const Arguments& arguments = context.arguments;
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      const auto [max, sum] = sums.softmax[row];
      float* const values = sums.values.row(row);
      if (undefined_ == UndefinedSoftmax::zero && !(sum > 0)) {
        // A value that is not finite still shows, as it does in a product with weights of 0.
        const Range own = {rows.begin + row, rows.begin + row + 1};
        const std::int64_t length = scores_.length(arguments, own.begin / scores_.group_rows);
        RunningSoftmax unused;
        attend(context, worker, own, scores_.visible(own, {0, length}, length),
               {&unused, {values, sums.values.pitch}}, Weighing::zero);
      } else if (sum == 0) {
        std::fill_n(values, scores_.value_features,
                    undefined_ == UndefinedSoftmax::nan ? std::nanf("") : 0.F);
      } else {
        kernels_->divide(values, scores_.value_features, sum);
      }
      if (!log_sum_exp_) continue;
      const float value = max + std::log(sum);
      log_sum_exp_->store(arguments.get(Role::log_sum_exp), {rows.begin + row, 1, 0, 1}, {&value});
    }
    epilogue_.finish(arguments, {rows.begin, rows.size(), 0, scores_.value_features}, sums.values);
  }

  Scores scores_;
  Grid query_;
  HeadFactor key_;
  HeadFactor value_;
  Epilogue epilogue_;
  std::optional<Grid> log_sum_exp_;
  const AttentionKernels* kernels_;
  const SurveyKernels* survey_;
  UndefinedSoftmax undefined_;
  int threads_;
  std::int64_t block_keys_;
  std::int64_t row_parts_;
  std::int64_t key_parts_;  ///< One of these two is 1.
  Scratch scratch_;
  std::int64_t queries_at_;
  std::int64_t keys_at_;
  std::int64_t values_at_;
  std::int64_t scores_at_;
  std::int64_t mask_at_;
  std::int64_t visible_at_;
  Scratch sums_;
  std::int64_t weighted_at_;
};

Engine forward_engine(std::string name, bool streams, int priority) {
  const auto configs = [streams](const Request& request) {
    return std::vector{prepared<Forward>(request, streams)};
  };
  return {.name = std::move(name),
          .ops = {OpKind::attention},
          .in_place = {Role::extra},
          .needs = {needs::single_precision()},
          .priority = {{.priority = priority}},
          .configs = configs,
          .build = take_prepared};
}

std::int64_t rows_per_key_head(const Problem& problem) {
  const Dims& query = problem[Role::query].dims;
  return query[1] / std::max<std::int64_t>(1, problem[Role::key].dims[1]) * query[2];
}

}  // namespace

Engine cpu_attention_tiled() {
  return forward_engine("cpu.attention.tiled", /*streams=*/false, 50);
}

Engine cpu_attention_streamed() {
  Engine engine = forward_engine("cpu.attention.streamed", /*streams=*/true, 60);
  const auto is_deterministic = [](const Request& request) {
    return request.problem.numerics.deterministic;
  };
  engine.priority.insert(engine.priority.begin(), {"deterministic", is_deterministic, 40});
  // The gradient makes the scores again with the tile, and is less exact if they round otherwise.
  const auto has_gradient = [](const Request& request) {
    return request.problem.has(Role::log_sum_exp);
  };
  engine.priority.insert(engine.priority.begin(), {"it gives log_sum_exp", has_gradient, 40});
  engine.needs.push_back(
      at_most(most_streamed_rows, "queries for each key head", rows_per_key_head));
  for (const Role role : {Role::key, Role::value}) {
    engine.needs.push_back(needs::type(role, {f32, bf16, f16}));
    engine.needs.push_back(
        {"several positions and features, with stride 1 along either, in the " +
             std::string(name_of(role)),
         [role](const Request& request) { return HeadFactor::can_stream(request.problem[role]); },
         [role](const Request& request) { return to_string(request.problem[role].strides); }});
  }
  return engine;
}

}  // namespace keirin::engines
