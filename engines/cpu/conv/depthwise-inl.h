// A tile is a few pixels of one line by two vectors of channels, or by one for the channels that
// are left over. With the usual taps and strides fixed at compile time, each input is loaded once
// for all the pixels that use it: eight pixels under three taps take ten inputs and three weights
// for 24 multiply-adds.
#if defined(KEIRIN_CONV_DEPTHWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_CONV_DEPTHWISE_INL_H
#undef KEIRIN_CONV_DEPTHWISE_INL_H
#else
#define KEIRIN_CONV_DEPTHWISE_INL_H
#endif

#include <hwy/cache_control.h>

#include "engines/cpu/conv/depthwise_kernels.hpp"
#include "engines/cpu/gemm/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

inline constexpr std::int64_t block_channels = depthwise_block_vectors * lanes;
inline constexpr int tile_pixels = 4;

// A type of pixel loads a vector of channels as floats, through a Whole or a Part, and has a pixel
// that a tile reads in place of the padding. Its `features` are those that its tiles have code for.

template <class T>
alignas(cache_line) constexpr std::array<T, block_channels> zeros{};

struct FloatPixels {
  using Element = float;
  static constexpr TileFeatures features = 0;

  explicit FloatPixels(const DepthwiseLine& /*line*/) {}
  static const float* padding() { return zeros<float>.data(); }
  HWY_INLINE Vector load(const float* from, auto access) const { return access.load(from); }
#if HWY_TARGET == HWY_AVX2
  /// Here a Part is seldom whole, and testing for that would take two jumps for each load.
  HWY_INLINE Vector load(const float* from, Part part) const {
    return hn::MaskedLoad(hn::FirstN(floats, part.count), floats, from);
  }
#endif
};

/// Where a channel's weights are, from those of the first.
HWY_INLINE std::int64_t weights_offset(const DepthwiseLine& line, std::uint64_t channel) {
  return static_cast<std::int64_t>(channel / block_channels * line.block_pitch +
                                   channel % block_channels);
}

/// How many tiles of three pixels leave a multiple of four.
HWY_INLINE std::int64_t threes_in(Range pixels) { return -pixels.size() & 3; }

/// Adds the input at this place in a tile's span to each of the pixels whose window covers it.
template <int Stride, int Height, int Width, int Taps, int Together>
HWY_INLINE void add_to_windows(Vector (&sums)[Height][Width], int vector, int at, Vector input,
                               const Vector (&weights)[Taps][Together], int weight) {
  KEIRIN_UNROLL
  for (int r = 0; r < Height; ++r) {
    const int tap = at - r * Stride;
    if (tap >= 0 && tap < Taps) {
      // An input that is used once can be an operand in memory.
      sums[r][vector] = Taps == 1 ? hn::MulAdd(input, weights[tap][weight], sums[r][vector])
                                  : add_product(sums[r][vector], input, weights[tap][weight]);
    }
  }
}

