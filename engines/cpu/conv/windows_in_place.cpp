#include "engines/cpu/conv/windows_in_place.hpp"

#include <cstring>

namespace keirin::engines {
namespace {

bool has_gaps(const Convolution& conv) {
  return conv.problem[Role::x].strides[width_axis] != conv.inputs;
}

/// How the slots lie. Those of a grouped layer also fill the room that the other groups have in x.
struct SlotGrid {
  std::int64_t groups;   ///< The slots that interleave in the same pixels.
  std::int64_t windows;  ///< How many such sets lie side by side in a band.
  // In bytes, from one group, window or band to the next.
  std::int64_t group_pitch;
  std::int64_t window_pitch;
  std::int64_t band_pitch;
};

/// Gives the offset of each slot in turn.
class SlotCursor {
 public:
  explicit SlotCursor(const SlotGrid& grid) : grid_(grid) {}

  std::int64_t take() {
    const std::int64_t offset =
        group_ * grid_.group_pitch + window_ * grid_.window_pitch + band_ * grid_.band_pitch;
    if (++group_ < grid_.groups) return offset;
    group_ = 0;
    if (++window_ < grid_.windows) return offset;
    window_ = 0;
    ++band_;
    return offset;
  }

 private:
  SlotGrid grid_;
  std::int64_t group_ = 0;
  std::int64_t window_ = 0;
  std::int64_t band_ = 0;
};

class WindowsInPlace : public Windows {
 public:
  WindowsInPlace(const Convolution& conv, const Request& request, Arithmetic arithmetic)
      : Windows(conv, request, arithmetic, has_gaps(conv)),
        reads_padding_(conv.reads_padding()),
        pixel_pitch_(image().spec().strides[width_axis] * float_bytes),
        line_pitch_(image().spec().strides[height_axis] * float_bytes) {}

  LeftRows rows(const Task& task, const DepthBlock& block) const override {
    const auto [batch, depth, line, pixel] = box_at(task.rows.begin);
    const Line first = {batch,
                        shape().depth().input_at(depth, 0),
                        shape().height().input_at(line, 0),
                        {shape().width().input_at(pixel, 0), 0}};
    const auto* const corner =
        image().at<std::byte>(task.context.arguments, first, task.batch * shape().inputs);
    Rows rows = rows_at(task, block, corner);
    if (!reads_padding_) return {rows};
    if (block.index == 0) copy_edges(task, corner);
    rows.offsets = task.at<std::int64_t>(offsets_at_);
    return {rows};
  }

  bool is_possible(const DeviceFacts& device) const {
    const auto& [depth, height, width] = shape().axes;
    const bool is_empty = shape().pixels() == 0 || shape().taps() == 0 || shape().inputs == 0;
    // Nothing fetches the other planes of a deeper window ahead, and a copy waits less for them.
    const bool is_flat = depth.taps == 1 && depth.outputs_all_inside().size() == depth.output;
    if (!image().has_float_pixels() || is_empty || !is_flat) return false;
    if (!reads_padding_) return true;
    // A dilated window would leave most of its slot empty.
    if (height.span(1) > height.taps || width.span(1) > width.taps) return false;
    // With the strides of some views, a slot's pixels or its lines would overlap.
    if (pixel_pitch_ < pixel_bytes()) return false;
    if (height.taps > 1 && line_pitch_ < width.taps * pixel_pitch_) return false;
    return std::cmp_less_equal(slot_grid().band_pitch, device.l2_bytes);
  }

  /// Compares the cycles that each way adds to a pixel. They are fitted to random layers on Zen 5.
  bool beats_copying() const {
    constexpr double edge_segment_cycles = 8;      // A call of memcpy.
    constexpr double short_segment_cycles = 0.25;  // In the tile, for taps that are not merged.
    constexpr double offset_cycles = 1;            // The task's own table.
    constexpr double vector_cycles = 2;            // A load and a store of the whole copy.
    constexpr double line_cycles = 50;             // Setting up one of its lines.
    const auto& [depth, height, width] = shape().axes;
    const double whole = height.outputs_all_inside().size() * width.outputs_all_inside().size();
    const double edge_share = 1 - whole / height.output / width.output;
    const double vectors = static_cast<double>(pixel_bytes()) / (max_lanes * float_bytes);
    const double segments = static_cast<double>(shape().taps()) / merged_taps();
    const double fewest_segments = shape().taps() / (width.dilation == 1 ? width.taps : 1.0);
    const double in_place =
        edge_share * (edge_segment_cycles * segments + vectors * shape().taps()) +
        short_segment_cycles * (segments - fewest_segments) + (reads_padding_ ? offset_cycles : 0);
    return in_place < pixels_read(shape()) * vectors * vector_cycles +
                          line_cycles * height.stride / width.output;
  }

