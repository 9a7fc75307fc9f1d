// Reductions: a sweep of one stage, whose totals go through the epilogue.
#include <cmath>

#include "engines/cpu/sweep/sweep.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/reduce/reduce.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/math-inl.h"
#include "engines/cpu/sweep/lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

template <class How, class Term>
HWY_INLINE void fold_terms(const TileShape& tile, ConstBlock x, const Term& term) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    line.fold(How(), [&](auto at) KEIRIN_VECTOR_LAMBDA { return term(at.load(x)); });
  });
}

/// Products with their exponents kept apart, so that no order of multiplying leaves the range.
template <class Tag>
struct Products {
  hn::Vec<Tag> significands;
  hn::Vec<Tag> exponents;

  static HWY_INLINE Products empty() { return {hn::Set(Tag(), 1), hn::Zero(Tag())}; }

  /// A zero, an infinity or a NaN stays as it is, whatever its exponent becomes.
  HWY_INLINE void multiply(hn::Vec<Tag> factors) {
    const Tag tag;
    const auto exponent_mask = hn::Set(tag, HUGE_VAL);
    const auto product = significands * factors;
    const auto power = hn::And(product, exponent_mask);
    const auto biased = hn::ShiftRight<52>(hn::BitCast(hn::RebindToSigned<Tag>(), power));
    exponents += hn::ConvertTo(tag, biased) - hn::Set(tag, 1023);
    significands = hn::IfThenElse(hn::And(power > hn::Zero(tag), power < exponent_mask),
                                  hn::Or(hn::Xor(product, power), hn::Set(tag, 1)), product);
  }

  HWY_INLINE void hand_in(const LineState& state, std::int64_t line) {
    const Tag tag;
    multiply(hn::LoadU(tag, state.totals[0] + line));
    hn::StoreU(significands, tag, state.totals[0] + line);
    fold_into<Sum>(state.totals[1] + line, exponents);
  }
};

HWY_INLINE void multiply_lines(const TileShape& tile, ConstBlock x) {
  using Doubles = hn::Repartition<double, decltype(floats)>;
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    auto lower = Products<Doubles>::empty();
    auto upper = lower;
    line.each([&](auto at) KEIRIN_VECTOR_LAMBDA {
      const Vector factors = at.part.pad(at.load(x), splat(1));
      lower.multiply(hn::PromoteLowerTo(Doubles(), factors));
      upper.multiply(hn::PromoteUpperTo(Doubles(), factors));
    });
    if constexpr (std::is_same_v<decltype(line), RowLine>) {
      Products<hn::CappedTag<double, 1>> whole = {
          fold_lanes<Folding<Fold::product>>(Doubles(), lower.significands * upper.significands),
          fold_lanes<Sum>(Doubles(), lower.exponents + upper.exponents)};
      whole.hand_in(line.state, line.row);
    } else {
      lower.hand_in(line.state, line.column);
      upper.hand_in(line.state, line.column + lanes / 2);
    }
  });
}

/// Out of line, since it is long and a fold has many copies of its term.
HWY_NOINLINE Vector any_power(Vector x, float power) { return math::pow(hn::Abs(x), power); }

void reduce_tile(const TileShape& tile, ConstBlock x, ReduceMode mode, float power) {
  const auto itself = [](Vector v) KEIRIN_VECTOR_LAMBDA { return v; };
  if (mode == ReduceMode::product) return multiply_lines(tile, x);
  if (mode == ReduceMode::min) return fold_terms<Folding<Fold::min>>(tile, x, itself);
  if (mode == ReduceMode::max) return fold_terms<Folding<Fold::max>>(tile, x, itself);
  if (mode != ReduceMode::power_sum) return fold_terms<Sum>(tile, x, itself);
  fold_terms<Sum>(tile, x, [power](Vector v) KEIRIN_VECTOR_LAMBDA {
    return power == 2 ? v * v : power == 1 ? hn::Abs(v) : any_power(v, power);
  });
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {
namespace {

Fold fold_of(ReduceMode mode) {
  if (mode == ReduceMode::product) return Fold::product;
  if (mode == ReduceMode::min) return Fold::min;
  return mode == ReduceMode::max ? Fold::max : Fold::sum;
}

class ReduceSweep final : public Sweep {
 public:
  ReduceSweep(const Problem& problem, InstructionSet set)
      : Sweep(problem[Role::x], problem.as<Reduce>().axes),
        reduce_(problem.as<Reduce>()),
        fold_(fold_of(reduce_.mode)),
        x_(problem, Role::x, axes(), set),
        epilogue_(problem, line_axes(), set),
        reduce_tile_(KEIRIN_DISPATCH(set, reduce_tile)) {}

 private:
  std::span<const Fold> stages() const override { return {&fold_, 1}; }

  void visit(int /*stage*/, Tile& tile) const override {
    reduce_tile_(tile, tile.view(x_, 0), reduce_.mode, static_cast<float>(reduce_.power));
  }

  void conclude(const Arguments& arguments, int /*stage*/, const Band& band) const override {
    const double factor = reduce_.mode == ReduceMode::mean ? 1.0 / length() : 1;
    float* results = band.state.values[0];
    for (std::int64_t line = 0; line < band.lines.size(); ++line) {
      double total = band.state.totals[0][line] * factor;
      if (fold_ == Fold::product)
        total = std::scalbln(total, std::lround(band.state.totals[1][line]));
      results[line] = static_cast<float>(total);
    }
    epilogue_.finish(arguments, band.rect(), {results, band.lines.size()});
  }

  Reduce reduce_;
  Fold fold_;
  SlotGrid x_;
  Epilogue epilogue_;
  void (*reduce_tile_)(const TileShape&, ConstBlock, ReduceMode, float);
};

}  // namespace

Engine cpu_reduce() {
  return sweep_engine<ReduceSweep>("cpu.reduce", OpKind::reduce, {Role::x, Role::extra});
}

}  // namespace keirin::engines
#endif
