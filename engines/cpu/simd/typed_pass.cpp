#include "engines/cpu/simd/typed_pass.hpp"

#include <limits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/typed_pass.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// Stores `compute(tag, input)` for each vector, where `input(n)` loads the nth input's. A vector
/// has as many lanes as a register has of `Widest`, and `tag` is that of the result.
template <class In, class Out, class Widest, int arity, class Compute>
HWY_INLINE void map(const PassCall& shared, const Compute& compute) {
  constexpr hn::Rebind<In, hn::ScalableTag<Widest>> from;
  constexpr hn::Rebind<Out, hn::ScalableTag<Widest>> to;
  constexpr std::int64_t count = hn::MaxLanes(from);
  constexpr std::int64_t width = sizeof(Out) > sizeof(float) ? 2 : 1;
  const PassCall call = shared;  // The stores cannot alias a copy, so it stays in registers.
  bool one_row = call.output.pitch == call.columns * width;
  for (int index = 0; index < arity; ++index) {
    one_row &= call.inputs[index].pitch == call.columns * call.inputs[index].step;
  }
  const std::int64_t columns = one_row ? call.rows * call.columns : call.columns;
  for (std::int64_t row = 0; row < (one_row ? 1 : call.rows); ++row) {
    auto* const output = reinterpret_cast<Out*>(call.output.row(row));
    for (std::int64_t column = 0; column < columns; column += count) {
      const std::int64_t left = columns - column;
      const auto input = [&](int index) KEIRIN_VECTOR_LAMBDA {
        const auto* first = reinterpret_cast<const In*>(call.inputs[index].at(row, column));
        return HWY_LIKELY(left >= count) ? hn::LoadU(from, first) : hn::LoadN(from, first, left);
      };
      const auto values = compute(to, input);
      if (HWY_LIKELY(left >= count)) {
        hn::StoreU(values, to, output + column);
      } else {
        store_first(values, to, output + column, left);
      }
    }
  }
}

/// For what has no instruction: stores `compute(a, b)` for each element.
template <class T, class Compute>
void map_scalars(const PassCall& call, int arity, const Compute& compute) {
  for (std::int64_t row = 0; row < call.rows; ++row) {
    for (std::int64_t column = 0; column < call.columns; ++column) {
      T arguments[2];
      hwy::CopyBytes<sizeof(T)>(call.inputs[0].at(row, column), &arguments[0]);
      hwy::CopyBytes<sizeof(T)>(call.inputs[arity - 1].at(row, column), &arguments[1]);
      const T result = compute(arguments[0], arguments[1]);
      hwy::CopyBytes<sizeof(T)>(&result, call.output.row(row) + column * (sizeof(T) / 4));
    }
  }
}

// Steps -----------------------------------------------------------------------------------------

constexpr bool is_division(Function function) {
  return function >= Function::floor_div && function <= Function::fmod;
}
constexpr bool floors(Function division) { return division <= Function::remainder; }
constexpr bool gives_quotient(Function division) {
  return division == Function::floor_div || division == Function::trunc_div;
}

/// In double, where a quotient of 32-bit integers never rounds to the next whole number.
template <class T, Function function>
void divide_in_doubles(const PassCall& call) {
  map<T, T, double, 2>(call, [](auto tag, auto input) KEIRIN_VECTOR_LAMBDA {
    const hn::ScalableTag<double> doubles;
    const auto a = hn::PromoteTo(doubles, input(0));
    const auto b = hn::PromoteTo(doubles, input(1));
    const auto quotient = floors(function) ? hn::Floor(a / b) : hn::Trunc(a / b);
    const auto beyond = hn::Set(doubles, std::numeric_limits<T>::max() + 1.0);
    const auto wrapped = hn::IfThenElse(quotient == beyond, a, quotient);
    const auto result = gives_quotient(function) ? wrapped : a - quotient * b;
    return hn::DemoteTo(tag, hn::IfThenZeroElse(b == hn::Zero(doubles), result));
  });
}

