// Rules that keep a network in 8-bit integers from one layer to the next.
#include "src/graph/types.hpp"
#include "src/rewrite/rules/patterns.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {
namespace {

bool is_byte(Type type) { return type == s8 || type == u8; }

/// Whether it has one positive scale, and one zero point or none, whose values are known.
bool is_uniform(const Quantized& it) {
  const double scale = it.scale.scalar().value_or(0);
  // Then neither 255 steps overflow f32, nor does one underflow.
  constexpr double widest_scale = 1e30;
  return scale > 1 / widest_scale && scale < widest_scale && it.scale.shape().product() == 1 &&
         (!it.zero_point || (it.zero_point.scalar() && it.zero_point.shape().product() == 1 &&
                             is_byte(it.zero_point.type())));
}

/// What a conversion quantises to bytes, if it does so uniformly.
Quantized under_quantize(Term term) {
  if (!is_byte(term.type())) return {};
  Term quotient = term[0];
  Term zero_point;
  if (quotient.as(Function::add) && quotient.is_private() && quotient[0].is_private()) {
    zero_point = quotient[1];
    quotient = quotient[0].under(Function::round);
  }
  const Quantized found{quotient.under(Function::div), quotient[1], zero_point};
  const bool matches =
      found.x && quotient.is_private() && quotient.type() == f32 && found.x.shape() == term.shape();
  return matches && is_uniform(found) ? found : Quantized();
}

/// The bytes that the term dequantises, if it does so uniformly.
Quantized under_dequantize(Term term) {
  const Quantized stored = stored_form(term);
  return is_byte(stored.x.type()) && is_uniform(stored) ? stored : Quantized();
}

/// Whether each of its elements is the maximum of some of its input's, and of no padding.
bool takes_maxima(Term term) {
  const auto* pool = term.as<Pool>();
  if (!pool || pool->mode != PoolMode::max) return false;
  const Window& window = pool->window;
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const auto [least, most] = std::minmax({window.padding[axis], window.padding_end[axis]});
    if (window.dilation[axis] != 1 || most >= window.size[axis] || least < 0) return false;
  }
  return true;
}

}  // namespace

Term pool_stored_values(Term term) {
  const Quantized stored = takes_maxima(term) ? under_dequantize(term[0]) : Quantized();
  if (!stored.x) return {};
  const Term pooled = make_term(*term.kind(), {{Role::x, stored.x}}, stored.x.type(), term.shape());
  return make_term(
      Dequantize{stored.zero_point_fits},
      {{Role::x, pooled}, {Role::x_scale, stored.scale}, {Role::x_zero_point, stored.zero_point}},
      term.type(), term.shape());
}

Term skip_requantization(Term term) {
  const Quantized outer = under_quantize(term);
  const Quantized inner = under_dequantize(outer.x);
  const bool undoes =
      inner.x && inner.scale.scalar() == outer.scale.scalar() &&
      inner.zero_point.scalar().value_or(0) == outer.zero_point.scalar().value_or(0);
  return undoes ? inner.x : Term();
}

Term quantize_parts(Term term) {
  const Quantized result = under_quantize(term);
  if (!result.x.as<Concat>() || !result.x.is_private()) return {};
  std::vector<Argument> parts = result.x.arguments();
  for (auto& [role, part] : parts) {
    if (!under_dequantize(part).x) return {};
    Term steps = part / result.scale;
    if (result.zero_point) {
      steps = computed({Function::add}, {computed({Function::round}, {steps}), result.zero_point});
    }
    part = converted(steps, term.type());
  }
  return make_term(*result.x.kind(), parts, term.type(), term.shape());
}

}  // namespace keirin::detail
