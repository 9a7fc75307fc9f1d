// Running sums and products.
//
// A *line* is the elements along the scanned axis, and its *steps* are their positions. A task
// takes a strip of neighbouring lines from the first step to the last, a block at a time, and
// carries their totals from block to block. The lines lie in the lanes of vectors, unless they are
// too few or would be costly to transpose. No line is split between tasks, so each is rounded as a
// plain loop would.
#include "engines/cpu/sequences/scan_kernels.hpp"
#include "engines/cpu/simd/axes.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/loops.hpp"
#include "engines/cpu/simd/typed_source.hpp"

namespace keirin::engines {
namespace {

/// As s64, a block that is converted and its results fit in L1 together.
constexpr std::int64_t block_elements = 1024;
/// With fewer lines or steps than this, transposing them costs more than vectors gain.
constexpr std::int64_t fewest_to_transpose = 8;
constexpr double cycles_per_element = 1;

struct Orientation {
  explicit Orientation(const Problem& problem) : axis(problem.as<Scan>().axis) {
    const TensorSpec& x = problem[Role::x];
    others = long_axes(x, {axis});
    is_innermost = x.dims[axis] != 1 && long_axes(x).back() == axis;
    lines = extent_of(x.dims, others);
    steps = x.dims[axis];
    const bool transposes =
        problem.anchor_type() == f32 && std::min(lines, steps) >= fewest_to_transpose;
    lines_are_rows = is_innermost && !transposes;
  }

  GridAxes axes() const {
    return lines_are_rows ? GridAxes{others, {axis}} : GridAxes{{axis}, others};
  }
  Rect rect(Range of_lines, Range of_steps) const {
    const Range rows = lines_are_rows ? of_lines : of_steps;
    const Range columns = lines_are_rows ? of_steps : of_lines;
    return {rows.begin, rows.size(), columns.begin, columns.size()};
  }

  int axis;
  Dims others;
  std::int64_t lines = 0;
  std::int64_t steps = 0;
  bool is_innermost = false;
  bool lines_are_rows = false;
};

class Scanning {
 public:
  Scanning(const Problem& problem, InstructionSet set)
      : scan_(problem.as<Scan>()),
        orientation_(problem),
        lanes_(lanes_for(problem.anchor_type())),
        x_(problem, Role::x, orientation_.axes(), lanes_, set),
        epilogue_(problem, orientation_.axes(), set, {lanes_, problem.anchor_type()}) {
    const ScanKernels kernels = scan_kernels(scan_.mode, lanes_, set);
    kernel_ = orientation_.lines_are_rows ? kernels.along_rows : kernels.down_columns;
    // Adding to -0 keeps a first element of -0, but an exclusive sum shows what it starts from.
    const double zero = scan_.exclusive ? 0.0 : -0.0;
    write_element(problem.anchor_type(), &identity_, 0, scan_.mode == ReduceMode::sum ? zero : 1);
    if (problem[Role::x].elements() == 0) return;

    const std::int64_t whole_lines = block_elements / orientation_.steps;
    const std::int64_t adjacent = Walk(problem[Role::x], orientation_.others).run(0);
    group_ = orientation_.lines;
    if (orientation_.is_innermost) {
      widest_strip_ =
          std::max<std::int64_t>(whole_lines, orientation_.lines_are_rows ? 1 : max_lanes);
    } else if (adjacent > whole_lines / 8) {
      group_ = adjacent;
    } else {
      widest_strip_ = whole_lines;
    }
  }

  void operator()(const Context& context) const {
    const double cycles = cycles_per_element * orientation_.lines * orientation_.steps;
    // Narrower strips than the threads need would shorten the runs that are read from memory.
    const std::int64_t wanted =
        std::min<std::int64_t>(task_count(cycles, context.threads), context.threads);
    const std::int64_t groups = orientation_.lines / group_;
    const std::int64_t share = ceil_div(group_, ceil_div(wanted, groups));
    const std::int64_t width =
        std::min(widest_strip_, round_up(share, orientation_.lines_are_rows ? 1 : max_lanes));
    const std::int64_t strips_in_group = ceil_div(group_, width);
    for_each_index(
        context, groups * strips_in_group, cycles, [&](std::int64_t strip, int /*worker*/) {
          const std::int64_t group = strip / strips_in_group * group_;
          const std::int64_t first = group + strip % strips_in_group * width;
          scan_strip(context.arguments, {first, std::min(first + width, group + group_)});
        });
  }

 private:
  void scan_strip(const Arguments& arguments, Range lines) const {
    alignas(cache_line) float totals[2 * block_elements];
    alignas(cache_line) float loaded[TypedSource::buffer_floats(block_elements)];
    alignas(cache_line) float scanned[2 * block_elements];
    const int width = width_of(lanes_);
    copy_elements(32 * width, lines.size(), {&identity_, 0, 0}, {totals});
    const std::int64_t steps = orientation_.steps;
    const std::int64_t block_steps = block_elements / lines.size();
    for (std::int64_t done = 0; done < steps; done += block_steps) {
      const std::int64_t count = std::min(block_steps, steps - done);
      const std::int64_t first = scan_.reverse ? steps - done - count : done;
      const Rect rect = orientation_.rect(lines, {first, first + count});
      const Block result = epilogue_.plain_block(arguments, rect);
      const Block to = result.data ? result : Block{scanned, rect.columns * width};
      kernel_({x_.view(arguments, rect, loaded), to, lines.size(), count, totals, scan_.exclusive,
               scan_.reverse});
      if (!result.data) epilogue_.finish(arguments, rect, to);
    }
  }

  Scan scan_;
  Orientation orientation_;
  Lanes lanes_;
  TypedSource x_;
  Epilogue epilogue_;
  ScanKernel kernel_ = nullptr;
  std::int64_t identity_ = 0;  ///< One lane, in its first bytes.
  /// No strip crosses a multiple of this many lines. Where that is as many as lie side by side in
  /// memory, blocks are read in place.
  std::int64_t group_ = 1;
  std::int64_t widest_strip_ = block_elements;
};

Kernel build_scan(const Request& request, const Config& /*config*/) {
  return {Scanning(request.problem, instruction_set_of(request.device))};
}

}  // namespace

Engine cpu_scan() {
  return {.name = "cpu.scan",
          .ops = {OpKind::scan},
          .in_place = {Role::x, Role::extra},
          .typed_steps = true,
          .priority = {{.priority = 50}},
          .build = build_scan};
}

}  // namespace keirin::engines