template <Function function>
void divide_s64(const PassCall& call) {
  map_scalars<std::int64_t>(call, 2, [](std::int64_t a, std::int64_t b) -> std::int64_t {
    if (b == 0 || b == -1) return gives_quotient(function) ? static_cast<std::uint64_t>(a) * b : 0;
    const bool overshoots = floors(function) && a % b != 0 && (a ^ b) < 0;
    return gives_quotient(function) ? a / b - overshoots : a % b + (overshoots ? b : 0);
  });
}

template <bool for_quotient>
void divide_u64(const PassCall& call) {
  map_scalars<std::uint64_t>(call, 2, [](std::uint64_t a, std::uint64_t b) -> std::uint64_t {
    if (b == 0) return 0;
    return for_quotient ? a / b : a % b;
  });
}

template <class Integer>
void raise(const PassCall& call) {
  map_scalars<Integer>(call, 2, [](Integer base, Integer exponent) -> Integer {
    // A negative power of any other base lies between -1 and 1.
    if (std::cmp_less(exponent, 0) && base != 1 && std::cmp_not_equal(base, -1)) return 0;
    using Bits = std::make_unsigned_t<Integer>;
    Bits power = 1;
    for (Bits square = base, rest = exponent; rest != 0; rest >>= 1, square *= square) {
      if ((rest & 1) != 0) power *= square;
    }
    return power;
  });
}

/// It has no last resort, so a function that lacks its line does not compile.
template <Function function, class Tag, class V = hn::Vec<Tag>>
HWY_INLINE V of_two(Tag tag, V a, V b) {
  using enum Function;
  constexpr bool of_floats = hwy::IsFloat<hn::TFromD<Tag>>();
  [[maybe_unused]] const auto one_if = [&](auto mask) KEIRIN_VECTOR_LAMBDA {
    return hn::IfThenElseZero(mask, hn::Set(tag, 1));
  };
  if constexpr (function == add) return a + b;
  if constexpr (function == sub) return a - b;
  if constexpr (function == mul) return a * b;
  if constexpr (function == div) return a / b;
  if constexpr (function == min && of_floats) return minimum(a, b);
  if constexpr (function == max && of_floats) return maximum(a, b);
  if constexpr (function == min && !of_floats) return hn::Min(a, b);
  if constexpr (function == max && !of_floats) return hn::Max(a, b);
  if constexpr (function == eq) return one_if(a == b);
  if constexpr (function == ne) return one_if(hn::Not(a == b));
  if constexpr (function == lt) return one_if(a < b);
  if constexpr (function == le) return one_if(a <= b);
  if constexpr (function == gt) return one_if(a > b);
  if constexpr (function == ge) return one_if(a >= b);
  if constexpr (function == bit_and) return a & b;
  if constexpr (function == bit_or) return a | b;
  if constexpr (function == bit_xor) return a ^ b;
  if constexpr (function == shift_left || function == shift_right) {
    const V most = hn::Set(tag, 8 * sizeof(hn::TFromD<Tag>) - 1);
    const auto shifts_all_out = hn::Or(hn::Lt(b, hn::Zero(tag)), hn::Gt(b, most));
    const V count = hn::IfThenElse(shifts_all_out, most, b);
    if constexpr (function == shift_right && hwy::IsSigned<hn::TFromD<Tag>>()) return a >> count;
    return hn::IfThenZeroElse(shifts_all_out, function == shift_right ? a >> count : a << count);
  }
}

template <class T, Function function>
void vector_step(const PassCall& call) {
  if constexpr (function == Function::select) {
    map<T, T, T, 3>(call, [](auto tag, auto input) KEIRIN_VECTOR_LAMBDA {
      return hn::IfThenElse(input(0) == hn::Zero(tag), input(2), input(1));
    });
  } else {
    map<T, T, T, 2>(call, [](auto tag, auto input) KEIRIN_VECTOR_LAMBDA {
      return of_two<function>(tag, input(0), input(1));
    });
  }
}

void evaluate_doubles(const PassCall& call) {
  const Formula formula = *call.formula;
  map_scalars<double>(call, arity_of(formula.function),
                      [&](double a, double b) { return evaluate(formula, f64, a, b); });
}

