// A convolution's weights at Winograd's points, packed as [group][point][panel][step]. The steps go
// over the depth taps and the input channels.
//
// A mask of the window's faint taps follows them. A tap is faint if, for some input channel, its
// weights are next to nothing beside another tap's. If a pixel at the image's corner meets only
// such taps, as under a filter that shifts the image, it can be huge without any output being so,
// and its tile's rounding errors would swamp the outputs.
#pragma once

#include "engines/cpu/conv/winograd_form.hpp"
#include "engines/cpu/simd/source.hpp"

namespace keirin::engines {

class WinogradWeights {
 public:
  /// Each group of `conv` is `merged` groups of its w. The kernels are those that will multiply.
  WinogradWeights(const Convolution& conv, std::int64_t merged, const WinogradForm& form,
                  InstructionSet set, const TileKernels& kernels);

  Packing packing() const;
  void pack(const Context& context) const;
  /// Of packed weights: whether a corner of x meets only faint taps.
  bool neglect_a_corner(const Context& context) const;

  std::int64_t tap_steps() const { return ceil_div(shape_.inputs, kernels_.step_depth); }
  std::int64_t steps() const { return shape_.depth().taps * tap_steps(); }
  /// Where a column's first step is. A step takes as much room as a float.
  float* at(const Context& context, std::int64_t group, std::int64_t point,
            std::int64_t column) const;
  std::int64_t point_pitch() const {
    return round_up(shape_.outputs, kernels_.panel_columns) * steps();
  }

 private:
  /// Channels that are transformed together.
  struct ChannelBlock {
    std::int64_t group;
    std::int64_t depth_tap;
    Range inputs;
    Range outputs;
  };

  void load(const Arguments& arguments, const ChannelBlock& block, float* taps) const;
  void pack(const Context& context, const ChannelBlock& block, float* largest) const;
  std::int64_t floats() const { return shape_.groups * form_.points() * point_pitch(); }
  std::uint32_t& faint_taps(const Context& context) const {
    return static_cast<std::uint32_t*>(context.packed)[floats()];
  }

  ConvShape shape_;
  std::int64_t merged_;
  WinogradForm form_;
  InstructionSet set_;
  TileKernels kernels_;
  Source source_;
  std::vector<Role> roles_;
  std::array<std::uint32_t, 4> corner_taps_;  // Masks of those that each corner of x meets.
};

}  // namespace keirin::engines