 private:
  SlotGrid slot_grid() const {
    const auto& [depth, height, width] = shape().axes;
    const std::int64_t window_pitch = width.taps * pixel_pitch_;
    // Slots of one line need not keep the distance between the lines of x.
    const std::int64_t line_pitch = height.taps == 1 ? window_pitch : line_pitch_;
    return {.groups = pixel_pitch_ / pixel_bytes(),
            .windows = line_pitch / window_pitch,
            .group_pitch = pixel_bytes(),
            .window_pitch = window_pitch,
            .band_pitch = height.taps * line_pitch};
  }

  BoxPitches lay_out(const Box& sizes, Scratch& scratch) override {
    const Dims& strides = image().spec().strides;
    BoxPitches pitches = {{{strides[batch_axis] * float_bytes}}};
    std::int64_t pixels = sizes[0];
    std::int64_t fewest_inside = sizes[0];
    for (int axis = 0; axis < spatial_axes; ++axis) {
      const SpatialAxis& own = shape().axes[axis];
      const std::int64_t pitch = strides[depth_axis + axis] * float_bytes;
      pitches[1 + axis] = {own.stride * pitch, own.dilation * pitch};
      const std::int64_t edges = own.output - own.outputs_all_inside().size();
      pixels *= sizes[1 + axis];
      fewest_inside *= std::max<std::int64_t>(0, sizes[1 + axis] - edges);
    }
    if (reads_padding_) {
      const SlotGrid grid = slot_grid();
      const std::int64_t bands = ceil_div(pixels - fewest_inside, grid.groups * grid.windows);
      slots_at_ = scratch.reserve(bands * grid.band_pitch);
      offsets_at_ = scratch.reserve(pixels * sizeof(std::int64_t));
    }
    return pitches;
  }

  /// Copies the windows that reach into the padding to slots, and makes a table of offsets from
  /// `corner` in which those windows are replaced by their slots.
  void copy_edges(const Task& task, const std::byte* corner) const {
    const SpatialAxis& height = shape().height();
    const SpatialAxis& width = shape().width();
    auto* offsets = task.at<std::int64_t>(offsets_at_);
    std::copy_n(task.tables->offsets.data(), task.rows.size(), offsets);
    const Range whole_lines = height.outputs_all_inside();
    const Range whole_pixels = width.outputs_all_inside();
    SlotCursor slots(slot_grid());
    std::int64_t line = task.rows.begin / width.output % height.output;
    for_each_run(task.rows, width.output, [&](std::int64_t /*index*/, Range pixels) {
      const bool is_whole = line >= whole_lines.begin && line < whole_lines.end;
      const Range inside = overlap(pixels, is_whole ? whole_pixels : Range{});
      for (const Range edge : {Range{pixels.begin, inside.begin}, Range{inside.end, pixels.end}}) {
        for (std::int64_t pixel = edge.begin; pixel < edge.end; ++pixel) {
          std::byte* const slot = task.at(slots_at_ + slots.take());
          const std::int64_t in_x = std::exchange(offsets[pixel - pixels.begin], slot - corner);
          copy_window(corner + in_x, height.taps_inside(line), width.taps_inside(pixel), slot);
        }
      }
      offsets += pixels.size();
      if (++line == height.output) line = 0;
    });
  }

  /// Only the taps in these rows and columns are inside x.
  void copy_window(const std::byte* window, Range rows, Range columns, std::byte* slot) const {
    // The stores cannot alias these copies.
    const std::int64_t height = shape().height().taps;
    const std::int64_t width = shape().width().taps;
    const std::int64_t row_pitch = line_pitch_;
    const std::int64_t tap_pitch = pixel_pitch_;
    const std::int64_t merged = merged_taps();
    const std::int64_t bytes = pixel_bytes();
    for (std::int64_t tap = 0; tap < width; tap += merged) {
      const Range inside = overlap({tap, tap + merged}, columns);
      for (std::int64_t row = 0; row < height; ++row) {
        const std::int64_t count = row >= rows.begin && row < rows.end ? inside.size() : 0;
        if (count < merged)
          std::memset(slot + row * row_pitch + tap * tap_pitch, 0, merged * bytes);
        const std::int64_t at = row * row_pitch + inside.begin * tap_pitch;
        if (count > 0) std::memcpy(slot + at, window + at, count * bytes);
      }
    }
  }

  bool reads_padding_;
  std::int64_t pixel_pitch_;  // Of x, in bytes.
  std::int64_t line_pitch_;
  std::int64_t slots_at_ = 0;
  std::int64_t offsets_at_ = 0;
};

}  // namespace

std::unique_ptr<Windows> windows_in_place(const Convolution& conv, const Request& request,
                                          Arithmetic arithmetic) {
  auto windows = std::make_unique<WindowsInPlace>(conv, request, arithmetic);
  if (!windows->is_possible(request.device) || !windows->beats_copying()) return nullptr;
  return windows;
}

}  // namespace keirin::engines
