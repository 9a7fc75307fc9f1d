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

/// What a tile reads in place of a pixel of the padding.
alignas(cache_line) constexpr std::array<float, block_channels> zeros{};

/// Adds the input at this place in a tile's span to each of the pixels whose window covers it.
template <int Stride, int Height, int Width, int Taps, int Together>
HWY_INLINE void add_to_windows(Vector (&sums)[Height][Width], int vector, int at, Vector input,
                               const Vector (&weights)[Taps][Together], int weight) {
  KEIRIN_UNROLL
  for (int r = 0; r < Height; ++r) {
    const int tap = at - r * Stride;
    if (tap >= 0 && tap < Taps) {
      sums[r][vector] = add_product(sums[r][vector], input, weights[tap][weight]);
    }
  }
}

/// Tiles of a fixed window, over whole blocks of channels. Up to half a window of their inputs on
/// either side may be padding.
template <int Taps, int Stride, int Height, int Width = depthwise_block_vectors>
HWY_NOINLINE void fixed_tiles(const DepthwiseLine& shared, Range pixels) {
  constexpr int span = (Height - 1) * Stride + Taps;
  // As many vectors at once as leave registers for their weights.
  constexpr int together = Taps * Width <= 6 || HWY_REGISTERS >= 32 ? Width : 1;
  const DepthwiseLine line = shared;  // The stores cannot alias a copy.
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end; pixel += Height) {
    const std::int64_t left = line.width.input_at(pixel, 0);
    const Range inside{-left, line.width.input - left};
    std::int64_t block = 0;
    for (std::int64_t channel = 0; channel + block_channels <= line.channels;
         channel += block_channels) {
      Vector sums[Height][Width];
      KEIRIN_FOR_TILE (r, v) sums[r][v] = splat(0);
      const std::int64_t corner = opaque(left * line.pixel_pitch + channel);
      for (const TapLine& row : line.lines.last(line.distant_lines)) {
        // In the order of memory, which the tiles' own loads are not.
        const float* ahead =
            row.pixels + (left + 2 * span) * line.pixel_pitch + channel * Height * Stride;
        KEIRIN_UNROLL
        for (int at = 0; at < Height * Stride * block_channels; at += cache_line / 4) {
          __builtin_prefetch(ahead + at, 0, 2);
        }
      }
      for (const TapLine& row : line.lines) {
        KEIRIN_UNROLL
        for (int first = 0; first < Width; first += together) {
          Vector weights[Taps][together];
          const float* taps = opaque(row.weights + block);
          KEIRIN_UNROLL
          for (int at = 0; at < Taps * together; ++at) {
            weights[at / together][at % together] = hn::Load(
                floats, taps + at / together * block_channels + (first + at % together) * lanes);
          }
          const float* next = opaque(row.pixels + corner);
          KEIRIN_UNROLL
          for (int at = 0; at < span; ++at, next = opaque(next + line.pixel_pitch)) {
            const bool padding =
                (at < Taps / 2 && at < inside.begin) || (at >= span - Taps / 2 && at >= inside.end);
            const float* from = opaque(padding ? zeros.data() : next);
            KEIRIN_UNROLL
            for (int v = 0; v < together; ++v) {
              add_to_windows<Stride>(sums, first + v, at,
                                     hn::LoadU(floats, from + (first + v) * lanes), weights, v);
            }
          }
        }
      }
      finish_tile(sums, line.epilogue, pixel, opaque(channel), line.result, Whole{});
      block += line.block_pitch;
    }
  }
}

/// Covers the pixels with tiles of four and of three, and returns those that it did.
template <int Taps, int Stride>
Range fixed_window(const DepthwiseLine& line) {
  SpatialAxis widened = line.width;
  widened.padding -= Taps / 2;
  widened.input += Taps / 2 * 2;
  const Range pixels = widened.outputs_all_inside();
  const std::int64_t threes = -pixels.size() & 3;
  if (threes * 3 > pixels.size()) return {};
  fixed_tiles<Taps, Stride, tile_pixels>(line, {pixels.begin, pixels.end - threes * 3});
  fixed_tiles<Taps, Stride, tile_pixels - 1>(line, {pixels.end - threes * 3, pixels.end});
  return pixels;
}

/// Any window, of which `taps` are inside the image.
template <int Height, int Width, class Access>
HWY_INLINE void any_tile(const DepthwiseLine& line, std::int64_t pixel, std::int64_t channel,
                         Range taps, Access access) {
  Vector sums[Height][Width];
  KEIRIN_FOR_TILE (r, v) sums[r][v] = splat(0);
  const std::int64_t pitch = line.pixel_pitch;
  const std::int64_t block = channel / block_channels * line.block_pitch + channel % block_channels;
  for (const TapLine& row : line.lines) {
    for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const float* inputs =
          opaque(row.pixels + (line.width.input_at(pixel, tap) * pitch + channel));
      const float* weights = opaque(row.weights + block + tap * block_channels);
      KEIRIN_FOR_TILE (r, v) {
        sums[r][v] = hn::MulAdd(access.load(inputs + r * line.width.stride * pitch + v * lanes),
                                hn::Load(floats, weights + v * lanes), sums[r][v]);
      }
    }
  }
  finish_tile(sums, line.epilogue, pixel, channel, line.result, access);
}

/// These pixels, from this channel on.
void any_window(const DepthwiseLine& line, Range pixels, std::int64_t first_channel) {
  if (pixels.size() == 0 || first_channel == line.channels) return;
  const Range inside = overlap(pixels, line.width.outputs_all_inside());
  const auto tiles = [&](std::int64_t pixel, auto height, Range taps) KEIRIN_VECTOR_LAMBDA {
    constexpr int rows = decltype(height)::value;
    std::int64_t channel = first_channel;
    for (; channel + block_channels <= line.channels; channel += block_channels) {
      any_tile<rows, depthwise_block_vectors>(line, pixel, channel, taps, Whole{});
    }
    for (; channel < line.channels; channel += lanes) {
      any_tile<rows, 1>(line, pixel, channel, taps, Part{line.channels - channel});
    }
    return rows;
  };
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end;) {
    pixel += pixel >= inside.begin && pixel + tile_pixels <= inside.end
                 ? tiles(pixel, Index<tile_pixels>(), {0, line.width.taps})
                 : tiles(pixel, Index<1>(), line.width.taps_inside(pixel));
  }
}

void convolve(const DepthwiseLine& line) {
  const SpatialAxis& width = line.width;
  const auto is = [&](int taps, int stride) HWY_ATTR {
    return width.taps == taps && width.stride == stride && width.dilation == 1;
  };
  const Range done = is(3, 1)   ? fixed_window<3, 1>(line)
                     : is(3, 2) ? fixed_window<3, 2>(line)
                     : is(5, 1) ? fixed_window<5, 1>(line)
                     : is(5, 2) ? fixed_window<5, 2>(line)
                     : is(7, 1) ? fixed_window<7, 1>(line)
                                : Range{};
  any_window(line, {0, done.begin}, 0);
  any_window(line, done, line.channels / block_channels * block_channels);
  any_window(line, {done.end, width.output}, 0);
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
