// Where plans run: a device's facts, memory and clock, and the host's threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <keirin/error.hpp>
#include <memory>
#include <string>
#include <vector>

namespace KEIRIN_API keirin {

struct Engine;

struct DeviceFacts {
  std::string kind = {};             ///< "cpu" or "cuda". Engines name the kind that they run on.
  std::string model = {};            ///< For example "AMD EPYC 7763".
  std::string instruction_set = {};  ///< The best one that kernels may use, or a GPU's "sm_90".
  int cores = 1;                     ///< That this process may use.
  std::size_t l1_bytes = 0;          ///< Data cache of one core.
  std::size_t l2_bytes = 0;          ///< Of one core.
  std::size_t l3_bytes = 0;          ///< Shared.
  int default_alignment = 0;         ///< For tensors that declare none. 0 is the element's size.
  bool host_memory = true;           ///< Whether kernels can read the host's pointers.
};

/// The library touches tensor memory only through this interface and through kernels.
class Device {
 public:
  /// Of `allocate`, of workspaces and of packed weights.
  static constexpr std::size_t allocation_alignment = 256;

  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual const DeviceFacts& facts() const = 0;
  /// The memory is freed with the last handle, which may outlive the device.
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;
  /// Copies between the host and the device, after the default stream's work and before returning.
  virtual void upload(void* destination, const void* source, std::size_t bytes) = 0;
  virtual void download(void* destination, const void* source, std::size_t bytes) = 0;
  /// The seconds that the device takes over what `work` submits to the default stream. The work
  /// is done when this returns.
  virtual double time(const std::function<void()>& work) = 0;
  /// The same for another stream, on a device that has several.
  virtual double time_on(void* /*stream*/, const std::function<void()>& work) { return time(work); }
  /// A number that is the same for two runs only if they go to one stream. A device overrides it if
  /// a handle may stand for another stream on each thread.
  virtual std::uint64_t identity_of(void* stream) {
    return reinterpret_cast<std::uintptr_t>(stream);
  }
  /// Throws for a fault that a kernel met after its run had returned. Every run begins with this.
  virtual void report_late_faults() {}
  /// Those that come with the device. A runtime adds them to its own.
  virtual std::vector<Engine> engines() const;
};

/// The host. Kernels use no instruction set beyond `cap`, which is by default the environment's
/// KEIRIN_MAX_ISA, if that is set.
std::shared_ptr<Device> cpu(const std::string& cap = {});

/// The instruction sets that this build can run on this host, best first.
std::vector<std::string> cpu_instruction_sets();

/// An NVIDIA GPU. The error says what is missing: the plugin, the driver or a library.
std::shared_ptr<Device> cuda(int index = 0);

/// A GPU that is not at hand, for which graphs can be explained but not run. `profile` is "h100",
/// or the path of a saved device profile.
std::shared_ptr<Device> cuda_profile(const std::string& profile);

/// A borrowed loop body, called as `body(task, worker)`.
class LoopBody {
 public:
  template <class Body>
  explicit LoopBody(const Body* body)
      : body_(body), call_([](const void* erased, std::int64_t task, int worker) {
          (*static_cast<const Body*>(erased))(task, worker);
        }) {}

  void operator()(std::int64_t task, int worker) const { call_(body_, task, worker); }

 private:
  const void* body_;
  void (*call_)(const void*, std::int64_t, int);
};

/// The threads that kernels run on. Implement it to lend Keirin a pool of your own.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  virtual ~ThreadPool() = default;

  virtual int threads() const = 0;
  /// Calls `body` once for each task below `tasks`, and returns when all are done. Calls that
  /// overlap in time get different worker numbers, all below `workers`. Many threads may call
  /// this at once. Bodies do not throw.
  virtual void run(std::int64_t tasks, int workers, LoopBody body) = 0;
};

}  // namespace keirin
