// Softmax, the norms and plain reductions. Each gathers sets of elements into a few numbers.
#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
namespace {

/// A tensor cut into equal boxes, `counts` of them along each axis.
struct Sets {
  Dims whole;
  Dims counts;

  Box operator[](const Dims& set) const {
    Box box{set, set};
    for (int axis = 0; axis < whole.size(); ++axis) {
      const std::int64_t size = whole[axis] / counts[axis];
      box.begin[axis] = set[axis] * size;
      box.end[axis] = box.begin[axis] + size;
    }
    return box;
  }

  /// The set that holds an element.
  Dims of(Dims index) const {
    for (int axis = 0; axis < whole.size(); ++axis) {
      if (counts[axis] == whole[axis]) continue;
      index[axis] = counts[axis] == 1 ? 0 : index[axis] / (whole[axis] / counts[axis]);
    }
    return index;
  }

  Sum sum(const Dims& set, const auto& term) const {
    Sum sum;
    (*this)[set].for_each([&](const Dims& index) { sum.add(term(index)); });
    return sum;
  }

  template <class T>
  T fold(const Dims& set, T value, const auto& combine) const {
    (*this)[set].for_each([&](const Dims& index) { value = combine(value, index); });
    return value;
  }

  double maximum(const Dims& set, const Stored& x) const {
    return fold(set, -infinity,
                [&](double most, const Dims& index) { return greater(most, x(index)); });
  }
};

Sets sets_along(const Dims& dims, const Dims& axes, std::int64_t groups = 1) {
  Sets sets{dims, dims};
  for (const std::int64_t axis : axes) sets.counts[axis] = axis == 1 ? groups : 1;
  return sets;
}

struct SoftmaxRow {
  Expected maximum;
  Expected normaliser;  ///< The sum of the exponentials, or for the log form its logarithm.
};

struct Statistics {
  Expected mean;
  Expected variance;
  Expected inverse_deviation;
};

Statistics statistics_from(const Expected& mean, const Expected& variance, double epsilon) {
  const auto inverse_root = [&](double value) { return 1 / std::sqrt(value + epsilon); };
  const double inverse = inverse_root(variance.value);
  const double highest = inverse_root(std::max(variance.value - variance.tolerance, 0.0));
  return {mean, variance, rounded(inverse, std::abs(highest - inverse), approximation_error)};
}

/// Each set's statistics: the problem's inputs if `given`, and otherwise x's own.
Memo<Statistics> statistics_of(const Norm& norm, const Inputs& inputs, const Sets& sets,
                               bool given) {
  if (given) {
    return {sets.counts,
            [norm, mean = inputs(Role::mean), variance = inputs(Role::variance)](const Dims& set) {
              // A kernel may fold the mean into the shift, and round it there.
              return statistics_from(rounded(mean(set)), {variance(set)}, norm.epsilon);
            }};
  }
  return {sets.counts, [norm, sets, x = inputs(Role::x)](const Dims& set) {
            const auto element = [&](const Dims& index) { return Expected{x(index)}; };
            const Expected mean = norm.centred ? sets.sum(set, element).mean() : Expected{};
            const Sum squares = sets.sum(set, [&](const Dims& index) {
              const Expected deviation = element(index) - mean;
              return deviation * deviation;
            });
            return statistics_from(mean, squares.mean(), norm.epsilon);
          }};
}

/// x, less its set's mean and over its set's deviation.
struct Standardized {
  Stored x;
  Sets sets;
  Memo<Statistics> statistics;

  Standardized(const Norm& norm, const Inputs& inputs, bool given)
      : x(inputs(Role::x)),
        sets(sets_along(x.dims(), norm.axes, norm.groups)),
        statistics(statistics_of(norm, inputs, sets, given)) {}

  Expected operator()(const Dims& index) const {
    const Statistics& own = statistics(sets.of(index));
    return (Expected{x(index)} - own.mean) * own.inverse_deviation;
  }
};

/// With the exponent kept apart, only the whole product can overflow or underflow.
struct Product {
  double significand = 1;
  std::int64_t exponent = 0;
  double factors = 0;

  Product times(double factor) const {
    int own = 0;
    int carry = 0;
    const double product = std::frexp(significand * std::frexp(factor, &own), &carry);
    return {product, exponent + own + carry, factors + 1};
  }
  Expected total() const {
    return rounded(std::scalbln(significand, exponent), 0, factors * arithmetic_error);
  }
};

}  // namespace

