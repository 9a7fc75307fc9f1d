// Whole lines of an image, with each pixel's channels adjacent. Channels-last pixels of a type that
// the kernel takes are read where they lie. Anything else is loaded into a ring as floats, so that
// a task converts a line once.
#pragma once

#include "engines/cpu/conv/padded_image.hpp"

namespace keirin::engines {

class LineRing {
 public:
  /// One task's use of the ring.
  struct Reader {
    const Arguments& arguments;
    Range channels;
    std::int64_t* held;  ///< Which line is in each place.
    float* lines;
  };

  /// The ring holds what is under one window for x, and one line for dy.
  LineRing(const Convolution& conv, Role role, InstructionSet set, bool takes_its_type = false)
      : image_(conv.problem, role, set),
        is_in_place_(takes_its_type ? image_.source().grid().columns().is_adjacent()
                                    : image_.has_float_pixels()),
        planes_(role == Role::x ? conv.depth().taps : 1),
        lines_(role == Role::x
                   ? std::clamp<std::int64_t>(conv.height().span(1), 0, conv.height().input)
                   : 1) {}

  bool is_in_place() const { return is_in_place_; }
  Type type() const { return is_in_place_ ? image_.spec().type : f32; }  ///< Of what `line` gives.
  const LeftSource& source() const { return image_.source(); }
  /// What the ring holds of each channel.
  std::int64_t pixels() const { return planes_ * lines_ * image_.spec().dims[width_axis]; }
  std::int64_t pitch() const { return pitch_; }  ///< Of pixels.

  void reserve(std::int64_t channels, Scratch& scratch) {
    pitch_ = is_in_place() ? image_.spec().strides[width_axis] : channels;
    if (is_in_place()) return;
    held_at_ = scratch.reserve(planes_ * lines_ * sizeof(std::int64_t));
    lines_at_ = scratch.reserve_floats(pixels() * pitch_);
  }

  Reader begin(const Arguments& arguments, Range channels, std::byte* scratch) const {
    auto* const held = reinterpret_cast<std::int64_t*>(scratch + held_at_);
    if (!is_in_place()) std::fill_n(held, planes_ * lines_, -1);
    return {arguments, channels, held, reinterpret_cast<float*>(scratch + lines_at_)};
  }

  /// The line is inside the image. Its width is ignored.
  const void* line(const Reader& reader, const Line& line, std::int64_t depth_tap) const {
    const Dims& dims = image_.spec().dims;
    // A copy of the struct would be read in vectors, which wait for the stores that just made it.
    const auto whole = [&] {
      return Line{line.batch, line.depth, line.height, {0, dims[width_axis]}};
    };
    if (is_in_place()) return image_.at<void>(reader.arguments, whole(), reader.channels.begin);
    const std::int64_t place = depth_tap * lines_ + line.height % lines_;
    const std::int64_t number =
        (line.batch * dims[depth_axis] + line.depth) * dims[height_axis] + line.height;
    float* const loaded = reader.lines + place * dims[width_axis] * pitch_;
    if (std::exchange(reader.held[place], number) != number) {
      image_.load(reader.arguments, whole(), reader.channels, loaded, pitch_ * float_bytes);
    }
    return loaded;
  }

 private:
  PaddedImage image_;
  bool is_in_place_;
  std::int64_t planes_;
  std::int64_t lines_;
  std::int64_t pitch_ = 0;
  std::int64_t held_at_ = 0;
  std::int64_t lines_at_ = 0;
};

}  // namespace keirin::engines
