// The CUDA runtime of the mock GPUs. Preloading this library, which has the plugin's code in it,
// makes `keirin::cuda` give one of them.
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <keirin/device.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "tests/cuda/mock/gpu.hpp"
#include "tests/kernels/host_gpu.hpp"

using Works = std::vector<std::function<void()>>;

struct CUstream_st {
  static inline std::atomic<unsigned long long> count = 0;
  unsigned long long id = ++count;
  Works pending;
  std::optional<Works> captured;
};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
  cudaStream_t stream;
};
struct CUgraph_st {
  Works works;
};
struct CUgraphExec_st : CUgraph_st {};

extern "C" void keirin_cuda(const int& index, std::shared_ptr<keirin::Device>& device);

namespace keirin {
namespace mock {
namespace {

constexpr int gpus = 2;
constexpr std::size_t capacity = std::size_t{1} << 30;

struct Allocation {
  std::size_t bytes;
  int gpu;
};

struct Machine {
  std::recursive_mutex mutex;
  std::map<const std::byte*, Allocation, std::greater<>> allocations;
  CUstream_st default_stream;
  std::vector<CUstream_st*> streams = {&default_stream};
};

/// It is never destroyed, since static runtimes free their memory at exit.
Machine& machine() {
  static auto* const only = new Machine;
  return *only;
}

thread_local int current = -1;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

CUstream_st& stream_at(void* stream) {
  thread_local CUstream_st own;
  if (stream == cudaStreamPerThread) return own;
  return stream == nullptr ? machine().default_stream : *static_cast<CUstream_st*>(stream);
}

void protect(int permissions) {
  for (const auto& [data, allocation] : machine().allocations) {
    mprotect(const_cast<std::byte*>(data), allocation.bytes, permissions);
  }
}

void require_no_capture(const char* message) {
  const bool captures =
      std::ranges::any_of(machine().streams, [](auto* it) { return it->captured.has_value(); });
  require(!captures || capture_mode == cudaStreamCaptureModeRelaxed, message);
}

cudaError_t synchronize(void* stream) {
  const std::lock_guard lock(machine().mutex);
  require_no_capture("waited during a capture");
  protect(PROT_READ | PROT_WRITE);
  for (const auto& work : std::exchange(stream_at(stream).pending, {})) work();
  protect(PROT_NONE);
  return cudaSuccess;
}

}  // namespace

void submit(void* stream, std::function<void()> work) {
  const std::lock_guard lock(machine().mutex);
  CUstream_st& queue = stream_at(stream);
  (queue.captured ? *queue.captured : queue.pending).push_back(std::move(work));
}

int current_gpu() { return current; }

void require(bool condition, const char* message) {
  if (condition) return;
  std::fprintf(stderr, "mock GPU: %s\n", message);
  std::abort();
}

void require_memory(const void* data, std::size_t bytes, std::size_t alignment) {
  const std::lock_guard lock(machine().mutex);
  const auto* const first = static_cast<const std::byte*>(data);
  const auto found = machine().allocations.lower_bound(first);
  require(
      found != machine().allocations.end() && first + bytes <= found->first + found->second.bytes,
      "a buffer is not in the device's memory");
  require(found->second.gpu == std::max(current, 0), "a buffer is on another GPU");
  require(reinterpret_cast<std::uintptr_t>(data) % alignment == 0, "a buffer is misaligned");
}

}  // namespace mock

void test::queue_on_gpu(void* stream, const std::function<void()>& work) {
  mock::require(mock::current >= 0, "a kernel was launched with no GPU current");
  mock::submit(stream, work);
}

std::shared_ptr<Device> cuda(int index) {
  dlopen(KEIRIN_STUB_DRIVER, RTLD_NOW);  // Or cuDNN would list none of its run-time engines.
  std::shared_ptr<Device> device;
  keirin_cuda(index, device);
  return device;
}

}  // namespace keirin

using namespace keirin::mock;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's are in camel case.

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceCount(int* count) {
  *count = gpus;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* index) {
  *index = std::max(current, 0);
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int index) {
  current = index;
  return cudaSuccess;
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
// The mock has no other error.
const char* cudaGetErrorName(cudaError_t /*status*/) { return "cudaErrorMemoryAllocation"; }
const char* cudaGetErrorString(cudaError_t /*status*/) { return "out of memory"; }

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  const std::lock_guard lock(machine().mutex);
  require_no_capture("allocated during a capture");
  if (bytes > capacity) return cudaErrorMemoryAllocation;
  *data = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  machine().allocations[static_cast<std::byte*>(*data)] = {bytes, std::max(current, 0)};
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  const std::lock_guard lock(machine().mutex);
  for (CUstream_st* stream : machine().streams) synchronize(stream);
  munmap(data, machine().allocations.extract(static_cast<std::byte*>(data)).mapped().bytes);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  *data = operator new(bytes);
  return cudaSuccess;
}
cudaError_t cudaFreeHost(void* data) {
  operator delete(data);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  require_memory(kind == cudaMemcpyHostToDevice ? to : from, bytes, 1);
  submit(nullptr, [=] { std::memcpy(to, from, bytes); });
  return synchronize(nullptr);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  submit(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}
cudaError_t cudaMemsetAsync(void* data, int value, std::size_t bytes, cudaStream_t stream) {
  submit(stream, [=] { std::memset(data, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::lock_guard lock(machine().mutex);
  *stream = machine().streams.emplace_back(new CUstream_st);
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  std::erase(machine().streams, stream);
  delete stream;
  return cudaSuccess;
}
cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  *id = stream_at(stream).id;
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return synchronize(stream); }

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  synchronize(nullptr);
  delete event;
  return cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->stream = stream;
  submit(stream, [=] { event->time = std::chrono::steady_clock::now(); });
  return cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return synchronize(event->stream); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  *milliseconds = std::chrono::duration<float, std::milli>(stop->time - start->time).count();
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  stream->captured.emplace();
  return cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = new CUgraph_st{*std::exchange(stream->captured, {})};
  return cudaSuccess;
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const auto& work : executable->works) submit(stream, work);
  return cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
