// A recurrent layer on oneDNN. It has a kernel of its own, since several of its operands are
// packed.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::onednn {

/// It throws what oneDNN cannot express, through `refuse`.
Config recurrent_config(const Problem& problem);
Kernel recurrent_kernel(const Problem& problem, const Config& config, int threads);

}  // namespace keirin::onednn
