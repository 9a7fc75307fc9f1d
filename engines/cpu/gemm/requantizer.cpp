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
  for (std::int64_t row = 0; row < call.rows; ++row) {
    const float* const sums = call.sums.row(row);
    const auto value = [&](std::int64_t column) KEIRIN_VECTOR_LAMBDA {
      const Vector sum = hn::LoadU(floats, sums + column);
      if constexpr (kind == Kind::plain) return sum;
      if constexpr (kind == Kind::offset) return hn::Round(sum) + splat(call.offset);
      const auto* const from = reinterpret_cast<const Byte*>(call.residual.row(row)) + column;
      const Vector residual = hn::ConvertTo(
          floats, hn::PromoteTo(ints, hn::LoadU(hn::Rebind<Byte, decltype(ints)>(), from)));
      // No fused multiply-add: the Epilogue has other blocks of this result, and rounds each step.
      return hn::Round(sum) * splat(call.factor) + residual * splat(call.residual_factor) +
             splat(call.offset);
    };
    for (std::int64_t column = 0; column < call.columns; column += 2 * lanes) {
      store_bytes(value(column), value(column + lanes),
                  reinterpret_cast<Byte*>(call.result.row(row)) + column);
    }
  }
}

template <class Byte>
constexpr std::array by_kind = {requantize<Byte, Kind::plain>, requantize<Byte, Kind::offset>,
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

/// The arguments of the step that gives this value, if it is of this function.
const std::array<Value, 3>* arguments_of(const Problem& problem, Value value, Function function) {
  if (value.source != Value::Source::step) return nullptr;
  const auto& [formula, arguments] = problem.epilogue[value.index];
  return formula.function == function && formula.form == Form::value ? &arguments : nullptr;
}

/// The slot of an operand that is one value throughout, or -1.
int scalar_slot(const Problem& problem, Value value) {
  if (value.source != Value::Source::operand) return -1;
  const TensorSpec& spec = problem.operands[value.index].spec;
  return std::cmp_equal(spec.bytes() * 8, bits_of(spec.type)) ? value.index : -1;
}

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
  const auto is_rounded_sum = [&](Value value) {
    const auto* rounded = arguments_of(problem, value, Function::round);
    return rounded && (*rounded)[0] == Value{};
  };
  const Value last{Value::Source::step, static_cast<int>(problem.epilogue.size()) - 1};
  const auto* sum = arguments_of(problem, last, Function::add);
  if (!sum) return false;
  offset_ = scalar_slot(problem, (*sum)[1]);
  if (offset_ >= 0 && is_rounded_sum((*sum)[0])) {
    kind_ = Kind::offset;
    return true;
  }

  // Before any offset, there must be round(sum) * factor + residual * residual_factor.
  kind_ = Kind::residual;
  if (offset_ >= 0) sum = arguments_of(problem, (*sum)[0], Function::add);
  if (!sum) return false;
  const auto* own = arguments_of(problem, (*sum)[0], Function::mul);
  const auto* other = arguments_of(problem, (*sum)[1], Function::mul);
  if (!own || !is_rounded_sum((*own)[0])) return false;
  if (!other || (*other)[0].source != Value::Source::operand) return false;
  factor_ = scalar_slot(problem, (*own)[1]);
  residual_factor_ = scalar_slot(problem, (*other)[1]);
  residual_.emplace(problem, (*other)[0].index, problem[Role::result].dims, axes, set_);
  return factor_ >= 0 && residual_factor_ >= 0 && has_byte_rows(residual_->grid) &&
         residual_->grid.type() == result_.grid.type();
}

bool Requantizer::finish(const Arguments& arguments, const Rect& rect, ConstBlock sums) const {
  const auto rows_of = [&](const SlotGrid& bytes) -> BlockOf<std::byte> {
    if (!bytes.grid.rows().even(rect.row, rect.rows)) return {};
    return {
        static_cast<std::byte*>(bytes.tensor(arguments)) + bytes.grid.offset(rect.row, rect.column),
        bytes.grid.rows().stride()};
  };
  const auto scalar = [&](int slot) {
    if (slot < 0) return 0.0F;
    return static_cast<float>(
        read_element(arguments.operands[slot].spec.type, arguments.buffers[slot], 0));
  };
  const Call call{.sums = sums,
                  .rows = rect.rows,
                  .columns = rect.columns,
                  .result = rows_of(result_),
                  .residual = rows_of(residual_ ? *residual_ : result_),
                  .factor = scalar(factor_),
                  .residual_factor = scalar(residual_factor_),
                  .offset = scalar(offset_)};
  if (!call.result.data || !call.residual.data || rect.columns % (2 * set_.lanes()) != 0) {
    return false;
  }
  const auto& table = *KEIRIN_DISPATCH(set_, requantize_table);
  table[result_.grid.type() == s8][static_cast<int>(kind_)](call);
  return true;
}

}  // namespace keirin::engines
#endif
