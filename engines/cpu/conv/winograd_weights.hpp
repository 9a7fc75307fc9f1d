// A convolution's weights at Winograd's points, packed as [group][point][panel][step]. The steps go
// over the depth taps and the input channels.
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
  /// A mask of the window's taps for each input channel of all groups, and within it for each tap
  /// along the depth. A tap is faint if its weights are next to nothing beside another's.
  std::span<std::uint32_t> faint_taps(const Context& context) const {
    return {static_cast<std::uint32_t*>(context.packed) + floats(), masks()};
  }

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
  std::size_t masks() const { return shape_.groups * shape_.inputs * shape_.depth().taps; }

  ConvShape shape_;
  std::int64_t merged_;
  WinogradForm form_;
  InstructionSet set_;
  TileKernels kernels_;
  Source source_;
  std::vector<Role> roles_;
};

}  // namespace keirin::engines
