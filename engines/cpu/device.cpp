// The host as a Device.
#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <new>

#include "engines/cpu/cores.hpp"
#include "engines/cpu/model_name.hpp"
#include "engines/cpu/simd/target.hpp"

namespace keirin {
namespace {

DeviceFacts host_facts(const std::string& cap) {
  // Cache sizes that most servers reach, for systems that do not tell.
  DeviceFacts facts = {.kind = "cpu",
                       .model = engines::model_name(std::ifstream("/proc/cpuinfo")),
                       .instruction_set = engines::best_instruction_set(cap),
                       .cores = engines::usable_cores(),
                       .l1_bytes = std::size_t{32} << 10,
                       .l2_bytes = std::size_t{512} << 10,
                       .l3_bytes = std::size_t{8} << 20};
  // Not from sysconf, which on AMD gives the L3 of the whole socket, and on Arm nothing.
  const std::array sizes = {&facts.l1_bytes, &facts.l2_bytes, &facts.l3_bytes};
  for (int index = 0; index <= std::ssize(sizes); ++index) {
    const std::string cache = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    std::string type;
    std::size_t level = 0;
    std::size_t kibibytes = 0;
    std::ifstream(cache + "/type") >> type;
    std::ifstream(cache + "/level") >> level;
    std::ifstream(cache + "/size") >> kibibytes;
    if (type != "Instruction" && level - 1 < sizes.size() && kibibytes > 0) {
      *sizes[level - 1] = kibibytes << 10;
    }
  }
  return facts;
}

constexpr std::size_t huge_page = std::size_t{2} << 20;

[[noreturn]] void fail_to_allocate(std::size_t bytes) {
  throw Error(ErrorCode::out_of_memory, "cpu: cannot allocate " + std::to_string(bytes) + " bytes");
}

/// Straight from the system, which gets it back when it is freed: malloc would keep it. Huge pages
/// spare the TLB when a kernel streams through packed weights.
std::shared_ptr<void> map_pages(std::size_t bytes) {
  const std::size_t length = std::max(bytes, bytes + huge_page);  // It must not wrap round.
  void* const start =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail_to_allocate(bytes);
  void* memory = start;
  std::size_t room = length;
  std::align(huge_page, bytes, memory, room);
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return {memory, [start, length](void* /*memory*/) { munmap(start, length); }};
}

class Cpu final : public Device {
 public:
  explicit Cpu(const std::string& cap) : facts_(host_facts(cap)) {}

  const DeviceFacts& facts() const override { return facts_; }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    if (bytes >= huge_page) return map_pages(bytes);
    void* memory = nullptr;
    if (posix_memalign(&memory, allocation_alignment, std::max<std::size_t>(bytes, 1)) != 0) {
      fail_to_allocate(bytes);
    }
    return {memory, std::free};
  }

  void upload(void* destination, const void* source, std::size_t bytes) override {
    if (bytes > 0) std::memcpy(destination, source, bytes);
  }
  void download(void* destination, const void* source, std::size_t bytes) override {
    upload(destination, source, bytes);
  }

  double time(const std::function<void()>& work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  DeviceFacts facts_;
};

}  // namespace

std::shared_ptr<Device> cpu(const std::string& cap) {
  const char* from_environment = std::getenv("KEIRIN_MAX_ISA");
  return std::make_shared<Cpu>(cap.empty() && from_environment ? from_environment : cap);
}

}  // namespace keirin
