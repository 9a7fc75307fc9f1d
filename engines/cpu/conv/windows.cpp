#include "engines/cpu/conv/windows.hpp"

namespace keirin::engines {

Windows::Windows(const Convolution& conv, const Request& request, Arithmetic arithmetic,
                 bool has_gaps)
    : image_(conv.problem, Role::x, instruction_set_of(request.device), arithmetic),
      shape_(conv),
      extents_{conv.batch, conv.depth().output, conv.height().output, conv.width().output},
      merged_taps_(conv.width().dilation == 1 && !has_gaps
                       ? std::max<std::int64_t>(1, conv.width().taps)
                       : 1),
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

ProductShape Windows::product_shape() const {
  return {shape_.groups, shape_.pixels(), shape_.outputs, shape_.taps() / merged_taps_,
          ceil_div(merged_taps_ * pixel_bytes_, left_step_bytes)};
}

void Windows::set_terms(BlockingTerms& terms) const {
  // Enough rows to pay for fetching the weights, and no more than keep their inputs in L2.
  constexpr std::int64_t fewest_rows = 128;
  constexpr std::int64_t most_rows = 512;
  const std::int64_t read = pixels_read(shape_);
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

void Windows::reserve(const Blocking& blocking, Scratch& scratch) {
  if (shape_.pixels() == 0 || blocking.shape().steps() == 0) return;
  sizes_ = box_at(blocking.most_rows() - 1);
  for (std::int64_t& size : sizes_) ++size;
  pitches_ = lay_out(sizes_, scratch);
  if (skips_padding_) nonzero_at_ = scratch.reserve(blocking.most_rows() * sizeof(Range));
}

RowTables Windows::tables() const {
  if (sizes_[0] == 0) return {};
  RowTables tables{{0}, {0}};
  const auto repeat = [](std::vector<std::int64_t>& offsets, std::int64_t count,
                         std::int64_t step) {
    const std::size_t size = offsets.size();
    offsets.resize(size * count);
    for (std::size_t at = size; at < offsets.size(); ++at) {
      offsets[at] = offsets[at - size] + step;
    }
  };
  for (int axis = spatial_axes; axis >= 0; --axis) {
    repeat(tables.offsets, sizes_[axis], pitches_[axis].output);
    if (axis == 0) break;
    const std::int64_t merged = axis == spatial_axes ? merged_taps_ : 1;
    repeat(tables.segments, shape_.axes[axis - 1].taps / merged, pitches_[axis].tap);
  }
  return tables;
}

std::int32_t Windows::stored_zero(const Arguments& arguments) const {
  return image_.source().stored_zero(arguments);
}

Rows Windows::rows_at(const Task& task, const DepthBlock& block,
                      const std::byte* first_corner) const {
  return {.data = first_corner + block.steps.begin * left_step_bytes,
          .offsets = task.tables->offsets.data(),
          .segments =
              std::span(task.tables->segments).subspan(block.segments.begin, block.segments.size()),
          .nonzero_segments = skips_padding_ ? nonzero_segments(task, block) : nullptr};
}

std::span<const std::byte> Windows::upcoming(const Task& task, const Rows& /*rows*/) const {
  const Box last = box_at(task.rows.end - 1);
  const SpatialAxis& height = shape_.height();
  const Line next{last[0],
                  shape_.depth().input_at(last[1], shape_.depth().taps - 1),
                  height.input_at(last[2], height.taps - 1) + 1,
                  {0, shape_.width().input}};
  return image_.memory_of(task.context.arguments, next,
                          task.rows.size() / extents_[spatial_axes] * height.stride);
}

Box Windows::box_at(std::int64_t pixel) const {
  Box box{};
  for (int axis = spatial_axes; axis >= 0; --axis) {
    box[axis] = peel(pixel, extents_[axis]);
  }
  return box;
}

/// Those of each pixel whose tap along the outer axis is inside the image, or null if all are.
const Range* Windows::nonzero_segments(const Task& task, const DepthBlock& block) const {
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

}  // namespace keirin::engines
