// With a stride of 1, the points are 0, pairs of opposites, and infinity, in that order. A pair's
// two results are the sum and the difference of an even and an odd part, which halves the work.
// Every coefficient is derived from the points while compiling. The forms with a stride have their
// matrices written out.
#include "engines/cpu/conv/winograd_passes.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/conv/winograd_passes.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

template <int Points>
struct Nodes {
  static constexpr int pairs = (Points - 2) / 2;

  /// The positive point of a pair. With six points, these give half the error of 1 and 2.
  static constexpr double point(int pair) {
    if (Points == 6) return pair == 0 ? std::numbers::sqrt2 : std::numbers::sqrt2 / 2;
    return std::array{1.0, 2.0, 0.5}[pair];
  }
  static constexpr double power(int pair, int exponent) {
    return exponent == 0 ? 1 : point(pair) * power(pair, exponent - 1);
  }
  /// Of the product of (z - point^2) over all pairs but one, or over all for -1.
  static constexpr double coefficient(int without, int degree) {
    std::array<double, pairs + 1> product{1};
    for (int pair = 0; pair < pairs; ++pair) {
      if (pair == without) continue;
      for (int at = pairs; at >= 0; --at) {
        product[at] = (at > 0 ? product[at - 1] : 0) - product[at] * power(pair, 2);
      }
    }
    return product[degree];
  }
  /// The product of a pair's distances to the other finite points: Lagrange's denominator.
  static constexpr double denominator(int pair) {
    double product = 2 * power(pair, 2);
    for (int other = 0; other < pairs; ++other) {
      if (other != pair) product *= power(pair, 2) - power(other, 2);
    }
    return product;
  }
};

/// The sum over k below Count of Coefficient()(k) * term(k). The last term needs no multiplication
/// if its coefficient is 1.
template <int Count, class Coefficient, class Term>
HWY_INLINE Vector weighted_sum(Coefficient /*coefficient*/, const Term& term) {
  constexpr auto last = static_cast<float>(Coefficient()(Count - 1));
  Vector sum = last == 1 ? term(Count - 1) : splat(last) * term(Count - 1);
  unrolled<Count - 1>([&](auto k) KEIRIN_VECTOR_LAMBDA {
    constexpr auto weight = static_cast<float>(Coefficient()(decltype(k)::value));
    sum = weight == 1 ? sum + term(k) : hn::MulAdd(splat(weight), term(k), sum);
  });
  return sum;
}

template <int Points, int Pair>
struct Polynomial {
  constexpr double operator()(int degree) const { return Nodes<Points>::coefficient(Pair, degree); }
};

template <int Points, int Pair, int Parity>
struct ScaledPowers {
  constexpr double operator()(int k) const {
    return Nodes<Points>::power(Pair, 2 * k + Parity) / Nodes<Points>::denominator(Pair);
  }
};

template <int Points, int Exponent>
struct PowerOfEach {
  constexpr double operator()(int pair) const { return Nodes<Points>::power(pair, Exponent); }
};

template <int Points>
struct Spreading {
  static constexpr int inputs = Points;
  static constexpr int outputs = Points;

  static HWY_INLINE void apply(const Vector* in, Vector* out) {
    constexpr int pairs = Nodes<Points>::pairs;
    const auto from = [in](int first) KEIRIN_VECTOR_LAMBDA {
      return [in, first](int k) KEIRIN_VECTOR_LAMBDA { return in[first + 2 * k]; };
    };
    out[0] = weighted_sum<pairs + 1>(Polynomial<Points, -1>(), from(0));
    out[Points - 1] = weighted_sum<pairs + 1>(Polynomial<Points, -1>(), from(1));
    unrolled<pairs>([&](auto pair) KEIRIN_VECTOR_LAMBDA {
      const Polynomial<Points, decltype(pair)::value> others;
      const Vector even = weighted_sum<pairs>(others, from(2));
      const Vector odd = weighted_sum<pairs>(others, from(1));
      constexpr auto point = static_cast<float>(Nodes<Points>::point(decltype(pair)::value));
      out[1 + 2 * pair] = hn::MulAdd(splat(point), odd, even);
      out[2 + 2 * pair] = hn::NegMulAdd(splat(point), odd, even);
    });
  }
};

template <int Points, int Count>
struct Evaluation {
  static constexpr int inputs = Count;
  static constexpr int outputs = Points;