Element define(const Softmax& softmax, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  const Sets sets = sets_along(x.dims(), {softmax.axis});
  const Memo<SoftmaxRow> rows(sets.counts, [=](const Dims& set) {
    const Expected maximum{sets.maximum(set, x)};
    const auto term = [&](const Dims& index) { return exp(Expected{x(index)} - maximum); };
    const Expected sum = sets.sum(set, term).total();
    if (softmax.form != SoftmaxForm::log) return SoftmaxRow{maximum, sum};
    // A lone maximum's term is 1, and would swallow the others if they are all tiny.
    const auto lesser = [&](const Dims& index) {
      return x(index) < maximum.value ? term(index) : Expected{};
    };
    Expected logarithm = log(sum);
    if (sum.value < 2) logarithm.value = std::log1p(sets.sum(set, lesser).total().value);
    return SoftmaxRow{maximum, logarithm};
  });
  return [=](const Dims& index) {
    const auto& [maximum, normaliser] = rows(index);
    if (softmax.form == SoftmaxForm::inf_as_zero && maximum.value == -infinity) return Expected{};
    const Expected shifted = Expected{x(index)} - maximum;
    return softmax.form == SoftmaxForm::log ? shifted - normaliser : exp(shifted) / normaliser;
  };
}

Element define(const SoftmaxGradient& gradient, const Inputs& inputs, Role /*output*/) {
  const Stored y = inputs(Role::y);
  const Stored dy = inputs(Role::dy);
  const bool is_log = gradient.forward.form == SoftmaxForm::log;
  const Sets sets = sets_along(y.dims(), {gradient.forward.axis});
  const Memo<Expected> sums(sets.counts, [=](const Dims& set) {
    const auto term = [&](const Dims& index) {
      return Expected{dy(index) * (is_log ? 1 : y(index))};
    };
    return sets.sum(set, term).total();
  });
  return [=](const Dims& index) {
    const Expected own = rounded(dy(index));
    if (is_log) return own - exp({y(index)}) * sums(index);
    return Expected{y(index)} * (own - sums(index));
  };
}

Element define(const Norm& norm, const Inputs& inputs, Role output) {
  const Standardized standardized(norm, inputs, norm.given_statistics);
  const Memo<Statistics>& statistics = standardized.statistics;
  if (output == Role::mean) return [=](const Dims& set) { return statistics(set).mean; };
  if (output == Role::variance) return [=](const Dims& set) { return statistics(set).variance; };
  return [=, scale = inputs(Role::scale, 1), shift = inputs(Role::shift)](const Dims& index) {
    return standardized(index) * Expected{scale(index)} + rounded(shift(index));
  };
}

Element define(const NormGradient& gradient, const Inputs& inputs, Role output) {
  const Norm& norm = gradient.forward;
  const Standardized standardized(norm, inputs, true);
  const Stored dy = inputs(Role::dy);
  if (output != Role::result) {
    return [=, sets = Sets{dy.dims(), gradient.parameter_dims}](const Dims& set) {
      const auto term = [&](const Dims& index) {
        const Expected own{dy(index)};
        return output == Role::dscale ? own * standardized(index) : own;
      };
      return sets.sum(set, term).total();
    };
  }
  const auto scaled = [dy, scale = inputs(Role::scale, 1)](const Dims& index) {
    return rounded(dy(index) * scale(index));
  };
  // What flows back through the mean, and through the variance.
  const Memo<std::array<Expected, 2>> paths(standardized.sets.counts, [=](const Dims& set) {
    const auto product = [&](const Dims& index) { return scaled(index) * standardized(index); };
    return std::array{norm.centred ? standardized.sets.sum(set, scaled).mean() : Expected{},
                      standardized.sets.sum(set, product).mean()};
  });
  return [=](const Dims& index) {
    const Dims set = standardized.sets.of(index);
    Expected dx = scaled(index);
    if (!norm.given_statistics) dx = dx - paths(set)[0] - standardized(index) * paths(set)[1];
    return dx * standardized.statistics(set).inverse_deviation;
  };
}

Element define(const Reduce& reduce, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  return [=, sets = sets_along(x.dims(), reduce.axes)](const Dims& set) -> Expected {
    const auto element = [&](const Dims& index) { return Expected{x(index)}; };
    const auto times = [&](const Product& a, const Dims& index) { return a.times(x(index)); };
    const auto least = [&](double a, const Dims& index) { return lesser(a, x(index)); };
    const auto power = [&](const Dims& index) {
      const double value = std::pow(std::abs(x(index)), reduce.power);
      // As exp(power * log |x|), whose error grows with the exponent.
      return rounded(value, 0, approximation_error * (1 + std::abs(std::log(value + underflow))));
    };
    switch (reduce.mode) {
      case ReduceMode::sum:
        return sets.sum(set, element).total();
      case ReduceMode::mean:
        return sets.sum(set, element).mean();
      case ReduceMode::product:
        return sets.fold(set, Product{}, times).total();
      case ReduceMode::min:
        return {sets.fold(set, infinity, least)};
      case ReduceMode::max:
        return {sets.maximum(set, x)};
      case ReduceMode::power_sum:
        break;
    }
    return sets.sum(set, power).total();
  };
}

}  // namespace keirin::engines::definitions
