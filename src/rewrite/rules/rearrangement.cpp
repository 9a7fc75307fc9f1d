// Rules about reshapes and transpositions.
#include "src/graph/strides.hpp"
#include "src/rewrite/rules/patterns.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// For each axis of `from`, the axes of `to` that it is split into. Empty if the reshape merges
/// any.
std::vector<Dims> split_axes(const Shape& from, const Shape& to) {
  std::vector<Dims> parts(from.size());
  int next = 0;
  for (int axis = 0; axis < from.size(); ++axis) {
    Size size = 1;
    for (; next < to.size() && (size.hint() < from[axis].hint() || axis == from.size() - 1);
         ++next) {
      size *= to[next];
      parts[axis].push_back(next);
    }
    if (size != from[axis]) return {};
  }
  return parts;
}

/// Whether a pointwise reader of the term would join the piece that computes it.
bool is_open(Term term) {
  const bool takes_steps =
      std::get_if<Operation>(term.kind()) != nullptr || term.as<Formula>() || term.as<Dequantize>();
  return takes_steps && term.is_private() && !term.is_constant();
}

/// The views that lead to the term from an open one, last first.
std::vector<Term> views_from_open(Term term) {
  std::vector<Term> views;
  while ((term.as<Reshape>() || term.as<Transpose>()) && term.is_private() &&
         std::ssize(views) < max_pattern_depth) {
    views.push_back(std::exchange(term, term[0]));
  }
  if (!is_open(term)) views.clear();
  return views;
}

/// Takes a term that broadcasts to the last view's result to one that does so to the first's input.
Term before_views(Term term, std::span<const Term> views) {
  for (const Term& view : views) {
    if (const auto* transpose = view.as<Transpose>()) {
      term = transposed(term, inverse_of(transpose->axes));
      continue;
    }
    const std::optional<Shape> dims = reshaped_scale(term.shape(), view.shape(), view[0].shape());
    if (!dims || has_groups(*dims, view[0].shape())) return {};
    term = reshaped(term, *dims);
  }
  return term;
}

Term computed_before(Term term, const std::vector<Term>& views) {
  const Term open = views.back()[0];
  std::vector<Argument> arguments = term.arguments();
  for (Argument& argument : arguments) {
    argument.term = argument.term == views.front() ? open : before_views(argument.term, views);
    if (!argument.term) return {};
  }
  Term result = make_term(*term.kind(), arguments, term.type(), open.shape());
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    result = make_term(*view->kind(), {{Role::x, result}}, term.type(), view->shape());
  }
  return result;
}

}  // namespace

Term merge_views(Term term) {
  const Term x = term[0];
  if (term.as<Reshape>() && x.as<Reshape>()) return reshaped(x[0], term.shape());
  if (!term.as<Transpose>() || !x.as<Transpose>()) return {};
  return transposed(x[0], permuted(x.as<Transpose>()->axes, term.as<Transpose>()->axes));
}

Term split_before_transposing(Term term) {
  const auto* transpose = term[0].as<Transpose>();
  if (!transpose || !term[0][0].as<Reshape>() || term.shape().product() == 0) return {};
  const std::vector<Dims> parts = split_axes(term[0].shape(), term.shape());
  if (parts.empty()) return {};
  Dims order;
  for (const std::int64_t axis : inverse_of(transpose->axes)) {
    for (const std::int64_t part : parts[axis]) order.push_back(part);
  }
  return transposed(reshaped(term[0][0], permuted(term.shape(), order)), inverse_of(order));
}

Term scale_after_reshaping(Term term) {
  if (!term[0].is_private() || term.is_constant()) return {};
  for (const auto& [factor, scales] : term[0].either_way(Function::mul)) {
    if (!scales.is_constant() || !matches(factor.shape().product(), 1)) continue;
    const Term single = reshaped(factor, Shape::filled(term.rank(), 1));
    return computed({Function::mul}, {single, reshaped(scales, term.shape())}, term.type());
  }
  return {};
}

Term compute_before_views(Term term) {
  if (term.shape().product() == 0) return {};
  for (std::size_t position = 0; term[position]; ++position) {
    if (term[position].shape() == term.shape() && is_open(term[position])) return {};
  }
  // Of several producers, the step joins the latest, which delays none.
  std::vector<Term> best;
  for (std::size_t position = 0; term[position]; ++position) {
    if (term[position].shape() != term.shape()) continue;
    std::vector<Term> views = views_from_open(term[position]);
    if (!views.empty() && (best.empty() || views.back()[0].follows(best.back()[0]))) {
      best = std::move(views);
    }
  }
  return best.empty() ? Term() : computed_before(term, best);
}

Term hold_narrow_floats_through_views(Term term) {
  const auto is_narrow = [](const Argument& it) {
    return it.term.type() == f16 || it.term.type() == bf16;
  };
  return std::ranges::any_of(term.arguments(), is_narrow) ? compute_before_views(term) : Term();
}

}  // namespace keirin::detail
