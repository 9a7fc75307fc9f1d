// The lines of a Sweep's tile, so that vector code is written once whichever way they lie:
//
//   for_each_line(tile, [&](auto line) {
//     const Vector mean = line.value(0);
//     line.fold(Sum(), [&](auto at) { return at.load(x) - mean; });
//   });
//
// Include it after <hwy/foreach_target.h>.
#if defined(KEIRIN_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_LINES_INL_H
#undef KEIRIN_LINES_INL_H
#else
#define KEIRIN_LINES_INL_H
#endif

#include "engines/cpu/simd/lanes-inl.h"
#include "engines/cpu/sweep/sweep.hpp"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

template <Fold fold>
struct Folding {
  static constexpr float identity = identity_of(fold);

  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    if constexpr (fold == Fold::sum) return a + b;
    if constexpr (fold == Fold::product) return a * b;
    if constexpr (fold == Fold::min) return minimum(a, b);
    if constexpr (fold == Fold::max) return maximum(a, b);
  }
};
using Sum = Folding<Fold::sum>;

/// One vector of a tile.
template <class Lanes>
struct At {
  std::int64_t row;
  std::int64_t column;
  Lanes part;

  HWY_INLINE Vector load(ConstBlock block) const { return part.load(block.row(row) + column); }
  HWY_INLINE Vector load(Spread spread) const { return part.load(spread.at(row, column)); }
  HWY_INLINE void store(Vector values, Block block) const {
    part.store(values, block.row(row) + column);
  }
};

/// A line's first total sums the terms, and its second one sums them times their weights. What a
/// fold gets as a plain Vector goes into the first total alone.
struct Weighted {
  Vector term;
  Vector weight;
};

/// Folds terms lane by lane.
template <class How, class Term>
struct Accumulator {
  static constexpr bool paired = std::is_same_v<Term, Weighted>;
  Vector first;
  Vector second;

  static HWY_INLINE Accumulator empty() { return {splat(How::identity), splat(0)}; }

  template <class Lanes>
  HWY_INLINE void take(Vector term, Lanes part) {
    first = How::combine(first, part.pad(term, splat(How::identity)));
  }
  template <class Lanes>
  HWY_INLINE void take(Weighted weighted, Lanes part) {
    take(weighted.term, part);
    second =
        hn::MulAdd(part.pad(weighted.term, splat(0)), part.pad(weighted.weight, splat(0)), second);
  }
  HWY_INLINE void merge(const Accumulator& other) {
    first = How::combine(first, other.first);
    second += other.second;
  }
};

template <class How, class Body>
using AccumulatorFor = Accumulator<How, std::invoke_result_t<Body, At<Whole>>>;

template <class How, class Tag>
HWY_INLINE auto fold_lanes(Tag /*tag*/, hn::Vec<Tag> values) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return values;
  } else {
    const hn::Half<Tag> half;
    return fold_lanes<How>(half,
                           How::combine(hn::LowerHalf(half, values), hn::UpperHalf(half, values)));
  }
}

template <class How, class Doubles>
HWY_INLINE void fold_into(double* totals, Doubles values) {
  const hn::DFromV<Doubles> tag;
  hn::StoreU(How::combine(hn::LoadU(tag, totals), values), tag, totals);
}

/// A line that is a row.
struct RowLine {
  const LineState& state;
  std::int64_t row;
  std::int64_t columns;

