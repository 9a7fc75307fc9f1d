// Activations that exporters spell as x times a gate, with constant factors anywhere around them.
// Only the whole function is found: a multiple of one, such as x * clip(x + 3, 0, 6), stays as it
// is.
#include <cmath>
#include <numbers>

#include "src/rewrite/rules/patterns.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// The function that x times the gate is, if any. `type` is that of the constants.
using Recogniser = std::optional<Formula> (*)(Term x, const LinearStep& gate, Type type);

Term find_product(Term term, Recogniser recognise) {
  const LinearStep outer = linear_step(term);
  if (outer.offset != 0 || (outer.x != term && !outer.x.is_private())) return {};
  for (const auto& [factor, other] : outer.x.either_way(Function::mul)) {
    const LinearStep gate = linear_chain(other);
    if (!gate.x.is_private()) continue;
    for (const LinearStep& x : {LinearStep{factor}, linear_step(factor)}) {
      if (x.offset != 0 || x.x.type() != term.type()) continue;
      const double scale = outer.factor * x.factor;
      const LinearStep whole_gate{gate.x, gate.factor * scale, gate.offset * scale};
      if (const std::optional<Formula> found = recognise(x.x, whole_gate, term.type())) {
        return computed(*found, {x.x}, term.type());
      }
    }
  }
  return {};
}

std::optional<Formula> as_gelu(Term x, const LinearStep& gate, Type /*type*/) {
  if (gate.factor != 0.5 || gate.offset != 0.5) return {};
  const double slope = std::sqrt(2 / std::numbers::pi);
  if (is_polynomial(gate.x.under(Function::erf), x, {0, std::numbers::sqrt2 / 2})) {
    return Formula{Function::gelu_erf};
  }
  if (is_polynomial(gate.x.under(Function::tanh), x, {0, slope, 0, 0.044715 * slope})) {
    return Formula{Function::gelu_tanh};
  }
  return {};
}

/// x * clip(x + 3, 0, 6) / 6, with the division inside or outside the clip.
std::optional<Formula> as_hardswish(const LinearStep& inner, const LinearStep& gate, Type type) {
  const Formula standard{Function::hardswish};
  const Formula* clip = gate.x.as(Function::clip);
  const bool matches = clip && clip->alpha == 0 && is_nearly(clip->beta * gate.factor, 1, type) &&
                       is_nearly(inner.factor * gate.factor, standard.alpha, type) &&
                       is_nearly(inner.offset * gate.factor, standard.beta, type);
  return matches ? std::optional(standard) : std::nullopt;
}

std::optional<Formula> as_gated_unit(Term x, const LinearStep& gate, Type type) {
  if (gate.offset != 0) return {};
  const Term softened = gate.x.under(Function::tanh);
  if (gate.factor == 1 && softened.under(Function::soft_relu) == x &&
      softened.as<Formula>()->alpha == 1) {
    return Formula{Function::mish};
  }
  const LinearStep inner = gate.x[0] == x ? LinearStep{x} : linear_chain(gate.x[0]);
  if (inner.x != x) return {};
  if (gate.factor == 1 && inner.offset == 0 && gate.x.as(Function::logistic)) {
    return Formula{Function::swish, inner.factor};
  }
  const Formula* hard = gate.x.as(Function::hardsigmoid);
  if (hard && gate.factor == 1 && gate.x[0] == x) {
    return Formula{Function::hardswish, hard->alpha, hard->beta};
  }
  return as_hardswish(inner, gate, type);
}

}  // namespace

Term find_gelu(Term term) { return find_product(term, as_gelu); }
Term find_gated_unit(Term term) { return find_product(term, as_gated_unit); }

}  // namespace keirin::detail
