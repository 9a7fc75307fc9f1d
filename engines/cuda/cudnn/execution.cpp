#include "engines/cuda/cudnn/execution.hpp"

#include "engines/cuda/pass.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

using Kind = Home::Kind;

/// While it lives, the thread may allocate device memory without spoiling a stream's capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { KEIRIN_CUDA(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// The address of a value is the host's: cuDNN reads it while it launches.
void* address_of(const Home& home, const Context& context) {
  if (home.kind == Kind::operand) return context.arguments.buffers[home.position];
  if (home.kind == Kind::workspace) return context.workspace + home.position;
  return home.kind == Kind::packed ? context.packed : const_cast<std::size_t*>(&home.position);
}

struct Transfer {
  Pass pass;
  Home from;
  Home to;

  void operator()(const Context& context) const {
    pass(address_of(from, context), address_of(to, context), context);
  }
};

class Execution {
 public:
  Execution(const Lowering& graph, Descriptor plan, std::shared_ptr<Handles> handles)
      : plan_(std::move(plan)),
        handles_(std::move(handles)),
        workspace_offset_(graph.workspace_bytes) {
    for (std::size_t index = 0; index < graph.tensors.size(); ++index) {
      if (graph.tensors[index].home.kind == Kind::none) continue;
      uids_.push_back(static_cast<std::int64_t>(index) + 1);
      homes_.push_back(graph.tensors[index].home);
    }
  }

  /// It calls cuDNN itself, since a Descriptor would allocate on every run.
  void run(const Context& context) {
    std::array<void*, Lowering::most_tensors> addresses;
    for (std::size_t index = 0; index < homes_.size(); ++index) {
      addresses[index] = address_of(homes_[index], context);
    }
    void* const workspace = context.workspace + workspace_offset_;
    const auto destroy = KEIRIN_IMPORT(library(), cudnnBackendDestroyDescriptor);
    cudnnBackendDescriptor_t pack = nullptr;
    KEIRIN_CUDNN(cudnnBackendCreateDescriptor, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
    const std::unique_ptr<void, decltype(destroy)> owner(pack, destroy);
    KEIRIN_CUDNN(cudnnBackendSetAttribute, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS,
                 CUDNN_TYPE_INT64, std::ssize(uids_), uids_.data());
    KEIRIN_CUDNN(cudnnBackendSetAttribute, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                 CUDNN_TYPE_VOID_PTR, std::ssize(uids_),
                 static_cast<const void*>(addresses.data()));
    KEIRIN_CUDNN(cudnnBackendSetAttribute, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                 CUDNN_TYPE_VOID_PTR, 1, static_cast<const void*>(&workspace));
    KEIRIN_CUDNN(cudnnBackendFinalize, pack);
    cudnnContext* const handle = handles_->of_this_thread();
    KEIRIN_CUDNN(cudnnSetStream, handle, static_cast<cudaStream_t>(context.stream));
    const std::lock_guard lock(launching_);
    KEIRIN_CUDNN(cudnnBackendExecute, handle, plan_.get(), pack);
  }

 private:
  Descriptor plan_;
  std::mutex launching_;  ///< Some engines keep a launch's parameters in the plan.
  std::shared_ptr<Handles> handles_;
  std::size_t workspace_offset_;
  std::vector<std::int64_t> uids_;
  std::vector<Home> homes_;
};

}  // namespace

cudnnHandle_t Handles::of_this_thread() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<cudnnContext>& handle = by_thread_[std::this_thread::get_id()];
  if (!handle) {
    const RelaxedCapture relaxed;
    const auto destroy = KEIRIN_IMPORT(library(), cudnnDestroy);
    cudnnHandle_t made = nullptr;
    KEIRIN_CUDNN(cudnnCreate, &made);
    handle.reset(made, destroy);
  }
  return handle.get();
}

Kernel kernel_of(const Lowering& graph, const Descriptor& plan, const DeviceFacts& device,
                 const std::shared_ptr<Handles>& handles) {
  Kernel kernel;
  std::vector<Transfer> before;
  std::vector<Transfer> after;
  for (const auto& [slot, stand_in, chain, home] : graph.stagings) {
    const Operand& operand = graph.problem.operands[slot];
    const Home own = {Kind::operand, static_cast<std::size_t>(slot)};
    if (operand.access == Access::written) {
      after.push_back({Pass(device, stand_in, operand.spec, chain), home, own});
      continue;
    }
    const Transfer transfer = {Pass(device, operand.spec, stand_in, chain), own, home};
    if (home.kind == Kind::packed) {
      kernel.pack = transfer;
    } else {
      before.push_back(transfer);
    }
  }
  const auto execution = std::make_shared<Execution>(graph, plan, handles);
  kernel.run = [before, execution, after](const Context& context) {
    for (const Transfer& transfer : before) transfer(context);
    execution->run(context);
    for (const Transfer& transfer : after) transfer(context);
  };
  return kernel;
}

}  // namespace keirin::cuda_plugin::cudnn
