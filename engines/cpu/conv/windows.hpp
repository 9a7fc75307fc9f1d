// The windows of a convolution as the left factor of a contraction, with a row for each pixel.
#pragma once

#include "engines/cpu/conv/convolution.hpp"
#include "engines/cpu/gemm/contraction.hpp"

namespace keirin::engines {

/// Sets the left factor, and the shape with the segments that it has.
void use_windows(ContractionParts& parts, const Convolution& conv, const Request& request);

}  // namespace keirin::engines
