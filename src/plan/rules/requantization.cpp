// Rules that keep a network in 8-bit integers from one layer to the next.
#include <cmath>

#include "src/plan/rules/patterns.hpp"
#include "src/plan/rules/rules.hpp"

namespace keirin::detail {
namespace {

bool is_byte(Type type) { return type == s8 || type == u8; }

/// Whether it has one positive scale, and one zero point or none, whose values are known.
bool is_uniform(const Quantized& it) {
  const double scale = it.scale.scalar().value_or(0);
  // Then neither 255 steps overflow f32, nor does one underflow.
  constexpr double widest_scale = 1e30;
  return scale > 1 / widest_scale && scale < widest_scale && it.scale.dims().product() == 1 &&
         (!it.zero_point || (it.zero_point.scalar() && it.zero_point.dims().product() == 1 &&
                             is_byte(it.zero_point.type())));
}

/// What a conversion quantises to bytes, if it does so uniformly.
Quantized under_quantize(Term term) {
  if (!is_byte(term.type())) return {};
  Term quotient = term[0];
  Term zero_point;
  if (quotient.as(Function::add) && quotient.is_private()) {
    zero_point = quotient[1];
    quotient = quotient[0];
  }
  const Quantized found{quotient.under(Function::div), quotient[1], zero_point};
  const bool matches = found.x && quotient.is_private() && found.x.dims() == term.dims();
  return matches && is_uniform(found) ? found : Quantized();
}

/// The bytes that the term dequantises, if it does so uniformly.
Quantized under_dequantize(Term term) {
  const Quantized stored = stored_form(term);
  return is_byte(stored.x.type()) && is_uniform(stored) ? stored : Quantized();
}

/// Whether each of its elements is the maximum or mean of some of its input's, and of no padding.
bool pools(Term term) {
  if (const auto* reduce = term.as<Reduce>()) return reduce->mode == ReduceMode::mean;
  const auto* pool = term.as<Pool>();
  if (!pool) return false;
  const Window& window = pool->window;
  const bool skips_padding = pool->mode == PoolMode::max || pool->mode == PoolMode::average;
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const std::int64_t margin = std::max(window.padding[axis], window.padding_end[axis]);
    if (window.dilation[axis] != 1 || margin >= window.size[axis] ||
        std::min(window.padding[axis], window.padding_end[axis]) < 0 ||
        (!skips_padding && (margin > 0 || pool->ceil_mode))) {
      return false;
    }
  }
  return true;
}

/// Whether the bytes are rounded from an integer contraction, and read once. Its result is not
/// NaN, which a conversion would turn into 0 but a rounding step would not.
bool ends_integer_contraction(Term bytes) {
  const Term sums = contraction_under_bias(bytes[0]);
  return bytes.as<Convert>() && bytes.is_private() && sums && is_integer(sums[Role::x].type()) &&
         is_integer(sums[Role::w].type());
}

/// Whether it is at most so many nodes after a dequantisation.
bool follows_dequantize(Term term, int nodes) {
  if (term.as<Dequantize>()) return true;
  return term && nodes > 0 &&
         (follows_dequantize(term[0], nodes - 1) || follows_dequantize(term[1], nodes - 1));
}

/// The same values, as steps of the contraction's epilogue.
Term rounded_in_place(Term bytes) {
  const Formula clip{Function::clip, lowest_of(bytes.type()), highest_of(bytes.type())};
  return computed({Function::round}, {computed(clip, {bytes[0]})});
}

}  // namespace

Term pool_stored_values(Term term) {
  const Quantized stored = pools(term) ? under_dequantize(term[0]) : Quantized();
  if (!stored.x) return {};
  const bool keeps_type = term.as<Pool>() && term.as<Pool>()->mode == PoolMode::max;
  const Term pooled = make_term(*term.kind(), {{Role::x, stored.x}},
                                keeps_type ? stored.x.type() : term.type(), term.dims());
  return make_term(
      Dequantize{},
      {{Role::x, pooled}, {Role::x_scale, stored.scale}, {Role::x_zero_point, stored.zero_point}},
      term.type(), term.dims());
}

Term round_once(Term term) {
  const Term rounded = term[0].under(Function::add);
  const Term quotient = rounded.under(Function::round);
  if (!is_byte(term.type()) || !is_byte(term[0][1].type())) return {};
  constexpr int layer_nodes = 4;  // A contraction, a view, its bias and an activation.
  const std::optional<double> scale = quotient[1].scalar();
  if (!scale || !follows_dequantize(quotient.under(Function::div), layer_nodes)) return {};
  // The two orders differ only on ties. Rounding errors decide those, unless the scale is exact.
  int exponent = 0;
  if (std::frexp(*scale, &exponent) == 0.5) return {};
  return converted(quotient + term[0][1], term.type());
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
    const Term steps = part / result.scale;
    part = converted(result.zero_point ? steps + result.zero_point : steps, term.type());
  }
  return make_term(*result.x.kind(), parts, term.type(), term.dims());
}

Term requantize_sum(Term term) {
  const Quantized result = under_quantize(term);
  const Formula* relu = result.x.as(Function::relu);
  const Term sum = relu && relu->alpha == 0 ? result.x[0] : result.x;
  if (!sum.as(Function::add) || !sum.is_private() || !result.x.is_private()) return {};
  std::array parts = {under_dequantize(sum[0]), under_dequantize(sum[1])};
  const auto can_join = [&](int part) {
    return sum[part].is_private() && ends_integer_contraction(parts[part].x);
  };
  if (!parts[0].x || !parts[1].x || (!can_join(0) && !can_join(1))) return {};
  // The zero points are subtracted last, so they must not be large enough to swamp the sum.
  constexpr double greatest_ratio = 256;
  const double scale = std::max(*parts[0].scale.scalar(), *parts[1].scale.scalar());
  if (scale > greatest_ratio * *result.scale.scalar()) return {};
  if (!can_join(0) || (can_join(1) && parts[1].x.follows(parts[0].x))) {
    std::swap(parts[0], parts[1]);
  }
  parts[0].x = rounded_in_place(parts[0].x);

  // With each part's scale over the result's, all the zero points make one constant.
  Term total;
  Term offset = result.zero_point;
  for (const Quantized& part : parts) {
    const Term ratio = part.scale / result.scale;
    total = total ? total + part.x * ratio : part.x * ratio;
    if (!part.zero_point) continue;
    offset = offset ? offset - part.zero_point * ratio : scaled(part.zero_point * ratio, -1);
  }
  if (offset) total = total + offset;
  if (sum != result.x) {
    total = result.zero_point ? computed({Function::max}, {total, result.zero_point})
                              : computed(*relu, {total});
  }
  return converted(total, term.type());
}

}  // namespace keirin::detail
