// Scales, zero points and post-ops become ordinary operations of the graph.
#include <fmt/format.h>

#include <cmath>
#include <map>

#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

constexpr std::array quantizer_kinds = {Quantizer::Kind::scale, Quantizer::Kind::zero_point};

// benchdnn's allowances.
constexpr Strictness after_eltwise = {.relative = 8e-6, .absolute = 2e-5};
constexpr Strictness after_arithmetic = {.relative = 1e-5, .absolute = 4e-6};
constexpr Strictness after_scale = {.relative = 1e-5};

const char* option_of(Quantizer::Kind kind) {
  return kind == Quantizer::Kind::scale ? "attr-scales" : "attr-zero-points";
}

std::int64_t bits_of_mask(const std::string& mask, int rank, std::int64_t channel_mask) {
  if (mask == "mx" || mask == "dynamic_fp") lack("mx and dynamic scales");
  static const std::map<std::string, std::int64_t> fixed = {{"common", 0},    {"host_scalar", 0},
                                                            {"per_dim_0", 1}, {"per_dim_01", 3},
                                                            {"per_dim_2", 4}, {"per_dim_3", 8}};
  if (fixed.contains(mask)) return fixed.at(mask);
  if (mask == "per_oc" || mask == "per_dim_1") return channel_mask;
  if (mask == "per_ocic") return channel_mask | channel_mask >> 1;
  return mask == "per_tensor" ? (1 << rank) - 1 : std::stoll(mask);
}

/// Whether multiplying a small integer by it is exact, with bits to spare.
bool is_short(double factor) {
  int exponent = 0;
  return std::fmod(std::frexp(factor, &exponent), 1.0 / 8) == 0;
}

bool is_arithmetic(Function function) {
  using enum Function;
  return function == add || function == sub || function == mul || function == div;
}

/// Whether the post-op gives an exact result from exact arguments of a few bits.
bool keeps_exact(const Formula& formula) {
  using enum Function;
  constexpr std::array rounding = {elu,  tanh,     logistic,  exp,       sqrt,
                                   log,  square,   pow,       soft_relu, swish,
                                   mish, gelu_erf, gelu_tanh, div,       hardswish};
  return std::ranges::count(rounding, formula.function) == 0 && is_short(formula.alpha);
}

/// Whether one rounding of its argument can take a post-op's result beyond any allowance.
bool magnifies_rounding(const PostOp& post_op) {
  const Function function = post_op.formula.function;
  return post_op.kind == PostOp::Kind::sum || is_comparison(function) ||
         function == Function::round || function == Function::exp;
}

/// Whether negative values become zero.
bool rectifies(const Formula& formula) {
  using enum Function;
  if (formula.function == clip || formula.function == clip_open) {
    return formula.alpha == 0 || formula.beta == 0;
  }
  constexpr std::array vanishing = {exp,       logistic, soft_relu, swish,       mish,     gelu_erf,
                                    gelu_tanh, max,      min,       hardsigmoid, hardswish};
  return (formula.function == relu && formula.alpha == 0) ||
         std::ranges::count(vanishing, formula.function) > 0;
}

/// Whether every value becomes zero.
bool erases(const Formula& formula) {
  using enum Function;
  constexpr std::array vanishing = {linear, clip, clip_open, hardsigmoid, hardswish, pow};
  return formula.alpha == 0 && formula.beta == 0 &&
         std::ranges::count(vanishing, formula.function) > 0;
}

/// Whether results lie within 1 of zero or are NaN for half of all arguments or more, so that an
/// integer keeps little of them.
bool shrinks(const Formula& formula) {
  using enum Function;
  constexpr std::array small = {tanh, logistic, clip, clip_open, hardsigmoid, sqrt, log, pow};
  return std::ranges::count(small, formula.function) > 0;
}

void widen(Strictness& strictness, const Strictness& allowance) {
  strictness.relative = std::max(strictness.relative, allowance.relative);
  strictness.absolute = std::max(strictness.absolute, allowance.absolute);
}

}  // namespace

