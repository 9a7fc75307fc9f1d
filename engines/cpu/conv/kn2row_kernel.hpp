// The vector loop of kn2row.cpp. Templates end here.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// The products that one row of taps gives a line of the output. Whole vectors are read and added,
/// so the lanes beyond a pixel's channels sum other taps' products, which nothing reads.
struct TapProducts {
  ConstBlock products;  ///< Of the first tap, for each pixel.
  std::int64_t taps;
  std::int64_t tap_step;  ///< In floats, to the next pixel under the window and its next tap.
  std::int64_t pixels;
  float* sums;  ///< A vector for each pixel.
};

using AddTapsKernel = void (*)(const TapProducts& line);

AddTapsKernel add_taps_kernel(InstructionSet set);

}  // namespace keirin::engines
