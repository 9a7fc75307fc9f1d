// Random numbers. Philox4x32-10 turns a counter into four words and keeps no state, so each lane
// takes a counter of its own, and any thread can make any tile. Box and Muller's transform turns
// two uniform numbers into two normal ones.
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/sequences/random_numbers.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/trigonometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<std::uint32_t> words;
using Word = hn::Vec<decltype(words)>;

HWY_INLINE Word low_half(std::uint64_t bits) {
  return hn::Set(words, static_cast<std::uint32_t>(bits));
}

HWY_INLINE Vector uniform_from(Word word) {
  return hn::ConvertTo(floats, hn::BitCast(ints, hn::ShiftRight<8>(word))) * splat(0x1p-24F);
}

HWY_INLINE void make_normal(Vector& first, Vector& second) {
  const Vector radius = hn::Sqrt(splat(-2) * math::log(splat(1) - first));
  const math::Circle circle = math::sine_and_cosine(second * splat(2 * math::pi));
  first = radius * circle.cosine;
  second = radius * circle.sine;
}

/// Both ends of the range are multiples of four vectors, so a vector's counters share a high half.
void draw(std::uint64_t key, std::uint64_t stream, Distribution distribution, Range range,
          float* tile) {
  const Word first_factor = low_half(0xD2511F53);
  const Word second_factor = low_half(0xCD9E8D57);
  for (std::int64_t position = range.begin; position < range.end; position += 4 * lanes) {
    const std::uint64_t counter = position / 4;
    Word a = low_half(counter) + hn::Iota(words, 0);
    Word b = low_half(counter >> 32);
    Word c = low_half(stream);
    Word d = low_half(stream >> 32);
    for (std::uint64_t round = 0; round < 10; ++round) {
      const Word next_a = hn::MulHigh(c, second_factor) ^ b ^ low_half(key + round * 0x9E3779B9);
      const Word next_c =
          hn::MulHigh(a, first_factor) ^ d ^ low_half((key >> 32) + round * 0xBB67AE85);
      b = c * second_factor;
      d = a * first_factor;
      a = next_a;
      c = next_c;
    }
    Vector numbers[] = {uniform_from(a), uniform_from(b), uniform_from(c), uniform_from(d)};
    if (distribution == Distribution::normal) {
      make_normal(numbers[0], numbers[1]);
      make_normal(numbers[2], numbers[3]);
    }
    hn::StoreInterleaved4(numbers[0], numbers[1], numbers[2], numbers[3], floats,
                          tile + (position - range.begin));
  }
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {
namespace {

/// Whole groups of four vectors at any width, in a small part of L1.
constexpr std::int64_t tile_elements = 16 * 4 * max_lanes;
constexpr double cycles_per_element = 2;

Kernel build_random_numbers(const Request& request, const Config& /*config*/) {
  const InstructionSet set = instruction_set_of(request.device);
  return {[numbers = request.problem.as<RandomNumbers>(),
           seed_stride = request.problem[Role::seed].strides[0], fill = KEIRIN_DISPATCH(set, draw),
           epilogue = Epilogue(request.problem, {.rows = {}, .columns = {0}}, set)](
              const Context& context) {
    const auto* const seed = context.arguments.get<const std::uint64_t>(Role::seed);
    const double cycles = cycles_per_element * numbers.count;
    for_each_part(context, numbers.count, tile_elements, cycles, [&](Range part, int /*worker*/) {
      alignas(cache_line) float tile[tile_elements];
      for (std::int64_t first = part.begin; first < part.end; first += tile_elements) {
        const std::int64_t count = std::min(tile_elements, part.end - first);
        fill(seed[0], seed[seed_stride], numbers.distribution,
             {first, first + round_up(count, 4 * max_lanes)}, tile);
        epilogue.finish(context.arguments, {0, 1, first, count}, {tile});
      }
    });
  }};
}

}  // namespace

Engine cpu_random_numbers() {
  return {.name = "cpu.random_numbers",
          .ops = {OpKind::random_numbers},
          .in_place = {Role::extra},
          .typed_steps = true,
          .priority = {{.priority = 50}},
          .build = build_random_numbers};
}

}  // namespace keirin::engines
#endif
