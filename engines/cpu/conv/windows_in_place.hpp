// The tile reads the windows of a channels-last image of floats where they lie. Only a window that
// reaches into the padding is copied, with its zeros, to a slot of its own in scratch. All windows
// share one table of segments, so the slots have the strides of x, and lie side by side in bands:
//
//   0 0 0 | 0 0 0 | 0 a b      The windows of three pixels of this image:    a b c
//   0 a b | a b c | 0 d e      two in its first line, and one in its second.  d e f
//   0 d e | d e f | 0 g h                                                     g h i
#pragma once

#include "engines/cpu/conv/windows.hpp"

namespace keirin::engines {

/// Null if the tile cannot read x, or if copying all of it is estimated to be faster.
std::unique_ptr<Windows> windows_in_place(const Convolution& conv, const Request& request,
                                          Arithmetic arithmetic);

}  // namespace keirin::engines
