// The sums of up to four vectors of channels stay in registers while a stencil's taps go by.
#include "engines/cpu/sampling/stencil.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/sampling/stencil.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/codecs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::sampling::HWY_NAMESPACE {
namespace {

using namespace engines::HWY_NAMESPACE;

/// The first `count` channels, when they lie `stride` apart.
struct Spaced : Part {
  std::int64_t stride;

  template <class Code>
  HWY_INLINE Codes<Code> load(const Code* from) const {
    Code codes[lanes] = {};
    for (std::int64_t lane = 0; lane < count; ++lane) codes[lane] = from[lane * stride];
    return hn::LoadU(CodeTag<Code>(), codes);
  }
};

template <class Codec, bool takes_max, int vectors>
HWY_INLINE void blend_vectors(const Stencil& stencil, const typename Codec::Code* from, float* to,
                              auto part) {
  Vector totals[vectors];
  for (Vector& total : totals) total = splat(takes_max ? stencil.least : 0);
  for (const Tap& row : stencil.rows) {
    for (const Tap& column : stencil.columns) {
      const Vector weight = splat(row.weight * column.weight);
      HWY_UNROLL(4)
      for (int at = 0; at < vectors; ++at) {
        const Vector x = Codec::decode(part.load(from + row.offset + column.offset + at * lanes));
        totals[at] =
            takes_max ? maximum(totals[at], weight * x) : hn::MulAdd(weight, x, totals[at]);
      }
    }
  }
  HWY_UNROLL(4)
  for (int at = 0; at < vectors; ++at) {
    if (!takes_max && stencil.divisor != 1) totals[at] /= splat(stencil.divisor);
    part.store(totals[at], to + at * lanes);
  }
}

template <class Codec, bool takes_max>
void blend_adjacent(Stencils stencils, const Channels& x, Block block) {
  const auto* const from = static_cast<const typename Codec::Code*>(x.tensor) + x.offset;
  const std::int64_t count = x.count;
  float* to = block.data;
  for (const Stencil& stencil : stencils) {
    std::int64_t at = 0;
    for (; at + 4 * lanes <= count; at += 4 * lanes) {
      blend_vectors<Codec, takes_max, 4>(stencil, from + at, to + at, Whole{});
    }
    for (; at + lanes <= count; at += lanes) {
      blend_vectors<Codec, takes_max, 1>(stencil, from + at, to + at, Whole{});
    }
    if (at < count)
      blend_vectors<Codec, takes_max, 1>(stencil, from + at, to + at, Part{count - at});
    to += block.pitch;
  }
}

/// Neighbouring outputs share cache lines of a plane, so they are the inner loop.
template <class Codec, bool takes_max>
void blend_spaced(Stencils stencils, const Channels& x, Block block) {
  const auto* const from = static_cast<const typename Codec::Code*>(x.tensor) + x.offset;
  for (std::int64_t at = 0; at < x.count; at += lanes) {
    const Spaced part = {{std::min(lanes, x.count - at)}, x.stride};
    for (std::int64_t row = 0; row < std::ssize(stencils); ++row) {
      blend_vectors<Codec, takes_max, 1>(stencils[row], from + at * x.stride, block.row(row) + at,
                                         part);
    }
  }
}

template <class Codec>
Blend blend_of(bool takes_max, bool adjacent) {
  if (adjacent) return takes_max ? blend_adjacent<Codec, true> : blend_adjacent<Codec, false>;
  return takes_max ? blend_spaced<Codec, true> : blend_spaced<Codec, false>;
}

Blend blend_for(Type type, bool takes_max, bool adjacent) {
  if (type == bf16) return blend_of<Bf16Codec>(takes_max, adjacent);
  if (type == f16) return blend_of<F16Codec>(takes_max, adjacent);
  return blend_of<F32Codec>(takes_max, adjacent);
}

void scatter(Stencils stencils, ConstBlock dy, std::int64_t channels, float* image) {
  const float* from = dy.data;
  for (const Stencil& stencil : stencils) {
    for_each_vector(channels, [&](std::int64_t at, auto part) KEIRIN_VECTOR_LAMBDA {
      Vector share = part.load(from + at);
      if (stencil.divisor != 1) share /= splat(stencil.divisor);
      for (const Tap& row : stencil.rows) {
        for (const Tap& column : stencil.columns) {
          float* const sum = image + row.offset + column.offset + at;
          part.store(hn::MulAdd(splat(row.weight * column.weight), share, part.load(sum)), sum);
        }
      }
    });
    from += dy.pitch;
  }
}

void add_dots(ConstBlock a, ConstBlock b, std::int64_t rows, std::int64_t columns, Block sums) {
  for (std::int64_t row = 0; row < rows; ++row) {
    Vector sum = splat(0);
    for_each_vector(columns, [&](std::int64_t at, auto part) KEIRIN_VECTOR_LAMBDA {
      sum = hn::MulAdd(part.load(a.row(row) + at), part.load(b.row(row) + at), sum);
    });
    *sums.row(row) += hn::ReduceSum(floats, sum);
  }
}

}  // namespace
}  // namespace keirin::engines::sampling::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines::sampling {

Blend blend_kernel(Type type, bool takes_max, bool adjacent, InstructionSet set) {
  return KEIRIN_DISPATCH(set, blend_for)(type, takes_max, adjacent);
}

GradientKernels gradient_kernels(InstructionSet set) {
  return {KEIRIN_DISPATCH(set, scatter), KEIRIN_DISPATCH(set, add_dots)};
}

}  // namespace keirin::engines::sampling
#endif
