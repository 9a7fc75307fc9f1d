// Local response normalisation and its gradient.
#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
namespace {

class Neighbourhoods {
 public:
  Neighbourhoods(const LocalNorm& options, const Stored& x)
      : options_(options),
        x_(x),
        first_axis_(options.within_channel ? 2 : 1),
        end_axis_(options.within_channel ? x.dims().size() : 2),
        factor_(options.alpha / std::pow(options.size, end_axis_ - first_axis_)) {}

  /// Of the squares.
  Expected factor() const { return rounded(factor_); }

  /// Over the window of an element or, if `is_mirrored`, over the elements whose windows hold it.
  Expected sum(const Dims& centre, bool is_mirrored,
               const std::function<Expected(const Dims&)>& term) const {
    const std::int64_t before = (options_.size - (is_mirrored ? 0 : 1)) / 2;
    Sum total;
    Dims index = centre;
    const std::function<void(int)> walk = [&](int axis) {
      if (axis == end_axis_) return total.add(term(index));
      const std::int64_t first = centre[axis] - before;
      const std::int64_t end = std::min(x_.dims()[axis], first + options_.size);
      for (index[axis] = std::max<std::int64_t>(0, first); index[axis] < end; ++index[axis])
        walk(axis + 1);
    };
    walk(first_axis_);
    return total.total();
  }

  Expected base(const Dims& centre) const {
    const auto square = [&](const Dims& index) { return rounded(x_(index)) * rounded(x_(index)); };
    return rounded(options_.bias) + factor() * sum(centre, /*is_mirrored=*/false, square);
  }

 private:
  LocalNorm options_;
  Stored x_;
  int first_axis_;
  int end_axis_;
  double factor_;
};

/// A kernel has the exponent as a float, and may go through the logarithm.
Expected power(const Expected& base, double exponent) {
  const double value = std::pow(base.value, exponent);
  const double moved = base.tolerance / std::abs(base.value) +
                       arithmetic_error * std::abs(std::log(std::abs(base.value)));
  return rounded(value, value == 0 ? 0 : std::abs(value * exponent) * moved, approximation_error);
}

}  // namespace

Element define(const LocalNorm& options, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  const Neighbourhoods near(options, x);
  return
      [=](const Dims& index) { return rounded(x(index)) * power(near.base(index), -options.beta); };
}

Element define(const LocalNormGradient& gradient, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  const Stored dy = inputs(Role::dy);
  const Neighbourhoods near(gradient.forward, x);
  const double beta = gradient.forward.beta;
  const Memo<Expected> bases(x.dims(), [=](const Dims& index) { return near.base(index); });
  return [=](const Dims& index) {
    const auto direct = [&](const Dims& at) { return rounded(dy(at)) * power(bases(at), -beta); };
    const auto pull = [&](const Dims& at) { return direct(at) * rounded(x(at)) / bases(at); };
    return direct(index) - rounded(2 * beta) * near.factor() * rounded(x(index)) *
                               near.sum(index, /*is_mirrored=*/true, pull);
  };
}

}  // namespace keirin::engines::definitions
