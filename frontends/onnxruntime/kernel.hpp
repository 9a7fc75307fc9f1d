// A group of nodes as the host runs it.
#pragma once

#include "frontends/onnx/run/routine.hpp"
#include "frontends/onnxruntime/reader.hpp"

namespace keirin::detail::onnxruntime {

/// A pool of the threads of whichever session is running a kernel on the calling thread.
std::shared_ptr<ThreadPool> threads_of_the_session(int threads);

class GroupKernel : public OrtNodeComputeInfo {
 public:
  /// `fused` is the node that stands for the group. Neither is needed afterwards.
  GroupKernel(const OrtGraph* group, const OrtNode* fused, Reader& reader,
              const ModelOptions& options);

 private:
  void run(OrtKernelContext* context) const;

  Reader& reader_;
  std::vector<std::size_t> inputs_;  // Those of the fused node that are not constants.
  std::optional<onnx::Work> work_;
};

}  // namespace keirin::detail::onnxruntime
