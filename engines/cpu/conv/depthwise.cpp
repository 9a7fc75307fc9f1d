// Depthwise convolution and its data gradient, a line of the output at a time, with the groups in
// the lanes of a vector. No padded copy of the input is made.
#include "engines/cpu/conv/depthwise_kernels.hpp"
#include "engines/cpu/conv/depthwise_lines.hpp"
#include "engines/cpu/conv/depthwise_weight_gradient.hpp"
#include "engines/cpu/conv/edge_guard.hpp"
#include "engines/cpu/conv/phases.hpp"
#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

/// Up to this many taps, a sum of products of 8-bit integers is exact in a float.
constexpr std::int64_t exact_taps = 256;

/// Starting the tiles of a shorter piece takes longer than L1 saves (Zen 3).
constexpr std::int64_t fewest_piece_pixels = 8;

/// Which line of the output comes at this place if the planes change faster than the height.
std::int64_t across_planes(const ConvShape& shape, std::int64_t place) {
  const std::int64_t planes = shape.depth().output;
  const std::int64_t lines = shape.height().output;
  const std::int64_t within = place % (planes * lines);
  return place - within + within % planes * lines + within / planes;
}

/// Whether fewer lines of x pass between two uses of one in that order.
bool suits_going_across_planes(const ConvShape& shape) {
  const auto& [depth, height, width] = shape.axes;
  return depth.taps > 1 &&
         (height.taps == 1 || depth.input * height.taps < height.input * depth.taps);
}

/// Whether there is a kernel that reads x in its own narrow type, and it pays.
bool has_narrow_kernel(const Convolution& conv) {
  const Problem& problem = conv.problem;
  const Type type = problem[Role::x].type;
  if (!suits_narrow_pixels(conv) || problem.has(Role::x_scale)) return false;
  const bool is_byte = type == u8 || type == s8;
  if (!problem.has(Role::x_zero_point)) return is_byte || type == bf16;
  const TensorSpec& zero_point = problem[Role::x_zero_point];
  return is_byte && zero_point.type == type && zero_point.elements() == 1;
}

DepthwiseKernel depthwise_kernel(Type pixels, InstructionSet set) {
  if (pixels == f32) return depthwise_kernels(set).of_floats;
  return pixels == bf16 ? depthwise_bf16_kernel(set) : depthwise_bytes_kernel(set);
}

/// How the lines and the channels of the output are cut into tasks.
struct DepthwiseTasks {
  /// `streams` is for a kernel that reads x and writes the result where they lie.
  DepthwiseTasks(const Convolution& conv, const Request& request, const LineRing& x, bool streams) {
    const int lanes = instruction_set_of(request.device).lanes();
    const std::int64_t block = depthwise_block_vectors * lanes;
    const double vectors = static_cast<double>(conv.pixels()) * ceil_div(conv.groups, lanes);
    const std::int64_t tasks = task_count(vectors * (conv.taps() + 2), request.threads);
    if (tasks > 1) threads = request.threads;

    // As many channels as keep the ring in L2, since whole pixels are converted in the longest
    // runs.
    const std::int64_t fitting =
        kept_in_l2(request.device) / float_bytes / std::max<std::int64_t>(1, x.pixels());
    const std::int64_t fewest =
        streams ? 1 : ceil_div(conv.groups, std::max(loaded_channels, fitting));
    line_blocks = std::max<std::int64_t>(1, std::min(output_lines(conv), ceil_div(tasks, fewest)));
    if (streams && line_blocks > threads) line_blocks -= line_blocks % threads;
    channel_blocks =
        std::min(ceil_div(conv.groups, block),
                 std::max(fewest, std::min<std::int64_t>(tasks, threads) / line_blocks));
    most_channels = round_up(ceil_div(conv.groups, channel_blocks), block);

    if (conv.groups > block && conv.groups % block != 0) {
      const std::int64_t lines = conv.depth().taps * conv.height().taps * conv.width().stride + 1;
      const auto l1_floats = static_cast<std::int64_t>(request.device.l1_bytes) / float_bytes;
      piece_pixels = l1_floats * 3 / 4 / (lines * std::min(conv.groups, most_channels));
      if (piece_pixels >= fewest_piece_pixels) return;
      piece_pixels = 0;
    }

    // Fetching ahead costs a smaller image more instructions than it saves waiting. With AVX-512 it
    // also costs the tall tiles, and on Zen 5 pays only for an image that L3 does not keep.
    const TensorSpec& image = conv.problem[Role::x];
    const bool large = lanes == max_lanes ? outgrows_caches(image.bytes(), request.device)
                                          : image.bytes() > 4 * request.device.l2_bytes * threads;
    if (large && streams && channel_blocks == 1) distant_lines = conv.height().stride;
  }

