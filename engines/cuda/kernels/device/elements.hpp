// One element of any type, to and from double.
#pragma once

#include "engines/cuda/kernels/device/hardware.hpp"

namespace keirin::cuda_plugin::kernels {

/// The format of a float that is narrower than f32.
struct SmallFloat {
  int sign_bit;
  int mantissa_bits;
  int least_exponent;  ///< Of a normal value.
  int overflow;        ///< The code of infinity, or else of the highest value. NaNs come after.
  bool has_infinity = true;

  KEIRIN_DEVICE static SmallFloat of(Type type) {
    if (type == bf16) return {15, 7, -126, 0x7f80};
    if (type == f16) return {15, 10, -14, 0x7c00};
    if (type == f8_e5m2) return {7, 2, -14, 0x7c};
    return {7, 3, -6, 0x7e, false};
  }

  KEIRIN_DEVICE double decode(int bits) const {
    const int code = bits & ((1 << sign_bit) - 1);
    const int binade = std::max((code >> mantissa_bits) - 1, 0);
    double magnitude =
        (code - (binade << mantissa_bits)) * power_of_two(least_exponent + binade - mantissa_bits);
    if (has_infinity && code == overflow) magnitude = HUGE_VAL;
    if (code > overflow) magnitude = NAN;
    return bits == code ? magnitude : -magnitude;
  }

  KEIRIN_DEVICE int encode(double value) const {
    const auto bits = std::bit_cast<std::int64_t>(value);
    const int sign = bits < 0 ? 1 << sign_bit : 0;
    if (std::isnan(value)) return sign | ((1 << sign_bit) - 1);
    const int exponent = std::max(static_cast<int>(bits >> 52 & 0x7ff) - 1023, +least_exponent);
    if (exponent > 127) return sign | overflow;
    // A mantissa that rounds up to the next power of two carries into the exponent.
    const double mantissa = std::rint(std::fabs(value) * power_of_two(mantissa_bits - exponent));
    const int code = ((exponent - least_exponent) << mantissa_bits) + static_cast<int>(mantissa);
    return sign | std::min(code, +overflow);
  }

 private:
  KEIRIN_DEVICE static double power_of_two(int exponent) {
    return std::bit_cast<double>(std::int64_t{exponent + 1023} << 52);
  }
};

/// The nearest integer in low..high, and 0 for NaN.
template <class Real>
KEIRIN_DEVICE int saturated(Real value, Real low, Real high) {
  if (std::isnan(value)) return 0;
  return static_cast<int>(std::rint(std::fmin(std::fmax(value, low), high)));
}

KEIRIN_DEVICE std::int64_t saturated_s64(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return INT64_MAX;
  return static_cast<std::int64_t>(std::rint(std::fmax(value, -0x1p63)));
}

KEIRIN_DEVICE_CALL double read_any(Type type, void* data, std::int64_t offset) {
  if (type == f32) return in_memory<float>(data, offset);
  if (type == f64) return in_memory<double>(data, offset);
  if (type == s64) return static_cast<double>(in_memory<std::int64_t>(data, offset));
  if (type == s32) return in_memory<std::int32_t>(data, offset);
  if (type == s4 || type == u4) {
    const int nibble = in_memory<std::uint8_t>(data, offset >> 1) >> (offset & 1) * 4 & 15;
    return type == s4 && nibble >= 8 ? nibble - 16 : nibble;
  }
  const int bits = type == f16 || type == bf16 ? in_memory<std::uint16_t>(data, offset)
                                               : in_memory<std::uint8_t>(data, offset);
  if (type == boolean) return bits != 0;
  if (type == s8 || type == u8) return type == s8 && bits >= 128 ? bits - 256 : bits;
  return SmallFloat::of(type).decode(bits);
}

/// No other thread may be writing the other half of a 4-bit element's byte.
KEIRIN_DEVICE_CALL void write_any(Type type, void* data, std::int64_t offset, double value) {
  if (type == f32) {
    in_memory<float>(data, offset) = static_cast<float>(value);
  } else if (type == f64) {
    in_memory<double>(data, offset) = value;
  } else if (type == s64) {
    in_memory<std::int64_t>(data, offset) = saturated_s64(value);
  } else if (type == s32) {
    in_memory<std::int32_t>(data, offset) = saturated<double>(value, INT32_MIN, INT32_MAX);
  } else if (type == s8 || type == u8) {
    const double low = type == s8 ? -128 : 0;
    in_memory<std::uint8_t>(data, offset) = saturated(value, low, low + 255);
  } else if (type == boolean) {
    in_memory<std::uint8_t>(data, offset) = value != 0;
  } else if (type == s4 || type == u4) {
    const double low = type == s4 ? -8 : 0;
    const int shift = static_cast<int>(offset & 1) * 4;
    auto& byte = in_memory<std::uint8_t>(data, offset >> 1);
    byte = (byte & 0xf0 >> shift) | (saturated(value, low, low + 15) & 15) << shift;
  } else {
    const int bits = SmallFloat::of(type).encode(value);
    if (type == f16 || type == bf16) {
      in_memory<std::uint16_t>(data, offset) = bits;
    } else {
      in_memory<std::uint8_t>(data, offset) = bits;
    }
  }
}

}  // namespace keirin::cuda_plugin::kernels
