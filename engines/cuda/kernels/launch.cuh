// Launches kernels on a GPU. Each file of bodies/ compiles some of them.
#pragma once

#include "engines/cuda/kernels/device/attention.hpp"
#include "engines/cuda/kernels/device/images.hpp"
#include "engines/cuda/kernels/device/rows.hpp"
#include "engines/cuda/kernels/launch.hpp"
#include "engines/cuda/status.hpp"

namespace keirin::cuda_plugin::kernels {

template <class Body, class... Listed>
constexpr bool is_among = (std::is_same_v<Body, Listed> || ...);

/// The blocks that share a multiprocessor, which leaves a thread 64, 80 or 128 registers: for each
/// kernel the fewest with which `ptxas -v` reports no spills for sm_90.
template <class Body>
constexpr int resident_blocks() {
  if (is_among<Body, VectorMap, Transposition, Rescale<SoftmaxRule>, Rescale<NormRule>>) return 4;
  if (is_among<Body, Accumulate<Total>, Accumulate<WideProduct>, Accumulate<Moments>,
               ImageFilter<PoolGradientAxis>, ImageFilter<ResampleGradientAxis>, Contraction,
               Attend>)
    return 2;
  return 3;
}

/// As a grid constant, the body is read where it lies, and is not copied for each thread.
template <class Body>
__global__ __launch_bounds__(block_threads, resident_blocks<Body>()) void enter(
    const __grid_constant__ Body body) {
  body(Block{blockIdx.x});
}

template <class Body>
void launch(const Body& body, std::int64_t blocks, void* stream) {
  void* parameter = const_cast<Body*>(&body);
  KEIRIN_CUDA(cudaLaunchKernel(enter<Body>, dim3(static_cast<unsigned>(blocks)),
                               dim3(block_threads), &parameter, 0,
                               static_cast<cudaStream_t>(stream)));
}

}  // namespace keirin::cuda_plugin::kernels
