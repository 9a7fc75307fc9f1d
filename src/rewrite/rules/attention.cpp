// Attention, as two matmuls with a softmax between them.
#include <cmath>
#include <numeric>

#include "src/rewrite/rules/patterns.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {
namespace {

constexpr int attention_rank = 4;
/// Of a mask that is scaled, or a sum of masks. It is stored, so a narrower type would round it.
constexpr Type mask_type = f32;

/// scale * product + mask.
struct Scores {
  Term product;
  double scale = 1;
  Term mask = {};
  Shape masked_dims = {};  ///< Of the scores, where the mask met them.
  /// What a selection put in the place of hidden scores, after any scaling. It must hide in a mask.
  double fill = -std::numeric_limits<double>::infinity();
};

/// Whether it reshapes only the axes before the last two.
bool regroups_batch(Term term) {
  return term.as<Reshape>() && term.rank() >= 2 && term[0].rank() >= 2 &&
         term.shape().from(term.rank() - 2) == term[0].shape().from(term[0].rank() - 2);
}

Term transposed_matrices(Term term) {
  Dims axes = Dims::filled(term.rank(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axes.size() - 2], axes[axes.size() - 1]);
  return transposed(term, axes);
}

Term unbroadcast(Term term) { return term.as<Broadcast>() ? term[0] : term; }

std::optional<Scores> scores_of(Term term, int depth = max_pattern_depth);

/// The scores that `term` applies a mask to, if that mask can be merged with any they have.
std::optional<Scores> scores_under_mask(Term term, Term unmasked, int depth) {
  if (unmasked.shape() != term.shape()) return std::nullopt;
  std::optional<Scores> scores = scores_of(unmasked, depth - 1);
  if (!scores || (scores->mask && scores->masked_dims != term.shape())) return std::nullopt;
  scores->masked_dims = term.shape();
  return scores;
}

std::optional<Scores> selected_scores(Term term, int depth) {
  const int fill_at = term[1].scalar() ? 1 : 2;
  const Term fill = unbroadcast(term[fill_at]);
  if (!(fill.scalar().value_or(0) <= hiding_mask)) return std::nullopt;
  std::optional<Scores> scores = scores_under_mask(term, term[3 - fill_at], depth);
  if (!scores) return std::nullopt;
  const Term zero_or_mask =
      scores->mask ? scores->mask : computed({Function::ne}, {fill, fill}, boolean);
  std::vector<Term> arguments = {unbroadcast(term[0]), zero_or_mask, zero_or_mask};
  arguments[fill_at] = fill;
  scores->mask = computed({Function::select}, arguments, mask_type);
  scores->fill = std::max(scores->fill, *fill.scalar());
  return scores;
}

std::optional<Scores> scores_of(Term term, int depth) {
  if (depth == 0 || !term.is_private() || is_integer(term.type())) return std::nullopt;
  if (term.as<Matmul>()) return Scores{term};
  if (regroups_batch(term)) return scores_of(term[0], depth - 1);
  if (term.as(Function::select)) return selected_scores(term, depth);
  if (const LinearStep step = linear_step(term); step.x != term && step.offset == 0) {
    std::optional<Scores> scores = scores_of(step.x, depth - 1);
    if (!scores || !(step.factor > 0)) return std::nullopt;
    scores->scale *= step.factor;
    scores->fill *= step.factor;
    if (scores->mask && step.factor != 1) {
      scores->mask = computed({Function::linear, step.factor}, {scores->mask}, mask_type);
    }
    return scores;
  }
  for (const auto& [unmasked, mask] : term.either_way(Function::add)) {
    std::optional<Scores> scores = scores_under_mask(term, unmasked, depth);
    if (!scores) continue;
    Term added = unbroadcast(mask);
    if (added.type() == boolean) added = converted(added, mask_type);  // It is a number here.
    scores->mask =
        scores->mask ? computed({Function::add}, {scores->mask, added}, mask_type) : added;
    return scores;
  }
  return std::nullopt;
}

/// p, if the term is select(p != p, 0, p), by which exporters zero the rows that see no key.
Term under_nan_guard(Term term) {
  Term condition = term.under(Function::select);
  if (condition.as<Convert>() && condition.is_private()) condition = condition[0];
  const Term p = term[2];
  const bool guards = condition.under(Function::ne) == p && condition[1] == p &&
                      condition.is_private() && term[1].scalar() == 0;
  constexpr int guard_readers = 3;  // The comparison twice, and the selection.
  return guards && p.readers() == guard_readers && p.shape() == term.shape() ? p : Term();
}

/// What the term repeats, or gives further leading axes.
Term unexpanded(Term term) {
  for (int depth = 0; depth < max_pattern_depth; ++depth, term = term[0]) {
    const int added = term.rank() - term[0].rank();
    const bool adds_axes =
        term.as<Reshape>() && added >= 0 && term.shape().from(added) == term[0].shape();
    if (!adds_axes && !term.as<Broadcast>()) break;
  }
  return term;
}

/// The mask, if the condition is that its row is all -inf, by which ONNX's own expansion of
/// attention zeroes the rows that see no key.
Term mask_with_blind_rows(Term condition) {
  condition = unexpanded(condition);
  const Term largest = condition.under(Function::eq);
  const auto* reduce = largest.as<Reduce>();
  const bool is_it = reduce && reduce->mode == ReduceMode::max &&
                     reduce->axes == Dims{largest.rank() - 1} &&
                     condition[1].scalar() == -std::numeric_limits<double>::infinity();
  return is_it ? unexpanded(largest[0]) : Term();
}

/// The batch dimensions of `batched`, followed by the rows and columns of `matrices`.
Shape with_batch(const Shape& batched, const Shape& matrices) {
  Shape dims = batched;
  std::copy(matrices.end() - 2, matrices.end(), dims.end() - 2);
  return dims;
}

/// Dimensions of rank 4 whose batch and heads suit the mask, and spare the query a copy.
Shape batch_and_heads(const Scores& scores, Term query) {
  const Shape dims = scores.mask ? scores.masked_dims : scores.product.shape();
  if (dims.size() == attention_rank) return dims;
  const Size matrices = with_batch(dims, {1, 1}).product();
  if (regroups_batch(query) && query[0].rank() == attention_rank &&
      with_batch(query[0].shape(), {1, 1}).product() == matrices) {
    return query[0].shape();
  }
  return {1, matrices, 1, 1};
}

LinearStep without_scale(Term term) {
  const LinearStep step = linear_step(term);
  const bool is_scaled = step.offset == 0 && term.is_private() && step.x.type() == term.type();
  return is_scaled ? step : LinearStep{term};
}

Term attention_of(Term term, Scores scores, UndefinedSoftmax undefined) {
  const LinearStep query = without_scale(scores.product[Role::x]);
  const LinearStep key = without_scale(scores.product[Role::w]);
  const Term value = term[Role::w];
  for (const Term factor : {query.x, key.x, value}) {
    if (factor.type() != term.type() || factor.shape().product() == 0) return {};
  }
  const double scale = scores.scale * query.factor * key.factor;
  if (!std::isnormal(static_cast<float>(scale))) return {};

  const Shape batch = batch_and_heads(scores, query.x);
  const auto by_heads = [&](Term matrices, Term product) {
    const Term all = broadcast_to(matrices, with_batch(product.shape(), matrices.shape()));
    return reshaped(all, with_batch(batch, matrices.shape()));
  };
  Term mask = scores.mask;
  if (mask && mask.rank() < attention_rank) {
    const bool is_shared = mask.rank() == 2 || mask.shape()[0] == 1;
    mask = reshaped(mask, with_batch(is_shared ? Shape{1, 1, 1, 1} : batch, mask.shape()));
  }
  if (mask) mask = broadcast_to(mask, with_batch(batch, scores.product.shape()));
  const Term y = make_term(Attention{.scale = scale, .undefined = undefined},
                           {{Role::query, by_heads(query.x, scores.product)},
                            {Role::key, by_heads(transposed_matrices(key.x), scores.product)},
                            {Role::value, by_heads(value, term)},
                            {Role::mask, mask}},
                           term.type(), with_batch(batch, term.shape()));
  return reshaped(y, term.shape());
}

/// The heads that the term repeats, each several times in a row.
Term unrepeated(Term term) {
  const Term distinct = term[0][0];
  if (!term.as<Reshape>() || !term[0].as<Broadcast>() || distinct.rank() != attention_rank + 1) {
    return {};
  }
  Shape dims = term.shape();
  dims[1] = distinct.shape()[1];
  const bool repeats_heads =
      distinct.shape() == Shape{dims[0], dims[1], 1, dims[2], dims[3]} &&
      term[0].shape().product() == distinct.shape().product() * term[0].shape()[2];
  return repeats_heads ? reshaped(distinct, dims) : Term();
}

/// Attention's result, with the rows zeroed that `selection` zeroes in its weights. Only the rows
/// of its own mask hide their values, so only they can be zeroed afterwards.
Term without_blind_rows(Term y, Term selection, Term mask) {
  const Term blinding = mask_with_blind_rows(selection[0]);
  if (blinding != unexpanded(mask) && !std::isfinite(blinding.scalar().value_or(NAN))) return {};
  Shape rows = Shape::filled(y.rank(), 1);
  const Term condition = unexpanded(selection[0]);
  std::ranges::copy_backward(condition.shape(), rows.end());
  Term zero = selection[1];
  while (zero.kind() != nullptr) zero = zero[0];  // Through its views, to the constant.
  zero = reshaped(zero, Shape::filled(y.rank(), 1));
  return computed({Function::select}, {reshaped(condition, rows), zero, y}, y.type());
}

}  // namespace

