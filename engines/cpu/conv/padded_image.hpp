// A convolution's x, read a line at a time with its padding filled in.
#pragma once

#include "engines/cpu/conv/convolution.hpp"
#include "engines/cpu/gemm/left_factors.hpp"

namespace keirin::engines {

/// Pixels along the width. Any of the spatial coordinates may lie outside the image.
struct Line {
  std::int64_t batch = 0;
  std::int64_t depth = 0;
  std::int64_t height = 0;
  Range width;
};

class PaddedImage {
 public:
  PaddedImage(const Problem& problem, Role role, InstructionSet set,
              Arithmetic arithmetic = Arithmetic::floats);

  /// Loads these channels, counted over all groups, in the left factor's type, with pixels
  /// `pitch` bytes apart.
  void load(const Arguments& arguments, const Line& line, Range channels, void* pixels,
            std::int64_t pitch) const;

  /// The part of the line that is inside the image. It may be empty.
  Range inside(const Line& line) const;
  /// Whether channels are adjacent, and are the floats that the image stands for.
  bool has_float_pixels() const { return source_.is_ready() && source_.grid().has_float_rows(); }
  template <class T = float>
  const T* at(const Arguments& arguments, const Line& line, std::int64_t channel) const {
    const void* address =
        arguments.get<std::byte>(role_) + (offset_of(line) + channel) * element_bytes_;
    return static_cast<const T*>(address);
  }
  /// The memory from the start of this line's pixels to their end in the last of so many lines, to
  /// be fetched ahead. It is empty unless pixels follow each other with all their channels.
  std::span<const std::byte> memory_of(const Arguments& arguments, const Line& line,
                                       std::int64_t lines = 1) const;
  const TensorSpec& spec() const { return spec_; }
  const LeftSource& source() const { return source_; }

 private:
  std::int64_t offset_of(const Line& line) const {
    const Dims& strides = spec_.strides;
    return line.batch * strides[batch_axis] + line.depth * strides[depth_axis] +
           line.height * strides[height_axis] + line.width.begin * strides[width_axis];
  }

  Role role_;
  TensorSpec spec_;
  std::int64_t element_bytes_;  // 0 for half a byte, which has no address.
  LeftSource source_;
};

}  // namespace keirin::engines
