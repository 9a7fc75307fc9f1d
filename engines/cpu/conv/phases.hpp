// A data gradient as forward convolutions.
//
// With stride s, the outputs at r, r + s, r + 2s... of an axis all use the same taps, on adjacent
// inputs. So each remainder is a convolution of stride 1, with those taps reversed, into every
// s-th pixel of the result. No multiplication is spent on inserted zeros.
#pragma once

#include "engines/cpu/conv/convolution.hpp"

namespace keirin::engines {

/// Makes the config, with its Kernel as the detail, of one forward convolution. Its window may
/// have no taps at all.
using ForwardAlgorithm = std::function<Config(const Convolution&)>;

/// The config of a convolution or a data gradient, by a forward algorithm.
Config by_phases(const Convolution& convolution, const ForwardAlgorithm& algorithm);

}  // namespace keirin::engines
