// The engines of `cuda.kernels`, with the host in the place of a GPU.
#pragma once

#include <keirin/runtime.hpp>

namespace keirin::test {

/// Its device is of the kind "cuda" and has no other engines, but its memory is the host's.
const Runtime& host_gpu_runtime();

/// Every launch goes through this. It does the work at once, unless a mock GPU defines it anew.
void queue_on_gpu(void* stream, const std::function<void()>& work);

}  // namespace keirin::test
