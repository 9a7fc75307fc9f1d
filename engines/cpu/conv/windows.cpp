// A task copies the box of the input that its pixels read to scratch, channels-last and with the
// padding filled in, where it stays in L2. Each pixel's window is then a few segments at fixed
// distances from its corner. The copy also widens, transposes and takes off zero points.
#include "engines/cpu/conv/windows.hpp"

#include "engines/cpu/conv/padded_image.hpp"

namespace keirin::engines {
namespace {

/// Batch, depth, height and width.
using Box = std::array<std::int64_t, 1 + spatial_axes>;

/// How one axis lies in the copy: as in the input or, where strides and dilation would leave most
/// of that unread, as one run for each tap.
class CopiedAxis {
 public:
  CopiedAxis() = default;
  /// For at most so many outputs. A run skips the inputs between strides only if `may_skip`.
  CopiedAxis(const SpatialAxis& axis, std::int64_t outputs, std::int64_t pitch, bool may_skip)
      : axis_(axis),
        outputs_(outputs),
        pitch_(pitch),
        skip_(may_skip ? axis.stride : 1),
        by_tap_(true) {
    if (bytes() < axis.span(outputs) * pitch) return;
    by_tap_ = false;
    skip_ = 1;
  }

  std::int64_t outputs() const { return outputs_; }
  // Distances are in bytes.
  std::int64_t pitch() const { return pitch_; }
  std::int64_t bytes() const { return runs() * run_length(outputs_) * pitch_; }
  std::int64_t output_bytes() const { return axis_.stride / skip_ * pitch_; }
  std::int64_t tap_bytes() const {
    return (by_tap_ ? run_length(outputs_) : axis_.dilation) * pitch_;
  }

  /// Calls `visit(offset in the copy, first input, length)` for each run that these outputs read.
  void for_each_run(Range outputs, const auto& visit) const {
    for (std::int64_t tap = 0; tap < runs(); ++tap) {
      visit(tap * tap_bytes(), axis_.input_at(outputs.begin, tap), run_length(outputs.size()));
    }
  }

  /// Calls `visit(offset in the copy, input)` for each of their inputs.
  void for_each_input(Range outputs, const auto& visit) const {
    for_each_run(outputs, [&](std::int64_t offset, std::int64_t first, std::int64_t length) {
      for (std::int64_t at = 0; at < length; ++at) visit(offset + at * pitch_, first + at * skip_);
    });
  }

 private:
  std::int64_t runs() const { return by_tap_ ? axis_.taps : 1; }
  std::int64_t run_length(std::int64_t outputs) const {
    return by_tap_ ? (outputs - 1) * (axis_.stride / skip_) + 1 : axis_.span(outputs);
  }

  SpatialAxis axis_;
  std::int64_t outputs_ = 1;
  std::int64_t pitch_ = 0;
  std::int64_t skip_ = 1;
  bool by_tap_ = false;
};

class Windows : public LeftFactor {
 public:
  Windows(const Convolution& conv, const Request& request, Arithmetic arithmetic)
      : image_(conv.problem, Role::x, instruction_set_of(request.device), arithmetic),
        shape_(conv),
        extents_{conv.batch, conv.depth().output, conv.height().output, conv.width().output},
        merged_taps_(conv.width().dilation == 1 ? std::max<std::int64_t>(1, conv.width().taps) : 1),
        part_taps_(tile_kernels(instruction_set_of(request.device), arithmetic).sums_integers
                       ? merged_taps_
                       : 1),
        pixel_bytes_(part_taps_ > 1 ? conv.inputs * left_step_bytes / image_.source().step_depth()
                                    : image_.source().steps_for(conv.inputs) * left_step_bytes),
        threads_(request.threads),
        l2_bytes_(request.device.l2_bytes),
        outer_axis_(conv.depth().taps > 1 ? 0 : 1),
        // A product with a zero can turn a sum of -0 into 0, and tiles differ with the threads.
        skips_padding_(conv.reads_padding() && conv.axes[outer_axis_].taps > 1 &&
                       !conv.problem.numerics.deterministic) {}

  ProductShape product_shape() const {
    return {shape_.groups, shape_.pixels(), shape_.outputs, shape_.taps() / merged_taps_,
            ceil_div(merged_taps_ * pixel_bytes_, left_step_bytes)};
  }

  std::int64_t part_depth() const { return part_taps_ * shape_.inputs; }

