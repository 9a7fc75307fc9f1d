#include "engines/cpu/gemm/requantizer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/requantizer.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// Rounds and saturates, with NaN as 0, two vectors at a time.
template <class Byte>
HWY_INLINE void store_bytes(Vector low, Vector high, Byte* to) {
  const auto rounded = [](Vector x) KEIRIN_VECTOR_LAMBDA {
    // What is outside the range of s32 converts to its lowest, so only the top needs a bound.
    constexpr float above_every_byte = 256;
    const Vector bounded = hn::Min(hn::IfThenZeroElse(hn::IsNaN(x), x), splat(above_every_byte));
#if HWY_ARCH_X86
    return hn::NearestIntInRange(ints, bounded);
#else
    return hn::NearestInt(bounded);
#endif
  };
  const hn::Repartition<std::int16_t, decltype(ints)> halves;
  const hn::Rebind<Byte, decltype(halves)> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::OrderedDemote2To(halves, rounded(low), rounded(high))), bytes,
             to);
}

using Kind = Requantizer::Kind;

template <class Byte, Kind kind>
void requantize(const Requantizer::Call& shared) {
  const Requantizer::Call call = shared;  // The stores cannot alias a copy.
  const Requantizer::Parameters<float>& all = call.parameters;
  const auto quantized = [](Vector x, auto by) KEIRIN_VECTOR_LAMBDA {
    return hn::Round(x / splat(by.scale)) + splat(by.zero_point);
  };
  const auto dequantized = [](Vector x, auto by) KEIRIN_VECTOR_LAMBDA {
    return (x - splat(by.zero_point)) * splat(by.scale);
  };
  for (std::int64_t row = 0; row < call.rows; ++row) {
    const float* const sums = call.sums.row(row);
    const auto value = [&](std::int64_t column) KEIRIN_VECTOR_LAMBDA {
      const Vector sum = hn::LoadU(floats, sums + column);
      if constexpr (kind == Kind::plain) return sum;
      if constexpr (kind == Kind::quantized) return quantized(sum, all.of_result);
      const auto* const from = reinterpret_cast<const Byte*>(call.residual.row(row)) + column;
      const Vector residual = hn::ConvertTo(
          floats, hn::PromoteTo(ints, hn::LoadU(hn::Rebind<Byte, decltype(ints)>(), from)));
      const Vector steps = quantized(sum, all.of_sums);
      const Vector rounded =
          hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(steps), steps), splat(hwy::LimitsMin<Byte>()),
                    splat(hwy::LimitsMax<Byte>()));
      const Vector total =
          dequantized(rounded, all.of_rounded) + dequantized(residual, all.of_residual);
      return quantized(at_least(total, splat(call.floor)), all.of_result);
    };
    for (std::int64_t column = 0; column < call.columns; column += 2 * lanes) {
      store_bytes(value(column), value(column + lanes),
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
  if (!call.result.data || !call.residual.data || rect.columns % (2 * set_.lanes()) != 0) {
    return false;
  }
  const auto& table = *KEIRIN_DISPATCH(set_, requantize_table);
  table[result_.grid.type() == s8][static_cast<int>(kind_)](call);
  return true;
}

}  // namespace keirin::engines
#endif
