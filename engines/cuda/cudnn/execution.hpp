// Running one of cuDNN's execution plans as a kernel.
#pragma once

#include <keirin/engine.hpp>
#include <map>
#include <mutex>
#include <thread>

#include "engines/cuda/cudnn/lowering.hpp"

namespace keirin::cuda_plugin::cudnn {

/// The handles of one GPU. Two threads must not use the same one, so each gets its own.
class Handles {
 public:
  /// Makes it on first use, for the current GPU.
  cudnnHandle_t of_this_thread();

 private:
  std::mutex mutex_;
  std::map<std::thread::id, std::shared_ptr<cudnnContext>> by_thread_;
};

/// Runs the lowering's passes and the plan, which was made from its graph.
Kernel kernel_of(const Lowering& graph, const Descriptor& plan, const DeviceFacts& device,
                 const std::shared_ptr<Handles>& handles);

}  // namespace keirin::cuda_plugin::cudnn
