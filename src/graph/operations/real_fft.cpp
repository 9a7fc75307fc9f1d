// The Fourier transform of real rows, and its inverse.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs real_fft_outputs(Call& call) {
  const Builder& builder = call.builder;
  const auto [length, inverse] = call.as<RealFft>();
  const Tensor x = call[Role::x];
  if (length < 1) builder.fail("the length must be positive, got {}", length);
  if (is_integer(x.type())) builder.fail("{} must be floats", builder.describe(x));
  const Shape signal = {length};
  const Shape spectrum = {length / 2 + 1, 2};
  const Shape& row = inverse ? spectrum : signal;
  const int batch_axes = x.rank() - row.size();
  if (batch_axes < 0 || x.shape().from(batch_axes) != row) {
    builder.fail("for a length of {}, {} must end in {}", length, builder.describe(x),
                 to_string(row));
  }
  if (batch_axes + spectrum.size() > max_rank) {
    builder.fail("the spectrum of {} would have more than {} axes", builder.describe(x), max_rank);
  }
  const Shape whole = x.shape();
  Shape dims{std::span(whole).first(batch_axes)};
  for (const Size size : inverse ? signal : spectrum) dims.push_back(size);
  return {{Role::result, widest_float({x.type()}), dims}};
}

/// Each direction is the transpose of the other, but for the weight that the inverse gives a bin:
/// 2 / length, since a bin stands for its conjugate too, or 1 / length if it is its own conjugate.
void differentiate_real_fft(Backward& step) {
  step.give(Role::x, [&] {
    const RealFft forward = step.as<RealFft>();
    const Type type = arithmetic_type(step.y.type());
    const auto bins = [&](std::int64_t count, double weight) {
      return step.builder.add_scalar(type, forward.length / weight, {count, 1});
    };
    const Tensor reciprocals =
        concat({bins(1, 1), bins((forward.length - 1) / 2, 2), bins(1 - forward.length % 2, 1)}, 0);
    if (!forward.inverse) return irfft(step.dy * reciprocals, forward.length);
    return rfft(step.builder.converted(step.dy, type)) / reciprocals;
  });
}

Tensor add_real_fft(Builder& builder, const Tensor& x, const RealFft& operation) {
  const Tensor floats = is_integer(x.type()) ? builder.converted(x, float_type(x.type())) : x;
  return builder.add_operation(operation, {{Role::x, floats}});
}

}  // namespace

const Definition real_fft_definition = {.outputs = real_fft_outputs,
                                        .differentiate = differentiate_real_fft};

}  // namespace detail

using detail::Builder;

Tensor rfft(const Tensor& x) {
  Builder builder("rfft", x);
  return detail::add_real_fft(builder, x, {.length = x.shape()[builder.axis_of(x, -1)].fix()});
}

Tensor irfft(const Tensor& spectrum, std::int64_t length) {
  Builder builder("irfft", spectrum);
  return detail::add_real_fft(builder, spectrum, {.length = length, .inverse = true});
}

}  // namespace keirin
