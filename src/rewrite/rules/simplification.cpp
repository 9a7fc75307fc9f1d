// Rules that remove steps.
#include <cmath>

#include "src/graph/types.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {

Term drop_identity(Term term) {
  const Term x = term[0];
  if (const auto* transpose = term.as<Transpose>()) {
    return std::ranges::is_sorted(transpose->axes) ? x : Term();
  }
  if (const Formula* linear = term.as(Function::linear)) {
    return linear->alpha == 1 && linear->beta == 0 && std::signbit(linear->beta) ? x : Term();
  }
  // A narrow float may be held wider than its type until a conversion rounds it.
  const bool converts_exactly = term.as<Convert>() && x.type() == arithmetic_type(x.type());
  const bool keeps_order = converts_exactly || term.as<Reshape>() || term.as<Slice>();
  return keeps_order && x.shape() == term.shape() ? x : Term();
}

}  // namespace keirin::detail
