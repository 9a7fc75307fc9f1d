#include "src/rewrite/rules/patterns.hpp"

#include <cmath>

#include "src/graph/queries.hpp"
#include "src/graph/strides.hpp"
#include "src/graph/types.hpp"

namespace keirin::detail {
namespace {

Polynomial sum_of(Polynomial a, const Polynomial& b, double weight) {
  for (std::size_t power = 0; power < a.size(); ++power) a[power] += weight * b[power];
  return a;
}

std::optional<Polynomial> product_of(const Polynomial& a, const std::optional<Polynomial>& b) {
  if (!b) return std::nullopt;
  Polynomial product{};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < a.size(); ++j) {
      if (a[i] == 0 || (*b)[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * (*b)[j];
    }
  }
  return product;
}

std::optional<Polynomial> power_of(const Polynomial& a, std::optional<double> exponent) {
  if (exponent == 2) return product_of(a, a);
  return exponent == 3 ? product_of(a, product_of(a, a)) : std::nullopt;
}

LinearStep any_linear_step(Term term) {
  if (const Formula* linear = term.as(Function::linear)) {
    return {term[0], linear->alpha, linear->beta};
  }
  for (const int position : {1, 0}) {
    const Term x = term[1 - position];
    const std::optional<double> scalar = term[position].scalar();
    if (!scalar || x.shape() != term.shape()) continue;
    if (term.as(Function::add)) return {x, 1, *scalar};
    if (term.as(Function::mul)) return {x, *scalar};
    if (term.as(Function::div) && position == 1) return {x, 1 / *scalar};
    if (!term.as(Function::sub)) break;
    return position == 1 ? LinearStep{x, 1, -*scalar} : LinearStep{x, -1, *scalar};
  }
  return {term};
}

bool only_widens(Term term) {
  const Type from = term[0].type();
  // An operation would load wide integers as floats, and so round them before they cancel.
  if (term.as<Dequantize>())
    return !term[Role::x_zero_point] || !is_integer(from) || is_lossless(from, f32);
  return term.as<Convert>() && term.type() == f32 && !is_integer(from) && from != f64;
}

/// Applies a view to a tensor whose dimensions divide those of the view's input.
Term repeat_view(Term view, Term term) {
  const Shape from = view[0].shape();
  std::optional<Shape> dims = term.shape();
  if (*dims == from) {
    dims = view.shape();
  } else if (const auto* transpose = view.as<Transpose>()) {
    dims = permuted(*dims, transpose->axes);
  } else if (view.as<Reshape>()) {
    dims = reshaped_scale(*dims, from, view.shape());
  } else if (const auto* slice = view.as<Slice>()) {
    if ((*dims)[slice->axis] == 1) return term;
    if ((*dims)[slice->axis] != from[slice->axis]) return {};
    (*dims)[slice->axis] = view.shape()[slice->axis];
  } else {
    return term;
  }
  return dims ? make_term(*view.kind(), {{Role::x, term}}, term.type(), *dims) : Term();
}

}  // namespace

LinearStep linear_step(Term term) {
  const LinearStep step = is_integer(term.type()) ? LinearStep{term} : any_linear_step(term);
  // Beyond these, a constant may be there to overflow, to underflow or to swallow its partner. An
  // offset may be as small as it likes, as a norm's epsilon is.
  constexpr double largest = 0x1p16;
  const double factor = std::abs(step.factor);
  const bool is_ordinary =
      factor >= 1 / largest && factor <= largest && std::abs(step.offset) <= largest;
  return is_ordinary ? step : LinearStep{term};
}

LinearStep linear_chain(Term term) {
  LinearStep chain{term};
  for (int depth = 0; depth < max_pattern_depth && chain.x.is_private(); ++depth) {
    const LinearStep step = linear_step(chain.x);
    // Adding and then subtracting is a way to round.
    if (step.x == chain.x || (chain.offset != 0 && step.offset != 0)) break;
    chain = {step.x, chain.factor * step.factor, chain.offset + chain.factor * step.offset};
  }
  return chain;
}

std::optional<Polynomial> polynomial_in(Term x, Term term, int depth) {
  if (term == x) return Polynomial{0, 1};
  if (depth == 0 || !term.as<Formula>() || is_integer(term.type())) return std::nullopt;
  const LinearStep step = linear_step(term);
  if (step.offset != 0) return std::nullopt;
  const std::optional<Polynomial> a =
      polynomial_in(x, step.x != term ? step.x : term[0], depth - 1);
  if (!a) return std::nullopt;
  if (step.x != term) return sum_of({}, *a, step.factor);
  if (term.as(Function::square)) return power_of(*a, 2);
  if (term.as(Function::power)) return power_of(*a, term[1].scalar());
  if (const Formula* pow = term.as(Function::pow)) {
    return product_of({pow->alpha}, power_of(*a, pow->beta));
  }
  const std::optional<Polynomial> b = term[1] ? polynomial_in(x, term[1], depth - 1) : std::nullopt;
  if (b && term.as(Function::add)) return sum_of(*a, *b, 1);
  return term.as(Function::mul) ? product_of(*a, b) : std::nullopt;
}

bool is_polynomial(Term term, Term x, const Polynomial& wanted) {
  const std::optional<Polynomial> found = polynomial_in(x, term);
  if (!found) return false;
  // A 16-bit constant may be half a step off, and the cube's coefficient is a product of two.
  const double half_step = bits_of(term.type()) < bits_of(f32) ? epsilon_of(term.type()) / 2 : 0;
  for (std::size_t degree = 0; degree < wanted.size(); ++degree) {
    const double slack = (degree == 3 ? 2 : 1) * half_step * std::abs(wanted[degree]);
    const double coefficient = (*found)[degree];
    if (!is_nearly(coefficient, wanted[degree], term.type()) &&
        !(std::abs(coefficient - wanted[degree]) <= slack)) {
      return false;
    }
  }
  return true;
}

bool is_nearly(double found, double wanted, Type type) {
  return std::abs(found - wanted) <= 2 * epsilon_of(type == f64 ? f64 : f32) * std::abs(wanted);
}

bool is_contraction(Term term) {
  const auto* operation = std::get_if<Operation>(term.kind());
  return operation != nullptr && is_contraction(kind_of(*operation));
}

Quantized stored_form(Term term) {
  if (term.shape().product() == 0) return {};
  std::vector<Term> views;
  while (term.kind() && is_view(*term.kind()) && std::ssize(views) < max_pattern_depth) {
    views.push_back(std::exchange(term, term[0]));
  }
  if (!only_widens(term)) return {};
  const auto* dequantize = term.as<Dequantize>();
  Quantized stored{term[Role::x], term[Role::x_scale], term[Role::x_zero_point],
                   dequantize != nullptr && dequantize->zero_point_fits};
  for (; !views.empty(); views.pop_back()) {
    for (Term* part : {&stored.x, &stored.scale, &stored.zero_point}) {
      if (!*part) continue;
      *part = repeat_view(views.back(), *part);
      if (!*part) return {};
    }
  }
  return stored;
}

}  // namespace keirin::detail
