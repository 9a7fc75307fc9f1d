#include "engines/cpu/gemm/requantizer.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/requantizer.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

using Kind = Requantizer::Kind;
using Pair = Requantizer::Parameters<float>::Pair;

/// x / scale, within what a Byte holds after the zero point is added. A NaN is to be stored as 0.
template <class Byte>
HWY_INLINE Vector bounded(Vector quotient, const Pair& by) {
  // x86 gives the second argument of a maximum with NaN, which for u8 is the right one.
  if constexpr (HWY_TARGET > HWY_SSE2 || std::is_signed_v<Byte>) {
    quotient = hn::IfThenElse(hn::IsNaN(quotient), splat(-by.zero_point), quotient);
  }
  return hn::Min(hn::Max(quotient, splat(hwy::LimitsMin<Byte>() - by.zero_point)),
                 splat(hwy::LimitsMax<Byte>() - by.zero_point));
}

/// A product with the rounded reciprocal, corrected once by its exact remainder, is the correctly
/// rounded quotient unless something overflows or underflows (Brisebarre, Muller and Raina, 2004).
/// It leaves the divider, which would bind the loop, to the other division.
HWY_INLINE Vector ordinary_quotient(Vector x, float divisor, float reciprocal) {
  if constexpr (!HWY_NATIVE_FMA) return x / splat(divisor);
  const Vector estimate = x * splat(reciprocal);
  return hn::MulAdd(hn::NegMulAdd(estimate, splat(divisor), x), splat(reciprocal), estimate);
}

template <class Byte, Kind kind>
void requantize(const Requantizer::Call& shared) {
  const Requantizer::Call call = shared;  // The stores cannot alias a copy.
  const Requantizer::Parameters<float>& all = call.parameters;
  const float reciprocal = 1 / all.of_result.scale;
  const hn::Repartition<std::int16_t, decltype(ints)> halves;
  const hn::Rebind<Byte, decltype(halves)> bytes;
  const auto zero_point = hn::Set(halves, static_cast<std::int16_t>(all.of_result.zero_point));
  for (std::int64_t row = 0; row < call.rows; ++row) {
    const float* const sums = call.sums.row(row);
    const auto quotient = [&](std::int64_t column) KEIRIN_VECTOR_LAMBDA {
      const Vector sum = hn::LoadU(floats, sums + column);
      if constexpr (kind == Kind::plain) return bounded<Byte>(sum, all.of_result);
      if constexpr (kind == Kind::quantized) {
        return bounded<Byte>(sum / splat(all.of_result.scale), all.of_result);
      }
      const auto* const from = reinterpret_cast<const Byte*>(call.residual.row(row)) + column;
      const Vector residual = hn::ConvertTo(
          floats, hn::PromoteTo(ints, hn::LoadU(hn::Rebind<Byte, decltype(ints)>(), from)));
      // The zero point that quantising adds is the one that dequantising takes away.
      const Vector steps = hn::Round(bounded<Byte>(sum / splat(all.of_sums.scale), all.of_sums));
      const Vector total =
          steps * splat(all.of_rounded.scale) +
          (residual - splat(all.of_residual.zero_point)) * splat(all.of_residual.scale);
      return ordinary_quotient(hn::Max(total, splat(call.floor)), all.of_result.scale, reciprocal);
    };
    for (std::int64_t column = 0; column < call.columns; column += 2 * lanes) {
      // The zero point is added in 16 bits, between two saturating packs.
      const auto steps = hn::OrderedDemote2To(halves, nearest_in_range(quotient(column)),
                                              nearest_in_range(quotient(column + lanes)));
      hn::StoreU(hn::DemoteTo(bytes, hn::SaturatedAdd(steps, zero_point)), bytes,
                 reinterpret_cast<Byte*>(call.result.row(row)) + column);
    }
  }
}

template <class Byte>
constexpr std::array by_kind = {requantize<Byte, Kind::plain>, requantize<Byte, Kind::quantized>,
                                requantize<Byte, Kind::residual>};
