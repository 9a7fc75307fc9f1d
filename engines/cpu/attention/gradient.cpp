// The gradient of attention. Probabilities are computed anew from the saved log-sum-exp, a strip of
// rows by a block of keys at a time. The queries' gradient is a sum over keys and the other two are
// sums over queries, so each has tasks of its own: two products are done twice, but no sum is
// shared between threads, and scratch stays the size of a tile.
//
// As in the forward pass, a task whose sums are not finite is done again, with hidden pairs left
// out.
#include <keirin/needs.hpp>

#include "engines/cpu/attention/head_factor.hpp"
#include "engines/cpu/attention/scores.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {
namespace {

using enum HeadFactor::Sum;

const GridAxes by_feature = {by_position.columns, by_position.rows};

/// The gradient of the keys or of the values. It is summed transposed, as queries or dy transposed
/// times a block of scores, because that makes the scores the tile's right factor as they lie.
struct KeyGradient {
  Role role;
  Role left_role;
  Grid left;
  Grid result;
  std::int64_t features;
  std::int64_t sums_at;
};

class Gradient {
 public:
  explicit Gradient(const Request& request)
      : Gradient(request, request.problem, instruction_set_of(request.device)) {}

  std::size_t workspace() const { return scratch_.workspace(threads_); }

  void run(Context context) const {
    const std::int64_t key_blocks =
        key_gradients_.empty() ? 0 : ceil_div(scores_.keys, block_keys_);
    const std::int64_t parts = key_blocks + row_parts_;
    context.threads = std::min(context.threads, threads_);
    context.parallel_for(scores_.key_heads * parts, [&](std::int64_t index, int worker) {
      const std::int64_t head = index / parts;
      const Task task = {context.arguments, scratch_.at<std::byte>(context, worker, 0), head,
                         scores_.length(context.arguments, head)};
      const std::int64_t part = index % parts;
      if (part >= key_blocks) {
        return sum_over_keys(task, scores_.rows(head, row_parts_, part - key_blocks));
      }
      sum_over_queries(task,
                       {part * block_keys_, std::min(scores_.keys, (part + 1) * block_keys_)});
    });
  }

 private:
  struct Task {
    const Arguments& arguments;
    std::byte* scratch;
    std::int64_t head;
    std::int64_t length;
    bool is_careful = false;  ///< Hidden pairs are marked in the probabilities, and left out.

    Task carefully() const { return {arguments, scratch, head, length, true}; }
    float* at(std::int64_t offset) const { return reinterpret_cast<float*>(scratch + offset); }
    KeyBlock block(Role role, Range keys) const { return {arguments.get(role), head, keys}; }
  };

  Gradient(const Request& request, const Problem& problem, InstructionSet set)
      : scores_(problem, problem.as<AttentionGradient>().forward, set),
        query_(problem[Role::query], by_position, set),
        y_(problem[Role::y], by_position, set),
        dy_(problem[Role::dy], by_position, set),
        log_sum_exp_(problem[Role::log_sum_exp], by_position, set),
        key_(problem[Role::key], over_features, set),
        value_(problem[Role::value], over_features, set),
        summed_key_(problem[Role::key], over_keys, set),
        epilogue_(problem, by_position, set),
        kernels_(&attention_kernels(set)),
        tile_(&tile_kernels(set)),
        survey_(&survey_kernels(set)),
        threads_(scores_.threads(request)),
        // Each key has its gradients in the cache too.
        block_keys_(
            scores_.block_keys(2 * (scores_.features + scores_.value_features), request.device)),
        row_parts_(scores_.row_parts(request)),
        pitch_(spread_floats(block_keys_)) {
    const auto add = [&](Role role, Role left, std::int64_t features) {
      if (!problem.has(role)) return;
      key_gradients_.push_back({role, left, Grid(problem[left], by_feature, set),
                                Grid(problem[role], by_feature, set), features,
                                scratch_.reserve_floats(features * pitch_)});
    };
    add(Role::dkey, Role::query, scores_.features);
    add(Role::dvalue, Role::dy, scores_.value_features);
    for (std::int64_t* offset : {&left_at_, &y_at_}) {
      *offset = scratch_.reserve_floats(strip * std::max(scores_.features, scores_.value_features));
    }
    for (std::int64_t* offset : {&probabilities_at_, &slopes_at_, &mask_at_}) {
      *offset = scratch_.reserve_floats(strip * pitch_);
    }
    keys_at_ = scratch_.reserve_floats(key_.scratch_floats(block_keys_));
    values_at_ = scratch_.reserve_floats(value_.scratch_floats(block_keys_));
    summed_keys_at_ = scratch_.reserve_floats(summed_key_.scratch_floats(block_keys_));
    visible_at_ = scratch_.reserve_floats(std::max(strip, summed_key_.visible_scratch_floats()));
    dquery_at_ =
        scratch_.reserve_floats(scores_.most_rows(row_parts_) * spread_floats(scores_.features));
  }

