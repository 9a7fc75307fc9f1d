#pragma once

#include "engines/cpu/conv/padded_image.hpp"

namespace keirin::engines {

Config depthwise_weight_gradient(const Convolution& conv, const Request& request);

}  // namespace keirin::engines
