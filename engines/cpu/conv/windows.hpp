// The windows of a convolution as the left factor of a contraction, with a row for each pixel.
//
// A task's pixels are a box. Each pixel's window is a few segments at fixed distances from its
// corner, either in x itself or in a copy of the box, so there is no im2col.
#pragma once

#include "engines/cpu/conv/padded_image.hpp"
#include "engines/cpu/gemm/contraction.hpp"

namespace keirin::engines {

/// Batch, depth, height and width.
using Box = std::array<std::int64_t, 1 + spatial_axes>;

/// About so many pixels of the input are read for each of the output.
inline std::int64_t pixels_read(const ConvShape& shape) {
  return shape.height().stride * shape.width().stride * shape.depth().taps;
}

/// What the two ways of reading windows share. Once the blocking is chosen, `lay_out` says where a
/// task's windows lie. `rows` then fills any scratch when it is asked for a task's first block.
class Windows : public LeftFactor {
 public:
  ProductShape product_shape() const;
  /// How many terms of the sum are padded to whole steps together, as the weights must be.
  std::int64_t part_depth() const { return part_taps_ * shape_.inputs; }

  void set_terms(BlockingTerms& terms) const override;
  void reserve(const Blocking& blocking, Scratch& scratch) override;
  /// Where each pixel's corner is from the first's, and each segment from that corner.
  RowTables tables() const override;
  std::int32_t stored_zero(const Arguments& arguments) const override;
  /// The lines that the next task adds to this one's.
  std::span<const std::byte> upcoming(const Task& task, const Rows& rows) const override;

 protected:
  /// In bytes, along one axis of a Box.
  struct Pitches {
    std::int64_t output = 0;
    std::int64_t tap = 0;
  };
  using BoxPitches = std::array<Pitches, 1 + spatial_axes>;

  /// `has_gaps` is for pixels that do not follow each other where the tile reads them.
  Windows(const Convolution& conv, const Request& request, Arithmetic arithmetic, bool has_gaps);

  /// Sets aside what the windows of a box of these sizes need, and says how they lie.
  virtual BoxPitches lay_out(const Box& sizes, Scratch& scratch) = 0;

  Box box_at(std::int64_t pixel) const;
  Rows rows_at(const Task& task, const DepthBlock& block, const std::byte* first_corner) const;

  const PaddedImage& image() const { return image_; }
  const ConvShape& shape() const { return shape_; }
  std::int64_t merged_taps() const { return merged_taps_; }
  std::int64_t pixel_bytes() const { return pixel_bytes_; }

 private:
  const Range* nonzero_segments(const Task& task, const DepthBlock& block) const;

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
  Box sizes_ = {};  // Of the largest task.
  BoxPitches pitches_;
  std::int64_t nonzero_at_ = 0;
};

}  // namespace keirin::engines