  void set_terms(BlockingTerms& terms) const override {
    // Enough rows to pay for fetching the weights, and no more than keep the copy in L2.
    constexpr std::int64_t fewest_rows = 128;
    constexpr std::int64_t most_rows = 512;
    // About so many pixels of the input are copied for each of the output.
    const std::int64_t read = shape_.height().stride * shape_.width().stride * shape_.depth().taps;
    const std::int64_t row_bytes = std::max<std::int64_t>(1, read * pixel_bytes_);
    const std::int64_t fitting = std::clamp(l2_bytes_ / 2 / row_bytes, fewest_rows, most_rows);
    terms.most_rows = terms.most_rows == 0 ? fitting : std::min(terms.most_rows, fitting);
    terms.row_cycles =
        image_.source().step_cycles() * 2 * read / std::max<std::int64_t>(1, shape_.taps());
    terms.may_split_sums = false;
    if (shape_.pixels() == 0) return;

    // A task's pixels are a box. It is made of whole lines if there is one for each thread, and of
    // whole planes or images if those are small and so many that the threads end together.
    const std::int64_t column_tasks =
        shape_.groups * std::max<std::int64_t>(1, shape_.outputs / (4 * max_lanes));
    const auto has_enough = [&](int axis, std::int64_t unit) {
      const std::int64_t units = shape_.pixels() / unit;
      if (axis == spatial_axes) return units * column_tasks >= threads_;
      return extents_[axis] == 1 || (units > 1 && units * column_tasks >= 4 * threads_);
    };
    int axis = spatial_axes;
    terms.row_period = extents_[axis];
    while (axis > 0 && terms.row_period <= terms.most_rows && has_enough(axis, terms.row_period)) {
      terms.row_unit = terms.row_period;
      terms.row_period *= extents_[--axis];
    }
  }

  void reserve(const Blocking& blocking, Scratch& scratch) override {
    if (shape_.pixels() == 0 || blocking.shape().steps() == 0) return;
    const Box last = box_at(blocking.most_rows() - 1);
    std::int64_t pitch = pixel_bytes_;
    for (int axis = spatial_axes - 1; axis >= 0; --axis) {
      // Lines are loaded whole, so the width skips nothing.
      axes_[axis] = {shape_.axes[axis], last[1 + axis] + 1, pitch, axis < spatial_axes - 1};
      pitch = axes_[axis].bytes();
    }
    image_bytes_ = pitch;
    images_ = last[0] + 1;
    copy_at_ = scratch.reserve(images_ * image_bytes_ + left_step_bytes);
    if (skips_padding_) nonzero_at_ = scratch.reserve(blocking.most_rows() * sizeof(Range));
  }

  /// Where each pixel's corner is in the copy, and each segment from that corner.
  RowTables tables() const override {
    if (images_ == 0) return {};
    RowTables tables{{0}, {0}};
    const auto repeat = [](std::vector<std::int64_t>& offsets, std::int64_t count,
                           std::int64_t step) {
      const std::size_t size = offsets.size();
      offsets.resize(size * count);
      for (std::size_t at = size; at < offsets.size(); ++at) {
        offsets[at] = offsets[at - size] + step;
      }
    };
    for (int axis = spatial_axes - 1; axis >= 0; --axis) {
      const std::int64_t merged = axis == spatial_axes - 1 ? merged_taps_ : 1;
      repeat(tables.offsets, axes_[axis].outputs(), axes_[axis].output_bytes());
      repeat(tables.segments, shape_.axes[axis].taps / merged, axes_[axis].tap_bytes());
    }
    repeat(tables.offsets, images_, image_bytes_);
    return tables;
  }

  std::int32_t stored_zero(const Arguments& arguments) const override {
    return image_.source().stored_zero(arguments);
  }

  LeftRows rows(const Task& task, const DepthBlock& block) const override {
    if (block.size() == 0) return {{.segments = {}}};
    return {
        {.data = task.at(copy_at_) + block.steps.begin * left_step_bytes,
         .offsets = task.tables->offsets.data(),
         .segments =
             std::span(task.tables->segments).subspan(block.segments.begin, block.segments.size()),
         .nonzero_segments = skips_padding_ ? nonzero_segments(task, block) : nullptr},
        block.index == 0 ? copy_box(task) : LeastMagnitude{}};
  }

