// The windows of a convolution as the left factor of a contraction, with a row for each pixel.
#pragma once

#include "engines/cpu/conv/convolution.hpp"
#include "engines/cpu/gemm/contraction.hpp"

namespace keirin::engines {

/// Sets the left factor, and the shape with the segments that it has.
/// Returns how many terms of the sum are padded to whole steps together, as the weights must be.
std::int64_t use_windows(ContractionParts& parts, const Convolution& conv, const Request& request);

}  // namespace keirin::engines
