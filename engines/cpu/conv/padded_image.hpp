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
  /// Whether channels are adjacent floats, which `at` and `spec` then describe.
  bool has_float_pixels() const { return source_.is_ready() && source_.grid().has_float_rows(); }
  const float* at(const Arguments& arguments, const Line& line, std::int64_t channel) const;
  /// The memory from the start of this line's pixels to their end in the last of so many lines, to
  /// be fetched ahead. It is empty unless pixels follow each other with all their channels.
  std::span<const std::byte> memory_of(const Arguments& arguments, const Line& line,
                                       std::int64_t lines = 1) const;
  const TensorSpec& spec() const { return spec_; }
  const LeftSource& source() const { return source_; }

 private:
  Role role_;
  TensorSpec spec_;
  LeftSource source_;
};

}  // namespace keirin::engines
