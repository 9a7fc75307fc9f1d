// The weight gradient of a depthwise convolution, with the groups in the lanes of a vector. A task
// has some channels and goes over all pixels, so its sums for every tap stay in L1.
#include "engines/cpu/conv/depthwise_weight_gradient.hpp"

#include "engines/cpu/conv/depthwise_kernels.hpp"
#include "engines/cpu/conv/depthwise_lines.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {
namespace {

class DepthwiseWeightGradient {
 public:
  DepthwiseWeightGradient(const Convolution& conv, const Request& request)
      : kernels_(depthwise_kernels(instruction_set_of(request.device))),
        survey_(survey_kernels(instruction_set_of(request.device))),
        shape_(conv),
        threads_(request.threads),
        pitch_(std::min(loaded_channels, round_up(ceil_div(conv.groups, threads_), max_lanes))),
        x_(conv, Role::x, instruction_set_of(request.device)),
        dy_(conv, Role::dy, instruction_set_of(request.device)),
        epilogue_(conv.problem, {{depth_axis, height_axis, width_axis}, {0}},
                  instruction_set_of(request.device)),
        sums_at_(scratch_.reserve_floats(conv.taps() * pitch_)) {
    x_.reserve(pitch_, scratch_);
    dy_.reserve(pitch_, scratch_);
  }

  std::size_t workspace() const { return scratch_.workspace(threads_); }

  void run(const Context& context) const {
    const std::int64_t tasks = ceil_div(shape_.groups, pitch_);
    context.parallel_for(tasks, [&](std::int64_t index, int worker) {
      const Range channels = part_of(shape_.groups, tasks, index, pitch_);
      const Block sums{scratch_.at(context, worker, sums_at_), pitch_};
      std::fill_n(sums.data, shape_.taps() * pitch_, 0.0F);
      auto* const scratch = scratch_.at<std::byte>(context, worker, 0);
      add_lines(context.arguments, channels, sums, scratch);
      if (may_lack_nans(sums)) add_padding(context.arguments, channels, sums, scratch);
      epilogue_.finish(context.arguments, {0, shape_.taps(), channels.begin, channels.size()},
                       sums);
    });
  }

 private:
  void add_lines(const Arguments& arguments, Range channels, Block sums, std::byte* scratch) const {
    const SpatialAxis& width = shape_.width();
    const LineRing::Reader x_reader = x_.begin(arguments, channels, scratch);
    const LineRing::Reader dy_reader = dy_.begin(arguments, channels, scratch);
    for (std::int64_t line = 0; line < output_lines(shape_); ++line) {
      const Line output = output_line(shape_, line);
      const auto* dy = static_cast<const float*>(dy_.line(dy_reader, output, 0));
      for_each_input_line(
          shape_, x_, x_reader, output, [&](auto first_tap, const void* pixels_of_x) {
            const auto* x = static_cast<const float*>(pixels_of_x);
            for (std::int64_t tap = 0; tap < width.taps; ++tap) {
              const Range pixels = width.outputs_inside(tap);
              if (pixels.size() == 0) continue;
              kernels_.add_products(
                  {x + width.input_at(pixels.begin, tap) * x_.pitch(), width.stride * x_.pitch()},
                  {dy + pixels.begin * dy_.pitch(), dy_.pitch()}, pixels.size(), channels.size(),
                  sums.row(first_tap + tap));
            }
          });
    }
  }

  /// The padding's zeros matter only where they meet a dy that is not finite. That shows in some
  /// sum, unless its whole window is padding.
  bool may_lack_nans(ConstBlock sums) const {
    const auto may_miss_input = [](const SpatialAxis& axis) {
      return axis.dilation > axis.input || axis.taps_inside(0).size() == 0 ||
             axis.taps_inside(axis.output - 1).size() == 0;
    };
    return std::ranges::any_of(shape_.axes, may_miss_input) ||
           !survey_.all_below(sums, shape_.taps(), pitch_, std::numeric_limits<float>::infinity());
  }

  void add_padding(const Arguments& arguments, Range channels, Block sums,
                   std::byte* scratch) const {
    static constexpr std::array<float, loaded_channels> zeros{};
    const auto& [depth, height, width] = shape_.axes;
    const auto has = [](Range range, std::int64_t at) {
      return range.begin <= at && at < range.end;
    };
    const LineRing::Reader reader = dy_.begin(arguments, channels, scratch);
    for (std::int64_t line = 0; line < output_lines(shape_); ++line) {
      const Line output = output_line(shape_, line);
      const auto* dy = static_cast<const float*>(dy_.line(reader, output, 0));
      for (std::int64_t tap = 0; tap < shape_.taps(); ++tap) {
        const std::int64_t row = tap / width.taps;
        const bool has_line = has(depth.taps_inside(output.depth), row / height.taps) &&
                              has(height.taps_inside(output.height), row % height.taps);
        const Range inside = has_line ? width.outputs_inside(tap % width.taps) : Range{};
        for (const Range edge : {Range{0, inside.begin}, Range{inside.end, width.output}}) {
          kernels_.add_products({zeros.data(), 0}, {dy + edge.begin * dy_.pitch(), dy_.pitch()},
                                edge.size(), channels.size(), sums.row(tap));
        }
      }
    }
  }

  const DepthwiseKernels& kernels_;
  const SurveyKernels& survey_;
  ConvShape shape_;
  int threads_;
  std::int64_t pitch_;
  LineRing x_;
  LineRing dy_;
  Epilogue epilogue_;
  Scratch scratch_;
  std::int64_t sums_at_;
};

}  // namespace

Config depthwise_weight_gradient(const Convolution& conv, const Request& request) {
  return prepared<DepthwiseWeightGradient>(conv, request);
}

}  // namespace keirin::engines