Term find_attention(Term term) {
  if (!term.as<Matmul>() || term.shape().product() == 0) return {};
  Term weights = term[Role::x];
  if (with_batch(term.shape(), weights.shape()) != weights.shape()) return {};
  if (regroups_batch(weights) && weights.is_private()) weights = weights[0];
  if (!weights.is_private()) return {};
  const Term guarded = under_nan_guard(weights);
  if (guarded) weights = guarded;
  Term blind_rows;
  if (!guarded && mask_with_blind_rows(weights.under(Function::select)) &&
      weights[1].scalar() == 0 && weights[2].is_private() &&
      weights[2].shape() == term[Role::x].shape()) {
    blind_rows = std::exchange(weights, weights[2]);
  }
  const auto* softmax = weights.as<Softmax>();
  if (!softmax || softmax->axis != weights.rank() - 1 || softmax->form == SoftmaxForm::log) {
    return {};
  }
  const std::optional<Scores> scores = scores_of(weights[0]);
  if (!scores || scores->masked_dims.size() > attention_rank || !(scores->fill <= hiding_mask))
    return {};
  if (guarded) return attention_of(term, *scores, UndefinedSoftmax::zero);
  const bool is_plain = softmax->form == SoftmaxForm::plain;
  const Term y = attention_of(term, *scores,
                              is_plain ? UndefinedSoftmax::nan : UndefinedSoftmax::zero_if_unseen);
  return y && blind_rows ? without_blind_rows(y, blind_rows, scores->mask) : y;
}

Term read_stored_keys(Term term) {
  if (!term.as<Attention>()) return {};
  for (const Role role : {Role::key, Role::value}) {
    const Quantized stored = stored_form(term[role]);
    const bool is_narrow = stored.x.type() == f16 || stored.x.type() == bf16;
    if (stored.x && is_narrow && !stored.scale && !stored.zero_point &&
        term[Role::query].type() == f32) {
      return term.with({{role, stored.x}});
    }
  }
  return {};
}

Term share_key_heads(Term term) {
  if (!term.as<Attention>() || term.shape().product() == 0) return {};
  const Term key = unrepeated(term[Role::key]);
  const Term value = unrepeated(term[Role::value]);
  if (!key || !value || key.shape()[1] != value.shape()[1]) return {};
  return term.with({{Role::key, key}, {Role::value, value}});
}

}  // namespace keirin::detail
