// The engines of `cuda.kernels`, with the host in the place of a GPU.
#pragma once

#include <keirin/runtime.hpp>

namespace keirin::test {

/// Its device is of the kind "cuda" and has no other engines, but its memory is the host's.
const Runtime& host_gpu_runtime();

}  // namespace keirin::test