constexpr std::array requantize_table = {by_kind<std::uint8_t>, by_kind<std::int8_t>};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {
namespace {

bool has_byte_rows(const Grid& grid) {
  return (grid.type() == s8 || grid.type() == u8) && grid.columns().linear() &&
         grid.columns().stride() == 1;
}

/// Whether the kernels' shortcuts are exact: the zero points are small whole numbers, and a total
/// with a residual is finite, as its quotient is within s32.
bool are_ordinary(const Requantizer::Parameters<float>& all, Requantizer::Kind kind) {
  const auto is_small_and_whole = [](float x) {
    return std::abs(x) <= 256 && x == static_cast<int>(x);
  };
  if (!is_small_and_whole(all.of_result.zero_point)) return false;
  if (kind != Requantizer::Kind::residual) return true;
  const float scale = all.of_result.scale;
  return is_small_and_whole(all.of_sums.zero_point) &&
         is_small_and_whole(all.of_residual.zero_point) &&
         all.of_rounded.zero_point == all.of_sums.zero_point && scale >= 0x1p-60F &&
         scale <= 0x1p60F &&
         std::abs(all.of_rounded.scale) + std::abs(all.of_residual.scale) <= scale * 0x1p20F;
}

using Slots = Requantizer::Parameters<std::optional<int>>::Pair;

/// Follows an epilogue back from a value. Each function goes past some steps if they are there.
struct Cursor {
  const Problem& problem;
  Value value;

  const EpilogueStep* at(Function function, Type type = f32) const {
    if (value.source != Value::Source::step) return nullptr;
    const EpilogueStep& step = problem.epilogue[value.index];
    const bool is_it = step.formula.function == function && step.formula.form == Form::value;
    return is_it && step.type == type ? &step : nullptr;
  }

  bool skip(Function function, Type type = f32) {
    const EpilogueStep* step = at(function, type);
    if (step == nullptr || step->formula.alpha != 0) return false;
    value = step->arguments[0];
    return true;
  }

  /// The slot of the second argument, which must be an operand that is one value throughout.
  std::optional<int> skip_with_scalar(Function function) {
    const EpilogueStep* step = at(function);
    if (step == nullptr || step->arguments[1].source != Value::Source::operand) return {};
    const TensorSpec& spec = problem.operands[step->arguments[1].index].spec;
    if (std::cmp_not_equal(spec.bytes() * 8, bits_of(spec.type))) return {};
    value = step->arguments[0];
    return step->arguments[1].index;
  }

  bool skip_quantize(Slots& slots) {
    slots.zero_point = skip_with_scalar(Function::add);
    if (slots.zero_point && !skip(Function::round)) return false;
    slots.scale = skip_with_scalar(Function::div);
    return slots.scale.has_value();
  }

  bool skip_dequantize(Slots& slots) {
    slots.scale = skip_with_scalar(Function::mul);
    slots.zero_point = skip_with_scalar(Function::sub);
    return slots.scale.has_value();
  }
};

}  // namespace

std::optional<Requantizer> Requantizer::of(const Problem& problem, const GridAxes& axes,
                                           InstructionSet set) {
  if (bits_of(problem[Role::result].type) != 8) return {};
  Requantizer found(SlotGrid(problem, Role::result, axes, set), set);
  if (!has_byte_rows(found.result_.grid)) return {};
  if (!problem.epilogue.empty() && !found.match(problem, axes)) return {};
  return found;
}

bool Requantizer::match(const Problem& problem, const GridAxes& axes) {
  const Type type = result_.grid.type();
  Cursor sums{problem, {Value::Source::step, static_cast<int>(problem.epilogue.size()) - 1}};
  if (!sums.skip_quantize(slots_.of_result)) return false;
  kind_ = sums.value == Value{} ? Kind::quantized : Kind::residual;
  if (kind_ == Kind::quantized) return true;

  rectifies_ = sums.skip(Function::relu);
  const EpilogueStep* total = sums.at(Function::add);
  if (total == nullptr) return false;
  for (const int own : {0, 1}) {
    sums.value = total->arguments[own];
    Cursor other{problem, total->arguments[1 - own]};
    if (sums.skip_dequantize(slots_.of_rounded) && sums.skip(Function::convert, type) &&
        sums.skip_quantize(slots_.of_sums) && sums.value == Value{} &&
        other.skip_dequantize(slots_.of_residual) && other.value.source == Value::Source::operand) {
      residual_.emplace(problem, other.value.index, problem[Role::result].dims, axes, set_);
      return has_byte_rows(residual_->grid) && residual_->grid.type() == type;
    }
  }
  return false;
}

bool Requantizer::finish(const Arguments& arguments, const Rect& rect, ConstBlock sums) const {
  const auto rows_of = [&](const SlotGrid& bytes) -> BlockOf<std::byte> {
    if (!bytes.grid.rows().even(rect.row, rect.rows)) return {};
    return {
        static_cast<std::byte*>(bytes.tensor(arguments)) + bytes.grid.offset(rect.row, rect.column),
        bytes.grid.rows().stride()};
  };
  const auto scalar = [&](std::optional<int> slot) {
    if (!slot) return 0.0F;
    return static_cast<float>(
        read_element(arguments.operands[*slot].spec.type, arguments.buffers[*slot], 0));
  };
  const auto values = [&](const Slots& slots) {
    return Parameters<float>::Pair{scalar(slots.scale), scalar(slots.zero_point)};
  };
  const Call call{.sums = sums,
                  .rows = rect.rows,
                  .columns = rect.columns,
                  .result = rows_of(result_),
                  .residual = rows_of(residual_ ? *residual_ : result_),
                  .parameters = {values(slots_.of_result), values(slots_.of_sums),
                                 values(slots_.of_rounded), values(slots_.of_residual)},
                  .floor = rectifies_ ? 0 : -std::numeric_limits<float>::infinity()};
  if (!call.result.data || !call.residual.data || rect.columns % (2 * set_.lanes()) != 0 ||
      !are_ordinary(call.parameters, kind_)) {
    return false;
  }
  const auto& table = *KEIRIN_DISPATCH(set_, requantize_table);
  table[result_.grid.type() == s8][static_cast<int>(kind_)](call);
  return true;
}

}  // namespace keirin::engines
#endif