/// Tiles of a fixed window. Up to half a window of their inputs on either side may be padding.
/// `channels` are whole blocks of the weights, or else so few that one ragged tile covers them.
template <class Pixels, int Taps, int Stride, int Height, int Width, bool MayBeRagged>
HWY_NOINLINE void fixed_tiles(const DepthwiseLine& shared, Range pixels, Range channels) {
  constexpr int span = (Height - 1) * Stride + Taps;
  // As many vectors at once as leave registers for their weights.
  constexpr int together = (Height + Taps) * Width < HWY_REGISTERS ? Width : 1;
  const DepthwiseLine line = shared;  // The stores cannot alias a copy.
  using Element = typename Pixels::Element;
  const Pixels inputs(line);
  const std::int64_t first_block = weights_offset(line, channels.begin);
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end; pixel += Height) {
    const std::int64_t left = line.width.input_at(pixel, 0);
    const Range inside{-left, line.width.input - left};
    std::int64_t block = first_block;
    for (std::int64_t channel = channels.begin; channel < channels.end; channel += Width * lanes) {
      const auto last = last_access<MayBeRagged, Width>(channels.end - channel);
      Vector sums[Height][Width];
      KEIRIN_FOR_TILE (r, v) sums[r][v] = splat(0);
      const std::int64_t corner = opaque(left * line.pixel_pitch + channel);
      const bool is_second_pass = MayBeRagged && channel > 0;
      for (const TapLine& row : line.lines.last(is_second_pass ? 0 : line.distant_lines)) {
        // In the order of memory, which the tiles' own loads are not.
        const Element* ahead = static_cast<const Element*>(row.pixels) +
                               (left + 2 * span) * line.pixel_pitch + channel * Height * Stride;
        KEIRIN_UNROLL
        for (int at = 0; at < Height * Stride * Width * lanes; at += cache_line / sizeof(Element)) {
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
          const Element* next = opaque(static_cast<const Element*>(row.pixels) + corner);
          KEIRIN_UNROLL
          for (int at = 0; at < span; ++at, next = opaque(next + line.pixel_pitch)) {
            const bool padding =
                (at < Taps / 2 && at < inside.begin) || (at >= span - Taps / 2 && at >= inside.end);
            const bool is_outer = at < Taps / 2 || at >= span - Taps / 2;
            const Element* from = is_outer ? opaque(padding ? inputs.padding() : next) : next;
            KEIRIN_UNROLL
            for (int v = 0; v < together; ++v) {
              const Element* const vector = from + (first + v) * lanes;
              const Vector input =
                  first + v + 1 < Width ? inputs.load(vector, Whole{}) : inputs.load(vector, last);
              add_to_windows<Stride>(sums, first + v, at, input, weights, v);
            }
          }
        }
      }
      finish_tile<Pixels::features>(sums, line.epilogue, pixel, opaque(channel), line.result, last);
      if (MayBeRagged) break;
      block += line.block_pitch;
    }
  }
}

/// Covers the pixels with tiles of four and of three. Where the registers allow, a four joins each
/// three, which has too few sums to hide the multiplier's latency, and the other fours join up.
template <class Pixels, int Taps, int Stride, int Width, bool MayBeRagged>
void fixed_band(const DepthwiseLine& line, Range pixels, Range channels) {
  if (channels.size() == 0) return;
  std::int64_t threes_begin = pixels.end - threes_in(pixels) * 3;
  const auto cover = [&](auto height, std::int64_t limit) HWY_ATTR {
    const std::int64_t end = limit - (limit - pixels.begin) % height;
    if (end == pixels.begin) return;
    fixed_tiles<Pixels, Taps, Stride, decltype(height)::value, Width, MayBeRagged>(
        line, {pixels.begin, end}, channels);
    pixels.begin = end;
  };
  if constexpr (2 * tile_pixels * Width + Taps < HWY_REGISTERS) {
    // Tiles of eight would fetch distant lines in bursts that are too long for the memory.
    if (line.distant_lines == 0) {
      const std::int64_t fours = (threes_begin - pixels.begin) / tile_pixels;
      const std::int64_t sevens = std::min(threes_in(pixels), fours);
      threes_begin += 3 * sevens;
      cover(Index<2 * tile_pixels - 1>(), pixels.begin + 7 * sevens);
      cover(Index<2 * tile_pixels>(), threes_begin);
    }
  }
  cover(Index<tile_pixels>(), threes_begin);
  cover(Index<tile_pixels - 1>(), pixels.end);
}

template <class Pixels, int Taps, int Stride>
void fixed_piece(const DepthwiseLine& line, Range pixels) {
  // Whole blocks take no masks. On Zen 5, masked loads from memory make a layer nearly twice as
  // slow.
  const Range rest = {line.channels - line.channels % block_channels, line.channels};
  fixed_band<Pixels, Taps, Stride, depthwise_block_vectors, false>(line, pixels, {0, rest.begin});
  if constexpr (has_masks || std::is_same_v<Pixels, FloatPixels>) {
    if (rest.size() > lanes) {
      return fixed_band<Pixels, Taps, Stride, depthwise_block_vectors, true>(line, pixels, rest);
    }
  }
  for_each_piece(rest, lanes, lanes, [&](Range vector) HWY_ATTR {
    fixed_band<Pixels, Taps, Stride, 1, true>(line, pixels, vector);
  });
}