double centre_of(const Quantizer& zero_point) {
  if (zero_point.single()) return zero_point.value;
  return lowest_of(type_of(zero_point.type)) < 0 ? 0 : 4;
}

Dims masked(Dims dims, std::int64_t mask) {
  for (int axis = 0; axis < dims.size(); ++axis) {
    if ((mask >> axis & 1) == 0) dims[axis] = 1;
  }
  return dims;
}

Tensor dequantized(const Tensor& tensor, const Quantization& quantization) {
  return quantization.scale || quantization.zero_point ? dequantize(tensor, quantization) : tensor;
}

std::optional<Quantizer> Translator::quantizer(std::string_view argument,
                                               Quantizer::Kind kind) const {
  for (const Quantizer& each : read_quantizers(given[option_of(kind)], kind)) {
    if (each.argument == argument) return each;
  }
  return std::nullopt;
}

OptionalTensor Translator::quantizer_tensor(const std::string& argument, Quantizer::Kind kind,
                                            const Dims& dims, int channel_mask) {
  const std::optional<Quantizer> found = quantizer(argument, kind);
  if (!found) return std::nullopt;
  used_.insert(option_of(kind) + argument);
  const int rank = dims.size();
  if (channel_mask == 0) channel_mask = 1 << quantized_channel_axis;
  Dims counts = masked(dims, bits_of_mask(found->mask, rank, channel_mask));
  for (int axis = std::max(rank - 2, 0); axis < rank; ++axis) {
    const std::int64_t group = counts[axis] == 1 ? 1 : found->groups[axis + 2 - rank];
    require(counts[axis] % group == 0, "groups divide their dimensions");
    counts[axis] /= group;
  }
  const bool scale = kind == Quantizer::Kind::scale;
  const Storage storage = {type_of(found->type), counts};
  const double centre = centre_of(*found);
  const Fill many = scale ? powers_of_two(-4, -2) : between(centre - 2, centre + 2);
  const Fill fill = found->single() ? always(found->value) : many;
  const std::string name = argument + (scale ? "_scale" : "_zero_point");
  return argument == "wei" && constant_weights_ ? constant(name, storage, fill)
                                                : input(name, storage, fill);
}

Quantization Translator::quantization(const std::string& argument, const Dims& dims,
                                      int channel_mask) {
  return {quantizer_tensor(argument, Quantizer::Kind::scale, dims, channel_mask),
          quantizer_tensor(argument, Quantizer::Kind::zero_point, dims, channel_mask)};
}

Tensor Translator::scaled(const Tensor& value, const std::string& argument) {
  const OptionalTensor scale = quantizer_tensor(argument, Quantizer::Kind::scale, value.dims(), 0);
  return scale ? value * *scale : value;
}

Tensor Translator::post_operand(const PostOperand& operand, const Dims& dims, int channel_axis,
                                Fill fill) {
  const int rank = dims.size();
  const Format layout =
      operand.strides.empty() ? format_of(operand.tag, rank) : Format(strided(operand.strides));
  const Dims counts = masked(dims, bits_of_mask(operand.mask, rank, 1 << channel_axis));
  return input(fmt::format("operand{}", setup.inputs.size()),
               {type_of(operand.type), counts, layout}, std::move(fill));
}

