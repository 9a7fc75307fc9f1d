// The rules that remove Dequantize, which no kernel takes as it is.
#include <cmath>

#include "src/graph/builder.hpp"
#include "src/graph/queries.hpp"
#include "src/graph/strides.hpp"
#include "src/rewrite/rules/patterns.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// The most that an integer less its zero point can be, either way.
double reach_of(Type type, Term zero_point) {
  if (!zero_point) return std::max(-lowest_of(type), highest_of(type));
  return std::max(highest_of(type) - lowest_of(zero_point.type()),
                  highest_of(zero_point.type()) - lowest_of(type));
}

/// Whether the term is an unscaled contraction of integers whose sums cannot leave s32.
bool has_sums_in_s32(Term term) {
  if (!is_contraction(term) || term[Role::x_scale] || term[Role::w_scale]) return false;
  const Shape w = term[Role::w].shape();
  const Size terms =
      term.as<Matmul>() ? w[w.size() - 2] : w[term.as<Conv>() ? 2 : 1] * w.from(3).product();
  double most = 1;
  for (const Role role : {Role::x, Role::w}) {
    const Term zero_point = term[zero_point_of(role)];
    if (!is_integer(term[role].type()) || (zero_point && !is_integer(zero_point.type()))) {
      return false;
    }
    most *= reach_of(term[role].type(), zero_point);
  }
  return terms <= static_cast<std::int64_t>(highest_of(s32) / most);
}

/// The contraction of floats that the term is, with one more operand as it is stored.
Term with_stored(Term term, Role role, const Quantized& stored) {
  const Role other = role == Role::x ? Role::w : Role::x;
  const bool is_plain = !stored.scale && !stored.zero_point && is_integer(stored.x.type()) &&
                        is_integer(term[other].type()) && term.arguments().size() == 2;
  if (!is_plain) {
    return term.with({{role, stored.x},
                      {scale_of(role), stored.scale},
                      {zero_point_of(role), stored.zero_point}});
  }
  // With nothing left to say that they stand for floats, the sums are integers, which could wrap.
  std::vector<Argument> factors = term.arguments();
  std::ranges::find(factors, role, &Argument::role)->term = stored.x;
  const Term sums = make_term(*term.kind(), factors, s32, term.shape());
  return has_sums_in_s32(sums) ? converted(sums, term.type()) : Term();
}

bool is_small_integer(Term term) { return is_integer(term.type()) && bits_of(term.type()) <= 8; }

/// Kernels subtract a zero point in f32, which would round wide integers before they cancel. Only
/// a product of bytes takes one of s32 as an integer.
bool is_subtracted_exactly(const Quantized& stored, Term other_factor) {
  if (!stored.zero_point || !is_integer(stored.x.type())) return true;
  if (!is_lossless(stored.x.type(), f32)) return false;
  if (stored.zero_point_fits) return true;
  const Term other = stored_form(other_factor).x;
  return stored.zero_point.type() == s32 && is_small_integer(other ? other : other_factor);
}

/// Whether a Dequantize subtracts integers, of which its own type might round one.
bool needs_exact_difference(Term term) {
  const Term x = term[Role::x];
  const Term zero_point = term[Role::x_zero_point];
  if (!zero_point || !is_integer(x.type()) || !is_integer(zero_point.type())) return false;
  const bool is_small = term.as<Dequantize>()->zero_point_fits;
  return !is_lossless(x.type(), term.type()) ||
         (!is_small && !is_lossless(zero_point.type(), term.type()));
}

/// A Dequantize's x less its zero point, in s64.
Term exact_difference(Term term) {
  const Term zero_point = term[Role::x_zero_point];
  const GroupedDims split = split_into_groups(term.shape(), zero_point.shape());
  const std::vector<Term> terms = {reshaped(term[Role::x], split.whole),
                                   reshaped(zero_point, split.groups)};
  Term difference = converted(computed({Function::sub}, terms, s64), term.type());
  if (bits_of(terms[0].type()) == 64 || bits_of(terms[1].type()) == 64) {
    // Where that could wrap, little cancels, and f64 will do.
    const Term rough = computed({Function::sub}, terms, f64);
    const Term bounded = computed({Function::clip, -0x1p62, 0x1p62}, {rough}, f64);
    const Term fits = computed({Function::eq}, {rough, bounded}, boolean);
    difference = computed({Function::select}, {fits, difference, converted(rough, term.type())},
                          term.type());
  }
  return reshaped(difference, term.shape());
}

}  // namespace

Term read_stored_operands(Term term) {
  if (!is_contraction(term)) return {};
  for (const Role role : {Role::x, Role::w}) {
    if (term[scale_of(role)] || term[zero_point_of(role)]) continue;
    if (const Quantized stored = stored_form(term[role]); stored.x) {
      // No kernel multiplies these where they lie, and as plain integers they would be slower.
      const Type type = stored.x.type();
      if (type == s16 || type == u16 || type == u32 || type == u64) continue;
      if (!is_subtracted_exactly(stored, term[role == Role::x ? Role::w : Role::x])) continue;
      return with_stored(term, role, stored);
    }
  }
  return {};
}

Term skip_integer_round_trip(Term term) {
  const Term integers = term[0];
  const bool is_whole = integers.as<Convert>() && integers.type() == s32;
  return is_whole && has_sums_in_s32(integers[0]) ? integers[0] : Term();
}

Term spell_out_dequantize(Term term) {
  if (needs_exact_difference(term)) {
    return term.with({{Role::x, exact_difference(term)}, {Role::x_zero_point, {}}});
  }
  const std::vector<Argument> arguments = term.arguments();
  const auto is_grouped = [&](const Argument& it) {
    return has_groups(it.term.shape(), term.shape());
  };
  if (std::ranges::any_of(arguments, is_grouped)) {
    return make_term(Pointwise{}, arguments, term.type(), term.shape());
  }
  Term value = term[Role::x];
  if (const Term zero_point = term[Role::x_zero_point]) {
    value = computed({Function::sub}, {value, zero_point}, term.type());
  }
  if (const Term scale = term[Role::x_scale]) {
    value = computed({Function::mul}, {value, scale}, term.type());
  }
  return value.type() == term.type() ? value : converted(value, term.type());
}

}  // namespace keirin::detail