  /// Calls `body(strip, keys seen)` with the probabilities and the slopes of each strip in scratch.
  template <class Body>
  void for_each_strip(const Task& task, Range rows, Range block, const Body& body) const {
    const auto keys = key_.prepare(task.block(Role::key, block), task.at(keys_at_));
    const auto values = value_.prepare(task.block(Role::value, block), task.at(values_at_));
    for (std::int64_t top = rows.begin; top < rows.end; top += strip) {
      const Range some = {top, std::min(rows.end, top + strip)};
      const Range seen = scores_.visible(some, block, task.length);
      if (seen.size() == 0) continue;
      differentiate(task, some, seen, keys, values);
      body(some, seen.size());
    }
  }

  void differentiate(const Task& task, Range rows, Range seen, const HeadFactor::Ready& keys,
                     const HeadFactor::Ready& values) const {
    const auto view = [&](const Grid& grid, Role role, std::int64_t columns, float* buffer) {
      return grid.view(task.arguments.get(role), {rows.begin, rows.size(), 0, columns}, buffer);
    };
    const Block probabilities = {task.at(probabilities_at_), pitch_};
    const Block slopes = {task.at(slopes_at_), pitch_};
    const ConstBlock queries = view(query_, Role::query, scores_.features, task.at(left_at_));
    key_.multiply({queries, rows.size(), probabilities}, keys, seen.size());
    const ConstBlock dy = view(dy_, Role::dy, scores_.value_features, task.at(left_at_));
    value_.multiply({dy, rows.size(), slopes}, values, seen.size());

    float buffer[strip];
    const ConstBlock log_sum_exp = view(log_sum_exp_, Role::log_sum_exp, 1, buffer);
    const ConstBlock y = view(y_, Role::y, scores_.value_features, task.at(y_at_));
    const auto each_row = [&](std::int64_t index, const ScoreRow& row) {
      float mean_slope = 0;
      kernels_->dots(
          f32, {{dy.row(index)}, y.row(index), 0, 1, 1, scores_.value_features, {&mean_slope}});
      kernels_->differentiate(row, *log_sum_exp.row(index), mean_slope, slopes.row(index));
      if (!task.is_careful) return;
      mark_hidden(row, *log_sum_exp.row(index), row.scores);
      mark_hidden(row, *log_sum_exp.row(index), slopes.row(index));
    };
    scores_.for_each_row(task.arguments, rows, seen, task.length, probabilities, task.at(mask_at_),
                         each_row);
  }

  bool needs_care(const Task& task, ConstBlock sums, std::int64_t rows,
                  std::int64_t columns) const {
    return !task.is_careful && scores_.can_hide() &&
           !survey_->all_below(sums, rows, columns, std::numeric_limits<float>::infinity());
  }

  void sum_over_keys(const Task& task, Range rows) const {
    if (rows.size() == 0) return;
    const Block sums = {task.at(dquery_at_), spread_floats(scores_.features)};
    std::fill_n(sums.data, rows.size() * sums.pitch, 0.F);
    const std::int64_t end = scores_.visible(rows, {0, task.length}, task.length).end;
    for (std::int64_t first = 0; first < end; first += block_keys_) {
      const Range block = {first, std::min(end, first + block_keys_)};
      const auto keys = summed_key_.prepare(task.block(Role::key, block), task.at(summed_keys_at_));
      for_each_strip(task, rows, block, [&](Range some, std::int64_t seen) {
        const Block part = {sums.row(some.begin - rows.begin), sums.pitch};
        const HeadProduct product = {{task.at(slopes_at_), pitch_}, some.size(), part, true};
        if (!task.is_careful) return summed_key_.multiply(product, keys, seen);
        summed_key_.multiply_visible(product, {task.at(probabilities_at_), pitch_}, keys, seen,
                                     task.at(visible_at_));
      });
    }
    if (needs_care(task, sums, rows.size(), scores_.features)) {
      return sum_over_keys(task.carefully(), rows);
    }
    epilogue_.finish(task.arguments, {rows.begin, rows.size(), 0, scores_.features}, sums);
  }

