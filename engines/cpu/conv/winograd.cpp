// Winograd convolution: F(4x4, 3x3) takes 36 multiplications for 16 outputs, where the direct
// algorithm takes 144.
//
// The idea is that of the FFT: a convolution is a product of polynomials, and polynomials are
// multiplied by evaluating them at a few points, multiplying the values and interpolating. Along
// one axis, F(2, 3) gives two outputs of the taps g from the four inputs d with four
// multiplications:
//
//   m0 = (d0 - d2) g0    m1 = (d1 + d2) (g0 + g1 + g2) / 2    y0 = m0 + m1 + m2
//   m3 = (d1 - d3) g2    m2 = (d2 - d1) (g0 - g1 + g2) / 2    y1 = m1 - m2 - m3
//
// The image is cut into such tiles along both axes. The transforms of the inputs serve all output
// channels, and those of the outputs come after the sum over all input channels, so with many
// channels the multiplications are most of the work. The weights are transformed when they are
// packed.
//
// A task takes a block of tiles through all three stages while they are in its cache: it spreads
// the inputs to the points, multiplies a matrix of tiles by channels with the weights at each
// point, and interpolates the outputs into the epilogue. The last two go a strip of output channels
// at a time.
#include "engines/cpu/conv/direct.hpp"
#include "engines/cpu/conv/phases.hpp"
#include "engines/cpu/conv/winograd_edges.hpp"
#include "engines/cpu/conv/winograd_guard.hpp"
#include "engines/cpu/conv/winograd_tiles.hpp"
#include "engines/cpu/conv/winograd_weights.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

constexpr std::int64_t most_tiles = 96;
constexpr std::int64_t strip_columns = 64;
/// Of the outputs that are interpolated together, in L1.
constexpr std::int64_t piece_floats = 4096;

/// The images of a convolution with its groups merged. w keeps its shape.
Convolution merge_groups(Convolution conv, std::int64_t count) {
  static_cast<ConvShape&>(conv) = conv.with_groups_merged(count);
  for (Operand& operand : conv.problem.operands) {
    if (operand.role != Role::result && operand.role != Role::extra) continue;
    TensorSpec& spec = operand.spec;
    spec.dims[group_axis] /= count;
    spec.strides[group_axis] *= count;
    spec.dims[channel_axis] *= count;
  }
  return conv;
}

class Winograd {
 public:
  Winograd(const Convolution& conv, std::int64_t merged, int tile, const Request& request)
      : set_(instruction_set_of(request.device)),
        arithmetic_(is_integer(conv.problem[Role::x].type) ? Arithmetic::s16_pairs
                                                           : Arithmetic::floats),
        kernels_(tile_kernels(set_, arithmetic_).for_columns(conv.outputs)),
        shape_(conv),
        form_(conv, tile),
        weights_(conv, merged, form_, set_, kernels_),
        fetches_images_(fetches_images(conv, request)),
        blocking_({.batches = conv.groups,
                   .rows = form_.tiles(),
                   .columns = conv.outputs,
                   .segment_steps = form_.points() * weights_.steps()},
                  terms(request), kernels_, request),
        reader_(conv, Role::x, form_, set_, scratch_, arithmetic_),
        epilogue_(conv.problem, pixels_by_channels, set_),
        tap_pitch_(round_up(weights_.tap_steps(), kernels_.lanes)),
        strip_(std::min(strip_columns, round_up(conv.outputs, kernels_.panel_columns))),
        inputs_(scratch_, form_.points(), blocking_.most_rows(), conv.depth().taps * tap_pitch_),
        products_(scratch_, form_.points(), blocking_.most_rows(), strip_),
        piece_tiles_(std::max<std::int64_t>(
            1, piece_floats / (form_.height.outputs * form_.width.outputs * strip_))),
        halfway_at_(scratch_.reserve_floats(form_.height.outputs * form_.width.points() *
                                            piece_tiles_ * strip_)),
        line_at_(scratch_.reserve_floats(form_.width.outputs * piece_tiles_ * strip_)),
        epilogue_at_(scratch_.reserve_floats(epilogue_.scratch_floats(strip_))),
        along_height_(interpolation(form_.height, /*second_pass=*/false)),
        along_width_(interpolation(form_.width, /*second_pass=*/true)) {
    if (!kernels_.sums_integers) edges_.emplace(conv, form_, set_);
    for (std::int64_t tap = 0; tap < conv.depth().taps; ++tap) {
      segments_.push_back(tap * tap_pitch_ * left_step_bytes);
    }
  }

  std::size_t workspace() const { return scratch_.workspace(blocking_.threads()); }

