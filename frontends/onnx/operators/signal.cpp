// Fourier transforms, their windows, and the mel scale. A last axis of 2 holds complex numbers.
#include <cmath>
#include <numbers>

#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

Tensor part(const Tensor& x, int index) {
  return reshape(slice(x, -1, index, index + 1), part_of(x.shape(), 0, x.rank() - 1));
}

Tensor as_part(const Tensor& x) { return reshape(x, joined({x.shape(), {1}})); }
Tensor complex(const Tensor& real, const Tensor& imaginary) {
  return concat({as_part(real), as_part(imaginary)}, -1);
}

Tensor conjugate(const Call& call, const Tensor& x) {
  return x * concat({call.filled(x.type(), 1, {1}), call.filled(x.type(), -1, {1})}, 0);
}

/// Cuts the rows of x [..., length, parts], or pads them with zeros.
Tensor with_length(const Tensor& x, Size length) {
  const Shape none = Shape::filled(x.rank(), 0);
  return pad(x, {none, replaced(none, x.rank() - 2, {length - x.shape()[x.rank() - 2]})});
}

/// The upper half of the spectrum of real rows mirrors the lower.
Tensor whole_spectrum(const Call& call, const Tensor& rows) {
  const Tensor lower = rfft(rows);
  const Size count = (rows.shape().back() - 1) / 2;
  const Tensor mirrored = gather(lower, call.scalar_of(count) - call.positions(count), -2);
  return concat({lower, conjugate(call, mirrored)}, -2);
}

/// Of x [..., length, 1 or 2].
Tensor transform(const Call& call, const Tensor& x, bool is_onesided) {
  const Size parts = x.shape().back();
  if (parts != 1 && parts != 2) fail("the last axis of {} must be 1 or 2", to_string(x.shape()));
  if (parts == 1) return is_onesided ? rfft(part(x, 0)) : whole_spectrum(call, part(x, 0));
  if (is_onesided) fail("a one-sided transform needs a real signal");
  const Tensor a = whole_spectrum(call, part(x, 0));
  const Tensor b = whole_spectrum(call, part(x, 1));
  return complex(part(a, 0) - part(b, 1), part(a, 1) + part(b, 0));
}

Results dft(const Call& call) {
  const int rank = call["x"].rank();
  const int axis = axis_in(call.integer("axis", call.node.opset >= 20 ? -2 : 1), rank);
  if (axis == rank - 1) fail("the last axis holds the parts of a number, and is no signal's");
  Dims order = axes_from(0, rank);
  std::swap(order[axis], order[rank - 2]);
  const Tensor x = transpose(widened(call["x"]), order);
  const Size given = x.shape()[rank - 2];
  const bool is_onesided = call.flag("onesided");
  const auto result = [&](const Tensor& y) {
    return stored(transpose(y, order), call["x"].type());
  };
  if (!call.flag("inverse"))
    return result(transform(call, with_length(x, call.size("length", given)), is_onesided));
  if (is_onesided) {
    const std::int64_t length = call.size("length", 2 * (given - 1)).fix();
    return result(as_part(irfft(with_length(x, length / 2 + 1), length)));
  }
  const Size length = call.size("length", given);
  const Tensor rows = with_length(x.shape().back() == 2 ? conjugate(call, x) : x, length);
  return result(conjugate(call, transform(call, rows, false)) /
                convert(call.scalar_of(length), x.type()));
}

/// Exporters write a phase as atan(imaginary / real), which is NaN for a bin of exactly 0. In a
/// frame of one repeated value most bins are rounding errors, and ours may cancel where those of
/// other runtimes do not. So each gets a share of the first bin that is below any rounding error.
Tensor never_cancelled(const Tensor& bins) { return bins + linear(slice(bins, -2, 0, 1), 0x1p-56); }

