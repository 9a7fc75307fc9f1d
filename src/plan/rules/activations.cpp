// Activations that exporters spell as x times a gate.
#include <cmath>
#include <numbers>

#include "src/plan/rules/patterns.hpp"
#include "src/plan/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// If x times the gate is a multiple of some function of x: that.
using Recogniser = Term (*)(Term x, const LinearStep& gate);

Term find_product(Term term, Recogniser recognise) {
  for (const auto& [factor, other] : term.either_way(Function::mul)) {
    const LinearStep gate = linear_chain(other);
    if (!gate.x.is_private()) continue;
    for (const LinearStep& x : {LinearStep{factor}, linear_step(factor)}) {
      if (const Term found = x.offset == 0 ? recognise(x.x, gate) : Term()) {
        return scaled(found, x.factor);
      }
    }
  }
  return {};
}

Term as_gelu(Term x, const LinearStep& gate) {
  if (gate.factor != gate.offset) return {};
  const double slope = std::sqrt(2 / std::numbers::pi);
  if (is_polynomial(gate.x.under(Function::erf), x, {0, std::numbers::sqrt2 / 2})) {
    return scaled(computed({Function::gelu_erf}, {x}), 2 * gate.factor);
  }
  if (is_polynomial(gate.x.under(Function::tanh), x, {0, slope, 0, 0.044715 * slope})) {
    return scaled(computed({Function::gelu_tanh}, {x}), 2 * gate.factor);
  }
  return {};
}

Term as_gated_unit(Term x, const LinearStep& gate) {
  if (gate.offset != 0) return {};
  const auto unit = [&](const Formula& formula, double factor = 1) {
    return scaled(computed(formula, {x}), factor * gate.factor);
  };
  const Term softened = gate.x.under(Function::tanh);
  if (softened.under(Function::soft_relu) == x && softened.as<Formula>()->alpha == 1) {
    return unit({Function::mish});
  }
  const LinearStep inner = gate.x[0] == x ? LinearStep{x} : linear_chain(gate.x[0]);
  if (inner.x != x) return {};
  if (gate.x.as(Function::logistic) && inner.offset == 0) {
    return unit({Function::swish, inner.factor});
  }
  if (const Formula* hard = gate.x.as(Function::hardsigmoid)) {
    return unit(
        {Function::hardswish, hard->alpha * inner.factor, hard->alpha * inner.offset + hard->beta});
  }
  const Formula* clip = gate.x.as(Function::clip);
  if (!clip || clip->alpha != 0 || !(clip->beta > 0) || std::isinf(clip->beta)) return {};
  return unit({Function::hardswish, inner.factor / clip->beta, inner.offset / clip->beta},
              clip->beta);
}

}  // namespace

Term find_gelu(Term term) { return find_product(term, as_gelu); }
Term find_gated_unit(Term term) { return find_product(term, as_gated_unit); }

}  // namespace keirin::detail
