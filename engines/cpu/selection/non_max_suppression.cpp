// Non-maximum suppression. For each line of scores, which is one class of one image, a task lists
// the boxes whose scores pass the threshold, and sorts them. It then tests each in turn against all
// that it has kept, a vector of them at a time. At the end the lines' lists are joined.
#include <cstring>

#include "engines/cpu/selection/found.hpp"
#include "engines/cpu/selection/line_tasks.hpp"
#include "engines/cpu/selection/overlap.hpp"
#include "engines/cpu/selection/sorting.hpp"
#include "engines/cpu/simd/at_most.hpp"

namespace keirin::engines {
namespace {

constexpr double cycles_per_score = 2;
constexpr Order by_score = {.largest = true, .nan_wins = false};

/// The sizes, and the parts of the workspace.
struct SuppressionPlan {
  explicit SuppressionPlan(const Request& request)
      : options(request.problem.as<NonMaxSuppression>()),
        dims(request.problem[Role::scores].dims),
        lines(dims[0] * dims[1]),
        most(std::min(options.most_per_class, dims[2])),
        tasks(lines, cycles_per_score * dims.product(), request.threads) {
    const std::int64_t bytes = has_wide_keys(request.problem[Role::scores].type) ? 8 : 4;
    lists_at = scratch.reserve(4 * room_for(dims[2]) * bytes);
    kept_at = scratch.reserve(std::tuple_size_v<BoundingBox<float>> * room_for(most) * bytes);
    shared.reserve(scratch.workspace(tasks.owners()));
    boxes_at = shared.reserve(request.problem[Role::boxes].elements() * bytes);
    counts_at = shared.reserve(lines * sizeof(std::int64_t));
    winners_at = shared.reserve(lines * most * bytes);
  }

  NonMaxSuppression options;
  Dims dims;  ///< Of the scores.
  std::int64_t lines;
  std::int64_t most;  ///< That a line keeps.
  LineTasks tasks;
  Scratch scratch;  ///< Of each task.
  std::int64_t lists_at;
  std::int64_t kept_at;
  Scratch shared;  ///< The whole workspace, which begins with the tasks' parts.
  std::int64_t boxes_at;
  std::int64_t counts_at;
  std::int64_t winners_at;
};

template <class Key>
class Suppression : SuppressionPlan {
 public:
  Suppression(const Request& request, InstructionSet set)
      : SuppressionPlan(request),
        boxes_(request.problem[Role::boxes], {{0, 1}, {2}}, set),
        scores_(request.problem[Role::scores], {{0, 1}, {2}}, by_score, set),
        append_(key_kernels<Key>(set).append),
        sort_(set),
        overlaps_(overlap_kernel<Real>(set)) {
    const auto threshold = static_cast<Real>(options.score_threshold);
    const KeySource<Key> scalar({sizeof(Real) == 4 ? f32 : f64}, {}, by_score, set);
    scalar.for_each_block(&threshold, 0, {0, 1}, [&](Key* key, Range) { bound_ = *key - 1; });
  }

  void operator()(const Context& context) const {
    if (lines * most == 0) return write_count(context.arguments, 0);
    const ConstBlock boxes =
        boxes_.view(context.arguments.get(Role::boxes), {0, dims[0] * dims[2], 0, 4},
                    shared.at(context, 0, boxes_at));
    auto* const counts = shared.at<std::int64_t>(context, 0, counts_at);
    const BlockOf<Key> winners = {shared.at<Key>(context, 0, winners_at), most};
    tasks.run(context, [&](Range part, int owner) {
      for (std::int64_t line = part.begin; line < part.end; ++line) {
        const ConstBlock of_image = {boxes.row(line / dims[1] * dims[2]), boxes.pitch};
        const BlockOf<Real> kept = {scratch.at<Real>(context, owner, kept_at), room_for(most)};
        counts[line] =
            suppress(best_first(context, owner, line), of_image, kept, winners.row(line));
      }
    });

    auto* const rows = context.arguments.get<std::int64_t>(Role::result);
    std::int64_t count = 0;
    for (std::int64_t line = 0; line < lines; ++line) {
      for (const std::int64_t box : std::span(winners.row(line), counts[line])) {
        std::ranges::copy(std::array{line / dims[1], line % dims[1], box}, rows + 3 * count++);
      }
    }
    std::fill(rows + 3 * count, rows + 3 * lines * most, -1);
    write_count(context.arguments, count);
  }

 private:
  using Real = std::conditional_t<sizeof(Key) == sizeof(float), float, double>;

  /// The boxes whose scores pass the threshold.
  std::span<const Key> best_first(const Context& context, int owner, std::int64_t line) const {
    const BlockOf<Key> arrays = {scratch.at<Key>(context, owner, lists_at), room_for(dims[2])};
    Shortlist<Key> list = {arrays.row(0), arrays.row(1), 0, bound_};
    scores_.for_each_block(context.arguments.get(Role::scores), line, {0, dims[2]},
                           [&](Key* keys, Range block) { append_(keys, block, list); });
    sort_(list, {arrays.row(2), arrays.row(3)});
    return {list.positions, list.positions + list.size};
  }

  BoundingBox<Real> box_from(const float* numbers) const {
    BoundingBox<Real> box;
    std::memcpy(box.data(), numbers, 4 * sizeof(Real));
    for (const int axis : {0, 1}) {
      const Real first = box[axis];
      const Real second = box[axis + 2];
      box[axis] = options.centred ? first - second / 2 : first < second ? first : second;
      box[axis + 2] = options.centred ? first + second / 2 : first < second ? second : first;
    }
    box[4] = (box[2] - box[0]) * (box[3] - box[1]);
    return box;
  }

  /// Lists the candidates that are kept as winners, and returns their number.
  std::int64_t suppress(std::span<const Key> candidates, ConstBlock boxes, BlockOf<Real> kept,
                        Key* winners) const {
    std::int64_t count = 0;
    for (const Key candidate : candidates) {
      const BoundingBox<Real> box = box_from(boxes.row(candidate));
      if (overlaps_(box, kept, count, static_cast<Real>(options.iou_threshold))) continue;
      for (int row = 0; row < std::ssize(box); ++row) kept.row(row)[count] = box[row];
      winners[count++] = candidate;
      if (count == most) break;
    }
    return count;
  }

  Grid boxes_;
  KeySource<Key> scores_;
  Key bound_ = 0;  ///< The largest key of a score that passes.
  decltype(KeyKernels<Key>::append) append_;
  Sorter<Key> sort_;
  OverlapKernel<Real> overlaps_;
};

Result<std::vector<Config>> suppression_configs(const Request& request) {
  return std::vector<Config>{{.workspace = SuppressionPlan(request).shared.workspace(1)}};
}

Kernel build_suppression(const Request& request, const Config& /*config*/) {
  return keyed_kernel<Suppression>(request, request.problem[Role::scores].type);
}

}  // namespace

Engine cpu_non_max_suppression() {
  std::vector<Need> needs = plain_rows();
  needs.push_back(needs::unit_stride(Role::scores, 2));
  needs.push_back(at_most(longest_line, "boxes",
                          [](const Problem& problem) { return problem[Role::scores].dims[2]; }));
  return {.name = "cpu.non_max_suppression",
          .ops = {OpKind::non_max_suppression},
          .needs = std::move(needs),
          .priority = {{.priority = 50}},
          .configs = suppression_configs,
          .build = build_suppression};
}

}  // namespace keirin::engines