  HWY_INLINE Vector value(int index) const { return splat(state.values[index][row]); }

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for_each_vector(columns, [&](std::int64_t column, auto part) KEIRIN_VECTOR_LAMBDA {
      body(At<decltype(part)>{row, column, part});
    });
  }

  /// Four accumulators hide the latency of an addition.
  template <class How, class Body>
  HWY_INLINE void fold(How /*how*/, const Body& body) const {
    auto a = AccumulatorFor<How, Body>::empty();
    auto b = a;
    auto c = a;
    auto d = a;
    std::int64_t column = 0;
    for (; column + 4 * lanes <= columns; column += 4 * lanes) {
      a.take(body(At<Whole>{row, column, {}}), Whole());
      b.take(body(At<Whole>{row, column + lanes, {}}), Whole());
      c.take(body(At<Whole>{row, column + 2 * lanes, {}}), Whole());
      d.take(body(At<Whole>{row, column + 3 * lanes, {}}), Whole());
    }
    a.merge(b);
    c.merge(d);
    a.merge(c);
    for (; column + lanes <= columns; column += lanes) {
      a.take(body(At<Whole>{row, column, {}}), Whole());
    }
    if (const Part part = {columns % lanes}; part.count > 0) {
      a.take(body(At<Part>{row, column, part}), part);
    }
    hand_in<How>(a.first, state.totals[0]);
    if (a.paired) hand_in<How>(a.second, state.totals[1]);
  }

  template <class How>
  HWY_INLINE void hand_in(Vector values, double* totals) const {
    const hn::CappedTag<double, 1> one;
    fold_into<How>(totals + row, hn::PromoteTo(one, fold_lanes<How>(floats, values)));
  }
};

/// Some rows of a vector's worth of lines that are columns.
template <class Lanes>
struct ColumnLines {
  const LineState& state;
  Range rows;
  std::int64_t column;
  Lanes part;

  HWY_INLINE Vector value(int index) const { return part.load(state.values[index] + column); }

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
#pragma GCC unroll 2
    for (std::int64_t row = rows.begin; row < rows.end; ++row) body(At<Lanes>{row, column, part});
  }

  template <class How, class Body>
  HWY_INLINE void fold(How /*how*/, const Body& body) const {
    auto a = AccumulatorFor<How, Body>::empty();
    each([&](auto at) KEIRIN_VECTOR_LAMBDA { a.take(body(at), Whole()); });
    hand_in<How>(a.first, state.totals[0]);
    if (a.paired) hand_in<How>(a.second, state.totals[1]);
  }

  template <class How>
  HWY_INLINE void hand_in(Vector values, double* totals) const {
    const hn::Repartition<double, decltype(floats)> doubles;
    values = part.pad(values, splat(How::identity));
    fold_into<How>(totals + column, hn::PromoteLowerTo(doubles, values));
    fold_into<How>(totals + column + lanes / 2, hn::PromoteUpperTo(doubles, values));
  }
};

/// `body` may get a line in several pieces.
template <class Body>
HWY_INLINE void for_each_line(const TileShape& tile, const Body& body) {
  const LineState state = tile.state;
  const Rect rect = tile.rect;
  if (!tile.across) {
    for (std::int64_t row = 0; row < rect.rows; ++row) body(RowLine{state, row, rect.columns});
    return;
  }
  // So many rows at a time are few enough for the ways of L1 and the streams of the prefetcher.
  constexpr std::int64_t height = 8;
  for (Range rows; rows.end < rect.rows;) {
    rows = {rows.end, rect.rows - rows.end < 2 * height ? rect.rows : rows.end + height};
    for_each_vector(rect.columns, [&](std::int64_t column, auto part) KEIRIN_VECTOR_LAMBDA {
      body(ColumnLines<decltype(part)>{state, rows, column, part});
    });
  }
}

/// A vector's worth of a band's lines. The last may reach into the room after the arrays.
struct BandLines {
  const LineState& state;
  std::int64_t first;

  /// A reciprocal in double is as good as a division: it leaves a mean that f32 can hold exact.
  HWY_INLINE Vector total(int kind, double factor = 1) const {
    const hn::Repartition<double, decltype(floats)> doubles;
    const auto half = [&](const double* totals) KEIRIN_VECTOR_LAMBDA {
      return hn::DemoteTo(hn::Half<decltype(floats)>(),
                          hn::LoadU(doubles, totals) * hn::Set(doubles, factor));
    };
    const double* totals = state.totals[kind] + first;
    return hn::Combine(floats, half(totals + lanes / 2), half(totals));
  }
  HWY_INLINE Vector value(int index) const { return Whole().load(state.values[index] + first); }
  HWY_INLINE void set(int index, Vector values) const {
    Whole().store(values, state.values[index] + first);
  }
};

template <class Body>
HWY_INLINE void for_all_lines(const Band& band, const Body& body) {
  const LineState state = band.state;
  for (std::int64_t first = 0; first < band.lines.size(); first += lanes) {
    body(BandLines{state, first});
  }
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