  void sum_over_queries(const Task& task, Range block) const {
    for (const KeyGradient& gradient : key_gradients_) {
      std::fill_n(task.at(gradient.sums_at), gradient.features * pitch_, 0.F);
    }
    const auto add_strip = [&](Range rows, std::int64_t seen) {
      for (const KeyGradient& gradient : key_gradients_) add_products(task, gradient, rows, seen);
    };
    if (block.begin < task.length) {
      for_each_strip(task, scores_.rows(task.head, 1, 0),
                     {block.begin, std::min(block.end, task.length)}, add_strip);
    }
    for (const KeyGradient& gradient : key_gradients_) {
      if (needs_care(task, {task.at(gradient.sums_at), pitch_}, gradient.features, block.size())) {
        return sum_over_queries(task.carefully(), block);
      }
    }
    for (const KeyGradient& gradient : key_gradients_) {
      const Rect rect = {0, gradient.features, task.head * scores_.keys + block.begin,
                         block.size()};
      gradient.result.store(task.arguments.get(gradient.role), rect,
                            {task.at(gradient.sums_at), pitch_});
    }
  }

  /// Adds what a strip of queries gives to the gradient of the keys that it sees.
  void add_products(const Task& task, const KeyGradient& gradient, Range rows,
                    std::int64_t seen) const {
    const void* const tensor = task.arguments.get(gradient.left_role);
    const Rect rect = {0, gradient.features, rows.begin, rows.size()};
    const Block sums = {task.at(gradient.sums_at), pitch_};
    const Block marks = {task.at(probabilities_at_), pitch_};
    const Block right = gradient.role == Role::dkey ? Block{task.at(slopes_at_), pitch_} : marks;
    const Block copy = {task.at(left_at_), rows.size()};
    const auto add_where_seen = [&](std::int64_t feature, const float* removed) {
      for (std::int64_t row = 0; row < rows.size(); ++row) {
        for (std::int64_t key = 0; removed[row] != 0 && key < seen; ++key) {
          if (is_hidden(marks.row(row)[key])) continue;
          sums.row(feature)[key] += removed[row] * right.row(row)[key];
        }
      }
    };
    if (task.is_careful) {
      gradient.left.load(tensor, rect, copy);
      set_aside_non_finite(copy, rect.rows, rect.columns, task.at(visible_at_), add_where_seen);
    }
    const ConstBlock left = task.is_careful ? copy : gradient.left.view(tensor, rect, copy.data);
    multiply(*tile_, {left, gradient.features, sums, true},
             {right.data, pitch_ * float_bytes, tile_->panel_step_bytes}, rows.size(), seen);
  }

  /// The rows of a strip are the depth of the keys' products, which want more than the forward's.
  static constexpr std::int64_t strip = 4 * strip_rows;

  Scores scores_;
  Grid query_;
  Grid y_;
  Grid dy_;
  Grid log_sum_exp_;
  HeadFactor key_;
  HeadFactor value_;
  HeadFactor summed_key_;
  Epilogue epilogue_;
  std::vector<KeyGradient> key_gradients_;
  const AttentionKernels* kernels_;
  const TileKernels* tile_;
  const SurveyKernels* survey_;
  int threads_;
  std::int64_t block_keys_;
  std::int64_t row_parts_;
  std::int64_t pitch_;
  Scratch scratch_;
  std::int64_t left_at_ = 0;
  std::int64_t y_at_ = 0;
  std::int64_t probabilities_at_ = 0;
  std::int64_t slopes_at_ = 0;
  std::int64_t mask_at_ = 0;
  std::int64_t keys_at_ = 0;
  std::int64_t values_at_ = 0;
  std::int64_t summed_keys_at_ = 0;
  std::int64_t visible_at_ = 0;
  std::int64_t dquery_at_ = 0;
};

}  // namespace

Engine cpu_attention_gradient() {
  return {
      .name = "cpu.attention.gradient",
      .ops = {OpKind::attention_gradient},
      .in_place = {Role::extra},
      .needs = {needs::single_precision()},
      .priority = {{.priority = 50}},
      .configs = [](const Request& request) { return std::vector{prepared<Gradient>(request)}; },
      .build = take_prepared};
}

}  // namespace keirin::engines
