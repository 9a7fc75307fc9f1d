// The host as a test wants it: with other facts, or with its memory counted.
#pragma once

#include <atomic>
#include <keirin/device.hpp>

namespace keirin::test {

/// Tests derive from it where they want another clock or other engines too.
class DisguisedCpu : public Device {
 public:
  explicit DisguisedCpu(DeviceFacts facts = cpu()->facts()) : told(std::move(facts)) {}

  const DeviceFacts& facts() const override { return told; }
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    const std::shared_ptr<void> memory = host_->allocate(bytes);
    *held_ += bytes;
    return {memory.get(), [memory, bytes, held = held_](void*) { *held -= bytes; }};
  }
  void upload(void* destination, const void* source, std::size_t bytes) override {
    host_->upload(destination, source, bytes);
  }
  void download(void* destination, const void* source, std::size_t bytes) override {
    host_->download(destination, source, bytes);
  }
  double time(const std::function<void()>& work) override { return host_->time(work); }

  std::size_t held_bytes() const { return *held_; }

  DeviceFacts told;

 private:
  std::shared_ptr<Device> host_ = cpu();
  std::shared_ptr<std::atomic<std::size_t>> held_ = std::make_shared<std::atomic<std::size_t>>();
};

struct Caches {
  std::size_t l2_bytes;
  std::size_t l3_bytes;
};

/// Those of a Zen 3, a Skylake Xeon and a Sapphire Rapids.
inline constexpr Caches typical_caches[] = {
    {512 << 10, 32 << 20}, {1 << 20, 33 << 20}, {2 << 20, 105 << 20}};

/// Each instruction set that the host runs, with each of the typical caches.
inline std::vector<std::shared_ptr<Device>> typical_cpus() {
  std::vector<std::shared_ptr<Device>> devices;
  for (const std::string& set : cpu_instruction_sets()) {
    for (const Caches& caches : typical_caches) {
      DeviceFacts facts = cpu(set)->facts();
      facts.model = set + " with " + std::to_string(caches.l2_bytes >> 10) + " KiB of L2";
      facts.l2_bytes = caches.l2_bytes;
      facts.l3_bytes = caches.l3_bytes;
      devices.push_back(std::make_shared<DisguisedCpu>(facts));
    }
  }
  return devices;
}

}  // namespace keirin::test