/// Whether signed and unsigned integers give the same bits, and so can share a kernel.
constexpr bool ignores_sign(Function function) {
  using enum Function;
  return function == add || function == sub || function == mul || function == eq ||
         function == ne || function == shift_left || function >= bit_and;
}

template <class T, Function function>
constexpr PassKernel kernel_for() {
  constexpr bool has_instruction =
      (function >= Function::add && function <= Function::ge) || function == Function::select;
  if constexpr (hwy::IsFloat<T>() && !has_instruction) {
    return evaluate_doubles;
  } else if constexpr (!hwy::IsFloat<T>() &&
                       (function < Function::add || function == Function::div ||
                        function == Function::atan2 || function == Function::prelu)) {
    return nullptr;
  } else if constexpr (std::is_unsigned_v<T> && ignores_sign(function)) {
    return vector_step<std::make_signed_t<T>, function>;
  } else if constexpr (is_division(function) && sizeof(T) == sizeof(float)) {
    return divide_in_doubles<T, function>;
  } else if constexpr (is_division(function)) {
    return std::is_signed_v<T> ? divide_s64<function> : divide_u64<gives_quotient(function)>;
  } else if constexpr (function == Function::power) {
    return raise<T>;
  } else {
    return vector_step<T, function>;
  }
}

template <class T, std::size_t... function>
constexpr auto table_of(std::index_sequence<function...> /*functions*/) {
  return std::array{kernel_for<T, static_cast<Function>(function)>()...};
}

PassKernel kernel_of_step(Function function, Lanes kind) {
  constexpr auto all = std::make_index_sequence<static_cast<int>(Function::select) + 1>();
  static constexpr std::array tables = {table_of<std::int32_t>(all), table_of<std::int64_t>(all),
                                        table_of<double>(all), table_of<std::uint32_t>(all),
                                        table_of<std::uint64_t>(all)};
  return tables[static_cast<int>(kind) - 1][static_cast<int>(function)];
}

// Conversions -----------------------------------------------------------------------------------

template <class Tag, class V>
HWY_INLINE hn::Vec<Tag> converted(Tag tag, V x) {
  using From = hn::TFromV<V>;
  using To = hn::TFromD<Tag>;
  if constexpr (std::is_same_v<From, To>) {
    return x;
  } else if constexpr (hwy::IsFloat<From>() && !hwy::IsFloat<To>()) {
    const auto is_kept =
        hwy::IsSigned<To>() ? hn::Not(hn::IsNaN(x)) : x > hn::Zero(hn::DFromV<V>());
    const auto whole = hn::Round(hn::IfThenElseZero(is_kept, x));
    if constexpr (sizeof(To) < sizeof(From)) return hn::DemoteTo(tag, whole);
    if constexpr (sizeof(To) >= sizeof(From)) {
      return hn::ConvertTo(tag, converted(hn::RebindToFloat<Tag>(), whole));
    }
  } else if constexpr (!hwy::IsFloat<To>() && hwy::IsSigned<From>() != hwy::IsSigned<To>()) {
    using Alike =
        std::conditional_t<hwy::IsSigned<From>(), hwy::MakeSigned<To>, hwy::MakeUnsigned<To>>;
    return hn::BitCast(tag, converted(hn::Rebind<Alike, Tag>(), x));
  } else if constexpr (sizeof(To) == sizeof(From)) {
    return hn::ConvertTo(tag, x);
  } else if constexpr (sizeof(To) > sizeof(From)) {
    return hn::PromoteTo(tag, x);
  } else if constexpr (hwy::IsFloat<To>()) {
    return hn::DemoteTo(tag, x);
  } else {
    const auto bits = hn::BitCast(hn::Rebind<std::uint64_t, Tag>(), x);
    return hn::BitCast(tag, hn::TruncateTo(hn::RebindToUnsigned<Tag>(), bits));
  }
}

template <class From, class To>
void convert(const PassCall& call) {
  using Widest = std::conditional_t<(sizeof(From) > sizeof(To)), From, To>;
  map<From, To, Widest, 1>(
      call, [](auto tag, auto input) KEIRIN_VECTOR_LAMBDA { return converted(tag, input(0)); });
}

