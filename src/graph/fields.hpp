// The one listing of each struct's fields and each enumeration's names. Equality, hashes, cache
// keys and text all come from it. A struct that gains a member does not compile until it is listed.
#pragma once

#include <concepts>
#include <tuple>

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

/// Splits "a, b, c", as the preprocessor spells a macro's arguments.
template <std::size_t count>
constexpr std::array<std::string_view, count> split_names(std::string_view list) {
  std::array<std::string_view, count> names;
  for (std::string_view& name : names) {
    name = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), name.size() + 2));
  }
  return names;
}

template <class Enum, std::size_t count>
constexpr bool in_declared_order(const std::array<Enum, count>& values) {
  for (std::size_t position = 0; position < count; ++position) {
    if (values[position] != static_cast<Enum>(position)) return false;
  }
  return true;
}

/// `names` of a struct's fields or an enumeration's values, and a struct's `fields` as a tuple of
/// references.
template <class T>
struct Listing;

template <class T>
concept Record = requires(T& value) { Listing<std::remove_const_t<T>>::fields(value); };

template <Record T>
auto fields_of(T& value) {
  return Listing<std::remove_const_t<T>>::fields(value);
}

#define KEIRIN_COUNT(list) (std::ranges::count(std::string_view(list), ',') + 1)

#define KEIRIN_FIELDS(Struct, ...)                                                       \
  template <>                                                                            \
  struct Listing<Struct> {                                                               \
    static constexpr auto names = split_names<KEIRIN_COUNT(#__VA_ARGS__)>(#__VA_ARGS__); \
    static auto fields(auto& record) {                                                   \
      auto& [__VA_ARGS__] = record;                                                      \
      return std::tie(__VA_ARGS__);                                                      \
    }                                                                                    \
  }

#define KEIRIN_NAMES(Enum, ...)                                                          \
  template <>                                                                            \
  struct Listing<Enum> {                                                                 \
    using enum Enum;                                                                     \
    static_assert(in_declared_order(std::array{__VA_ARGS__}));                           \
    static constexpr auto names = split_names<KEIRIN_COUNT(#__VA_ARGS__)>(#__VA_ARGS__); \
  }

KEIRIN_FIELDS(Layout, kind, values);
KEIRIN_FIELDS(TensorSpec, type, dims, strides, alignment);

KEIRIN_FIELDS(Window, size, stride, dilation, padding, padding_end);
KEIRIN_FIELDS(Conv, window);
KEIRIN_FIELDS(ConvDataGradient, window, input_size);
KEIRIN_FIELDS(ConvWeightGradient, window, groups);
KEIRIN_FIELDS(Pool, mode, window, ceil_mode);
KEIRIN_FIELDS(PoolGradient, forward, input_size);
KEIRIN_FIELDS(Softmax, axis, form);
KEIRIN_FIELDS(SoftmaxGradient, forward);
KEIRIN_FIELDS(Norm, axes, groups, epsilon, centred, given_statistics);
KEIRIN_FIELDS(NormGradient, forward, parameter_dims);
KEIRIN_FIELDS(Reduce, mode, axes, power);
KEIRIN_FIELDS(Resample, mode, size);
KEIRIN_FIELDS(ResampleGradient, mode, input_size);
KEIRIN_FIELDS(Concat, axis);
KEIRIN_FIELDS(Gather, axis);
KEIRIN_FIELDS(Attention, scale, causal, undefined);
KEIRIN_FIELDS(AttentionGradient, forward);
KEIRIN_FIELDS(Formula, function, alpha, beta, form);

KEIRIN_FIELDS(Operand, role, spec, access);
KEIRIN_FIELDS(Value, source, index);
KEIRIN_FIELDS(EpilogueStep, formula, arguments, type);
KEIRIN_FIELDS(Numerics, math, accumulation, deterministic);
KEIRIN_FIELDS(Problem, operation, operands, epilogue, numerics);

KEIRIN_FIELDS(Transpose, axes);
KEIRIN_FIELDS(Slice, axis, begin, step);
KEIRIN_FIELDS(Edge, role, tensor);
KEIRIN_FIELDS(Node, kind, inputs, outputs);

KEIRIN_NAMES(Role, result, x, w, y, dy, x_scale, x_zero_point, w_scale, w_zero_point, indices,
             scale, shift, mean, variance, dscale, dshift, query, key, value, mask, key_length,
             log_sum_exp, dkey, dvalue, extra);
KEIRIN_NAMES(OpKind, pointwise, conv, conv_data_gradient, conv_weight_gradient, matmul, pool,
             pool_gradient, softmax, softmax_gradient, norm, norm_gradient, reduce, resample,
             resample_gradient, concat, gather, attention, attention_gradient);
KEIRIN_NAMES(Function, relu, elu, tanh, logistic, exp, sqrt, log, square, abs, linear, pow, clip,
             clip_open, soft_relu, swish, mish, gelu_erf, gelu_tanh, hardsigmoid, hardswish, round,
             floor, trunc, sin, cos, erf, convert, add, sub, mul, div, min, max, eq, ne, lt, le, gt,
             ge, power, prelu, floor_div, remainder, trunc_div, fmod, shift_left, shift_right,
             bit_and, bit_or, bit_xor, select);
KEIRIN_NAMES(PoolMode, max, average, average_padded, average_window);
KEIRIN_NAMES(SoftmaxForm, plain, log, inf_as_zero);
KEIRIN_NAMES(ReduceMode, sum, product, min, max, mean, power_sum);
KEIRIN_NAMES(ResampleMode, nearest, linear);
KEIRIN_NAMES(Causal, none, top_left, bottom_right);
KEIRIN_NAMES(UndefinedSoftmax, zero_if_unseen, nan, zero);
KEIRIN_NAMES(Form, value, derivative, derivative_from_result);
KEIRIN_NAMES(Access, read, constant, overwritten, written);
KEIRIN_NAMES(Value::Source, anchor, operand, step);
KEIRIN_NAMES(MathMode, strict, tf32, bf16, f16, any);
KEIRIN_NAMES(Accumulation, strict, relaxed);

static_assert(Listing<OpKind>::names.size() == std::variant_size_v<Operation>);

#undef KEIRIN_NAMES
#undef KEIRIN_FIELDS
#undef KEIRIN_COUNT

/// Appends bytes that are equal exactly when two nodes compute the same result.
void append_key(std::string& key, const Node& node, const TensorData& result);

template <class Enum>
std::string_view listed_name(Enum value) {
  return Listing<Enum>::names.at(static_cast<std::size_t>(value));
}

}  // namespace keirin::detail
