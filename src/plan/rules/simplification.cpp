// Rules that remove steps.
#include <cmath>

#include "src/plan/rules/patterns.hpp"
#include "src/plan/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// Whether a kernel can hold the parameter without losing it to overflow or underflow.
bool fits_f32(double value) { return value == 0 || std::isnormal(static_cast<float>(value)); }

}  // namespace

Term drop_identity(Term term) {
  const Term x = term[0];
  if (const auto* transpose = term.as<Transpose>()) {
    return std::ranges::is_sorted(transpose->axes) ? x : Term();
  }
  if (const Formula* linear = term.as(Function::linear)) {
    return linear->alpha == 1 && linear->beta == 0 ? x : Term();
  }
  // A narrow float may be held wider than its type until a conversion rounds it.
  const bool converts_exactly = term.as<Convert>() && (x.type() == f32 || is_integer(x.type()));
  const bool keeps_order = converts_exactly || term.as<Reshape>() || term.as<Slice>();
  return keeps_order && x.dims() == term.dims() ? x : Term();
}

Term merge_linear_steps(Term term) {
  const LinearStep outer = linear_step(term);
  const Formula* inner = outer.x.as(Function::linear);
  if (outer.x == term || !inner || !outer.x.is_private()) return {};
  const double factor = outer.factor * inner->alpha;
  const double inner_offset = outer.factor * inner->beta;
  const double offset = inner_offset + outer.offset;
  // Adding and then subtracting is a way to round.
  if (inner_offset * outer.offset < 0 || !fits_f32(factor) || !fits_f32(offset)) return {};
  // A scalar's value would enter the plan's key, so it is taken only where it leaves nothing.
  if (!term.as(Function::linear) && (factor != 1 || offset != 0)) return {};
  return computed({Function::linear, factor, offset}, {outer.x[0]}, term.type());
}

}  // namespace keirin::detail
