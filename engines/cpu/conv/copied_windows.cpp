#include "engines/cpu/conv/copied_windows.hpp"

namespace keirin::engines {
namespace {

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

  // Distances are in bytes.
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

class CopiedWindows : public Windows {
 public:
  CopiedWindows(const Convolution& conv, const Request& request, Arithmetic arithmetic)
      : Windows(conv, request, arithmetic, /*has_gaps=*/false) {}

  LeftRows rows(const Task& task, const DepthBlock& block) const override {
    if (block.size() == 0) return {{.segments = {}}};
    return {rows_at(task, block, task.at(copy_at_)),
            block.index == 0 ? copy_box(task) : LeastMagnitude{}};
  }

 private:
  BoxPitches lay_out(const Box& sizes, Scratch& scratch) override {
    BoxPitches pitches;
    std::int64_t pitch = pixel_bytes();
    for (int axis = spatial_axes - 1; axis >= 0; --axis) {
      // Lines are loaded whole, so the width skips nothing.
      axes_[axis] = {shape().axes[axis], sizes[1 + axis], pitch, axis < spatial_axes - 1};
      pitches[1 + axis] = {axes_[axis].output_bytes(), axes_[axis].tap_bytes()};
      pitch = axes_[axis].bytes();
    }
    pitches[0].output = image_bytes_ = pitch;
    copy_at_ = scratch.reserve(sizes[0] * image_bytes_ + left_step_bytes);
    return pitches;
  }

  LeastMagnitude copy_box(const Task& task) const {
    LeastMagnitude least;
    const Box first = box_at(task.rows.begin);
    const Box last = box_at(task.rows.end - 1);
    const auto outputs = [&](int axis) { return Range{first[1 + axis], last[1 + axis] + 1}; };
    const Range channels{task.batch * shape().inputs, (task.batch + 1) * shape().inputs};
    for (std::int64_t batch = first[0]; batch <= last[0]; ++batch) {
      std::byte* const copy = task.at(copy_at_) + (batch - first[0]) * image_bytes_;
      axes_[0].for_each_input(outputs(0), [&](auto plane, auto depth) {
        axes_[1].for_each_input(outputs(1), [&](auto line, auto height) {
          axes_[2].for_each_run(outputs(2), [&](auto run, auto left, auto length) {
            std::byte* const pixels = copy + plane + line + run;
            image().load(task.context.arguments, {batch, depth, height, {left, left + length}},
                         channels, pixels, pixel_bytes());
            least.include(
                image().source().least_in({pixels}, 1, length * pixel_bytes() / left_step_bytes));
          });
        });
      });
    }
    return least;
  }

  std::array<CopiedAxis, spatial_axes> axes_;
  std::int64_t image_bytes_ = 0;
  std::int64_t copy_at_ = 0;
};

}  // namespace

std::unique_ptr<Windows> copied_windows(const Convolution& conv, const Request& request,
                                        Arithmetic arithmetic) {
  return std::make_unique<CopiedWindows>(conv, request, arithmetic);
}

}  // namespace keirin::engines
