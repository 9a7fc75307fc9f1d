// The rules that remove Dequantize, which no kernel takes as it is.
#include "src/plan/rewrite.hpp"
#include "src/plan/rules/patterns.hpp"
#include "src/plan/rules/rules.hpp"
#include "src/plan/views.hpp"

namespace keirin::detail {
namespace {

bool only_widens(Term term) {
  const Type from = term[0].type();
  return term.as<Dequantize>() ||
         (term.as<Convert>() && term.type() == f32 && !is_integer(from) && from != f64);
}

/// Applies a view to a tensor whose dimensions divide those of the view's input.
Term repeat_view(Term view, Term term) {
  const Dims from = view[0].dims();
  std::optional<Dims> dims = term.dims();
  if (*dims == from) {
    dims = view.dims();
  } else if (const auto* transpose = view.as<Transpose>()) {
    dims = permuted(*dims, transpose->axes);
  } else if (view.as<Reshape>()) {
    dims = reshaped_scale(*dims, from, view.dims());
  } else if (const auto* slice = view.as<Slice>()) {
    if ((*dims)[slice->axis] == 1) return term;
    if ((*dims)[slice->axis] != from[slice->axis]) return {};
    (*dims)[slice->axis] = view.dims()[slice->axis];
  } else {
    return term;
  }
  return dims ? make_term(*view.kind(), {{Role::x, term}}, term.type(), *dims) : Term();
}

}  // namespace

Quantized stored_form(Term term) {
  if (term.dims().product() == 0) return {};
  std::vector<Term> views;
  while (term.kind() && is_view(*term.kind()) && std::ssize(views) < max_pattern_depth) {
    views.push_back(std::exchange(term, term[0]));
  }
  if (!only_widens(term)) return {};
  Quantized stored{term[Role::x], term[Role::x_scale], term[Role::x_zero_point]};
  for (; !views.empty(); views.pop_back()) {
    for (Term* part : {&stored.x, &stored.scale, &stored.zero_point}) {
      if (!*part) continue;
      *part = repeat_view(views.back(), *part);
      if (!*part) return {};
    }
  }
  return stored;
}

Term read_stored_operands(Term term) {
  if (!is_contraction(term)) return {};
  for (const Role role : {Role::x, Role::w}) {
    const Role scale = quantization_role(role, Role::x_scale);
    const Role zero_point = quantization_role(role, Role::x_zero_point);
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
