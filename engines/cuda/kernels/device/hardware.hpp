// What a GPU does for a kernel, and how the host does the same. No other file of this folder has a
// line that only one of the two compiles.
//
// A kernel whose threads cooperate is written for a whole block, as a series of phases. The GPU
// runs a phase on all threads at once, and the host in a loop. So no barrier can be under a
// condition that differs between threads, and shared memory is written only between two barriers.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <keirin/tensor.hpp>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define KEIRIN_DEVICE __device__ __forceinline__
/// For code off the common path, which would otherwise be compiled again at every use.
#define KEIRIN_DEVICE_CALL inline __device__ __noinline__
#define KEIRIN_UNROLL _Pragma("unroll")
#define KEIRIN_ROLL _Pragma("unroll 1")
#else
#define KEIRIN_DEVICE inline
#define KEIRIN_DEVICE_CALL inline
#define KEIRIN_UNROLL
#define KEIRIN_ROLL
#endif

namespace keirin::cuda_plugin::kernels {

inline constexpr int warp_threads = 32;
inline constexpr int block_threads = 256;

#ifdef __CUDACC__

KEIRIN_DEVICE std::uint32_t high_product(std::uint32_t a, std::uint32_t b) {
  return __umulhi(a, b);
}
KEIRIN_DEVICE std::uint64_t high_product(std::uint64_t a, std::uint64_t b) {
  return __umul64hi(a, b);
}
KEIRIN_DEVICE float quick_quotient(float a, float b) { return __fdividef(a, b); }
KEIRIN_DEVICE float inverse_root(float x) { return rsqrtf(x); }
KEIRIN_DEVICE float from_f16(std::uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
KEIRIN_DEVICE std::uint32_t to_f16_pair(float low, float high) {
  const __half2_raw pair = __floats2half2_rn(low, high);
  return pair.x | std::uint32_t{pair.y} << 16;
}
KEIRIN_DEVICE std::uint32_t to_bf16_pair(float low, float high) {
  const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
  return pair.x | std::uint32_t{pair.y} << 16;
}

template <class T>
KEIRIN_DEVICE T& in_memory(void* data, std::int64_t index) {
  __builtin_assume(__isGlobal(data));
  return static_cast<T*>(data)[index];
}

template <class T>
struct PerThread {
  T own;
  KEIRIN_DEVICE T& operator[](int /*thread*/) { return own; }
};

struct Block {
  std::int64_t index;

  template <class Phase>
  KEIRIN_DEVICE void each(const Phase& phase) const {
    phase(static_cast<int>(threadIdx.x));
  }

  template <class Shared, class Phase>
  KEIRIN_DEVICE const Shared& share(const Phase& fill) const {
    alignas(16) __shared__ Shared shared;  // Aligned for the widest access.
    __syncthreads();
    fill(static_cast<int>(threadIdx.x), shared);
    __syncthreads();
    return shared;
  }

  template <class T>
  KEIRIN_DEVICE PerThread<T> exchange(const PerThread<T>& values, int distance) const {
    auto words = std::bit_cast<std::array<int, sizeof(T) / sizeof(int)>>(values.own);
    KEIRIN_UNROLL
    for (int& word : words) word = __shfl_xor_sync(~0U, word, distance);
    return {std::bit_cast<T>(words)};
  }
};

#else

inline std::uint32_t high_product(std::uint32_t a, std::uint32_t b) {
  return std::uint64_t{a} * b >> 32;
}
inline std::uint64_t high_product(std::uint64_t a, std::uint64_t b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}
/// May be off by two units in the last place, as may `inverse_root`.
inline float quick_quotient(float a, float b) { return a / b; }
inline float inverse_root(float x) { return 1 / std::sqrt(x); }
inline float from_f16(std::uint16_t bits) { return read_element(f16, &bits, 0); }
inline std::uint32_t to_pair(Type type, float low, float high) {
  std::array<std::uint16_t, 2> pair{};
  write_element(type, pair.data(), 0, low);
  write_element(type, pair.data(), 1, high);
  return std::bit_cast<std::uint32_t>(pair);
}
inline std::uint32_t to_f16_pair(float low, float high) { return to_pair(f16, low, high); }
inline std::uint32_t to_bf16_pair(float low, float high) { return to_pair(bf16, low, high); }

/// An element of an array in the device's memory. A GPU faults if that is misaligned.
template <class T>
T& in_memory(void* data, std::int64_t index) {
  if (reinterpret_cast<std::uintptr_t>(data) % alignof(T) != 0) std::abort();
  return static_cast<T*>(data)[index];
}

/// A register that outlives a phase. A thread may touch only its own.
template <class T>
using PerThread = std::array<T, block_threads>;

struct Block {
  std::int64_t index;

  /// Calls `phase(thread)` for each thread.
  template <class Phase>
  void each(const Phase& phase) const {
    for (int thread = 0; thread < block_threads; ++thread) phase(thread);
  }

  /// Shared memory as `fill(thread, shared)` leaves it. What that does not write is undefined.
  template <class Shared, class Phase>
  const Shared& share(const Phase& fill) const {
    static thread_local Shared shared;
    std::memset(static_cast<void*>(&shared), 0xff, sizeof shared);
    each([&](int thread) { fill(thread, shared); });
    return shared;
  }

  /// Gives each thread the value of thread `thread ^ distance` of its warp.
  template <class T>
  PerThread<T> exchange(const PerThread<T>& values, int distance) const {
    PerThread<T> exchanged;
    each([&](int thread) { exchanged[thread] = values[thread ^ (distance % warp_threads)]; });
    return exchanged;
  }
};

#endif

}  // namespace keirin::cuda_plugin::kernels