  static HWY_INLINE void apply(const Vector* in, Vector* out) {
    constexpr auto at_zero = static_cast<float>(1 / Nodes<Points>::coefficient(-1, 0));
    out[0] = in[0] * splat(at_zero);
    out[Points - 1] = in[Count - 1];
    unrolled<Nodes<Points>::pairs>([&](auto pair) KEIRIN_VECTOR_LAMBDA {
      const Vector even =
          weighted_sum<(Count + 1) / 2>(ScaledPowers<Points, decltype(pair)::value, 0>(),
                                        [&](int k) KEIRIN_VECTOR_LAMBDA { return in[2 * k]; });
      const Vector odd =
          weighted_sum<Count / 2>(ScaledPowers<Points, decltype(pair)::value, 1>(),
                                  [&](int k) KEIRIN_VECTOR_LAMBDA { return in[2 * k + 1]; });
      out[1 + 2 * pair] = even + odd;
      out[2 + 2 * pair] = even - odd;
    });
  }
};

template <int Points, int Count>
struct Interpolation {
  static constexpr int inputs = Points;
  static constexpr int outputs = Count;

  static HWY_INLINE void apply(const Vector* in, Vector* out) {
    unrolled<Count>([&](auto k) KEIRIN_VECTOR_LAMBDA {
      out[k] = weighted_sum<Nodes<Points>::pairs>(
          PowerOfEach<Points, decltype(k)::value>(), [&](int pair) KEIRIN_VECTOR_LAMBDA {
            const Vector* both = in + 1 + 2 * pair;
            return k % 2 == 0 ? both[0] + both[1] : both[0] - both[1];
          });
    });
    out[0] += in[0];
    out[Count - 1] += in[Points - 1];
  }
};

/// F(Outputs, 2) in Outputs + 1 points, as three matrices.
template <int Outputs>
struct TwoTaps;

template <>
struct TwoTaps<2> {
  static constexpr double spread[3][3] = {{1, -1, 0}, {0, 1, 0}, {0, -1, 1}};
  static constexpr double evaluate[3][2] = {{1, 0}, {1, 1}, {0, 1}};
  static constexpr double interpolate[2][3] = {{1, 1, 0}, {0, 1, 1}};
};

/// At 0, 1, -1, 1/2 and infinity.
template <>
struct TwoTaps<4> {
  static constexpr double spread[5][5] = {{0.5, -1, -0.5, 1, 0},
                                          {0, -0.5, 0.5, 1, 0},
                                          {0, 0.5, -1.5, 1, 0},
                                          {0, -1, 0, 1, 0},
                                          {0, 0.5, -1, -0.5, 1}};
  static constexpr double evaluate[5][2] = {
      {2, 0}, {1, 1}, {-1.0 / 3, 1.0 / 3}, {-8.0 / 3, -4.0 / 3}, {0, 1}};
  static constexpr double interpolate[4][5] = {
      {1, 1, 1, 1, 0}, {0, 1, -1, 0.5, 0}, {0, 1, 1, 0.25, 0}, {0, 1, -1, 0.125, 1}};
};

/// Multiplies every `step`th input by a matrix, without touching those whose coefficient is 0.
template <const auto& Matrix>
HWY_INLINE void multiply_by(const Vector* in, int step, Vector* out) {
  unrolled<std::size(Matrix)>([&](auto row) KEIRIN_VECTOR_LAMBDA {
    bool is_first = true;
    unrolled<std::size(Matrix[0])>([&](auto column) KEIRIN_VECTOR_LAMBDA {
      constexpr auto weight =
          static_cast<float>(Matrix[decltype(row)::value][decltype(column)::value]);
      if (weight == 0) return;
      const Vector term = in[column * step];
      if (std::exchange(is_first, false)) {
        out[row] = weight == 1 ? term : splat(weight) * term;
      } else {
        out[row] = weight == 1 ? out[row] + term : hn::MulAdd(splat(weight), term, out[row]);
      }
    });
  });
}

/// Three taps with a stride of 2. The outer two meet only the even inputs, which is F(Outputs, 2),
/// and the middle one only the odd inputs, each of which is a further point as it is.
template <int Outputs>
struct Strided {
  static constexpr int even = Outputs + 1;
  static constexpr int points = even + Outputs;

  struct Spreading {
    static constexpr int inputs = points;
    static constexpr int outputs = points;

    static HWY_INLINE void apply(const Vector* in, Vector* out) {
      multiply_by<TwoTaps<Outputs>::spread>(in, 2, out);
      KEIRIN_UNROLL
      for (int k = 0; k < Outputs; ++k) out[even + k] = in[2 * k + 1];
    }
  };
  struct Evaluation {
    static constexpr int inputs = 3;
    static constexpr int outputs = points;

    static HWY_INLINE void apply(const Vector* in, Vector* out) {
      multiply_by<TwoTaps<Outputs>::evaluate>(in, 2, out);
      KEIRIN_UNROLL
      for (int k = 0; k < Outputs; ++k) out[even + k] = in[1];
    }
  };
  struct Interpolation {
    static constexpr int inputs = points;
    static constexpr int outputs = Outputs;

