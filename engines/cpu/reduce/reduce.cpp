// Reductions: a sweep of one stage, whose totals go through the epilogue.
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

/// Out of line, since it is long and a fold has many copies of its term.
HWY_NOINLINE Vector any_power(Vector x, float power) { return math::pow(hn::Abs(x), power); }

void reduce_tile(const TileShape& tile, ConstBlock x, ReduceMode mode, float power) {
  const auto itself = [](Vector v) KEIRIN_VECTOR_LAMBDA { return v; };
  if (mode == ReduceMode::product) return fold_terms<Folding<Fold::product>>(tile, x, itself);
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
      results[line] = static_cast<float>(band.state.totals[0][line] * factor);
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
