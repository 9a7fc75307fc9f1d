#include "src/graph/types.hpp"

namespace keirin::detail {

Type widest_float(std::span<const Type> types) {
  const auto has = [&](Type type) { return std::ranges::find(types, type) != types.end(); };
  if (has(f64)) return f64;
  if (has(f32) || has(bf16) == has(f16)) return f32;
  return has(bf16) ? bf16 : f16;
}

Type common_type(std::span<const Type> types) {
  if (!std::ranges::all_of(types, is_integer)) return widest_float(types);
  for (const Type wider : {boolean, u8, s8, u16, s16, u32, s32, u64, s64}) {
    if (std::ranges::all_of(types, [&](Type type) { return is_lossless(type, wider); })) {
      return wider;
    }
  }
  return f64;
}

Type at_least_s32(Type type) {
  return is_integer(type) && type != u64 ? common_type({type, s32}) : type;
}

Type product_type(Type x, Type w) {
  return is_integer(x) && is_integer(w) ? at_least_s32(common_type({x, w})) : widest_float({x, w});
}

Type reduced_type(ReduceMode mode, Type x) {
  if (!is_integer(x) || mode == ReduceMode::mean || mode == ReduceMode::power_sum) {
    return float_type(x);
  }
  return mode == ReduceMode::min || mode == ReduceMode::max || x == u64 ? x : s64;
}

Type result_type(const Formula& formula, std::span<const Type> arguments) {
  using enum Function;
  const Function function = formula.function;
  if (is_comparison(function)) return boolean;
  const Type common = common_type(arguments);
  if (!is_integer(common) || !has_integer_step(function)) return float_type(common);
  const bool keeps_booleans =
      function == mul || function == min || function == max || function >= bit_and;
  return common == boolean && !keeps_booleans ? s32 : common;
}

bool has_integer_step(Function function) {
  return function >= Function::convert && function != Function::div &&
         function != Function::atan2 && function != Function::prelu;
}

bool has_float_step(Function function) {
  return function != Function::trunc_div &&
         (function < Function::shift_left || function > Function::bit_xor);
}

bool is_lossless(Type from, Type to) {
  if (is_integer(from) && is_integer(to)) {
    return lowest_of(to) <= lowest_of(from) && highest_of(from) <= highest_of(to);
  }
  if (from == to || is_integer(to)) return from == to;
  return bits_of(to) >= bits_of(f32) && bits_of(from) < bits_of(to);
}

bool wraps(Type from, Type to) {
  return is_integer(from) && is_integer(to) && to != boolean && !is_lossless(from, to);
}

}  // namespace keirin::detail