    static HWY_INLINE void apply(const Vector* in, Vector* out) {
      multiply_by<TwoTaps<Outputs>::interpolate>(in, 1, out);
      KEIRIN_UNROLL
      for (int k = 0; k < Outputs; ++k) out[k] += in[even + k];
    }
  };
};

/// As Spreading<4>, with two s16 in the place of each float.
struct IntegerSpreading {
  static constexpr int inputs = 4;
  static constexpr int outputs = 4;

  static HWY_INLINE void apply(const Vector* in, Vector* out) {
    const auto input = [in](int at) KEIRIN_VECTOR_LAMBDA {
      return hn::BitCast(hn::ScalableTag<std::int16_t>(), in[at]);
    };
    out[0] = hn::BitCast(floats, input(2) - input(0));
    out[1] = hn::BitCast(floats, input(2) + input(1));
    out[2] = hn::BitCast(floats, input(2) - input(1));
    out[3] = hn::BitCast(floats, input(3) - input(1));
  }
};

template <bool SecondPass>
struct IntegerInterpolation {
  static constexpr int inputs = 4;
  static constexpr int outputs = 2;

  static HWY_INLINE void apply(const Vector* in, Vector* out) {
    static_assert(integer_weight_factor == 1 << 2);
    const auto sum = [in](int point) KEIRIN_VECTOR_LAMBDA { return hn::BitCast(ints, in[point]); };
    const auto finish = [](IntVector total) KEIRIN_VECTOR_LAMBDA {
      return SecondPass ? hn::ConvertTo(floats, hn::ShiftRight<2>(total))
                        : hn::BitCast(floats, total);
    };
    out[0] = finish(sum(0) + sum(1) + sum(2));
    out[1] = finish(sum(1) - sum(2) + sum(3));
  }
};

/// For an axis with one tap.
struct Identity {
  static constexpr int inputs = 1;
  static constexpr int outputs = 1;

  static HWY_INLINE void apply(const Vector* in, Vector* out) { out[0] = in[0]; }
};

template <class Matrix>
void transform(const Transform& shared) {
  const Transform pass = shared;  // The stores cannot alias a copy, so it stays in registers.
  for (std::int64_t line = 0; line < pass.lines; ++line) {
    const float* from = pass.in.data + line * pass.in.line;
    float* to = pass.out.data + line * pass.out.line;
    for (const float* end = from + pass.floats; from < end; from += lanes, to += lanes) {
      Vector in[Matrix::inputs];
      Vector out[Matrix::outputs];
      KEIRIN_UNROLL
      for (int at = 0; at < Matrix::inputs; ++at) {
        in[at] = hn::LoadU(floats, from + at * pass.in.point);
      }
      Matrix::apply(in, out);
      KEIRIN_UNROLL
      for (int at = 0; at < Matrix::outputs; ++at) {
        hn::StoreU(out[at], floats, to + at * pass.out.point);
      }
    }
  }
}

struct Entry {
  int points;
  int count;
  WinogradPasses passes;
};

template <int Points, int Count>
constexpr Entry entry = {Points,
                         Count,
                         {transform<Spreading<Points>>, transform<Evaluation<Points, Count>>,
                          transform<Interpolation<Points, Count>>}};

/// Its weights are evaluated from three taps, and the rest is looked up by its outputs.
template <class Form, int Count>
constexpr Entry strided_entry = {
    Form::points,
    Count,
    {transform<typename Form::Spreading>, transform<typename Form::Evaluation>,
     transform<typename Form::Interpolation>}};

constexpr std::array pass_table = {
    Entry{1, 1, {transform<Identity>, transform<Identity>, transform<Identity>}},
    entry<4, 2>,
    entry<4, 3>,
    entry<6, 2>,
    entry<6, 3>,
    entry<6, 4>,
    entry<6, 5>,
    entry<8, 2>,
    entry<8, 4>,
    entry<8, 5>,
    entry<8, 7>,
    strided_entry<Strided<2>, 2>,
    strided_entry<Strided<2>, 3>,
    strided_entry<Strided<4>, 3>,
    strided_entry<Strided<4>, 4>};

constexpr IntegerPasses integer_table = {transform<IntegerSpreading>,
                                         transform<IntegerInterpolation<false>>,
                                         transform<IntegerInterpolation<true>>};

const WinogradPasses& find_passes(int points, int count) {
  return std::find_if(
             pass_table.begin(), pass_table.end(),
             [&](const Entry& entry) { return entry.points == points && entry.count == count; })
      ->passes;
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const IntegerPasses& integer_passes(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, integer_table);
}

const WinogradPasses& winograd_passes(InstructionSet set, int points, int count) {
  return KEIRIN_DISPATCH(set, find_passes)(points, count);
}

}  // namespace keirin::engines
#endif
