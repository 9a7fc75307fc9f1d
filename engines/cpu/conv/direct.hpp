// The direct algorithms, for Winograd's to fall back on. Each config has a Recipe as its detail.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::engines {

/// Of a convolution or a data gradient, in floats.
Config direct_config(const Request& request);
Config direct_weight_gradient_config(const Request& request);

}  // namespace keirin::engines
