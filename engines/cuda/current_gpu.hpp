// The CUDA runtime acts on the GPU that is current on the calling thread.
#pragma once

#include "engines/cuda/status.hpp"

namespace keirin::cuda_plugin {

/// Makes a GPU current for as long as it lives, and then gives the thread its own back.
class CurrentGpu {
 public:
  explicit CurrentGpu(int index) : index_(index) {
    KEIRIN_CUDA(cudaGetDevice(&previous_));
    // Even if they are the same: a new thread has no context yet, and cuDNN's launches need one.
    KEIRIN_CUDA(cudaSetDevice(index));
  }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu() {
    if (previous_ != index_) cudaSetDevice(previous_);
  }

 private:
  int index_;
  int previous_ = 0;
};

}  // namespace keirin::cuda_plugin
