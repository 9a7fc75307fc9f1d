// Matmul, convolution and convolution's gradients: sums of products of two operands.
//
// A convolution relates three coordinates along each spatial axis: the output's, the tap's and the
// input's. It and its two gradients differ only in which of the three the result has. A tap
// outside the input reads a zero, except in the data gradient, where it has no element to go to.
#include "engines/reference/definitions.hpp"
#include "engines/reference/formula.hpp"
#include "engines/reference/taps.hpp"

namespace keirin::engines::definitions {
namespace {

/// Gives a sum of products the tolerance that the problem's types and math mode call for.
class ProductRounding {
 public:
  ProductRounding(const Inputs& inputs, Role second) {
    const Problem& problem = inputs.problem;
    exact_ = is_integer(problem[Role::x].type) && is_integer(problem[second].type) &&
             !problem.has(Role::x_scale) && !problem.has(Role::w_scale) && second == Role::w;
    wraps_ = problem.anchor_type() == s32;
    const MathMode math = problem.numerics.math;
    if (math == MathMode::tf32 || math == MathMode::f16) narrowing_ = epsilon_of(f16);
    if (math == MathMode::bf16 || math == MathMode::any) narrowing_ = epsilon_of(bf16);
    for (const Role role : {Role::x_zero_point, Role::w_zero_point}) {
      exact_ = exact_ && (!problem.has(role) || is_integer(problem[role].type));
    }
  }

  Expected operator()(const Sum& sum) const {
    const Expected total = sum.total();
    if (wraps_) return Number::whole(wrapped(static_cast<std::int64_t>(total.value), s32));
    if (exact_ || !std::isfinite(total.value)) return {total.value};
    return {total.value, total.tolerance + narrowing_ * sum.magnitude()};
  }

 private:
  bool exact_;
  bool wraps_;
  double narrowing_ = 0;
};

/// Puts the coordinates that are `stride` apart next to each other, so that a strided walk along an
/// axis is contiguous.
struct Interleaving {
  std::int64_t stride = 1;
  std::int64_t per_phase = 0;

  std::int64_t operator()(std::int64_t at) const {
    return stride == 1 ? at : at % stride * per_phase + at / stride;
  }
};

/// The input's coordinate for a tap in the padding.
constexpr std::int64_t outside = -1;

/// Consecutive coordinates of the two factors along one axis. Those of `a` may all be `outside`.
struct Run {
  std::int64_t a;
  std::int64_t b;
  std::int64_t length;

  bool leads_to(std::int64_t next_a, std::int64_t next_b) const {
    return next_a == (a == outside ? outside : a + length) && next_b == b + length;
  }
};

struct Coordinates {
  std::int64_t result;
  std::int64_t a;
  std::int64_t b;
};

/// `assign(output, tap, input)` says whose coordinate each of the three is.
SeparableTerms<Run> runs_of(const Window& window, const Dims& input, const Dims& output,
                            const Dims& result, const auto& assign, Interleaving a_width = {}) {
  SeparableTerms<Run> runs{window.size.size()};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    runs.lists[axis].resize(in_space(result, runs.given_axes, 1)[axis]);
    const WindowAxis along = axis_of(window, input, output, axis);
    whole_of({along.outputs, along.taps}).for_each([&](const Dims& pair) {
      const std::int64_t at = along.input_at(pair[0], pair[1]);
      auto [own, a, b] = assign(pair[0], pair[1], 0 <= at && at < along.inputs ? at : outside);
      if (own == outside) return;
      if (axis == spatial_axes - 1 && a != outside) a = a_width(a);
      std::vector<Run>& list = runs.lists[axis][own];
      if (axis != spatial_axes - 1 || list.empty() || !list.back().leads_to(a, b)) {
        list.push_back({a, b, 0});
      }
      ++list.back().length;
    });
  }
  return runs;
}

/// One factor, as planes of [depth, height] rows. A row is [width, summed], where `summed` is the
/// axis besides space that the sum runs over, so that a run's terms are contiguous.
class Factor {
 public:
  /// An operand's `axis` is summed over in parts of `summed` entries, one part for each plane.
  Factor(const Quantized& operand, int given_axes, int axis, std::int64_t summed,
         Interleaving order = {})
      : summed_(summed),
        space_(in_space(operand.dims(), given_axes, 1)),
        planes_(planes_of(operand.dims(), given_axes, axis, summed)),
        rows_({planes_.product(), space_[0], space_[1]},
              [=, planes = planes_, width = space_[2]](const Dims& row) {
                std::vector<double> values((width + order.stride - 1) * summed);
                Dims index = index_at(row[0], planes);
                const std::int64_t first = index[axis] * summed;
                for (std::int64_t term = 0; term < summed; ++term) {
                  index[axis] = first + term;
                  for (std::int64_t w = 0; w < width; ++w) {
                    place(index, given_axes, {row[1], row[2], w});
                    values[order(w) * summed + term] = operand(index);
                  }
                }
                return values;
              }) {}

  /// Planes are numbered in row-major order, with the summed axis counting parts.
  const double* at(std::int64_t plane, std::int64_t d, std::int64_t h, std::int64_t w) const {
    return rows_[(plane * space_[0] + d) * space_[1] + h].data() + w * summed_;
  }

  std::int64_t summed() const { return summed_; }

