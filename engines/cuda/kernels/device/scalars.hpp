// One value of any type, and the steps of an epilogue on it.
#pragma once

#include "engines/cuda/kernels/device/formulas.hpp"
#include "engines/cuda/kernels/device/view.hpp"

namespace keirin::cuda_plugin::kernels {

KEIRIN_DEVICE bool holds_integers(Type type) { return type >= s64; }

struct Scalar {
  union {
    double real = 0;
    std::int64_t integer;
  };
  bool is_integer = false;

  KEIRIN_DEVICE static Scalar whole(std::int64_t integer) {
    Scalar scalar;
    scalar.integer = integer;
    scalar.is_integer = true;
    return scalar;
  }
  KEIRIN_DEVICE static Scalar of(double real) {
    Scalar scalar;
    scalar.real = real;
    return scalar;
  }

  KEIRIN_DEVICE static Scalar read(const View& view, std::int64_t offset) {
    if (view.type == s64) return whole(in_memory<std::int64_t>(view.data, offset));
    const double value = read_any(view.type, view.data, offset);
    return holds_integers(view.type) ? whole(static_cast<std::int64_t>(value)) : of(value);
  }

  KEIRIN_DEVICE void write(const View& view, std::int64_t position) const {
    if (view.type == s64 && is_integer) {
      in_memory<std::int64_t>(view.data, view.offset(position)) = integer;
    } else if (!is_integer) {
      view.write(position, real);
    } else {
      view.write(position, as(holds_integers(view.type) || view.type == f64 ? f64 : f32).real);
    }
  }

  /// Converts to a type that a step can have.
  KEIRIN_DEVICE Scalar as(Type type) const {
    if (type == f64) return is_integer ? of(static_cast<double>(integer)) : *this;
    if (type == f32) return of(is_integer ? static_cast<float>(integer) : static_cast<float>(real));
    if (type == boolean) return whole(is_integer ? integer != 0 : real != 0);
    if (type == s64) return is_integer ? *this : whole(saturated_s64(real));
    const std::int64_t count = type == s32 ? std::int64_t{1} << 32 : type <= u8 ? 256 : 16;
    const std::int64_t low = type == u8 || type == u4 ? 0 : -count / 2;
    if (!is_integer) return whole(saturated<double>(real, low, low + count - 1));
    return whole(((static_cast<std::uint64_t>(integer) - low) & (count - 1)) + low);
  }
};

/// Wraps at 64 bits. Of any function of two that a step of integers can have.
KEIRIN_DEVICE_CALL std::int64_t of_integers(Function function, std::int64_t a, std::int64_t b) {
  using enum Function;
  const std::uint64_t bits = a;
  if (function == add || function == sub) return function == add ? bits + b : bits - b;
  if (function == mul) return bits * b;
  if (function == min || function == max) return (a < b) == (function == min) ? a : b;
  if (function == eq || function == ne) return (a == b) == (function == eq);
  if (function == lt || function == ge) return (a < b) == (function == lt);
  if (function == gt || function == le) return (a > b) == (function == gt);
  if (function == bit_and || function == bit_or) return function == bit_and ? a & b : a | b;
  if (function == bit_xor) return a ^ b;
  if (function == shift_left) return b < 0 || b > 63 ? 0 : bits << b;
  if (function == shift_right) return a >> (b < 0 || b > 63 ? 63 : b);
  if (function == power) {
    std::uint64_t product = b >= 0 || a == 1 || a == -1;
    for (std::uint64_t square = a, rest = b; rest != 0; rest >>= 1, square *= square) {
      if ((rest & 1) != 0) product *= square;
    }
    return product;
  }
  const bool gives_quotient = function == floor_div || function == trunc_div;
  if (b == 0 || b == -1) return gives_quotient ? bits * b : 0;
  const bool overshoots =
      (function == floor_div || function == remainder) && a % b != 0 && (a ^ b) < 0;
  return gives_quotient ? a / b - overshoots : a % b + (overshoots ? b : 0);
}

/// A step in f32 is computed in double and then rounded, which gives what f32 would.
KEIRIN_DEVICE Scalar evaluate(const Curve<double>& curve, Scalar a, Scalar b, const Scalar& c) {
  const Type type = curve.type;
  a = a.as(type);
  if (curve.function == Function::convert) return a;
  if (curve.function == Function::select) return (a.as(boolean).integer != 0 ? b : c).as(type);
  b = b.as(type);
  const Scalar value = holds_integers(type)
                           ? Scalar::whole(of_integers(curve.function, a.integer, b.integer))
                           : Scalar::of(curve(a.real, b.real));
  const bool compares = curve.function >= Function::eq && curve.function <= Function::ge;
  return value.as(compares ? boolean : type);
}

}  // namespace keirin::cuda_plugin::kernels
