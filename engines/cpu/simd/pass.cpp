#include "engines/cpu/simd/pass.hpp"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/pass.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/formulas-inl.h"
#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// An activation is one long chain of instructions, of which the processor's scheduler holds too
/// few. So many vectors are loaded before any is stored, which lets the compiler interleave their
/// chains: on Zen 3 that makes GELU 1.13x as fast.
constexpr int together = 4;

/// Stores `compute(input)` for each vector, where `input(n)` loads the nth input's. A `hot`
/// computation gets an unrolled loop for whole vectors, which is faster and four times the code.
template <int arity, bool hot, class Compute>
HWY_INLINE void map(const PassCall& call, const Compute& compute) {
  std::array<Spread, arity> inputs;
  bool one_row = call.output.pitch == call.columns;
#pragma GCC unroll 4
  for (int index = 0; index < arity; ++index) {
    inputs[index] = call.inputs[index];
    one_row &= inputs[index].pitch == call.columns * inputs[index].step;
  }
  const std::int64_t rows = one_row ? 1 : call.rows;
  const std::int64_t columns = one_row ? call.rows * call.columns : call.columns;
  const Block output = call.output;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto step = [&](std::int64_t column, auto part) KEIRIN_VECTOR_LAMBDA {
      const auto input = [&](int index) KEIRIN_VECTOR_LAMBDA {
        return part.load(inputs[index].at(row, column));
      };
      part.store(compute(input), output.row(row) + column);
    };
    if constexpr (hot) {
      std::int64_t done = 0;
      for (; arity == 1 && done + together * lanes <= columns; done += together * lanes) {
        Vector values[together];
        KEIRIN_UNROLL
        for (int v = 0; v < together; ++v) {
          values[v] = compute([&](int index) KEIRIN_VECTOR_LAMBDA {
            return Whole{}.load(inputs[index].at(row, done + v * lanes));
          });
        }
        KEIRIN_UNROLL
        for (int v = 0; v < together; ++v)
          Whole{}.store(values[v], output.row(row) + done + v * lanes);
      }
      for_each_vector(columns - done, [&](std::int64_t column, auto part)
                                          KEIRIN_VECTOR_LAMBDA { step(done + column, part); });
    } else {
      for (std::int64_t column = 0; column < columns; column += lanes) {
        step(column, Part{columns - column});
      }
    }
  }
}

template <Function function, Form form>
void formula_pass(const PassCall& call) {
  if constexpr (function < Function::add) {
    constexpr bool hot =
        form == Form::value && (function == Function::gelu_erf || function == Function::swish ||
                                function == Function::linear);
    map<1, hot>(call, [alpha = call.alpha, beta = call.beta](auto input) KEIRIN_VECTOR_LAMBDA {
      return unary<function, form>(input(0), alpha, beta);
    });
  } else if constexpr (function == Function::select) {
    map<3, false>(call, [](auto input) KEIRIN_VECTOR_LAMBDA {
      return hn::IfThenElse(input(0) == splat(0), input(2), input(1));
    });
  } else {
    map<2, false>(
        call, [](auto input) KEIRIN_VECTOR_LAMBDA { return binary<function>(input(0), input(1)); });
  }
}

template <bool scaled, int addends>
void affine_pass(const PassCall& call) {
  constexpr int first_addend = scaled ? 2 : 1;
  const auto compute = [low = call.alpha, high = call.beta](auto input) KEIRIN_VECTOR_LAMBDA {
    Vector sum = input(0);
    if constexpr (scaled) sum *= input(1);
    if constexpr (addends > 0) sum += input(first_addend);
    if constexpr (addends > 1) sum += input(first_addend + 1);
    return clip(sum, low, high);
  };
  map<first_addend + addends, true>(call, compute);
}

void shift_and_scale_pass(const PassCall& call) {
  map<3, true>(call,
               [](auto input) KEIRIN_VECTOR_LAMBDA { return (input(0) - input(1)) * input(2); });
}

template <Function function, Form form>
constexpr PassKernel pass_if_of_floats() {
  constexpr bool of_integers = function == Function::trunc_div ||
                               (function >= Function::shift_left && function <= Function::bit_xor);
  if constexpr (of_integers || function == Function::convert) {
    return nullptr;
  } else {
    return formula_pass<function, form>;
  }
}

/// The kernels of the first functions, in their order.
template <Form form, std::size_t... function>
constexpr auto table_of(std::index_sequence<function...> /*functions*/) {
  return std::array{pass_if_of_floats<static_cast<Function>(function), form>()...};
}

template <Form form, Function last>
constexpr auto table_up_to = table_of<form>(std::make_index_sequence<int(last) + 1>());

PassKernel kernel_of_formula(Function function, Form form) {
  const auto index = static_cast<std::size_t>(function);
  if (form == Form::value) return table_up_to<Form::value, Function::select>[index];
  // clip_open's derivative is the same function of its result as of its argument.
  if (form == Form::derivative || function == Function::clip_open) {
    return table_up_to<Form::derivative, Function::erf>[index];
  }
  return table_up_to<Form::derivative_from_result, Function::sqrt>[index];
}

PassKernel kernel_of_affine(bool scaled, int addends) {
  static constexpr PassKernel table[2][3] = {
      {affine_pass<false, 0>, affine_pass<false, 1>, affine_pass<false, 2>},
      {affine_pass<true, 0>, affine_pass<true, 1>, affine_pass<true, 2>}};
  return table[scaled][addends];
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

PassKernel formula_kernel(const Formula& formula, InstructionSet set) {
  return KEIRIN_DISPATCH(set, kernel_of_formula)(formula.function, formula.form);
}

PassKernel affine_kernel(bool scaled, int addends, InstructionSet set) {
  return KEIRIN_DISPATCH(set, kernel_of_affine)(scaled, addends);
}

PassKernel dequantize_kernel(bool shifted, bool scaled, InstructionSet set) {
  if (!shifted) return affine_kernel(true, 0, set);
  return scaled ? KEIRIN_DISPATCH(set, shift_and_scale_pass) : formula_kernel({Function::sub}, set);
}

}  // namespace keirin::engines
#endif
