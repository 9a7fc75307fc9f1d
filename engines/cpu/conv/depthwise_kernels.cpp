// A tile is up to four pixels by two vectors of channels. With the usual taps and strides fixed at
// compile time, each input is loaded once for all the pixels that use it.
#include "engines/cpu/conv/depthwise_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/conv/depthwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/gemm/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

constexpr std::int64_t block_channels = depthwise_block_vectors * lanes;
constexpr int tile_pixels = 4;

/// Taps of 0 stand for any window, of which only `taps` are inside the image.
template <int Taps, int Stride, int Height, int Width, class Access>
HWY_INLINE void tile(const DepthwiseLine& line, std::int64_t pixel, std::int64_t channel,
                     Range taps, Access access) {
  Vector sums[Height][Width];
  KEIRIN_FOR_TILE (r, v) sums[r][v] = splat(0);
  const std::int64_t pitch = line.pixel_pitch;
  const std::int64_t corner = line.width.input_at(pixel, 0) * pitch + channel;
  const std::int64_t block = channel / block_channels * line.block_pitch + channel % block_channels;
  for (const TapLine& row : line.lines) {
    const float* weights = row.weights + block;
    if constexpr (Taps == 0) {
      for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const float* inputs = row.pixels + (corner + tap * line.width.dilation * pitch);
        KEIRIN_FOR_TILE (r, v) {
          sums[r][v] =
              hn::MulAdd(access.load(inputs + r * line.width.stride * pitch + v * lanes),
                         hn::Load(floats, weights + tap * block_channels + v * lanes), sums[r][v]);
        }
      }
    } else {
      KEIRIN_UNROLL
      for (int v = 0; v < Width; ++v) {
        KEIRIN_UNROLL
        for (int at = 0; at < (Height - 1) * Stride + Taps; ++at) {
          const Vector input = access.load(row.pixels + corner + at * pitch + v * lanes);
          KEIRIN_UNROLL
          for (int r = 0; r < Height; ++r) {
            const int tap = at - r * Stride;
            if (tap < 0 || tap >= Taps) continue;
            sums[r][v] = hn::MulAdd(
                input, hn::Load(floats, weights + tap * block_channels + v * lanes), sums[r][v]);
          }
        }
      }
    }
  }
  finish_tile(sums, line.epilogue, pixel, channel, line.result, access);
}

/// As many tiles of this height as fit into `pixels`, and returns the first pixel that is left.
template <int Taps, int Stride, int Height>
HWY_NOINLINE std::int64_t tiles(const DepthwiseLine& shared, Range pixels, Range taps) {
  const DepthwiseLine line = shared;  // The stores cannot alias a copy.
  for (; pixels.size() >= Height; pixels.begin += Height) {
    std::int64_t channel = 0;
    for (; channel + block_channels <= line.channels; channel += block_channels) {
      tile<Taps, Stride, Height, depthwise_block_vectors>(line, pixels.begin, channel, taps,
                                                          Whole{});
    }
    for (; channel < line.channels; channel += lanes) {
      tile<0, 0, Height, 1>(line, pixels.begin, channel, taps, Part{line.channels - channel});
    }
  }
  return pixels.begin;
}

template <int Taps, int Stride>
void interior(const DepthwiseLine& line, Range pixels) {
  const Range taps{0, line.width.taps};
  pixels.begin = tiles<Taps, Stride, tile_pixels>(line, pixels, taps);
  if (pixels.size() >= 2) pixels.begin = tiles<Taps, Stride, 2>(line, pixels, taps);
  if (pixels.size() == 1) tiles<0, 0, 1>(line, pixels, taps);
}

void convolve(const DepthwiseLine& line) {
  const SpatialAxis& width = line.width;
  const Range inside = overlap(width.outputs_inside(0), width.outputs_inside(width.taps - 1));
  const auto edge = [&](Range pixels) HWY_ATTR {
    for (std::int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      tiles<0, 0, 1>(line, {pixel, pixel + 1}, width.taps_inside(pixel));
    }
  };
  const auto is = [&](int taps, int stride) HWY_ATTR {
    return width.taps == taps && width.stride == stride && width.dilation == 1;
  };
  edge({0, inside.begin});
  (is(3, 1)   ? interior<3, 1>
   : is(3, 2) ? interior<3, 2>
   : is(5, 1) ? interior<5, 1>
   : is(5, 2) ? interior<5, 2>
   : is(7, 1) ? interior<7, 1>
              : interior<0, 0>)(line, inside);
  edge({inside.end, width.output});
}

void add_products(ConstBlock a, ConstBlock b, std::int64_t pixels, std::int64_t channels,
                  float* sums) {
  const auto add = [&](std::int64_t channel, auto width, auto access) KEIRIN_VECTOR_LAMBDA {
    constexpr int vectors = decltype(width)::value;
    Vector totals[vectors];
    KEIRIN_UNROLL
    for (int v = 0; v < vectors; ++v) totals[v] = hn::LoadU(floats, sums + channel + v * lanes);
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      KEIRIN_UNROLL
      for (int v = 0; v < vectors; ++v) {
        totals[v] = hn::MulAdd(access.load(a.row(pixel) + channel + v * lanes),
                               access.load(b.row(pixel) + channel + v * lanes), totals[v]);
      }
    }
    KEIRIN_UNROLL
    for (int v = 0; v < vectors; ++v) hn::StoreU(totals[v], floats, sums + channel + v * lanes);
  };
  std::int64_t channel = 0;
  for (; channel + 4 * lanes <= channels; channel += 4 * lanes) add(channel, Index<4>(), Whole{});
  for (; channel < channels; channel += lanes) add(channel, Index<1>(), Part{channels - channel});
}

constexpr DepthwiseKernels depthwise_table = {convolve, add_products};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const DepthwiseKernels& depthwise_kernels(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, depthwise_table);
}

}  // namespace keirin::engines
#endif
