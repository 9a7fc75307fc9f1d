// Keeps a weight that is not finite to the outputs that depend on it.
//
// A convolution's padding is zeros, so an infinite weight that meets it gives NaN. A transposed
// convolution has no such zeros: it scatters x, and a weight reaches only the outputs that it sends
// a pixel to. With finite weights the two are alike, so at an image's edge a kernel skips a tap or
// multiplies it by zero, whichever is faster. The guard tests the weights when they are packed. If
// one is not finite, it stores them as they are, and runs plain loops in the kernel's place.
#pragma once

#include "engines/cpu/conv/convolution.hpp"

namespace keirin::engines {

/// The config packs its weights, and has a Recipe as its detail. So has the result.
Config with_edge_guard(Config config, const Convolution& conv);

}  // namespace keirin::engines
