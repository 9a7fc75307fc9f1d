// A layer as phases: forward convolutions on slices of its operands.
//
// In a data gradient with stride s, the outputs at r, r + s, r + 2s... of an axis all use the same
// taps, on adjacent inputs. So each remainder is a convolution of stride 1, with those taps
// reversed, into every s-th pixel of the result. No multiplication is spent on inserted zeros.
#pragma once

#include "engines/cpu/conv/convolution.hpp"

namespace keirin::engines {

/// Makes the config of one forward convolution, with a packing and a Recipe as its detail. The
/// window may have no taps at all.
using ForwardAlgorithm = std::function<Config(const Convolution&)>;

/// An axis of a data gradient as that of one phase, whose first output and first tap are these.
SpatialAxis phase_axis(const SpatialAxis& axis, std::int64_t first_output, std::int64_t first_tap);

/// The config of a convolution or a data gradient, by a forward algorithm.
Config by_phases(const Convolution& convolution, const ForwardAlgorithm& algorithm);

/// How many taps are left without the outer ones that see only padding, as they do in an image that
/// is smaller than the window's reach.
std::int64_t taps_in_use(const ConvShape& shape);
/// A forward convolution as one phase that has just those. Its weights are whole bytes.
Config on_taps_in_use(const Convolution& convolution, const ForwardAlgorithm& algorithm);

}  // namespace keirin::engines