 private:
  static Dims planes_of(Dims dims, int given_axes, int axis, std::int64_t summed) {
    place(dims, given_axes, {1, 1, 1});
    return with(dims, axis, summed == 0 ? 0 : dims[axis] / summed);
  }

  std::int64_t summed_;
  std::array<std::int64_t, spatial_axes> space_;
  Dims planes_;
  Rows rows_;
};

struct Convolution {
  Factor a;
  Factor b;
  SeparableTerms<Run> runs;
  ProductRounding rounding;

  Expected operator()(const Dims& index, std::int64_t a_plane, std::int64_t b_plane) const {
    if (a.summed() == 0) return {};
    Sum sum;
    runs.for_each(index, [&](const Run& d, const Run& h, const Run& w) {
      const std::span factors(b.at(b_plane, d.b, h.b, w.b), w.length * a.summed());
      if (d.a != outside && h.a != outside && w.a != outside) {
        return sum.add_products(a.at(a_plane, d.a, h.a, w.a), factors.data(), std::ssize(factors));
      }
      for (const double factor : factors) {
        if (!std::isfinite(factor)) sum.add({0 * factor});  // Other products with 0 add nothing.
      }
    });
    return rounding(sum);
  }
};

/// Convolution and its data gradient, which sum over `summed_axis` of w and keep its other one.
Element convolve_with_weights(const Inputs& inputs, SeparableTerms<Run> runs, int summed_axis) {
  const Dims& w = inputs.problem[Role::w].dims;
  const Convolution convolution{
      Factor(inputs.quantized(Role::x), runs.given_axes, 1, w[summed_axis]),
      Factor(inputs.quantized(Role::w), runs.given_axes, summed_axis, w[summed_axis]),
      std::move(runs), ProductRounding(inputs, Role::w)};
  return [=, groups = w[0], per_group = w[3 - summed_axis]](const Dims& index) {
    const std::int64_t group = index[1] / per_group;
    // With the summed axis gone, w's planes are in the order of the result's channels.
    return convolution(index, index[0] * groups + group, index[1]);
  };
}

/// The most that rounding a row to bytes can change its product with a column. A block's step is
/// 1/127 of its largest element, and is never subnormal.
double byte_rounding(std::span<const double> row, std::span<const double> column) {
  double bound = 0;
  for (std::size_t first = 0; first < row.size(); first += byte_block) {
    double largest = 0;
    double weights = 0;
    for (std::size_t at = first; at < std::min(row.size(), first + byte_block); ++at) {
      largest = std::max(largest, std::abs(row[at]));
      weights += std::abs(column[at]);
    }
    bound += std::max(largest / 127, underflow) / 2 * weights;
  }
  return bound;
}

}  // namespace

Element define(const Conv& conv, const Inputs& inputs, Role /*output*/) {
  const Dims& result = inputs.problem[Role::result].dims;
  const auto assign = [](auto output, auto tap, auto input) {
    return Coordinates{output, input, tap};
  };
  return convolve_with_weights(
      inputs, runs_of(conv.window, inputs.problem[Role::x].dims, result, result, assign), 2);
}

Element define(const ConvDataGradient& gradient, const Inputs& inputs, Role /*output*/) {
  const Dims& result = inputs.problem[Role::result].dims;
  const auto assign = [](auto output, auto tap, auto input) {
    return Coordinates{input, output, tap};
  };
  return convolve_with_weights(
      inputs, runs_of(gradient.window, result, inputs.problem[Role::x].dims, result, assign), 1);
}

Element define(const ConvWeightGradient& gradient, const Inputs& inputs, Role /*output*/) {
  const Dims& x = inputs.problem[Role::x].dims;
  const Dims& result = inputs.problem[Role::result].dims;
  const int given_axes = gradient.window.size.size();
  const auto assign = [](auto output, auto tap, auto input) {
    return Coordinates{tap, input, output};
  };
  // The sum walks over x by the stride, and a small batch alone would make its runs short.
  const std::int64_t stride = std::clamp<std::int64_t>(x.back(), 1, gradient.window.stride.back());
  const Interleaving order{stride, (x.back() + stride - 1) / stride};
  const Convolution convolution{
      Factor(inputs.quantized(Role::x), given_axes, 0, x[0], order),
      Factor(inputs.quantized(Role::dy), given_axes, 0, x[0]),
      runs_of(gradient.window, x, inputs.problem[Role::dy].dims, result, assign, order),
      ProductRounding(inputs, Role::dy)};
  return [=](const Dims& index) {
    return convolution(index, index[0] * result[2] + index[2], index[0] * result[1] + index[1]);
  };
}

Element define(const Matmul& /*matmul*/, const Inputs& inputs, Role /*output*/) {
  const int rank = inputs.problem[Role::x].rank();
  return [rows = rows_along(inputs.quantized(Role::x), rank - 1),
          columns = rows_along(inputs.quantized(Role::w), rank - 2),
          rounding = ProductRounding(inputs, Role::w),
          allows_bytes = inputs.problem.allows_byte_activations()](const Dims& index) {
    const std::vector<double>& row = rows(index);
    Sum sum;
    sum.add_products(row.data(), columns(index).data(), std::ssize(row));
    Expected product = rounding(sum);
    if (allows_bytes && std::isfinite(product.value)) {
      product.tolerance += byte_rounding(row, columns(index));
    }
    return product;
  };
}

}  // namespace keirin::engines::definitions