Results stft(const Call& call) {
  Tensor signal = widened(call["signal"]);
  if (signal.rank() == 2) signal = as_part(signal);  // As PyTorch exports it.
  const Size samples = shape_of_rank(signal, 3)[1];
  const OptionalTensor window = call.optional("window");
  const Size length = call.size("length", window ? shape_of_rank(*window, 1)[0] : samples);
  const Size step = call.size("step");
  if (step < 1 || length < 1 || length > samples) {
    fail("frames of {} samples, {} apart, do not fit in {}", length.hint(), step.hint(),
         samples.hint());
  }
  const Tensor starts = call.positions((samples - length) / step + 1) * call.scalar_of(step);
  Tensor frames = gather(signal, along(starts, 0, 2) + call.positions(length), 1);
  if (window) frames = frames * reshape(*window, {length, 1});
  const Tensor bins = transform(call, frames, call.flag("onesided", true));
  return stored(never_cancelled(bins), call["signal"].type());
}

/// The sum of terms[k] * cos(2 pi k n / period).
Results cosine_window(const Call& call, std::initializer_list<double> terms) {
  const Size size = call.size("size");
  const Tensor period = convert(call.scalar_of(call.flag("periodic", true) ? size : size - 1), f64);
  const Tensor turns = convert(call.positions(size), f64) / period;
  Tensor window = call.filled(f64, 0, {size});
  double frequency = 0;
  for (const double term : terms) {
    window = window + linear(apply(Function::cos, linear(turns, frequency)), term);
    frequency += 2 * std::numbers::pi;
  }
  return stored(window, call.type("output_datatype", f32));
}

Results blackman_window(const Call& call) { return cosine_window(call, {0.42, -0.5, 0.08}); }
Results hann_window(const Call& call) { return cosine_window(call, {0.5, -0.5}); }

Results hamming_window(const Call& call) {
  if (call.node.opset < 29) return cosine_window(call, {25.0 / 46, -21.0 / 46});
  return cosine_window(call, {call.number("alpha", 0.54), -call.number("beta", 0.46)});
}

/// Triangles between whole frequency bins, whose corners are evenly spaced in log(1 + hertz / 700).
Results mel_weights(const Call& call) {
  using enum Function;
  constexpr double corner_hertz = 700;
  const Size bands = call.size("bands");
  const std::int64_t length = call.integer("dft_length");
  const double low = std::log1p(call.number("lower_edge") / corner_hertz);
  const double high = std::log1p(call.number("upper_edge") / corner_hertz);
  const Tensor steps = keirin::convert(call.positions(bands + 2), f64);
  const Tensor mels =
      keirin::linear(steps, (high - low) / static_cast<double>((bands + 2).fix()), low);
  const Tensor hertz = keirin::linear(apply(exp, mels), corner_hertz, -corner_hertz);
  const Tensor corners =
      pointwise(floor_div, keirin::linear(hertz, static_cast<double>(length) + 1),
                call.number("sample_rate"));
  const Tensor left = slice(corners, 0, 0, bands);
  const Tensor peak = slice(corners, 0, 1, bands + 1);
  const Tensor right = slice(corners, 0, 2, bands + 2);
  const Tensor bins = along(keirin::convert(call.positions(length / 2 + 1), f64), 0, 2);
  const Tensor slopes = keirin::select(apply(lt, bins, peak), (bins - left) / (peak - left),
                                       (right - bins) / (right - peak));
  const Tensor weights =
      keirin::select(apply(eq, bins, peak), call.scalar(f64, 1), pointwise(max, slopes, 0.0));
  return stored(weights, call.type("output_datatype", f32));
}

}  // namespace

std::vector<Operator> signal_operators() {
  return {
      {"BlackmanWindow", blackman_window, "size!", "output_datatype periodic"},
      {"DFT", dft, "x length!? axis!?", "axis inverse onesided"},
      {"HammingWindow", hamming_window, "size!", "alpha beta output_datatype periodic"},
      {"HannWindow", hann_window, "size!", "output_datatype periodic"},
      {"MelWeightMatrix", mel_weights, "bands! dft_length! sample_rate! lower_edge! upper_edge!",
       "output_datatype"},
      {"STFT", stft, "signal step! window? length!?", "onesided"},
  };
}

}  // namespace keirin::detail::onnx
