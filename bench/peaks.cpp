// `keirin_peaks [THREADS]` measures the machine's limits. It prints a line "flops RATE" for f32
// multiply-adds, and a line "read BYTES RATE" for each size of buffer. Rates are for one second.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <keirin/device.hpp>
#include <latch>
#include <thread>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/peaks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace keirin::bench::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
using Vector = hn::Vec<decltype(floats)>;

/// Returns the operations done. All stays in registers, in enough chains to hide the latency.
std::int64_t multiply_add(std::int64_t steps) {
  constexpr int chains = HWY_REGISTERS * 3 / 4;
  const Vector half = hn::Set(floats, 0.5F);
  Vector sums[chains];
  for (int chain = 0; chain < chains; ++chain) sums[chain] = hn::Set(floats, 2 + chain);
  for (std::int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 32
    for (Vector& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
  for (const Vector& sum : sums) hwy::PreventElision(hn::ReduceSum(floats, sum));
  return 2 * steps * chains * hn::Lanes(floats);
}

/// Returns the bytes read, which leave out a ragged end.
std::int64_t read(const float* data, std::int64_t count) {
  const std::int64_t lanes = hn::Lanes(floats);
  Vector bits = hn::Zero(floats);
  std::int64_t done = 0;
  for (; done + 4 * lanes <= count; done += 4 * lanes) {
    const auto load = [&](int vector)
                          HWY_ATTR { return hn::Load(floats, data + done + vector * lanes); };
    bits = hn::Or(bits, hn::Or(hn::Xor(load(0), load(1)), hn::Xor(load(2), load(3))));
  }
  hwy::PreventElision(hn::ReduceSum(floats, bits));
  return done * std::int64_t{sizeof(float)};
}

}  // namespace keirin::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::bench {
namespace {

HWY_EXPORT(multiply_add);
HWY_EXPORT(read);

using Clock = std::chrono::steady_clock;

/// Short rounds, spread over the whole run, are the likeliest to meet a quiet moment.
constexpr int rounds = 8;
constexpr std::chrono::milliseconds round_time(10);
/// Between two looks at the clock, so that those cost under 1%.
constexpr std::int64_t steps_at_once = 1 << 14;
constexpr std::int64_t bytes_at_once = 4 << 20;
/// From a buffer that fits the innermost caches to one that fits none.
constexpr std::int64_t fewest_bytes = 64 << 10;
constexpr std::int64_t most_bytes = 1 << 30;

/// Does some work for one thread, and returns how much.
using Work = std::function<std::int64_t(int thread)>;

/// The work done in a second, when all threads repeat it for one round.
double rate_of(const Work& work, int threads) {
  std::atomic<std::int64_t> total = 0;
  std::latch started(1);
  Clock::time_point start;
  const auto repeat = [&](int thread) {
    started.wait();
    std::int64_t done = 0;
    while (Clock::now() < start + round_time) done += work(thread);
    total += done;
  };
  std::vector<std::jthread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(repeat, thread);
  start = Clock::now();
  started.count_down();
  repeat(0);
  others.clear();
  return total / std::chrono::duration<double>(Clock::now() - start).count();
}

/// Each thread reads its own part of the first `bytes`.
Work reading(const float* buffer, std::int64_t bytes, int threads) {
  constexpr std::int64_t block = Device::allocation_alignment;
  const std::int64_t count = std::max(bytes / threads / block * block, block) / sizeof(float);
  return [=](int thread) {
    std::int64_t done = 0;
    while (done < bytes_at_once) done += HWY_DYNAMIC_DISPATCH(read)(buffer + thread * count, count);
    return done;
  };
}

struct Peak {
  std::string name;
  Work work;
  double rate = 0;
};

void print_peaks(Device& device, int threads) {
  const std::shared_ptr<void> memory = device.allocate(most_bytes);
  auto* buffer = static_cast<float*>(memory.get());
  std::fill_n(buffer, most_bytes / sizeof(float), 1.0F);  // Unwritten pages would all be one page.

  std::vector<Peak> peaks = {
      {"flops", [](int) { return HWY_DYNAMIC_DISPATCH(multiply_add)(steps_at_once); }}};
  for (std::int64_t bytes = fewest_bytes; bytes <= most_bytes; bytes *= 2) {
    peaks.push_back({fmt::format("read {}", bytes), reading(buffer, bytes, threads)});
  }
  for (int round = 0; round < rounds; ++round) {
    for (Peak& peak : peaks) peak.rate = std::max(peak.rate, rate_of(peak.work, threads));
  }
  for (const Peak& peak : peaks) fmt::print("{} {:.4g}\n", peak.name, peak.rate);
}

}  // namespace
}  // namespace keirin::bench

int main(int count, char** arguments) {
  const std::shared_ptr<keirin::Device> device = keirin::cpu();
  int threads = device->facts().cores;
  if (count > 1) threads = static_cast<int>(std::strtol(arguments[1], nullptr, 10));
  if (count > 2 || threads < 1) {
    fmt::print(stderr, "usage: keirin_peaks [THREADS], with at least 1 thread\n");
    return 2;
  }
  keirin::bench::print_peaks(*device, threads);
}
#endif