  std::optional<Packing> packing() const { return weights_.packing(); }
  void pack(const Context& context) const { weights_.pack(context); }

  void run(Context context) const {
    if (edges_ && edges_->is_swamped(context.arguments, weights_.faint_taps(context))) {
      Alarm::of(context).is_raised = true;
      return;
    }
    context.threads = std::min(context.threads, blocking_.threads());
    context.parallel_for(blocking_.tasks(), [&](std::int64_t index, int worker) {
      const Task task{blocking_.task(index), context, scratch_.at<std::byte>(context, worker, 0)};
      PointMatrices inputs = inputs_.in(task.scratch);
      const Range channels{task.batch * shape_.inputs, (task.batch + 1) * shape_.inputs};
      for (std::int64_t tap = 0; tap < shape_.depth().taps; ++tap, inputs.data += tap_pitch_) {
        reader_.read(context.arguments, task.rows, tap, channels, task.scratch, inputs);
      }
      FetchList images = fetches_images_ ? images_to_fetch(task) : FetchList{};
      for_each_piece(task.columns, strip_, kernels_.panel_columns, [&](Range columns) {
        multiply(task, columns, images);
        interpolate(task, columns);
      });
    });
  }

 private:
  TransformKernel interpolation(const WinogradAxis& axis, bool second_pass) const {
    if (!kernels_.sums_integers) {
      return winograd_passes(set_, axis.points(), axis.outputs).interpolate;
    }
    const IntegerPasses& passes = integer_passes(set_);
    return second_pass ? passes.interpolate_last : passes.interpolate_first;
  }

  /// The transforms have no arithmetic to hide a wait for memory behind, so the products fetch for
  /// them, unless they are busy fetching their own weights.
  bool fetches_images(const Convolution& conv, const Request& request) const {
    const std::size_t l2_bytes = request.device.l2_bytes;
    return conv.groups == 1 && weights_.packing().bytes <= l2_bytes * 3 / 4 &&
           conv.problem[Role::x].bytes() > l2_bytes;
  }

  BlockingTerms terms(const Request& request) const {
    const std::int64_t tile_bytes =
        form_.points() * (weights_.steps() + std::min(strip_columns, shape_.outputs)) * float_bytes;
    const std::int64_t fitting =
        static_cast<std::int64_t>(request.device.l2_bytes) / tile_bytes / (fetches_images_ ? 2 : 1);
    constexpr double spreading_cycles = 4;  // For a vector at a point.
    return {.most_rows = std::clamp(fitting, fetches_images_ ? fewest_tiles * 2 / 3 : fewest_tiles,
                                    most_tiles),
            .row_cycles = spreading_cycles / kernels_.lanes,
            .column_cycles = 2 * fetching_cycles};
  }

  /// A last strip that is narrower leaves no gaps, which would be interpolated too.
  PointMatrices products_of(const Task& task, Range columns) const {
    PointMatrices products = products_.in(task.scratch);
    products.tile_pitch = round_up(columns.size(), kernels_.lanes);
    return products;
  }

  /// Where a run of tiles in one row of them lies in the result.
  struct Patch {
    std::int64_t first_pixel;
    std::int64_t lines;
    std::int64_t pixels;  // Of each line.
  };

  Patch patch_of(std::int64_t tile_row, Range tiles) const {
    const std::int64_t top = tile_row % form_.height.tiles * form_.height.outputs;
    const std::int64_t line = tile_row / form_.height.tiles * shape_.height().output + top;
    const std::int64_t left = tiles.begin * form_.width.outputs;
    return {line * shape_.width().output + left,
            std::min<std::int64_t>(form_.height.outputs, shape_.height().output - top),
            std::min(tiles.end * form_.width.outputs, shape_.width().output) - left};
  }

  /// This task's outputs, and the inputs of the next, which this thread most likely gets.
  FetchList images_to_fetch(const Task& task) const {
    FetchList list;
    const Arguments& arguments = task.context.arguments;
    const TypedBlock result = epilogue_.target(arguments, {}, {});
    for_each_run(task.rows, form_.width.tiles, [&](std::int64_t tile_row, Range run) {
      const Patch patch = patch_of(tile_row, run);
      for (std::int64_t at = 0; result.pitch == shape_.outputs && at < patch.lines; ++at) {
        const void* const first = result.at(patch.first_pixel + at * shape_.width().output, 0).data;
        list.add(std::span(static_cast<const std::byte*>(first),
                           patch.pixels * result.pitch * result.element_bytes()));
      }
    });
    const Range next{task.rows.end, std::min(task.rows.end + task.rows.size(), form_.tiles())};
    if (next.size() > 0) reader_.list_new_lines(arguments, next, list);
    return list;
  }

