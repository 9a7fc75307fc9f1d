// An NVIDIA GPU as a Device, at hand or known only by its profile, and the plugin's entry points.
#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <keirin/engine.hpp>

#include "engines/cuda/cublaslt/engine.hpp"
#include "engines/cuda/cudnn/engine.hpp"
#include "engines/cuda/kernels/engines.hpp"

namespace keirin::cuda_plugin {
namespace {

[[noreturn]] void fail(const std::string& message) {
  throw Error(ErrorCode::device, "cuda: " + message);
}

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

CurrentGpu make_current(const DeviceProfile& gpu) {
  if (!gpu.index)
    fail("a device profile can explain a graph, but not run it or hold its constants");
  return CurrentGpu(*gpu.index);
}

/// Engines act on the current GPU, so this makes theirs current around all that they do.
Engine bound_to(const std::shared_ptr<const DeviceProfile>& gpu, Engine engine) {
  const auto on_gpu = [gpu]<class Function>(const Function& function) -> Function {
    if (!function) return {};
    return [gpu, function](const auto&... arguments) {
      const CurrentGpu current = make_current(*gpu);
      return function(arguments...);
    };
  };
  if (gpu->index) {
    engine.configs = on_gpu(engine.configs);
    engine.build = on_gpu(engine.build);
  }
  engine.build = [on_gpu, build = engine.build](const Request& request, const Config& config) {
    const Kernel kernel = build(request, config);
    return Kernel{on_gpu(kernel.run), on_gpu(kernel.pack)};
  };
  return engine;
}

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event new_event() {
  cudaEvent_t event = nullptr;
  KEIRIN_CUDA(cudaEventCreate(&event));
  return {event, cudaEventDestroy};
}

/// In pinned memory, which a GPU addresses as the host does.
BadIndex bad_index_for(const DeviceProfile& gpu) {
  if (!gpu.index) return BadIndex();
  void* word = nullptr;
  KEIRIN_CUDA(cudaHostAlloc(&word, sizeof(std::int64_t), cudaHostAllocMapped));
  return BadIndex({static_cast<std::int64_t*>(word), cudaFreeHost});
}

class Gpu final : public Device {
 public:
  /// A GPU that is at hand must be current.
  explicit Gpu(DeviceProfile profile)
      : profile_(std::make_shared<const DeviceProfile>(std::move(profile))),
        bad_index_(bad_index_for(*profile_)),
        engines_(kernel_engines(bad_index_)) {
    engines_.push_back(cudnn::engine(*profile_));
    engines_.push_back(cublaslt::engine(*profile_));
    for (Engine& engine : engines_) engine = bound_to(profile_, std::move(engine));
  }

  const DeviceFacts& facts() const override { return profile_->facts; }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    const CurrentGpu current = make_current(*profile_);
    void* memory = nullptr;
    KEIRIN_CUDA(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)));
    return {memory, cudaFree};  // Which waits for the kernels that may still use the memory.
  }

  void upload(void* destination, const void* source, std::size_t bytes) override {
    copy(destination, source, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* destination, const void* source, std::size_t bytes) override {
    copy(destination, source, bytes, cudaMemcpyDeviceToHost);
  }

  double time(const std::function<void()>& work) override { return time_on(nullptr, work); }

  double time_on(void* stream, const std::function<void()>& work) override {
    const CurrentGpu current = make_current(*profile_);
    const Event start = new_event();
    const Event stop = new_event();
    KEIRIN_CUDA(cudaEventRecord(start.get(), static_cast<cudaStream_t>(stream)));
    work();
    KEIRIN_CUDA(cudaEventRecord(stop.get(), static_cast<cudaStream_t>(stream)));
    KEIRIN_CUDA(cudaEventSynchronize(stop.get()));
    bad_index_.report();
    float milliseconds = 0;
    KEIRIN_CUDA(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()));
    return milliseconds * 1e-3;
  }

  void report_late_faults() override { bad_index_.report(); }

  /// CUDA gives each thread's own stream an ID that it never uses again. With its bits inverted, an
  /// ID cannot equal another stream's handle, which is an address.
  std::uint64_t identity_of(void* stream) override {
    if (stream != cudaStreamPerThread) return Device::identity_of(stream);
    const CurrentGpu current = make_current(*profile_);
    unsigned long long id = 0;
    KEIRIN_CUDA(cudaStreamGetId(cudaStreamPerThread, &id));
    return ~id;
  }

  std::vector<Engine> engines() const override { return engines_; }

 private:
  void copy(void* destination, const void* source, std::size_t bytes, cudaMemcpyKind kind) const {
    if (bytes == 0) return;
    const CurrentGpu current = make_current(*profile_);
    KEIRIN_CUDA(cudaMemcpy(destination, source, bytes, kind));
    // A copy from pageable memory returns once it is staged, and other streams would not wait.
    KEIRIN_CUDA(cudaStreamSynchronize(nullptr));
    bad_index_.report();
  }

  std::shared_ptr<const DeviceProfile> profile_;
  BadIndex bad_index_;
  std::vector<Engine> engines_;
};

void require_gpu(int index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (status == cudaErrorStubLibrary || (status == cudaErrorInsufficientDriver && driver == 0)) {
    fail("the NVIDIA driver (libcuda.so.1) is missing");
  }
  if (status != cudaErrorNoDevice)
    check(status, {"cudaGetDeviceCount(&count)", __FILE__, __LINE__});
  if (index < 0 || index >= count) {
    fail(fmt::format("GPU {} is missing: the driver shows {}", index, count));
  }
}

std::shared_ptr<Device> open_gpu(int index) {
  require_gpu(index);
  const CurrentGpu current(index);
  DeviceProfile profile = profile_of_gpu(index);
  if (const char* const path = std::getenv("KEIRIN_SAVE_DEVICE_PROFILE")) {
    if (!(std::ofstream(path) << profile.json << '\n' << std::flush)) {
      fail(fmt::format("cannot save the device profile as \"{}\"", path));
    }
  }
  return std::make_shared<Gpu>(std::move(profile));
}

/// cuDNN lists the engines that it compiles at run time only if some driver loads. Where there is
/// none, the toolkit's stub will do.
void stand_in_for_driver() {
  if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr) dlopen(KEIRIN_STUB_DRIVER, RTLD_NOW);
}

}  // namespace
}  // namespace keirin::cuda_plugin

extern "C" KEIRIN_API int keirin_plugin_interface() { return keirin::plugin_interface_version; }

extern "C" KEIRIN_API void keirin_cuda(const int& index, std::shared_ptr<keirin::Device>& device) {
  device = keirin::cuda_plugin::open_gpu(index);
}

extern "C" KEIRIN_API void keirin_cuda_profile(const std::string& name,
                                               std::shared_ptr<keirin::Device>& device) {
  using namespace keirin::cuda_plugin;
  stand_in_for_driver();
  device = std::make_shared<Gpu>(saved_profile(name));
}
