#include "tests/kernels/host_gpu.hpp"

#include "engines/cuda/kernels/device/hardware.hpp"
#include "engines/cuda/kernels/engines.hpp"
#include "engines/cuda/kernels/launch.hpp"
#include "tests/support/devices.hpp"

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

class HostGpu final : public DisguisedCpu {
 public:
  HostGpu() : DisguisedCpu({.kind = "cuda", .model = "the host", .host_memory = false}) {}

  std::vector<Engine> engines() const override { return cuda_plugin::kernel_engines(bad_index_); }
  void report_late_faults() override { bad_index_.report(); }

 private:
  cuda_plugin::BadIndex bad_index_;
};

}  // namespace

[[gnu::weak]] void queue_on_gpu(void* /*stream*/, const std::function<void()>& work) { work(); }

const Runtime& host_gpu_runtime() {
  static const Runtime runtime({.device = std::make_shared<HostGpu>(), .threads = 1, .store = ""});
  return runtime;
}

}  // namespace keirin::test
