// The two ways to take sweeps over a volume. In both, `sweep` has what is the same throughout.
#pragma once

#include "engines/cpu/filter/volume.hpp"

namespace keirin::engines::filter {

/// Folds whole windows, one row of the tile at a time. That moves less data when they are small and
/// hardly overlap, and is the only way for `route`, whose labels name a tap on all axes at once.
/// `sources` has room for a window's rows.
void sweep_directly(AxisSweep sweep, const SeparableFilter& filter, const Tile& tile,
                    const LabelledVolume& from, const LabelledVolume& to, SourceLine* sources);

/// Sweeps along one axis of a volume, after which it covers `box`.
void sweep_axis(AxisSweep sweep, const SeparableFilter& filter, int axis, const Box& box,
                const LabelledVolume& from, const LabelledVolume& to);

}  // namespace keirin::engines::filter
