// KISS FFT has butterflies for the factors 2, 3 and 5. For any other it takes quadratic time and
// writes to a buffer of its own, so it is only ever given sizes with those three factors.
//
// An even length of that kind is its real transform. Any other becomes a convolution of such a size
// (Bluestein's algorithm): with the chirp c[j] = exp(-i pi j^2 / length), bin k is
// c[k] * sum of (x[j] * c[j]) * conj(c[k - j]).
#include "engines/cpu/fft/real_transform.hpp"

#include <algorithm>
#include <kissfft.hh>
#include <numbers>

namespace keirin::engines {
namespace {

bool is_direct(std::int64_t length) {
  if (length % 2 != 0 || length < 4) return false;
  for (const int factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

std::int64_t bins_of(std::int64_t length) { return length / 2 + 1; }

/// Room for every k - j, from -(length - 1) to length / 2. These sizes lie at most a fifth apart.
std::int64_t convolution_size(std::int64_t length) {
  std::int64_t least = INT64_MAX;
  for (std::int64_t size : {2, 3, 5, 9, 15}) {
    while (size < length + length / 2) size *= 2;
    least = std::min(least, size);
  }
  return least;
}

}  // namespace

RealTransform::RealTransform(std::int64_t length) : length_(length) {
  const std::int64_t size = is_direct(length) ? length / 2 : convolution_size(length);
  fft_ = std::make_shared<kissfft<double>>(size, /*inverse=*/false);
  if (is_direct(length)) return;
  chirp_.resize(length);
  std::vector<Complex> filter(size);
  // The square is kept modulo the chirp's period, so that a long row's angles stay exact.
  for (std::int64_t index = 0, square = 0; index < length; ++index) {
    chirp_[index] = std::polar(1.0, -std::numbers::pi * square / length);
    square = (square + 2 * index + 1) % (2 * length);
    const Complex tap = std::conj(chirp_[index]) / static_cast<double>(size);
    filter[(size - index) % size] = tap;
    if (index < bins_of(length)) filter[index] = tap;
  }
  filter_.resize(size);
  fft_->transform(filter.data(), filter_.data());
}

std::int64_t RealTransform::scratch_size(std::int64_t length) {
  return bins_of(length) + (is_direct(length) ? 0 : 2 * convolution_size(length));
}

void RealTransform::forward(const double* signal, Complex* spectrum, Complex* scratch) const {
  if (chirp_.empty()) {
    fft_->transform_real(signal, spectrum);
    spectrum[length_ / 2] = spectrum[0].imag();  // Where the library leaves it.
  } else {
    convolve(signal, spectrum, scratch);
  }
  spectrum[0].imag(0);
  if (length_ % 2 == 0) spectrum[length_ / 2].imag(0);
}

/// The real part of a spectrum less its imaginary part is the Hartley transform, which is its own
/// inverse but for the factor of the length. So the forward transform serves here too.
void RealTransform::inverse(const Complex* spectrum, double* signal, Complex* scratch) const {
  const auto to_hartley = [&](const Complex* bins, double divisor) {
    signal[0] = bins[0].real() / divisor;
    for (std::int64_t bin = 1; 2 * bin < length_; ++bin) {
      signal[bin] = (bins[bin].real() - bins[bin].imag()) / divisor;
      signal[length_ - bin] = (bins[bin].real() + bins[bin].imag()) / divisor;
    }
    if (length_ % 2 == 0) signal[length_ / 2] = bins[length_ / 2].real() / divisor;
  };
  to_hartley(spectrum, 1);
  forward(signal, scratch, scratch + bins_of(length_));
  to_hartley(scratch, static_cast<double>(length_));
}

void RealTransform::convolve(const double* signal, Complex* spectrum, Complex* scratch) const {
  const std::int64_t size = std::ssize(filter_);
  Complex* const in = scratch;
  Complex* const out = scratch + size;
  for (std::int64_t index = 0; index < length_; ++index) in[index] = signal[index] * chirp_[index];
  std::fill(in + length_, in + size, Complex());
  fft_->transform(in, out);
  // Between two conjugations, the forward transform is the inverse.
  for (std::int64_t index = 0; index < size; ++index) {
    in[index] = std::conj(out[index] * filter_[index]);
  }
  fft_->transform(in, out);
  for (std::int64_t bin = 0; bin < bins_of(length_); ++bin) {
    spectrum[bin] = std::conj(out[bin]) * chirp_[bin];
  }
}

}  // namespace keirin::engines
