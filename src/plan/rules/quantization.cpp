// The rules that remove Dequantize, which no kernel takes as it is.
#include "src/graph/queries.hpp"
#include "src/plan/rules/patterns.hpp"
#include "src/plan/rules/rules.hpp"
#include "src/plan/strides.hpp"

namespace keirin::detail {

Term read_stored_operands(Term term) {
  if (!is_contraction(term)) return {};
  for (const Role role : {Role::x, Role::w}) {
    const Role scale = scale_of(role);
    const Role zero_point = zero_point_of(role);
    if (term[scale] || term[zero_point]) continue;
    if (const Quantized stored = stored_form(term[role]); stored.x) {
      return term.with({{role, stored.x}, {scale, stored.scale}, {zero_point, stored.zero_point}});
    }
  }
  return {};
}

Term spell_out_dequantize(Term term) {
  const std::vector<Argument> arguments = term.arguments();
  const auto is_grouped = [&](const Argument& it) {
    return has_groups(it.term.dims(), term.dims());
  };
  if (std::ranges::any_of(arguments, is_grouped)) {
    return make_term(Pointwise{}, arguments, term.type(), term.dims());
  }
  Term value = term[Role::x];
  if (const Term zero_point = term[Role::x_zero_point]) {
    value = computed({Function::sub}, {value, zero_point}, term.type());
  }
  if (const Term scale = term[Role::x_scale]) {
    value = computed({Function::mul}, {value, scale}, term.type());
  }
  return converted(value, term.type());
}

}  // namespace keirin::detail
