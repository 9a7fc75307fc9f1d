// A task copies the box of the input that its pixels read to scratch, channels-last and with the
// padding filled in, where it stays in L2. The copy also widens, transposes and takes off zero
// points.
#pragma once

#include "engines/cpu/conv/windows.hpp"

namespace keirin::engines {

std::unique_ptr<Windows> copied_windows(const Convolution& conv, const Request& request,
                                        Arithmetic arithmetic);

}  // namespace keirin::engines
