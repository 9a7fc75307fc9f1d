// Finds the images whose edges would swamp Winograd's result.
//
// A tile's rounding errors follow the products of all its pixels with all the taps. A pixel near an
// edge meets only some taps in outputs that exist. If those are faint, as in a filter that shifts
// or masks the image, the pixel can be huge without any output being so. Trained weights seldom
// have such a channel, and only then is the image looked at.
#pragma once

#include "engines/cpu/conv/padded_image.hpp"
#include "engines/cpu/conv/winograd_form.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {

class EdgeCheck {
 public:
  EdgeCheck(const Convolution& conv, const WinogradForm& form, InstructionSet set);

  /// `faint_taps` is as `WinogradWeights` gives it.
  bool is_swamped(const Arguments& arguments, std::span<const std::uint32_t> faint_taps) const;

 private:
  static constexpr std::int64_t block_channels = 64;
  using Magnitudes = std::array<float, block_channels>;

  /// Bit i of `exposed` stands for the channel `first + i`.
  bool has_huge_edge(const Arguments& arguments, std::int64_t first, std::uint64_t exposed) const;

  ConvShape shape_;
  PaddedImage image_;
  const SurveyKernels& survey_;
  std::array<std::uint32_t, 4> corner_taps_{};  // Masks of those that each corner meets.
};

}  // namespace keirin::engines