  void multiply(const Task& task, Range columns, FetchList& images) const {
    const PointMatrices inputs = inputs_.in(task.scratch);
    const PointMatrices products = products_of(task, columns);
    const std::int64_t step = kernels_.panel_step_bytes;
    const std::int64_t strips = ceil_div(task.columns.end - columns.begin, strip_);
    const float* weights = weights_.at(task.context, task.batch, 0, columns.begin);
    Product product{.rows = task.rows.size(),
                    .columns = round_up(columns.size(), kernels_.lanes),
                    .steps = weights_.tap_steps(),
                    .left = {.pitch = inputs.tile_pitch * float_bytes, .segments = segments_},
                    .right = {.step = step, .stride = weights_.steps() * step},
                    .epilogue = {.keeps_integers = true}};
    for (int point = 0; point < form_.points(); ++point) {
      product.left.data = inputs.at(point);
      product.right.data = std::exchange(weights, weights + weights_.point_pitch());
      product.result = {products.at(point), products.tile_pitch};
      if (point + 1 == form_.points()) {
        const std::int64_t next = columns.end < shape_.outputs ? columns.end : 0;
        weights = weights_.at(task.context, task.batch, 0, next);
        columns = {next, std::min(next + strip_, shape_.outputs)};
      }
      product.upcoming = std::as_bytes(
          std::span(weights, round_up(columns.size(), kernels_.panel_columns) * weights_.steps()));
      if (!images.is_done()) product.upcoming = images.take(strips * form_.points() - point);
      kernels_.multiply(product);
    }
  }

  void interpolate(const Task& task, Range columns) const {
    const Arguments& arguments = task.context.arguments;
    const PointMatrices products = products_of(task, columns);
    const std::int64_t pitch = products.tile_pitch;
    const WinogradAxis& width = form_.width;
    const Rect group{task.batch * shape_.pixels(), 1, columns.begin, columns.size()};
    const TileEpilogue epilogue = epilogue_.prepare(arguments, group, task.at<float>(epilogue_at_));
    auto* const halfway = task.at<float>(halfway_at_);
    const Block line{task.at<float>(line_at_), pitch};

    for_each_run(task.rows, width.tiles, [&](std::int64_t tile_row, Range run) {
      for_each_piece(run, piece_tiles_, 1, [&](Range piece) {
        const std::int64_t floats = piece.size() * pitch;
        const float* const first =
            products.at(0, tile_row * width.tiles + piece.begin - task.rows.begin);
        along_height_({.in = {first, width.points() * products.point_pitch, products.point_pitch},
                       .out = {halfway, width.points() * floats, floats},
                       .lines = width.points(),
                       .floats = floats});
        const auto [first_pixel, lines, pixels] = patch_of(tile_row, piece);
        for (std::int64_t at = 0; at < lines; ++at) {
          along_width_({.in = {halfway + at * width.points() * floats, floats, pitch},
                        .out = {line.data, pitch, width.outputs * pitch},
                        .lines = piece.size(),
                        .floats = columns.size()});
          if (!kernels_.sums_integers) check_(task.context, line, pixels, columns.size());
          const std::int64_t pixel = first_pixel + at * shape_.width().output;
          epilogue_.complete(arguments, {group.row + pixel, pixels, group.column, group.columns},
                             line, epilogue.at(pixel, 0));
        }
      });
    });
  }

  InstructionSet set_;
  Arithmetic arithmetic_;
  TileKernels kernels_;
  ConvShape shape_;
  WinogradForm form_;
  WinogradWeights weights_;
  bool fetches_images_;
  Blocking blocking_;
  Scratch scratch_;
  TileReader reader_;
  ProductEpilogue epilogue_;
  std::int64_t tap_pitch_;
  std::int64_t strip_;
  PointScratch inputs_;
  PointScratch products_;
  std::int64_t piece_tiles_;
  std::int64_t halfway_at_;
  std::int64_t line_at_;
  std::int64_t epilogue_at_;
  TransformKernel along_height_;
  TransformKernel along_width_;
  OutputCheck check_{set_};
  std::optional<EdgeCheck> edges_;  // Integers are exact.
  std::vector<std::int64_t> segments_;
};

Config config_with(const Request& request, int tile) {
  return by_phases(Convolution(request.problem), [&](const Convolution& phase) {
    const std::int64_t merged = groups_to_merge(phase, request);
    return prepared<Winograd>(merge_groups(phase, merged), merged, tile, request);
  });
}

}  // namespace

Engine cpu_conv_winograd() {
  return winograd_engine("cpu.conv.winograd", {OpKind::conv, OpKind::conv_data_gradient},
                         config_with, direct_config);
}

}  // namespace keirin::engines
