// Rules that move work into a convolution or matmul.
#include "src/plan/rules/patterns.hpp"
#include "src/plan/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// Arithmetic with a constant: `function(x, values)`.
struct ConstantStep {
  Function function = Function::linear;
  Term x = {};
  Term values = {};

  Term applied_to(Term other, std::optional<Type> type = {}) const {
    return computed({function}, {other, values}, type);
  }
};

/// The term as either function, of which the first commutes. Otherwise its x is none.
ConstantStep constant_step(Term term, Function function, Function inverse) {
  if (term.as(inverse) && term[1].is_constant()) return {inverse, term[0], term[1]};
  for (const auto& [x, values] : term.either_way(function)) {
    if (values.is_constant()) return {function, x, values};
  }
  return {};
}

ConstantStep shift_step(Term term) { return constant_step(term, Function::add, Function::sub); }
ConstantStep scale_step(Term term) { return constant_step(term, Function::mul, Function::div); }

/// A contraction's weights' dimensions, with 1 along the axes that do not tell its outputs apart.
Dims output_dims_of_weights(Term contraction) {
  const Dims weights = contraction[Role::w].dims();
  const Dims axes = contraction.as<Matmul>() ? Dims{weights.size() - 1}
                    : contraction.as<Conv>() ? Dims{0, 1}
                                             : Dims{0, 2};
  Dims dims = Dims::filled(weights.size(), 1);
  for (const std::int64_t axis : axes) dims[axis] = weights[axis];
  return dims;
}

/// Whether the image takes its layout from a convolution, which writes channels-last.
bool follows_convolution(Term image) {
  for (int depth = 0; depth < max_pattern_depth && image.rank() > 2; ++depth, image = image[0]) {
    if (image.as<Conv>()) return true;
    if (image.as<Matmul>() || image.as<Reshape>() || image.as<Transpose>()) break;
  }
  return false;
}

}  // namespace

Term absorb_padding(Term term) {
  const Term padded = term[Role::x];
  const auto* concat = padded.as<Concat>();
  if (!term.as<Conv>() || !concat || concat->axis < 2) return {};
  Conv conv = *term.as<Conv>();
  Term x;
  for (const auto& [role, part] : padded.arguments()) {
    if (part.scalar() == 0) {
      (x ? conv.window.padding_end : conv.window.padding)[concat->axis - 2] +=
          part.dims()[concat->axis];
    } else if (std::exchange(x, part)) {
      return {};
    }
  }
  if (!x || x.type() != padded.type() || x.dims().product() == 0) return {};
  return make_term(conv, {{Role::x, x}, {Role::w, term[Role::w]}}, term.type(), term.dims());
}

Term flatten_channels_last(Term term) {
  // Reordering takes a passing copy of the weights, which for more would cost more than it saves.
  constexpr std::int64_t most_weights = std::int64_t{1} << 22;
  const Term flat = term[Role::x];
  const Term w = term[Role::w];
  const Term image = flat[0];
  if (!term.as<Matmul>() || !flat.as<Reshape>() || !flat.is_private() || !w.is_constant() ||
      w.rank() != 2 || w.dims().product() > most_weights || !follows_convolution(image)) {
    return {};
  }
  const Dims dims = {image.dims()[0], image.dims()[1], image.dims().from(2).product()};
  if (flat.dims()[0] != dims[0] || flat.dims().product() == 0 || dims[1] == 1 || dims[2] == 1) {
    return {};
  }
  const Term pixels = transposed(reshaped(image, dims), {0, 2, 1});
  const Term rows = transposed(reshaped(w, {dims[1], dims[2], w.dims()[1]}), {1, 0, 2});
  return term.with({{Role::x, reshaped(pixels, flat.dims())}, {Role::w, reshaped(rows, w.dims())}});
}

Term negate_bias(Term term) {
  const Term sums = term.under(Function::sub);
  if (!is_contraction(sums) || !sums.is_private() || !is_per_channel(term[1], sums)) return {};
  return computed({Function::add}, {sums, scaled(term[1], -1)}, term.type());
}

Term merge_biases(Term term) {
  const ConstantStep outer = shift_step(term);
  const ConstantStep inner = shift_step(outer.x);
  const Term sums = is_contraction(inner.x) ? inner.x : scale_step(inner.x).x;
  if (!is_contraction(sums) || !outer.x.is_private() || inner.function != Function::add ||
      !is_per_channel(inner.values, sums) || !is_per_channel(outer.values, sums)) {
    return {};
  }
  return computed({Function::add}, {inner.x, outer.applied_to(inner.values)}, term.type());
}

Term scale_before_bias(Term term) {
  const ConstantStep step = scale_step(term);
  const Term sums = contraction_under_bias(step.x);
  if (sums == step.x || !is_per_channel(step.values, sums)) return {};
  // Integer sums stay exact with their bias, and have no weights that could take the scale.
  if (is_integer(sums.type())) return {};
  const Term bias = step.applied_to(shift_step(step.x).values);
  return computed({Function::add}, {step.applied_to(sums, term.type()), bias}, term.type());
}

Term scale_before_relu(Term term) {
  const ConstantStep step = scale_step(term);
  const Term biased = step.x.under(Function::relu);
  if (!step.x.is_private() || !is_per_channel(step.values, contraction_under_bias(biased)) ||
      !(step.values.scalar().value_or(0) > 0)) {
    return {};
  }
  return computed(*step.x.as<Formula>(), {step.applied_to(biased, term.type())});
}

Term scale_weights(Term term) {
  ConstantStep step = scale_step(term);
  const Term sums = contraction_under_bias(step.x);
  if (sums != step.x || !is_per_channel(step.values, sums) || sums.type() != term.type()) return {};
  const Role role = sums[Role::w_scale] ? Role::w_scale : Role::w;
  const Term factors = sums[role];
  // Narrow weights would round, and shared ones would be packed twice.
  if (!factors.is_constant() || factors.type() != f32 || factors.readers() > 1 ||
      (role == Role::w && sums[Role::w_zero_point])) {
    return {};
  }
  const bool is_uniform = step.values.dims().product() == 1;
  const Dims dims = is_uniform ? Dims::filled(factors.rank(), 1) : output_dims_of_weights(sums);
  for (int axis = 0; axis < dims.size(); ++axis) {
    const std::int64_t groups = factors.dims()[axis];
    if (dims[axis] != 1 && groups != 1 && groups != dims[axis]) return {};
  }
  step.values = reshaped(step.values, dims);
  Term product = step.applied_to(factors);
  Term x_scale = sums[Role::x_scale];
  if (role == Role::w_scale && x_scale.is_constant() && x_scale.dims().product() == 1) {
    product = product * reshaped(std::exchange(x_scale, {}), Dims::filled(dims.size(), 1));
  }
  return sums.with({{role, product}, {Role::x_scale, x_scale}});
}

}  // namespace keirin::detail