/// Returns the pixels that it did. It leaves those that see mostly padding, and the last one or two
/// if tiles of four and three cannot make up their number.
template <class Pixels, int Taps, int Stride>
Range fixed_window(const DepthwiseLine& line) {
  Range pixels = line.width.outputs_inside(Taps / 2);
  if (threes_in(pixels) * 3 > pixels.size()) pixels.end -= pixels.size() % tile_pixels;
  if (pixels.size() == 0) return {};
  Range rest = pixels;
  const std::int64_t piece = line.piece_pixels / (2 * tile_pixels) * (2 * tile_pixels);
  for (; piece > 0 && rest.size() >= piece + 3 * threes_in(pixels); rest.begin += piece) {
    fixed_piece<Pixels, Taps, Stride>(line, {rest.begin, rest.begin + piece});
  }
  if (rest.size() > 0) fixed_piece<Pixels, Taps, Stride>(line, rest);
  return pixels;
}

/// Any window, of which `taps` are inside the image.
template <int Height, int Width, class Pixels, class Access>
HWY_INLINE void any_tile(const DepthwiseLine& line, const Pixels& inputs, std::int64_t pixel,
                         std::int64_t channel, Range taps, Access access) {
  Vector sums[Height][Width];
  KEIRIN_FOR_TILE (r, v) sums[r][v] = splat(0);
  const std::int64_t pitch = line.pixel_pitch;
  const std::int64_t block = weights_offset(line, channel);
  for (const TapLine& row : line.lines) {
    for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const auto* from = opaque(static_cast<const typename Pixels::Element*>(row.pixels) +
                                (line.width.input_at(pixel, tap) * pitch + channel));
      const float* weights = opaque(row.weights + block + tap * block_channels);
      KEIRIN_FOR_TILE (r, v) {
        sums[r][v] =
            hn::MulAdd(inputs.load(from + r * line.width.stride * pitch + v * lanes, access),
                       hn::Load(floats, weights + v * lanes), sums[r][v]);
      }
    }
  }
  finish_tile<Pixels::features>(sums, line.epilogue, pixel, channel, line.result, access);
}

template <class Pixels>
void any_window(const DepthwiseLine& line, Range pixels) {
  if (pixels.size() == 0) return;
  const Pixels inputs(line);
  const Range inside = overlap(pixels, line.width.outputs_all_inside());
  const auto tiles = [&](std::int64_t pixel, auto height, Range taps) KEIRIN_VECTOR_LAMBDA {
    constexpr int rows = decltype(height)::value;
    std::int64_t channel = 0;
    for (; channel + block_channels <= line.channels; channel += block_channels) {
      any_tile<rows, depthwise_block_vectors>(line, inputs, pixel, channel, taps, Whole{});
    }
    for (; channel < line.channels; channel += lanes) {
      any_tile<rows, 1>(line, inputs, pixel, channel, taps, Part{line.channels - channel});
    }
    return rows;
  };
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end;) {
    pixel += pixel >= inside.begin && pixel + tile_pixels <= inside.end
                 ? tiles(pixel, Index<tile_pixels>(), {0, line.width.taps})
                 : tiles(pixel, Index<1>(), line.width.taps_inside(pixel));
  }
}

template <class Pixels>
Range usual_window(const DepthwiseLine& line) {
  const SpatialAxis& width = line.width;
  const auto is = [&](int taps, int stride) HWY_ATTR {
    return width.taps == taps && width.stride == stride && width.dilation == 1;
  };
  if (is(3, 1)) return fixed_window<Pixels, 3, 1>(line);
  if (is(3, 2)) return fixed_window<Pixels, 3, 2>(line);
  if constexpr (std::is_same_v<Pixels, FloatPixels>) {
    if (is(1, 1)) return fixed_window<Pixels, 1, 1>(line);
    if (is(2, 1)) return fixed_window<Pixels, 2, 1>(line);
    if (is(4, 1)) return fixed_window<Pixels, 4, 1>(line);
    if (is(5, 1)) return fixed_window<Pixels, 5, 1>(line);
    if (is(5, 2)) return fixed_window<Pixels, 5, 2>(line);
    if (is(7, 1)) return fixed_window<Pixels, 7, 1>(line);
    if (is(7, 2)) return fixed_window<Pixels, 7, 2>(line);
  }
  return {};
}

template <class Pixels>
void convolve(const DepthwiseLine& line) {
  const Range done = usual_window<Pixels>(line);
  any_window<Pixels>(line, {0, done.begin});
  any_window<Pixels>(line, {done.end, line.width.output});
  if (line.epilogue.streams) hwy::FlushStream();
}

template <class Pixels>
constexpr DepthwiseKernel kernel_for = {convolve<Pixels>, Pixels::features};

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