  int threads = 1;
  std::int64_t line_blocks;
  std::int64_t channel_blocks;
  std::int64_t most_channels;
  std::int64_t piece_pixels = 0;
  std::size_t distant_lines = 0;
};

class Depthwise {
 public:
  Depthwise(const Convolution& conv, const Request& request)
      : set_(instruction_set_of(request.device)),
        shape_(conv),
        block_(depthwise_block_vectors * set_.lanes()),
        weights_(conv.problem, Role::w, {{depth_axis, height_axis, width_axis}, {0}}, set_),
        weight_roles_(weight_roles(conv.problem)),
        epilogue_(conv.problem, {{}, pixels_by_channels.rows, {group_axis}}, set_),
        x_(conv, Role::x, set_, has_narrow_kernel(conv)),
        kernel_(depthwise_kernel(x_.type(), set_)),
        has_features_((epilogue_.features() & ~kernel_.features) == 0),
        tasks_(conv, request, x_, x_.is_in_place() && stores_result()),
        outgrows_caches_(stores_result() &&
                         outgrows_caches(conv.problem[Role::result].bytes(), request.device)),
        does_lines_(tasks_.threads == request.threads && has_lines(request.problem)) {
    x_.reserve(tasks_.most_channels, scratch_);
    lines_at_ = scratch_.reserve(conv.depth().taps * conv.height().taps * sizeof(TapLine));
    epilogue_at_ = scratch_.reserve_floats(epilogue_.scratch_floats(tasks_.most_channels));
    if (!stores_result())
      sums_at_ = scratch_.reserve_floats(conv.width().output * tasks_.most_channels);
  }

  std::size_t workspace() const { return scratch_.workspace(tasks_.threads); }

  std::optional<Packing> packing() const {
    return Packing{"depthwise:" + std::to_string(block_),
                   round_up(shape_.groups, block_) * shape_.taps() * sizeof(float), weight_roles_};
  }

  void pack(const Context& context) const {
    if (shape_.taps() == 0) return;
    auto* const packed = static_cast<float*>(context.packed);
    std::fill_n(packed, round_up(shape_.groups, block_) * shape_.taps(), 0.0F);
    for_each_run({0, shape_.groups}, block_, [&](std::int64_t block, Range channels) {
      weights_.load(context.arguments, {0, shape_.taps(), block * block_, channels.size()},
                    {packed + block * block_ * shape_.taps(), block_});
    });
  }

  void run(Context context) const {
    context.threads = std::min(context.threads, tasks_.threads);
    const std::int64_t across = tasks_.channel_blocks;
    context.parallel_for(tasks_.line_blocks * across, [&](std::int64_t index, int worker) {
      convolve(context, part_of(output_lines(shape_), tasks_.line_blocks, index / across),
               part_of(shape_.groups, across, index % across, block_), worker,
               /*is_alone=*/true);
    });
  }

  bool does_lines() const { return does_lines_; }
  void run_lines(const Context& context, Range lines, int worker) const {
    for (std::int64_t block = 0; block < tasks_.channel_blocks; ++block) {
      convolve(context, lines, part_of(shape_.groups, tasks_.channel_blocks, block, block_), worker,
               /*is_alone=*/false);
    }
  }

 private:
  bool stores_result() const { return has_features_ && epilogue_.ends_in_registers(); }

  /// Unless the layer `is_alone` in its loop, its lines come from the cache and go to it.
  void convolve(const Context& context, Range lines, Range channels, int worker,
                bool is_alone) const {
    auto* const scratch = scratch_.at<std::byte>(context, worker, 0);
    const Arguments& arguments = context.arguments;
    const Rect image{0, 1, channels.begin, channels.size()};
    TileEpilogue epilogue =
        epilogue_.prepare(arguments, image, reinterpret_cast<float*>(scratch + epilogue_at_));
    const Block sums{reinterpret_cast<float*>(scratch + sums_at_), tasks_.most_channels};
    const std::size_t distant_lines = is_alone ? tasks_.distant_lines : 0;
    epilogue.streams = is_alone && outgrows_caches_ &&
                       epilogue_.target(arguments, image, sums).has_whole_lines(channels.size());
    const float* weights =
        static_cast<const float*>(context.packed) + channels.begin * shape_.taps();
    auto* const inputs = reinterpret_cast<TapLine*>(scratch + lines_at_);
    const LineRing::Reader reader = x_.begin(arguments, channels, scratch);
    const ByteShift shift = is_integer(x_.type()) ? x_.source().byte_shift(arguments) : ByteShift{};
    const std::int64_t width = shape_.width().output;
    const bool goes_across_planes = x_.is_in_place() && suits_going_across_planes(shape_);
    for (std::int64_t place = lines.begin; place < lines.end; ++place) {
      const std::int64_t line = goes_across_planes ? across_planes(shape_, place) : place;
      const Rect rect{line * width, width, channels.begin, channels.size()};
      std::size_t count = 0;
      for_each_input_line(
          shape_, x_, reader, output_line(shape_, line),
          [&](auto tap, auto pixels) { inputs[count++] = {pixels, weights + tap * block_}; });
      convolve_line(inputs,
                    {.width = shape_.width(),
                     .channels = channels.size(),
                     .lines = {inputs, count},
                     .pixel_pitch = x_.pitch(),
                     .shift = shift,
                     .block_pitch = block_ * shape_.taps(),
                     .epilogue = has_features_ ? epilogue.at(line * width, 0) : TileEpilogue{},
                     .result = has_features_ ? epilogue_.target(arguments, rect, sums) : sums,
                     .distant_lines = std::min(count, distant_lines),
                     .piece_pixels = tasks_.piece_pixels});
      if (has_features_) {
        epilogue_.finish(arguments, rect, sums);
      } else {
        epilogue_.complete(arguments, rect, sums, epilogue.at(line * width, 0));
      }
    }
  }

