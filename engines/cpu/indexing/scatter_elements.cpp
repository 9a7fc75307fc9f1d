// Any scatter, element by element.
//
// Two updates can meet only if they lie on one line along the indexed axis. So the threads share
// out the lines, and each applies its updates to the result in their order. It takes them in
// batches whose offsets are made in vectors: along a line, or across neighbouring lines if those
// are adjacent in the result or too short. The result holds the running totals, so the planner
// leaves the rounding to a narrow float to a step of its own.
#include <cmath>

#include "engines/cpu/indexing/updating.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// A batch's offsets and updates take less than half of L1.
constexpr std::int64_t batch_elements = 1024;
/// Fewer elements do not pay for starting a batch.
constexpr std::int64_t short_batch = 16;

constexpr double cycles_per_element = 2;

struct Batch {
  void* totals;
  std::int64_t* counts;  ///< For a mean, the number of terms in each total.
  std::int64_t first;    ///< Where the offsets count from, in both.
  std::span<const std::int64_t> offsets;
  ElementsOf<const void> updates;
};

using Stage = void (*)(const Batch&);

/// Sets each total of the batch to `combine(total, update)`.
template <class T, auto combine>
void fold(const Batch& batch) {
  T* const totals = static_cast<T*>(batch.totals) + batch.first;
  const T* const updates = static_cast<const T*>(batch.updates.data) + batch.updates.offset;
  const std::int64_t stride = batch.updates.stride;
  const std::span offsets = batch.offsets;
  for (std::int64_t index = 0; index < std::ssize(offsets); ++index) {
    T& total = totals[offsets[index]];
    total = static_cast<T>(combine(total, updates[index * stride]));
  }
}

constexpr auto replace = [](auto /*total*/, auto update) { return update; };
/// Two u16 would otherwise be multiplied as ints, which could overflow.
constexpr auto multiply = [](auto a, auto b) { return 1U * a * b; };
constexpr auto lesser = [](auto a, auto b) { return std::isnan(b) ? b : std::min(a, b); };
constexpr auto greater = [](auto a, auto b) { return std::isnan(b) ? b : std::max(a, b); };

void start_counts(const Batch& batch) {
  for (const std::int64_t offset : batch.offsets) batch.counts[batch.first + offset] = 1;
}

void count(const Batch& batch) {
  for (const std::int64_t offset : batch.offsets) ++batch.counts[batch.first + offset];
}

/// It leaves a count of 1, so that a total is divided once however many updates lead to it.
template <class T>
void divide(const Batch& batch) {
  for (const std::int64_t offset : batch.offsets) {
    T& total = static_cast<T*>(batch.totals)[batch.first + offset];
    const std::int64_t terms = std::exchange(batch.counts[batch.first + offset], 1);
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      const std::int64_t sum = total;  // NOLINT(bugprone-signed-char-misuse): s8 is a number.
      total = static_cast<T>(sum / terms - (sum % terms < 0 ? 1 : 0));
    } else if constexpr (std::is_integral_v<T>) {
      total = static_cast<T>(total / static_cast<std::uint64_t>(terms));
    } else {
      total /= static_cast<T>(terms);
    }
  }
}

/// Sums and products are in `Wrapping`, which is unsigned for integers.
template <class T, class Wrapping = T>
std::vector<Stage> stages_in(const Problem& problem) {
  const ScatterMode mode = problem.as<Scatter>().mode;
  const Function function = combining_function(problem);
  const Stage add = fold<Wrapping, std::plus<>{}>;
  if (mode == ScatterMode::mean) return {start_counts, count, add, divide<T>};
  if (function == Function::add) return {add};
  if (function == Function::mul) return {fold<Wrapping, multiply>};
  return {function == Function::min ? fold<T, lesser> : fold<T, greater>};
}

/// Each stage goes through all of a line's updates before the next starts.
std::vector<Stage> stages_of(const Problem& problem) {
  const Type type = problem.anchor_type();
  if (problem.as<Scatter>().mode == ScatterMode::replace) {
    if (bits_of(type) == 8) return {fold<std::uint8_t, replace>};
    if (bits_of(type) == 16) return {fold<std::uint16_t, replace>};
    return {bits_of(type) == 32 ? fold<std::uint32_t, replace> : fold<std::uint64_t, replace>};
  }
  if (type == f32) return stages_in<float>(problem);
  if (type == f64) return stages_in<double>(problem);
  if (type == s64) return stages_in<std::int64_t, std::uint64_t>(problem);
  if (type == s32) return stages_in<std::int32_t, std::uint32_t>(problem);
  if (type == s16) return stages_in<std::int16_t, std::uint16_t>(problem);
  if (type == u64) return stages_in<std::uint64_t>(problem);
  if (type == u32) return stages_in<std::uint32_t>(problem);
  if (type == u16) return stages_in<std::uint16_t>(problem);
  if (type == s8) return stages_in<std::int8_t, std::uint8_t>(problem);
  return stages_in<std::uint8_t>(problem);
}

