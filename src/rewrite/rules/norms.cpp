// Rules about norms and softmax.
#include "src/rewrite/rules/patterns.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// What the term reduces in this mode.
Term under(ReduceMode mode, Term term) {
  const auto* reduce = term.as<Reduce>();
  return reduce && reduce->mode == mode && !reduce->axes.empty() ? term[0] : Term();
}

/// x, if the term is x less its own reduction over these axes.
Term uncentred(Term term, ReduceMode mode, const Dims& axes) {
  const Term x = term.under(Function::sub);
  return x && !is_integer(x.type()) && under(mode, term[1]) == x &&
                 term[1].as<Reduce>()->axes == axes
             ? x
             : Term();
}

/// x, if the term is x to this power and has no other reader.
Term base_of(Term term, double exponent) {
  if (!term.is_private()) return {};
  const Formula* pow = term.as(Function::pow);
  if ((pow && pow->alpha == 1 && pow->beta == exponent) ||
      (term.as(Function::power) && term[1].scalar() == exponent) ||
      (term.as(Function::sqrt) && exponent == 0.5)) {
    return term[0];
  }
  return exponent == -1 && term.under(Function::div).scalar() == 1 ? term[1] : Term();
}

/// The norm that x over the square root of this is, if any.
Term norm_by(Term x, Term radicand) {
  const LinearStep variance = linear_chain(radicand);
  const Term squares = under(ReduceMode::mean, variance.x);
  if (!squares || !variance.x.is_private() || variance.factor != 1 || !(variance.offset >= 0) ||
      !is_polynomial(squares, x, {0, 0, 1}) || is_integer(x.type())) {
    return {};
  }
  const Dims axes = variance.x.as<Reduce>()->axes;
  const Term y = uncentred(x, ReduceMode::mean, axes);
  const Norm norm{.axes = axes, .epsilon = variance.offset, .centred = static_cast<bool>(y)};
  return make_term(norm, {{Role::x, y ? y : x}}, x.type(), x.shape());
}

/// Of the scale and shift that a norm has, or that one of its kind usually has.
Shape parameter_dims(Term term) {
  if (term[Role::scale]) return term[Role::scale].shape();
  if (term[Role::shift]) return term[Role::shift].shape();
  const Norm& norm = *term.as<Norm>();
  Shape dims = Shape::filled(term.rank(), 1);
  for (const std::int64_t axis : norm.groups > 1 ? Dims{1} : norm.axes) {
    dims[axis] = term.shape()[axis];
  }
  return dims;
}

}  // namespace

Term find_norm(Term term) {
  if (term.as(Function::div)) return norm_by(term[0], base_of(term[1], 0.5));
  for (const auto& [x, factor] : term.either_way(Function::mul)) {
    for (const Term radicand : {base_of(factor, -0.5), base_of(base_of(factor, -1), 0.5)}) {
      if (const Term norm = norm_by(x, radicand)) return norm;
    }
  }
  return {};
}

Term find_group_norm(Term term) {
  const Term flat = term[0];
  const auto* inner = flat.as<Norm>();
  if (!inner || !flat.is_private() || inner->given_statistics) return {};
  const Term image = flat[Role::x][0];
  const Shape dims = term.shape();
  if (!flat[Role::x].as<Reshape>() || image.shape() != dims || dims.size() < 3 ||
      flat.rank() != 3 || flat.shape()[0] != dims[0] || dims.product() == 0) {
    return {};
  }
  const std::int64_t groups = flat.shape()[1].fix();
  const bool is_by_group =
      inner->axes == Dims{2} || (inner->axes == Dims{1, 2} && inner->groups == groups);
  if (!is_by_group || dims[1] % groups != 0) return {};

  Norm norm{.groups = groups, .epsilon = inner->epsilon, .centred = inner->centred};
  for (int axis = 1; axis < dims.size(); ++axis) norm.axes.push_back(axis);
  Shape channels = Shape::filled(dims.size(), 1);
  channels[1] = dims[1];
  std::vector<Argument> arguments = {{Role::x, image}};
  for (const Role role : {Role::scale, Role::shift}) {
    if (!flat[role]) continue;
    if (flat[role].shape() != Shape{1, groups, 1}) return {};
    const Term repeated = broadcast_to(flat[role], {1, groups, dims[1] / groups});
    arguments.push_back({role, reshaped(repeated, channels)});
  }
  return make_term(norm, arguments, term.type(), dims);
}

Term absorb_into_norm(Term term) {
  const bool scales = term.as(Function::mul) != nullptr;
  for (const auto& [norm, values] : term.either_way(scales ? Function::mul : Function::add)) {
    if (!norm.as<Norm>() || !norm.is_private() || !values.is_constant() ||
        values.shape() != parameter_dims(norm)) {
      continue;
    }
    // Joining a scale or a shift that it has already would change the order of the arithmetic.
    if (norm[Role::shift] || (scales && norm[Role::scale])) continue;
    return norm.with({{scales ? Role::scale : Role::shift, values}});
  }
  return {};
}

Term spell_out_given_norm(Term term) {
  const auto* norm = term.as<Norm>();
  // After an input there is nothing to fuse with.
  if (!norm || !norm->given_statistics || norm->groups != 1 || !term[Role::x].kind()) return {};
  for (const auto& [role, argument] : term.arguments()) {
    if (role != Role::x && !argument.is_constant()) return {};
  }
  const Term variance = computed({Function::linear, 1, norm->epsilon}, {term[Role::variance]});
  const Term deviation = computed({Function::sqrt}, {variance});
  const Term scale = term[Role::scale];
  const Term factor = scale ? scale / deviation : computed({Function::pow, 1, -1}, {deviation});
  // The mean goes first and alone, so that a large one does no harm.
  Term y = term[Role::x];
  if (norm->centred) y = computed({Function::sub}, {y, term[Role::mean]}, term.type());
  y = computed({Function::mul}, {y, factor}, term.type());
  return term[Role::shift] ? computed({Function::add}, {y, term[Role::shift]}, term.type()) : y;
}

Term find_softmax(Term term) {
  const bool is_log = term.as(Function::sub) && term[1].is_private();
  const Term sum = is_log ? term[1].under(Function::log) : term[1];
  const Term powers = under(ReduceMode::sum, sum);
  const Term shifted = powers.under(Function::exp);
  if (!shifted || (is_log ? term[0] != shifted : term.under(Function::div) != powers)) return {};
  const Dims axes = sum.as<Reduce>()->axes;
  const Term x = uncentred(shifted, ReduceMode::max, axes);
  if (!x || x.type() != term.type() || axes.size() != 1 || powers.readers() != (is_log ? 1 : 2) ||
      !sum.is_private()) {
    return {};
  }
  const Softmax softmax{static_cast<int>(axes[0]), is_log ? SoftmaxForm::log : SoftmaxForm::plain};
  return make_term(softmax, {{Role::x, x}}, term.type(), x.shape());
}

Term unflatten_softmax(Term term) {
  const Term flat = term[0];
  const auto* softmax = flat.as<Softmax>();
  if (!softmax || flat.rank() != 2 || softmax->axis != 1 || !flat.is_private() ||
      term.rank() <= 2 || !flat[0].as<Reshape>() ||
      !matches(flat.shape().back(), term.shape().back())) {
    return {};
  }
  return make_term(Softmax{term.rank() - 1, softmax->form},
                   {{Role::x, reshaped(flat[0], term.shape())}}, term.type(), term.shape());
}

}  // namespace keirin::detail