  /// With a dilation d and no stride, every d-th output reads every d-th input through a window
  /// that is not dilated, for which the kernel has quicker tiles. `inputs` are the line's own.
  void convolve_line(TapLine* inputs, const DepthwiseLine& line) const {
    const SpatialAxis& width = line.width;
    const std::int64_t step = width.dilation;
    if (step == 1 || width.stride > 1 || width.input < step) return kernel_.convolve(line);
    const auto every_step = [&](TypedBlock block, std::int64_t first) {
      if (block.data) block = block.at(first, 0);
      block.pitch *= step;
      return block;
    };
    DepthwiseLine phase = line;
    phase.pixel_pitch *= step;
    phase.distant_lines = 0;
    std::int64_t moved = 0;
    for (std::int64_t first = 0; first < std::min(step, width.output); ++first) {
      const std::int64_t first_input = (width.input_at(first, 0) % step + step) % step;
      const std::int64_t by = first_input - std::exchange(moved, first_input);
      for (TapLine& input : std::span(inputs, line.lines.size())) {
        input.pixels = static_cast<const float*>(input.pixels) + by * line.pixel_pitch;
      }
      phase.width = {.input = ceil_div(width.input - first_input, step),
                     .output = ceil_div(width.output - first, step),
                     .taps = width.taps,
                     .padding = (first_input - width.input_at(first, 0)) / step};
      phase.epilogue.residual = every_step(line.epilogue.residual, first);
      phase.result = every_step(line.result, first);
      kernel_.convolve(phase);
    }
  }

  InstructionSet set_;
  ConvShape shape_;
  std::int64_t block_;
  Source weights_;
  std::vector<Role> weight_roles_;
  ProductEpilogue epilogue_;
  LineRing x_;
  DepthwiseKernel kernel_;
  bool has_features_;  // If not, the epilogue follows each line.
  DepthwiseTasks tasks_;
  bool outgrows_caches_;
  bool does_lines_;
  Scratch scratch_;
  std::int64_t lines_at_ = 0;
  std::int64_t epilogue_at_ = 0;
  std::int64_t sums_at_ = 0;
};

std::vector<Config> configs(const Request& request) {
  const Convolution conv(request.problem);
  if (request.problem.kind() == OpKind::conv_weight_gradient) {
    return {depthwise_weight_gradient(conv, request)};
  }
  const auto forward = [&](const Convolution& phase) {
    return prepared<Depthwise>(phase, request);
  };
  return {with_edge_guard(by_phases(conv, forward), conv)};
}

}  // namespace

Engine cpu_conv_depthwise() {
  const Need one_channel = {"one input and one output channel in a group",
                            [](const Request& request) {
                              const ConvShape shape(request.problem);
                              return shape.inputs == 1 && shape.outputs == 1;
                            },
                            [](const Request& request) {
                              const ConvShape shape(request.problem);
                              return std::to_string(shape.inputs) + " and " +
                                     std::to_string(shape.outputs);
                            }};
  const Need exact = {"at most 256 taps on integers", [](const Request& request) {
                        return !is_integer(request.problem[Role::x].type) ||
                               ConvShape(request.problem).taps() <= exact_taps;
                      }};
  return {.name = "cpu.conv.depthwise",
          .version = "2",
          .ops = {OpKind::conv, OpKind::conv_data_gradient, OpKind::conv_weight_gradient},
          .in_place = {Role::extra},
          .typed_steps = true,
          .needs = conv_needs({one_channel, exact}),
          .priority = {{.priority = 70}},
          .configs = configs,
          .build = take_prepared};
}

}  // namespace keirin::engines