/// The updates as a matrix, whose rows are cut into batches.
struct Orientation {
  explicit Orientation(const Addressing& addressing) {
    const Dims line_axes = other_axes(addressing.first_slice, {addressing.axis});
    lines = extent_of(addressing.moved.dims, line_axes);
    length = addressing.moved.dims[addressing.axis];
    const Walk in_result(addressing.first_slice, line_axes);
    const std::int64_t even = std::min({in_result.run(0), Walk(addressing.moved, line_axes).run(0),
                                        Walk(addressing.entries, line_axes).run(0)});
    are_adjacent = in_result.stride() == 1;
    is_across = std::min(even, short_batch) > length || (even >= short_batch && are_adjacent);
    axes = {line_axes, {addressing.axis}};
    if (is_across) std::swap(axes.rows, axes.columns);
  }

  std::int64_t lines;
  std::int64_t length;
  bool are_adjacent;  ///< Whether the lines interleave in the result.
  bool is_across;     ///< Whether the lines are the columns.
  GridAxes axes;
};

class ElementScatter {
 public:
  ElementScatter(const Request& request, const Addressing& addressing, InstructionSet set)
      : orientation_(addressing),
        stages_(stages_of(request.problem)),
        indices_(request.problem, addressing, set),
        copy_x_(request),
        entries_(addressing.entries, orientation_.axes, set),
        updates_(addressing.moved, orientation_.axes, set),
        result_(addressing.first_slice, orientation_.axes, set) {}

  void operator()(const Context& context) const {
    indices_.check(context);
    copy_x_(context);
    const std::int64_t lines = orientation_.lines;
    const Range along = {0, orientation_.length};
    // Lines that interleave go to few tasks, and in whole cache lines.
    const std::int64_t unit =
        orientation_.are_adjacent ? 8 * cache_line / bits_of(result_.type()) : 1;
    const double cycles = cycles_per_element * lines * along.size() * std::ssize(stages_);
    std::int64_t tasks = std::min(ceil_div(lines, unit), task_count(cycles, context.threads));
    if (orientation_.are_adjacent) tasks = std::min<std::int64_t>(tasks, context.threads);
    context.parallel_for(tasks, [&](std::int64_t task, int /*worker*/) {
      const Range own = part_of(lines, tasks, task, unit);
      for (const Stage stage : stages_) {
        orientation_.is_across ? run(context, stage, along, own) : run(context, stage, own, along);
      }
    });
  }

 private:
  void run(const Context& context, Stage stage, Range rows, Range columns) const {
    const void* const indices = context.arguments.get(Role::indices);
    const void* const updates = context.arguments.get(Role::updates);
    void* const result = context.arguments.get(Role::result);
    auto* const counts = reinterpret_cast<std::int64_t*>(context.workspace);
    alignas(cache_line) std::int64_t room[batch_elements];
    alignas(cache_line) float widened[batch_elements];
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      for (std::int64_t column = columns.begin, size = 0; column < columns.end; column += size) {
        size = std::min({batch_elements, columns.end - column, entries_.columns().run(column),
                         updates_.columns().run(column), result_.columns().run(column)});
        const std::span<std::int64_t> offsets(room, size);
        indices_.offsets(indices, entries_.offset(row, column), entries_.columns().stride(),
                         result_.columns().stride(), offsets);
        ElementsOf<const void> values = {updates, updates_.offset(row, column),
                                         updates_.columns().stride()};
        if (updates_.type() != result_.type()) {
          values = {updates_.view(updates, {row, 1, column, size}, widened).data};
        }
        stage({result, counts, result_.offset(row, column), offsets, values});
      }
    }
  }

  Orientation orientation_;
  std::vector<Stage> stages_;
  Indices indices_;
  Copy copy_x_;
  Grid entries_;
  Grid updates_;
  Grid result_;
};

/// A mean's counts lie as the result's elements do.
Result<std::vector<Config>> configs(const Request& request) {
  TensorSpec counts = request.problem[Role::result];
  counts.type = s64;
  const bool is_mean = request.problem.as<Scatter>().mode == ScatterMode::mean;
  return std::vector<Config>{{.workspace = is_mean ? counts.bytes() : 0}};
}

Kernel build(const Request& request, const Config& /*config*/) {
  if (request.problem[Role::updates].elements() == 0) return {Copy(request)};
  return {ElementScatter(request, Addressing(request.problem), instruction_set_of(request.device))};
}

}  // namespace

Engine cpu_scatter_elements() {
  return {.name = "cpu.scatter.elements",
          .ops = {OpKind::scatter},
          .in_place = {Role::x},
          .needs = plain_result(/*may_keep_type=*/false),
          .priority = {{.priority = 50}},
          .configs = configs,
          .build = build};
}

}  // namespace keirin::engines
