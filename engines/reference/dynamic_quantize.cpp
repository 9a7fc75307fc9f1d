// Dynamic quantisation. Each rounding decides a byte, so this computes in f32, and is exact.
#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
namespace {

double saturated(float whole) { return std::isnan(whole) ? 0 : std::clamp(whole, 0.0F, 255.0F); }

}  // namespace

Element define(const DynamicQuantize& /*quantize*/, const Inputs& inputs, Role output) {
  const Stored x = inputs(Role::x);
  float low = 0;
  float high = 0;
  whole_of(x.dims()).for_each([&](const Dims& index) {
    const auto value = static_cast<float>(x(index));
    if (value < low || std::isnan(value)) low = value;
    high = std::max(high, value);
  });
  const float scale = high == low ? 1 : (high - low) / 255;
  const auto zero_point = static_cast<float>(saturated(std::rint(-low / scale)));
  return [=](const Dims& index) -> Expected {
    if (output != Role::result) return {output == Role::scale ? scale : zero_point};
    return {saturated(std::rint(static_cast<float>(x(index)) / scale) + zero_point)};
  };
}

}  // namespace keirin::engines::definitions
