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
    // Those below the range of s32 convert to its lowest.
    const Vector bounded = hn::Min(hn::IfThenZeroElse(hn::IsNaN(x), x), splat(256));
    return HWY_ARCH_X86 ? hn::NearestIntInRange(ints, bounded) : hn::NearestInt(bounded);
  };
  const hn::Repartition<std::int16_t, decltype(ints)> halves;
  const hn::Rebind<Byte, decltype(halves)> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::OrderedDemote2To(halves, rounded(low), rounded(high))), bytes,
             to);
}

template <class Byte, bool has_residual>
void requantize(const Requantizer::Call& shared) {
  const Requantizer::Call call = shared;  // The stores cannot alias a copy.
  for (std::int64_t row = 0; row < call.rows; ++row) {
    const float* const sums = call.sums.row(row);
    const auto value = [&](std::int64_t column) KEIRIN_VECTOR_LAMBDA {
      const Vector sum = hn::LoadU(floats, sums + column);
      if constexpr (!has_residual) return sum;
      const auto* const from = reinterpret_cast<const Byte*>(call.residual.row(row)) + column;
      const Vector residual = hn::ConvertTo(
          floats, hn::PromoteTo(ints, hn::LoadU(hn::Rebind<Byte, decltype(ints)>(), from)));
      return hn::MulAdd(hn::Round(sum), splat(call.factor),
                        hn::MulAdd(residual, splat(call.residual_factor), splat(call.offset)));
    };
    for (std::int64_t column = 0; column < call.columns; column += 2 * lanes) {
      store_bytes(value(column), value(column + lanes),
                  reinterpret_cast<Byte*>(call.result.row(row)) + column);
    }
  }
}

/// By whether the bytes are signed, and whether there is a residual.
constexpr std::array<std::array<void (*)(const Requantizer::Call&), 2>, 2> requantize_table = {
    {{requantize<std::uint8_t, false>, requantize<std::uint8_t, true>},
     {requantize<std::int8_t, false>, requantize<std::int8_t, true>}}};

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

/// The slot of an operand that is one f32 throughout, or -1.
int scalar_slot(const Problem& problem, Value value) {
  if (value.source != Value::Source::operand) return -1;
  const TensorSpec& spec = problem.operands[value.index].spec;
  return spec.type == f32 && spec.bytes() == sizeof(float) ? value.index : -1;
}

}  // namespace

std::optional<Requantizer> Requantizer::of(const Problem& problem, const GridAxes& axes,
                                           InstructionSet set) {
  if (bits_of(problem[Role::result].type) != 8) return {};
  Requantizer found(SlotGrid(problem, Role::result, axes, set), set);
  if (!has_byte_rows(found.result_.grid)) return {};
  if (!problem.epilogue.empty() && !found.match_residual(problem, axes)) return {};
  return found;
}

bool Requantizer::match_residual(const Problem& problem, const GridAxes& axes) {
  const Value last{Value::Source::step, static_cast<int>(problem.epilogue.size()) - 1};
  const auto* sum = arguments_of(problem, last, Function::add);
  if (sum) offset_ = scalar_slot(problem, (*sum)[1]);
  if (offset_ >= 0) sum = arguments_of(problem, (*sum)[0], Function::add);
  if (!sum) return false;
  const auto* own = arguments_of(problem, (*sum)[0], Function::mul);
  const auto* other = arguments_of(problem, (*sum)[1], Function::mul);
  const auto* rounded = own ? arguments_of(problem, (*own)[0], Function::round) : nullptr;
  if (!rounded || (*rounded)[0] != Value{}) return false;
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
    return slot < 0 ? 0 : *static_cast<const float*>(arguments.buffers[slot]);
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
  (*KEIRIN_DISPATCH(set_, requantize_table))[result_.grid.type() == s8][residual_.has_value()](
      call);
  return true;
}

}  // namespace keirin::engines
#endif
