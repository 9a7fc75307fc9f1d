// Running sums and products, ranges, padding and the Fourier transform.
#include <numbers>

#include "engines/reference/definitions.hpp"
#include "engines/reference/formula.hpp"

namespace keirin::engines::definitions {
namespace {

/// The sum or the product of the elements that it has been given.
class Total {
 public:
  Total(ReduceMode mode, Type type)
      : is_sum_(mode == ReduceMode::sum), type_(type), whole_(is_sum_ ? 0 : 1) {}

  void take(const Number& element) {
    if (is_integer(type_)) {
      const Function function = is_sum_ ? Function::add : Function::mul;
      whole_ = evaluate_integers(function, s64, whole_, element.bits(), 0);
    } else if (is_sum_) {
      sum_.add(element);
    } else {
      product_ = product_ * element;
    }
  }

  Number value() const {
    return is_integer(type_) ? Number::of_type(type_, whole_)
                             : Number(is_sum_ ? sum_.total() : product_);
  }

 private:
  bool is_sum_;
  Type type_;
  std::int64_t whole_;
  Sum sum_;
  Expected product_ = {1};
};

/// Where a position, which may lie outside an axis of this length, finds its value.
std::int64_t source_of(std::int64_t position, std::int64_t length, PadMode mode) {
  if (mode == PadMode::edge || length == 1)
    return std::clamp<std::int64_t>(position, 0, length - 1);
  const std::int64_t period = mode == PadMode::wrap ? length : 2 * (length - 1);
  const std::int64_t phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

/// The weight of a sample in the real part (0) or the imaginary part (1) of a bin.
double wave(std::int64_t sample, std::int64_t bin, std::int64_t part, std::int64_t length) {
  const auto phase = static_cast<std::int64_t>(__int128_t{sample} * bin % length);
  const double angle = 2 * std::numbers::pi * phase / length;
  return part == 0 ? std::cos(angle) : -std::sin(angle);
}

/// Each of a fast transform's log2(length) stages rounds values that mix the whole row. So the
/// error follows the root of the row's sum of squares, even in a bin whose own terms are 0.
Expected transformed(double value, double squares, std::int64_t length) {
  return rounded(value, arithmetic_error * std::log2(2.0 * length) * std::sqrt(squares));
}

/// Such a bin, the first or the middle one, has no imaginary part.
bool is_own_conjugate(std::int64_t bin, std::int64_t length) { return 2 * bin % length == 0; }

Element forward_transform(const Stored& x, std::int64_t length) {
  return [=](const Dims& index) -> Expected {
    const int axis = index.size() - 2;
    const std::int64_t bin = index[axis];
    if (index.back() == 1 && is_own_conjugate(bin, length)) return {};
    double sum = 0;
    double squares = 0;
    for (std::int64_t sample = 0; sample < length; ++sample) {
      const double value = x(with(index, axis, sample));
      sum += value * wave(sample, bin, index.back(), length);
      squares += value * value;
    }
    return transformed(sum, squares, length);
  };
}

Element inverse_transform(const Stored& x, std::int64_t length) {
  return [=](const Dims& index) {
    const int axis = index.size() - 1;
    Dims at = index;
    at.push_back(0);
    double sum = 0;
    double squares = 0;
    for (std::int64_t bin = 0; bin <= length / 2; ++bin) {
      // Any other bin stands for its conjugate too.
      const int parts = is_own_conjugate(bin, length) ? 1 : 2;
      for (int part = 0; part < parts; ++part) {
        const double value = x(with(with(at, axis, bin), axis + 1, part)) * parts / length;
        sum += value * wave(index[axis], bin, part, length);
        squares += value * value;
      }
    }
    return transformed(sum, squares, length);
  };
}

}  // namespace

Element define(const Scan& scan, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  const Type type = inputs.problem.anchor_type();
  const auto scan_line = [=](const Dims& index) {
    std::vector<Number> line(x.dims()[scan.axis]);
    Total total(scan.mode, type);
    for (std::int64_t step = 0; step < std::ssize(line); ++step) {
      const std::int64_t position = scan.reverse ? std::ssize(line) - 1 - step : step;
      const Number before = total.value();
      total.take(x.number(with(index, scan.axis, position)));
      line[position] = scan.exclusive ? before : total.value();
    }
    return line;
  };
  const Memo<std::vector<Number>> lines(with(x.dims(), scan.axis, 1), scan_line);
  return [lines, axis = scan.axis](const Dims& index) { return lines(index)[index[axis]]; };
}

Element define(const Arange& /*arange*/, const Inputs& inputs, Role /*output*/) {
  const Number start = inputs(Role::start).number({});
  const Number step = inputs(Role::step).number({});
  return [=, type = inputs.problem.anchor_type()](const Dims& index) -> Number {
    if (!is_integer(type)) return start + Expected{static_cast<double>(index[0])} * step;
    const std::int64_t distance = evaluate_integers(Function::mul, s64, index[0], step.bits(), 0);
    return Number::of_type(
        type, wrapped(evaluate_integers(Function::add, s64, start.bits(), distance, 0), type));
  };
}

Element define(const Pad& pad, const Inputs& inputs, Role /*output*/) {
  return [pad, x = inputs(Role::x)](Dims index) {
    for (int axis = 0; axis < index.size(); ++axis) {
      index[axis] = source_of(index[axis] - pad.before[axis], x.dims()[axis], pad.mode);
    }
    return x.number(index);
  };
}

Element define(const RealFft& fft, const Inputs& inputs, Role /*output*/) {
  return (fft.inverse ? inverse_transform : forward_transform)(inputs(Role::x), fft.length);
}

}  // namespace keirin::engines::definitions
