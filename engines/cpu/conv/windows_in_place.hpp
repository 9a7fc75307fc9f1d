// The tile reads the windows of a channels-last image of floats where they lie. Only a window that
// reaches into the padding is copied, with its zeros, to a slot of its own in scratch. All windows
// share one table of segments, so a slot has the strides of x. Slots lie side by side in bands,
// each as wide as a line of x and as high as a window. For 3x3 windows with a stride of 2, the
// first band holds the first two windows of the top line:
//
//   x   a b c d e f      band   0 0 0 0 0 0
//       g h i j k l             0 a b b c d
//       m n o p q r             0 g h h i j
#pragma once

#include "engines/cpu/conv/windows.hpp"

namespace keirin::engines {

/// Null if the tile cannot read x, or if copying all of it is estimated to be faster.
std::unique_ptr<Windows> windows_in_place(const Convolution& conv, const Request& request,
                                          Arithmetic arithmetic);

}  // namespace keirin::engines
