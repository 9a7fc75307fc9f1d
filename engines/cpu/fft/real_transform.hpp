// The Fourier transform of one real row of any length, in double, by KISS FFT.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

template <class Scalar>
class kissfft;  // NOLINT(readability-identifier-naming)

namespace keirin::engines {

/// Its functions allocate nothing, and many threads may call them at once.
class RealTransform {
 public:
  using Complex = std::complex<double>;

  explicit RealTransform(std::int64_t length);

  /// How many numbers of scratch either direction needs.
  static std::int64_t scratch_size(std::int64_t length);

  /// The spectrum has length / 2 + 1 bins.
  void forward(const double* signal, Complex* spectrum, Complex* scratch) const;
  void inverse(const Complex* spectrum, double* signal, Complex* scratch) const;

 private:
  void convolve(const double* signal, Complex* spectrum, Complex* scratch) const;

  std::int64_t length_;
  std::shared_ptr<const kissfft<double>> fft_;
  // Only for a length that goes by way of a convolution.
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;  ///< Transformed already, and divided by its size.
};

}  // namespace keirin::engines