  /// The lines that the next task adds to this one's.
  std::span<const std::byte> upcoming(const Task& task, const Rows& /*rows*/) const override {
    const Box last = box_at(task.rows.end - 1);
    const SpatialAxis& height = shape_.height();
    const Line next{last[0],
                    shape_.depth().input_at(last[1], shape_.depth().taps - 1),
                    height.input_at(last[2], height.taps - 1) + 1,
                    {0, shape_.width().input}};
    return image_.memory_of(task.context.arguments, next,
                            task.rows.size() / extents_[spatial_axes] * height.stride);
  }

 private:
  Box box_at(std::int64_t pixel) const {
    Box box{};
    for (int axis = spatial_axes; axis >= 0; --axis) {
      box[axis] = peel(pixel, extents_[axis]);
    }
    return box;
  }

  /// Those of each pixel whose tap along the outer axis is inside the image, or null if all are.
  const Range* nonzero_segments(const Task& task, const DepthBlock& block) const {
    const SpatialAxis& axis = shape_.axes[outer_axis_];
    const std::int64_t tap_segments = std::ssize(task.tables->segments) / axis.taps;
    const std::int64_t period = extents_[3] * (outer_axis_ == 0 ? extents_[2] : 1);
    const Range lines = {task.rows.begin / period, ceil_div(task.rows.end, period)};
    const std::int64_t first = lines.begin % axis.output;
    const Range whole = axis.outputs_all_inside();
    if (first >= whole.begin && first + lines.size() <= whole.end) return nullptr;

    auto* next = task.at<Range>(nonzero_at_);
    for_each_run(task.rows, period, [&](std::int64_t line, Range pixels) {
      const Range taps = axis.taps_inside(line % axis.output);
      const Range segments = {taps.begin * tap_segments - block.segments.begin,
                              taps.end * tap_segments - block.segments.begin};
      next = std::fill_n(next, pixels.size(), overlap({0, block.segments.size()}, segments));
    });
    return task.at<Range>(nonzero_at_);
  }

  LeastMagnitude copy_box(const Task& task) const {
    LeastMagnitude least;
    const Box first = box_at(task.rows.begin);
    const Box last = box_at(task.rows.end - 1);
    const auto outputs = [&](int axis) { return Range{first[1 + axis], last[1 + axis] + 1}; };
    const Range channels{task.batch * shape_.inputs, (task.batch + 1) * shape_.inputs};
    for (std::int64_t batch = first[0]; batch <= last[0]; ++batch) {
      std::byte* const copy = task.at(copy_at_) + (batch - first[0]) * image_bytes_;
      axes_[0].for_each_input(outputs(0), [&](auto plane, auto depth) {
        axes_[1].for_each_input(outputs(1), [&](auto line, auto height) {
          axes_[2].for_each_run(outputs(2), [&](auto run, auto left, auto length) {
            std::byte* const pixels = copy + plane + line + run;
            image_.load(task.context.arguments, {batch, depth, height, {left, left + length}},
                        channels, pixels, pixel_bytes_);
            least.include(
                image_.source().least_in({pixels}, 1, length * pixel_bytes_ / left_step_bytes));
          });
        });
      });
    }
    return least;
  }

  PaddedImage image_;
  ConvShape shape_;
  Box extents_;
  std::int64_t merged_taps_;  // Adjacent along the width, and so one segment.
  // How many taps are padded to whole steps together. A segment of integers is padded only at its
  // end, where it meets the next pixel with weights of 0. Floats would let a NaN in that way.
  std::int64_t part_taps_;
  std::int64_t pixel_bytes_;
  std::int64_t threads_;
  std::int64_t l2_bytes_;
  int outer_axis_;  // Its taps change most slowly among the segments.
  bool skips_padding_;
  std::array<CopiedAxis, spatial_axes> axes_;
  std::int64_t images_ = 0;  // In the copy.
  std::int64_t image_bytes_ = 0;
  std::int64_t copy_at_ = 0;
  std::int64_t nonzero_at_ = 0;
};

}  // namespace

std::int64_t use_windows(ContractionParts& parts, const Convolution& conv, const Request& request) {
  auto windows = std::make_unique<Windows>(conv, request, parts.arithmetic);
  parts.shape = windows->product_shape();
  const std::int64_t part_depth = windows->part_depth();
  parts.left = std::move(windows);
  return part_depth;
}

}  // namespace keirin::engines