Tensor Translator::apply(const PostOp& post_op, const Tensor& value,
                         const Destination& destination) {
  const Dims dims = value.dims();
  const Formula& formula = post_op.formula;
  if (post_op.kind == PostOp::Kind::depthwise) lack("the dw post-op");
  if (post_op.kind == PostOp::Kind::eltwise) return pointwise(formula, {value});
  if (post_op.kind == PostOp::Kind::sum) {
    const Type type =
        post_op.operand.type == "undef" ? destination.type : type_of(post_op.operand.type);
    require(bits_of(type) == bits_of(destination.type), "sum's type is as wide as the output's");
    require(!summand_ || summand_->type() == type, "all sums have one type");
    if (!summand_) summand_ = input("sum", {type, dims, destination.layout}, around_zero(type, 8));
    const bool plain = formula.alpha == 1 && formula.beta == 0;
    return value +
           (plain ? *summand_ : linear(*summand_, formula.alpha, -formula.alpha * formula.beta));
  }
  const bool slope = formula.function == Function::prelu;
  // Never zero, so that a single value cannot wipe out the result.
  Fill fill = slope ? away_from_zero(f32, 0.5, 2, 0.5)
                    : away_from_zero(type_of(post_op.operand.type), 1, 16);
  // Nor, by being far below zero, an unsigned one.
  if (formula.function == Function::add && lowest_of(destination.type) == 0) {
    fill = mixture(always(-1), 0.25, between(1, 16));
  }
  // Nor by its sign, where it multiplies every element.
  const bool is_single = bits_of_mask(post_op.operand.mask, dims.size(), 1) == 0;
  if (formula.function == Function::mul && is_single && lowest_of(destination.type) == 0) {
    fill = between(1, 16);
  }
  const Tensor operand =
      post_operand(post_op.operand, dims, slope ? 1 : operand_channel_axis, fill);
  if (post_op.kind == PostOp::Kind::binary) return pointwise(formula, {value, operand});
  return select(post_operand(post_op.condition, dims, 1, between(0, 1)), value, operand);
}

/// benchdnn's reference is in f32, so it shares a kernel's roundings, and ours does not. Where no
/// fill can avoid one that matters, the reference engine's bound on it is allowed.
void Translator::allow_for_attributes(Destination& destination) const {
  Strictness& strictness = destination.strictness;
  bool exact = strictness.relative == 0;
  bool bounded = false;
  bool rectified = lowest_of(destination.type) == 0;
  for (const Quantizer& scale : read_quantizers(given["attr-scales"], Quantizer::Kind::scale)) {
    bounded |= !is_short(scale.argument == "dst" ? 1 / scale.value : scale.value);
  }
  for (const PostOp& post_op : post_ops) {
    const Formula& formula = post_op.formula;
    bounded |= !exact && magnifies_rounding(post_op);
    bounded |= post_op.kind == PostOp::Kind::sum && !is_short(formula.alpha);
    exact &= keeps_exact(formula);
    rectified |= rectifies(formula);
    if (is_comparison(formula.function) || erases(formula) ||
        (is_integer(destination.type) && shrinks(formula))) {
      strictness.most_zeros = 1;
    }
    if (post_op.kind == PostOp::Kind::eltwise) widen(strictness, after_eltwise);
    if (post_op.kind == PostOp::Kind::binary && is_arithmetic(formula.function)) {
      widen(strictness, after_arithmetic);
    }
  }
  if (quantizer("dst", Quantizer::Kind::scale)) widen(strictness, after_scale);
  if (bounded) strictness.of_tolerance = 1;
  if (rectified) strictness.most_zeros = (1 + strictness.most_zeros) / 2;
}

void Translator::finish(Tensor value, Destination destination) {
  used_.insert("attr-post-ops");
  for (const PostOp& post_op : post_ops) value = apply(post_op, as_float(value), destination);
  const Quantization quantized = quantization("dst", value.dims());
  // oneDNN adds the zero point before it rounds, as quantising to a float type does.
  if (quantized.scale || quantized.zero_point) {
    value = quantize(value, value.type() == f64 ? f64 : f32, quantized);
  }
  allow_for_attributes(destination);
  output(value, destination);
}

void Translator::require_all_attributes_used() const {
  require(post_ops.empty() || used_.contains("attr-post-ops"), "this direction has no post-ops");
  for (const Quantizer::Kind kind : quantizer_kinds) {
    for (const Quantizer& each : read_quantizers(given[option_of(kind)], kind)) {
      if (used_.contains(option_of(kind) + each.argument)) continue;
      require(false, fmt::format("--{} does not apply to {} here", option_of(kind), each.argument));
    }
  }
}

}  // namespace keirin::cli
