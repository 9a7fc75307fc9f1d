// Padding by the edge, by reflection or by wrapping, along all axes in one pass.
//
// The result is a matrix. Each of its rows comes from one row of x, as a few runs that go forwards,
// go backwards or stand still. Of the axes that make up the columns only the outermost may be
// padded, so a channels-last image has rows of width by channels, and its margins move whole
// pixels. With an epilogue or a change of type, the rows go by way of a tile in L1.
#include "engines/cpu/pointwise/transfer.hpp"
#include "engines/cpu/simd/axes.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {
namespace {

/// As stored and as floats, a tile fills half of L1.
constexpr std::int64_t tile_elements = 2048;
constexpr double cycles_per_row = 60;
constexpr double cycles_per_element = 0.25;

/// Positions of the result that come from `source`, `source + direction` and so on.
struct Run {
  std::int64_t source;
  std::int64_t direction;
  std::int64_t size;
};

struct PaddedAxis {
  /// The longest run that starts at this position of the result.
  Run run_from(std::int64_t position) const {
    std::int64_t phase = position - before;
    if (0 <= phase && phase < length) return {phase, 1, length - phase};
    if (mode == PadMode::edge || length == 1) {
      return phase < 0 ? Run{0, 0, -phase} : Run{length - 1, 0, padded - position};
    }
    const std::int64_t period = mode == PadMode::wrap ? length : 2 * (length - 1);
    phase -= floor_div(phase, period) * period;
    return phase < length ? Run{phase, 1, length - phase} : Run{period - phase, -1, period - phase};
  }

  PadMode mode = PadMode::edge;
  std::int64_t before = 0;
  std::int64_t length = 1;  ///< In x.
  std::int64_t padded = 1;
  std::int64_t stride = 0;  ///< In x.
};

PaddedAxis padded_axis(const Problem& problem, std::int64_t axis) {
  const auto& pad = problem.as<Pad>();
  const TensorSpec& x = problem[Role::x];
  return {pad.mode, pad.before[axis], x.dims[axis], problem[Role::result].dims[axis],
          x.strides[axis]};
}

GridAxes axes_for(const Problem& problem) {
  const TensorSpec& x = problem[Role::x];
  const TensorSpec& result = problem[Role::result];
  const Dims columns = widest_columns(result, [&](const Dims& axes) {
    return x.dims[axes[1]] == result.dims[axes[1]] && Walk(x, axes).linear() &&
           Walk(result, axes).linear();
  });
  return {long_axes(result, columns), columns};
}

class Padding {
 public:
  Padding(const Problem& problem, const GridAxes& axes, Anchor anchor, InstructionSet set)
      : bits_(bits_of(problem[Role::x].type)),
        rows_(extent_of(problem[Role::result].dims, axes.rows)),
        columns_(extent_of(problem[Role::result].dims, axes.columns)),
        x_stride_(Walk(problem[Role::x], axes.columns).stride()),
        is_copy_(is_copy(problem, problem.operands[problem.slot(Role::x)])),
        tile_(as_lanes({problem[Role::x].type, {tile_elements}, {1}}, anchor.lanes),
              {.rows = {}, .columns = {0}}, set),
        epilogue_(problem, axes, set, anchor) {
    for (const std::int64_t axis : axes.rows) row_axes_.push_back(padded_axis(problem, axis));
    std::ranges::reverse(row_axes_);
    if (axes.columns.empty()) return;
    column_axis_ = padded_axis(problem, axes.columns[0]);
    pixel_ = extent_of(problem[Role::x].dims, axes.columns.from(1));
  }

  void operator()(const Context& context) const {
    const std::int64_t pieces = ceil_div(columns_, tile_elements);
    const std::int64_t height = std::max<std::int64_t>(tile_elements / columns_, 1);
    const std::int64_t tiles = ceil_div(rows_, height) * pieces;
    const double cycles = rows_ * (cycles_per_row + columns_ * cycles_per_element);
    for_each_part(context, tiles, 1, cycles, [&](Range part, int /*worker*/) {
      for_each_run(part, pieces, [&](std::int64_t band, Range own) {
        const std::int64_t row = band * height;
        for (std::int64_t piece = own.begin; piece < own.end; ++piece) {
          const Range columns = part_of(columns_, pieces, piece);
          pad_tile(context.arguments,
                   {row, std::min(height, rows_ - row), columns.begin, columns.size()});
        }
      });
    });
  }

 private:
  /// Where in x the row starts that this row of the result comes from.
  std::int64_t source_of(std::int64_t row) const {
    std::int64_t offset = 0;
    for (const PaddedAxis& axis : row_axes_) {
      offset += axis.run_from(row % axis.padded).source * axis.stride;
      row /= axis.padded;
    }
    return offset;
  }

  void copy_row(const void* x, std::int64_t start, Range columns, ElementsOf<void> to) const {
    while (columns.size() > 0) {
      Run run = column_axis_.run_from(columns.begin / pixel_);
      const std::int64_t within = columns.begin % pixel_;
      // Pixels of several elements are evenly spaced only going forwards.
      if (pixel_ > 1 && run.direction != 1) run = {run.source, 1, 1};
      const std::int64_t count = std::min(run.size * pixel_ - within, columns.size());
      const std::int64_t offset = start + (run.source * pixel_ + within) * x_stride_;
      copy_elements(bits_, count, {x, offset, run.direction * x_stride_}, to);
      to.offset += count * to.stride;
      columns.begin += count;
    }
  }

  void pad_tile(const Arguments& arguments, const Rect& rect) const {
    const void* const x = arguments.get(Role::x);
    void* const result = arguments.get(Role::result);
    const Grid& grid = epilogue_.result();
    alignas(cache_line) float stored[2 * tile_elements];
    for (std::int64_t row = 0; row < rect.rows; ++row) {
      ElementsOf<void> to = {stored, row * rect.columns};
      if (is_copy_)
        to = {result, grid.offset(rect.row + row, rect.column), grid.columns().stride()};
      copy_row(x, source_of(rect.row + row), {rect.column, rect.column + rect.columns}, to);
    }
    if (is_copy_) return;
    alignas(cache_line) float widened[tile_elements];
    const float* values = tile_.view(stored, {0, 1, 0, rect.rows * rect.columns}, widened).data;
    epilogue_.finish(arguments, rect, {values, rect.columns * tile_.width()});
  }

  int bits_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t x_stride_;  ///< Between columns.
  bool is_copy_;
  Grid tile_;
  Epilogue epilogue_;
  std::vector<PaddedAxis> row_axes_;  ///< Innermost first.
  PaddedAxis column_axis_;
  std::int64_t pixel_ = 1;  ///< The columns for each position along that axis.
};

Kernel build_pad(const Request& request, const Config& /*config*/) {
  const Problem& problem = request.problem;
  const Type type = problem.anchor_type();
  return {Padding(problem, axes_for(problem), {lanes_that_load(type), type},
                  instruction_set_of(request.device))};
}

}  // namespace

Engine cpu_pad() {
  return {.name = "cpu.pad",
          .ops = {OpKind::pad},
          .in_place = {Role::extra},
          .typed_steps = true,
          .priority = {{.priority = 50}},
          .build = build_pad};
}

}  // namespace keirin::engines
