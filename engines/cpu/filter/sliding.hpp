// Maxima and sums of wide windows, whose neighbours share most of their taps. This is van Herk's
// method. A run of outputs whose windows all reach one position, their pivot, is done in two passes
// that start there. One goes down the line and leaves the fold so far at each window's start. The
// other goes up, and adds its own at each window's end. With windows of four:
//
//   input      a b c d | e f g
//   down       abcd  bcd  cd  d
//   up         -     e    ef  efg
//
// So a sweep loads an input twice, however wide the windows are. Nothing is subtracted, and a NaN
// stays within the windows that hold it.
#pragma once

#include "engines/cpu/filter/axis_sweep.hpp"

namespace keirin::engines::filter {

/// The sweep of a filter with pivots that reads and writes this type, or null if there is none.
SweepKernel sliding_kernel(Fold fold, Type type, InstructionSet set);

}  // namespace keirin::engines::filter
