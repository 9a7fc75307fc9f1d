#include "tests/kernels/host_gpu.hpp"

#include "engines/cuda/kernels/device/hardware.hpp"
#include "engines/cuda/kernels/engines.hpp"
#include "engines/cuda/kernels/launch.hpp"

namespace keirin::cuda_plugin::kernels {

/// Blocks may run in any order. This is the one that code which relies on an order expects least.
template <class Body>
void launch(const Body& body, std::int64_t blocks, void* stream) {
  test::queue_on_gpu(stream, [body, blocks] {
    for (std::int64_t index = blocks - 1; index >= 0; --index) body(Block{index});
  });
}

}  // namespace keirin::cuda_plugin::kernels

#include "engines/cuda/kernels/bodies/elements.hpp"
#include "engines/cuda/kernels/bodies/products.hpp"
#include "engines/cuda/kernels/bodies/rows.hpp"

namespace keirin::test {
namespace {

class HostGpu final : public Device {
 public:
  const DeviceFacts& facts() const override { return facts_; }
  std::shared_ptr<void> allocate(std::size_t bytes) override { return host_->allocate(bytes); }
  void upload(void* destination, const void* source, std::size_t bytes) override {
    host_->upload(destination, source, bytes);
  }
  void download(void* destination, const void* source, std::size_t bytes) override {
    host_->download(destination, source, bytes);
  }
  double time(const std::function<void()>& work) override { return host_->time(work); }
  std::vector<Engine> engines() const override { return cuda_plugin::kernel_engines(); }

 private:
  std::shared_ptr<Device> host_ = cpu();
  DeviceFacts facts_{.kind = "cuda", .model = "the host", .host_memory = false};
};

}  // namespace

[[gnu::weak]] void queue_on_gpu(void* /*stream*/, const std::function<void()>& work) { work(); }

const Runtime& host_gpu_runtime() {
  static const Runtime runtime({.device = std::make_shared<HostGpu>(), .threads = 1, .store = ""});
  return runtime;
}

}  // namespace keirin::test