template <class T>
void nonzero(const PassCall& call) {
  map<T, T, T, 1>(call, [](auto tag, auto input) KEIRIN_VECTOR_LAMBDA {
    return of_two<Function::ne>(tag, input(0), hn::Zero(tag));
  });
}

// These tables are in the order of Lanes.
template <class From>
constexpr std::array conversions_from = {
    convert<From, float>,  convert<From, std::int32_t>,  convert<From, std::int64_t>,
    convert<From, double>, convert<From, std::uint32_t>, convert<From, std::uint64_t>};
constexpr std::array conversion_table = {
    conversions_from<float>,  conversions_from<std::int32_t>,  conversions_from<std::int64_t>,
    conversions_from<double>, conversions_from<std::uint32_t>, conversions_from<std::uint64_t>};
constexpr std::array nonzero_table = {nonzero<float>,        nonzero<std::int32_t>,
                                      nonzero<std::int64_t>, nonzero<double>,
                                      nonzero<std::int32_t>, nonzero<std::int64_t>};

void wrap(const PassCall& call) {
  using T = std::int32_t;
  const auto low = static_cast<T>(call.alpha);
  const auto span = static_cast<T>(call.beta) - low;
  map<T, T, T, 1>(call, [=](auto tag, auto input) KEIRIN_VECTOR_LAMBDA {
    return ((input(0) - hn::Set(tag, low)) & hn::Set(tag, span)) + hn::Set(tag, low);
  });
}

void saturate(const PassCall& call) {
  map<float, float, float, 1>(
      call, [low = call.alpha, high = call.beta](auto /*tag*/, auto input)
                KEIRIN_VECTOR_LAMBDA { return saturated(input(0), splat(low), splat(high)); });
}

void round_to_odd(const PassCall& call) {
  map<double, float, double, 1>(call, [](auto tag, auto input) KEIRIN_VECTOR_LAMBDA {
    // Two more than f16 has. With all that f32 has, its subnormals would round once more.
    constexpr int kept_digits = 13;
    constexpr int surplus = std::numeric_limits<double>::digits - kept_digits;
    const hn::ScalableTag<std::uint64_t> words;
    const auto bits = hn::BitCast(words, input(0));
    const auto below = hn::Set(words, (std::uint64_t{1} << surplus) - 1);
    // The sum carries into the last bit that is kept if any bit below it is set.
    const auto sticky = hn::AndNot(below, bits | ((bits & below) + below));
    return hn::DemoteTo(tag, hn::BitCast(hn::ScalableTag<double>(), sticky));
  });
}

/// Between s64 and u64, the values that the other type lacks are those whose top bit is set.
template <std::int64_t limit>
void saturate_top_bit(const PassCall& call) {
  using T = std::int64_t;
  map<T, T, T, 1>(call, [](auto tag, auto input) KEIRIN_VECTOR_LAMBDA {
    return hn::IfThenElse(input(0) < hn::Zero(tag), hn::Set(tag, limit), input(0));
  });
}

constexpr NarrowingKernels narrowing_table = {wrap, saturate, round_to_odd, saturate_top_bit<0>,
                                              saturate_top_bit<INT64_MAX>};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

PassKernel step_kernel(const Formula& formula, Lanes lanes, InstructionSet set) {
  if (lanes == Lanes::f32) return formula_kernel(formula, set);
  return KEIRIN_DISPATCH(set, kernel_of_step)(formula.function, lanes);
}

PassKernel conversion_kernel(Lanes from, Lanes to, InstructionSet set) {
  return (*KEIRIN_DISPATCH(set, conversion_table))[static_cast<int>(from)][static_cast<int>(to)];
}

PassKernel nonzero_kernel(Lanes lanes, InstructionSet set) {
  return (*KEIRIN_DISPATCH(set, nonzero_table))[static_cast<int>(lanes)];
}

const NarrowingKernels& narrowing_kernels(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, narrowing_table);
}

}  // namespace keirin::engines
#endif
