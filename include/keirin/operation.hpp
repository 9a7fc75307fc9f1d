// The kinds of operation that engines implement, with their attributes and the roles of their
// tensors. docs/operations.md has the mathematics. Graphs are built with <keirin/functions.hpp>.
#pragma once

#include <keirin/tensor.hpp>
#include <limits>
#include <variant>

namespace KEIRIN_API keirin {

/// The part that a tensor plays in an operation. Each operation below lists its roles as
/// `inputs -> outputs`, with the optional ones in brackets.
enum class Role : std::uint8_t {
  result,  ///< The principal output, to which the epilogue applies.
  x,
  w,
  y,   ///< The forward operation's result, as an input of its gradient.
  dy,  ///< The gradient with respect to that result.
  // A quantised x or w stands for (value - zero point) * scale. Scale and zero point have their
  // tensor's rank, and each of their dimensions divides the tensor's: one value covers a group.
  x_scale,
  x_zero_point,
  w_scale,
  w_zero_point,
  indices,
  scale,
  shift,
  mean,
  variance,
  dscale,
  dshift,
  query,
  key,
  value,
  mask,
  key_length,
  log_sum_exp,
  dkey,
  dvalue,
  extra,  ///< Read by the epilogue.
};

/// A sliding window, with one entry for each spatial axis. Tap t of output o reads the input at
/// o * stride - padding + t * dilation. Negative padding crops.
struct Window {
  Dims size = {};
  Dims stride = {};
  Dims dilation = {};  ///< 1 for adjacent taps.
  Dims padding = {};
  Dims padding_end = {};
};

/// x -> result, a copy: the work is all in the epilogue. x has the result's dimensions, with
/// stride 0 where it is broadcast, and may be quantised. Without quantisation, epilogue or a
/// change of type, every bit is kept.
struct Pointwise {};

/// x, w -> result. In a Problem, w is always [groups, outputs / groups, inputs / groups, taps...].
/// x and w may be quantised.
struct Conv {
  Window window = {};
};

/// x, w -> result: the transposed convolution, which is the gradient with respect to a
/// convolution's input. x is shaped like that convolution's result, and w and the window are that
/// convolution's. x and w may be quantised.
struct ConvDataGradient {
  Window window = {};
  Dims input_size = {};  ///< The result's spatial dimensions.
};

/// x, dy -> result. In a Problem, the result is shaped like Conv's w.
struct ConvWeightGradient {
  Window window = {};
  std::int64_t groups = 1;
};

/// x [batch..., M, K], w [batch..., K, N] -> result [batch..., M, N]. In a Problem all three have
/// one rank, and a batch dimension of x or w is the result's or 1. x and w may be quantised.
struct Matmul {};

enum class PoolMode : std::uint8_t {
  max,
  average,         ///< Divides by the taps inside the input.
  average_padded,  ///< Divides by the taps inside the input or its declared padding.
  average_window,  ///< Divides by all taps.
};

/// x -> result, [indices]. An index is the row-major position in the window of the first maximum,
/// and has all bits set when no tap is inside the input. Indices are shaped like the result, u8
/// for windows of fewer than 256 taps and s32 otherwise.
struct Pool {
  PoolMode mode = PoolMode::max;
  Window window = {};
  bool ceil_mode = false;
};

/// dy, [indices] -> result. Max pooling needs the indices.
struct PoolGradient {
  Pool forward = {};
  Dims input_size = {};  ///< The result's spatial dimensions.
};

enum class SoftmaxForm : std::uint8_t {
  plain,
  log,
  inf_as_zero,  ///< As plain, but a row of -inf gives zeros instead of NaN.
};

/// x -> result.
struct Softmax {
  int axis = -1;  ///< Negative counts from the end; in a Problem it is never negative.
  SoftmaxForm form = SoftmaxForm::plain;
};

/// y, dy -> result.
struct SoftmaxGradient {
  Softmax forward = {};
};

/// x, [scale], [shift] -> result, [mean], [variance]; with `given_statistics`, mean and variance
/// are inputs instead. Layer, RMS, batch and group norm differ only in these attributes.
/// Scale and shift have x's rank, with each dimension x's or 1. So have the statistics, with 1
/// along `axes`, except that their axis 1 has `groups` entries if it is among `axes`.
struct Norm {
  Dims axes = {};           ///< Those that the statistics are taken over, ascending.
  std::int64_t groups = 1;  ///< Axis 1 is normalised in this many consecutive parts.
  double epsilon = 1e-5;
  bool centred = true;  ///< False for RMS norm, which has no mean.
  bool given_statistics = false;
};

/// x, dy, [mean], variance, [scale] -> result, [dscale], [dshift].
struct NormGradient {
  Norm forward = {};
  Dims parameter_dims = {};  ///< Of scale, dscale and dshift.
};

enum class ReduceMode : std::uint8_t {
  sum,
  product,
  min,
  max,
  mean,
  power_sum,  ///< The sum of |x|^power, from which an epilogue makes any Lp norm.
};

/// x -> result, which keeps x's rank, with 1 along `axes`.
struct Reduce {
  ReduceMode mode = ReduceMode::sum;
  Dims axes = {};  ///< Ascending.
  double power = 2;
};

enum class ResampleMode : std::uint8_t { nearest, linear };

/// x -> result, with half-pixel centres.
struct Resample {
  ResampleMode mode = ResampleMode::nearest;
  Dims size = {};  ///< The result's spatial dimensions.
};

/// dy -> result.
struct ResampleGradient {
  ResampleMode mode = ResampleMode::nearest;
  Dims input_size = {};  ///< The result's spatial dimensions.
};

/// x, x, ... -> result.
struct Concat {
  int axis = 0;
};

/// x, indices -> result: x's slices along `axis`, in the order of the indices. Those are s32 or
/// s64, and of rank 1. A negative one counts from the end. One outside the axis is an error when
/// the plan runs; a device that runs asynchronously cannot report it, and gives zeros.
struct Gather {
  int axis = 0;
};

enum class Causal : std::uint8_t {
  none,
  top_left,      ///< Query q sees keys 0..q.
  bottom_right,  ///< The last query sees every valid key, and each earlier one a key less.
};

/// An entry of attention's mask that is this or less hides its key.
inline constexpr float hiding_mask = -1e30F;

/// What a query gives when its softmax is not defined, because its scores are all -inf or one is
/// NaN or +inf. Frameworks differ in this, and the planner keeps what a graph spelt out.
enum class UndefinedSoftmax : std::uint8_t {
  zero_if_unseen,  ///< Zeros if the scores are all -inf, as when it sees no key. Otherwise NaN.
  nan,
  zero,  ///< Every weight is 0.
};

/// query [B, H, Sq, D], key [B, Hkv, Sk, D], value [B, Hkv, Sk, Dv], [mask], [key_length]
/// -> result [B, H, Sq, Dv], [log_sum_exp [B, H, Sq, 1]].
/// In a Problem the mask is [B, H, Sq, Sk], with stride 0 where it is broadcast. It is added to the
/// scaled scores, except that an entry of `hiding_mask` or less takes its score's place. A boolean
/// mask stands for 0 where it is true and -inf where it is false. key_length is s32 [B], clamped to
/// 0..Sk. Nothing of a hidden key or its value reaches the result, not even a NaN.
struct Attention {
  double scale = 1;
  Causal causal = Causal::none;
  UndefinedSoftmax undefined = UndefinedSoftmax::zero_if_unseen;
};

/// query, key, value, [mask], [key_length], y, dy, log_sum_exp -> result (the query's gradient),
/// [dkey], [dvalue].
struct AttentionGradient {
  Attention forward = {};
};

using Operation =
    std::variant<Pointwise, Conv, ConvDataGradient, ConvWeightGradient, Matmul, Pool, PoolGradient,
                 Softmax, SoftmaxGradient, Norm, NormGradient, Reduce, Resample, ResampleGradient,
                 Concat, Gather, Attention, AttentionGradient>;

/// In the order of `Operation`'s alternatives.
enum class OpKind : std::uint8_t {
  pointwise,
  conv,
  conv_data_gradient,
  conv_weight_gradient,
  matmul,
  pool,
  pool_gradient,
  softmax,
  softmax_gradient,
  norm,
  norm_gradient,
  reduce,
  resample,
  resample_gradient,
  concat,
  gather,
  attention,
  attention_gradient,
};

enum class Function : std::uint8_t {
  // Of one argument.
  relu,  ///< alpha is the slope below zero.
  elu,   ///< alpha * (exp(x) - 1) below zero.
  tanh,
  logistic,
  exp,
  sqrt,
  log,
  square,
  abs,
  linear,     ///< alpha * x + beta
  pow,        ///< alpha * x ^ beta
  clip,       ///< To alpha..beta. The derivative at beta is 1.
  clip_open,  ///< The same, but the derivative at beta is 0.
  soft_relu,  ///< log(1 + exp(alpha * x)) / alpha
  swish,      ///< x * logistic(alpha * x)
  mish,
  gelu_erf,
  gelu_tanh,
  hardsigmoid,  ///< alpha * x + beta, clipped to 0..1
  hardswish,    ///< x * hardsigmoid(x)
  round,        ///< Ties go to even.
  floor,
  trunc,
  sin,
  cos,
  erf,
  convert,  ///< Only as a step of an epilogue, where it converts x to the step's type.
  // Of two. Comparisons give booleans.
  add,
  sub,
  mul,
  div,
  min,
  max,
  eq,
  ne,
  lt,
  le,
  gt,
  ge,
  power,  ///< a ^ b
  prelu,  ///< a > 0 ? a : a * b
  // Divisions with a whole quotient. On integers, a divisor of 0 gives 0.
  floor_div,
  remainder,  ///< Of floor_div: it has the sign of b.
  trunc_div,  ///< Rounds towards zero.
  fmod,       ///< The remainder of trunc_div: it has the sign of a.
  // Of integers only. A shift by a negative count, or by the width or more, shifts every bit out.
  shift_left,
  shift_right,
  bit_and,
  bit_or,
  bit_xor,
  // Of three.
  select,  ///< a != 0 ? b : c
};

/// What to compute of a function f of one argument.
enum class Form : std::uint8_t {
  value,       ///< f(x)
  derivative,  ///< f'(x), from x
  /// f'(x), from f(x): for relu, elu, tanh, logistic, exp, sqrt and clip_open.
  derivative_from_result,
};

/// A pointwise function with its parameters. Their defaults give the function that its name
/// usually means. `clip`, `clip_open` and `pow`'s exponent have none, and a graph refuses their
/// NaN.
struct Formula {
  Function function = Function::linear;
  double alpha = defaults_of(function)[0];
  double beta = defaults_of(function)[1];
  Form form = Form::value;

  static constexpr std::array<double, 2> defaults_of(Function function) {
    using enum Function;
    constexpr double none = std::numeric_limits<double>::quiet_NaN();
    if (function == clip || function == clip_open) return {none, none};
    if (function == pow) return {1, none};
    if (function == linear) return {1, -0.0};  // Adding +0 would turn a product of -0 into +0.
    if (function == hardsigmoid || function == hardswish) return {1.0 / 6, 0.5};
    return {function == elu || function == soft_relu || function == swish ? 1.0 : 0.0, 0};
  }
};

/// The value of a step of `type`, f32 or f64, before it is rounded to that type. It ignores the
/// arguments that the function does not have. The functions of integers only give NaN.
double evaluate(const Formula& formula, Type type, double a, double b = 0, double c = 0);

int arity_of(Function function);
bool is_comparison(Function function);

std::string_view name_of(Role role);
std::string_view name_of(OpKind kind);
std::string_view name_of(Function function);

}  // namespace keirin
