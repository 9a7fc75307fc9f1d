// Rules that move work into a convolution or matmul.
#include "src/rewrite/rules/patterns.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// Whether the image takes its layout from a convolution, which writes channels-last.
bool follows_convolution(Term image) {
  for (int depth = 0; depth < max_pattern_depth && image.rank() > 2; ++depth, image = image[0]) {
    if (image.as<Conv>()) return true;
    if (image.as<Matmul>() || image.as<Reshape>() || image.as<Transpose>()) break;
  }
  return false;
}

/// Whether this axis of the term counts the rows of a matmul, which nothing else needs.
bool has_rows_of_matmul(Term term, int axis, int depth = max_pattern_depth) {
  if (depth == 0 || !term.is_private() || term.is_constant()) return false;
  if (term.as<Matmul>()) return axis == term.rank() - 2;
  return (term.as<Formula>() || term.as<Convert>()) &&
         std::ranges::any_of(term.arguments(), [&](const Argument& it) {
           return it.term.shape() == term.shape() && has_rows_of_matmul(it.term, axis, depth - 1);
         });
}

}  // namespace

Term slice_before_multiplying(Term term) {
  const Slice rows = *term.as<Slice>();
  const Term whole = term[0];
  if (term.shape().product() == 0 || !has_rows_of_matmul(whole, rows.axis)) return {};
  std::vector<Argument> arguments = whole.arguments();
  for (auto& [role, argument] : arguments) {
    Shape dims = argument.shape();
    if (role != Role::x || dims[rows.axis] != whole.shape()[rows.axis]) continue;
    dims[rows.axis] = term.shape()[rows.axis];
    argument = make_term(rows, {{Role::x, argument}}, argument.type(), dims);
  }
  return make_term(*whole.kind(), arguments, term.type(), term.shape());
}

Term absorb_padding(Term term) {
  const Term padded = term[Role::x];
  const auto* concat = padded.as<Concat>();
  if (!term.as<Conv>() || !concat || concat->axis < 2) return {};
  Conv conv = *term.as<Conv>();
  Term x;
  for (const auto& [role, part] : padded.arguments()) {
    if (part.scalar() == 0) {
      (x ? conv.window.padding_end : conv.window.padding)[concat->axis - 2] +=
          part.shape()[concat->axis].fix();
    } else if (std::exchange(x, part)) {
      return {};
    }
  }
  if (!x || x.type() != padded.type() || x.shape().product() == 0) return {};
  return make_term(conv, {{Role::x, x}, {Role::w, term[Role::w]}}, term.type(), term.shape());
}

Term flatten_channels_last(Term term) {
  // Reordering takes a passing copy of the weights, which for more would cost more than it saves.
  constexpr std::int64_t most_weights = std::int64_t{1} << 22;
  const Term flat = term[Role::x];
  const Term w = term[Role::w];
  const Term image = flat[0];
  if (!term.as<Matmul>() || !flat.as<Reshape>() || !flat.is_private() || !w.is_constant() ||
      w.rank() != 2 || w.shape().product() > most_weights || !follows_convolution(image)) {
    return {};
  }
  const Shape dims = {image.shape()[0], image.shape()[1], image.shape().from(2).product()};
  if (flat.shape()[0] != dims[0] || flat.shape().product() == 0 || dims[1] == 1 || dims[2] == 1) {
    return {};
  }
  const Term pixels = transposed(reshaped(image, dims), {0, 2, 1});
  const Term rows = transposed(reshaped(w, {dims[1], dims[2], w.shape()[1]}), {1, 0, 2});
  return term.with(
      {{Role::x, reshaped(pixels, flat.shape())}, {Role::w, reshaped(rows, w.shape())}});
}

}  // namespace keirin::detail
