#include "engines/cpu/conv/edge_guard.hpp"

#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/magnitudes.hpp"

namespace keirin::engines {
namespace {

/// The plain loops take this many inputs by this many outputs at a time, which fit in L1.
constexpr std::int64_t block_channels = 64;

void for_each_block(std::int64_t count, const auto& visit) {
  for_each_piece({0, count}, block_channels, 1, visit);
}

/// Dense weights, with the output channels adjacent. Only dequantised ones change their type.
TensorSpec plain_weights(const Problem& problem) {
  const TensorSpec& w = problem[Role::w];
  const Layout layout =
      ordered({weight_group_axis, depth_axis, height_axis, width_axis, input_axis, output_axis});
  return {weight_roles(problem).size() > 1 ? f32 : w.type, w.dims, layout.strides_for(w.dims)};
}

/// The definition of a convolution or a transposed one, an output pixel at a time.
class PlainLoops {
 public:
  PlainLoops(const Convolution& conv, InstructionSet set)
      : shape_(conv),
        is_transposed_(conv.problem.kind() == OpKind::conv_data_gradient),
        x_(conv.problem, Role::x, image_axes(), set),
        given_weights_(conv.problem, Role::w, weight_axes(), set),
        weights_(plain_weights(conv.problem), weight_axes(), set),
        epilogue_(conv.problem, image_axes(), set) {}

  void pack(const Context& context) const {
    alignas(cache_line) float buffer[block_channels * block_channels];
    for_each_block(shape_.groups * shape_.taps() * shape_.inputs, [&](Range rows) {
      for_each_block(shape_.outputs, [&](Range outputs) {
        const Rect rect{rows.begin, rows.size(), outputs.begin, outputs.size()};
        weights_.store(context.packed, rect, given_weights_.view(context.arguments, rect, buffer));
      });
    });
  }

  void run(const Context& context) const {
    context.parallel_for(shape_.pixels(),
                         [&](std::int64_t pixel, int /*worker*/) { compute(context, pixel); });
  }

  void run_lines(const Context& context, Range lines) const {
    const std::int64_t width = shape_.width().output;
    for (std::int64_t pixel = lines.begin * width; pixel < lines.end * width; ++pixel) {
      compute(context, pixel);
    }
  }

 private:
  void compute(const Context& context, std::int64_t pixel) const {
    for (std::int64_t group = 0; group < shape_.groups; ++group) {
      for_each_block(shape_.outputs, [&](Range outputs) {
        alignas(cache_line) std::array<float, block_channels> sums{};
        for (std::int64_t tap = 0; tap < shape_.taps(); ++tap) {
          add_tap(context, pixel_under(pixel, tap), group, tap, outputs, sums.data());
        }
        const Rect rect{pixel, 1, group * shape_.outputs + outputs.begin, outputs.size()};
        epilogue_.finish(context.arguments, rect, {sums.data(), block_channels});
      });
    }
  }

  static GridAxes image_axes() { return {pixels_by_channels.rows, {group_axis, channel_axis}}; }
  static GridAxes weight_axes() {
    return {{weight_group_axis, depth_axis, height_axis, width_axis, input_axis}, {output_axis}};
  }

  /// The pixel of x that this tap of this output pixel meets, if any.
  std::optional<std::int64_t> pixel_under(std::int64_t pixel, std::int64_t tap) const {
    std::int64_t under = 0;
    std::int64_t pitch = 1;
    for (int index = spatial_axes - 1; index >= 0; --index) {
      const SpatialAxis& axis = shape_.axes[index];
      const std::int64_t position = peel(pixel, axis.output);
      const std::int64_t offset = axis.input_at(0, peel(tap, axis.taps));
      if (is_transposed_ && (position - offset) % axis.stride != 0) return {};
      const std::int64_t input =
          is_transposed_ ? (position - offset) / axis.stride : position * axis.stride + offset;
      if (input < 0 || input >= axis.input) return {};
      under += input * std::exchange(pitch, pitch * axis.input);
    }
    return pixel * pitch + under;
  }

  void add_tap(const Context& context, std::optional<std::int64_t> pixel, std::int64_t group,
               std::int64_t tap, Range outputs, float* sums) const {
    if (!pixel && is_transposed_) return;
    for_each_block(shape_.inputs, [&](Range inputs) {
      alignas(cache_line) std::array<float, block_channels> x{};
      if (pixel) {
        x_.load(context.arguments, {*pixel, 1, group * shape_.inputs + inputs.begin, inputs.size()},
                {x.data(), block_channels});
      }
      alignas(cache_line) float buffer[block_channels * block_channels];
      const std::int64_t first_row = (group * shape_.taps() + tap) * shape_.inputs + inputs.begin;
      const ConstBlock w = weights_.view(
          context.packed, {first_row, inputs.size(), outputs.begin, outputs.size()}, buffer);
      for (std::int64_t input = 0; input < inputs.size(); ++input) {
        for (std::int64_t output = 0; output < outputs.size(); ++output) {
          sums[output] += x[input] * w.row(input)[output];
        }
      }
    });
  }

  ConvShape shape_;
  bool is_transposed_;
  Source x_;
  Source given_weights_;
  Grid weights_;
  Epilogue epilogue_;
};

class EdgeGuard {
 public:
  EdgeGuard(Kernel kernel, const Convolution& conv, InstructionSet set, std::size_t verdict_at)
      : kernel_(std::move(kernel)),
        loops_(conv, set),
        weights_(conv.problem, Role::w, set),
        verdict_at_(verdict_at) {}

  void pack(const Context& context) const {
    are_finite(context) = weights_.are_below(std::numeric_limits<float>::infinity(), context);
    are_finite(context) ? kernel_.pack(context) : loops_.pack(context);
  }

  void run(const Context& context) const {
    are_finite(context) ? kernel_.run(context) : loops_.run(context);
  }

  bool does_lines() const { return !!kernel_.run_lines; }
  void run_lines(const Context& context, Range lines, int worker) const {
    are_finite(context) ? kernel_.run_lines(context, lines.begin, lines.end, worker)
                        : loops_.run_lines(context, lines);
  }

 private:
  bool& are_finite(const Context& context) const {
    return static_cast<bool*>(context.packed)[verdict_at_];
  }

  Kernel kernel_;
  PlainLoops loops_;
  Magnitudes weights_;
  std::size_t verdict_at_;  ///< In the packing, after either form of the weights.
};

}  // namespace

Config with_edge_guard(Config config, const Convolution& conv) {
  const Problem& problem = conv.problem;
  const bool has_floats = std::ranges::any_of(
      weight_roles(problem), [&](Role role) { return !is_integer(problem[role].type); });
  const bool has_edges =
      conv.reads_padding() || (problem.kind() == OpKind::conv_data_gradient && conv.taps() > 1);
  if (!has_floats || !has_edges || problem[Role::w].elements() == 0) return config;
  Packing& packing = config.packing.value();
  const std::size_t verdict_at = std::max(packing.bytes, plain_weights(problem).bytes());
  packing.key += " if finite";
  packing.bytes = verdict_at + 1;
  packing.reads = weight_roles(problem);
  config.detail = Recipe([unguarded = recipe_of(config), verdict_at](const Request& request) {
    return kernel_of<EdgeGuard>(unguarded(request), Convolution(request.problem),
                                instruction_set_of(request.device), verdict_at);
  });
  return config;
}

}  // namespace keirin::engines
