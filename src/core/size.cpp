// The algebra of sizes.
#include <numeric>

#include "src/core/fail.hpp"
#include "src/core/symbols.hpp"

namespace keirin {
namespace {

using detail::Expression;
using detail::Monomial;
using detail::Symbols;
using detail::Terms;
using detail::terms_of;

/// Real shapes have a few terms. An expression that would outgrow these, as one does that is
/// squared again and again, is fixed instead.
constexpr std::size_t most_terms = 64;
constexpr std::size_t highest_degree = 16;

/// Of two sizes that are not both fixed.
Symbols& symbols_of(Size a, Size b) {
  Symbols* const symbols = Expression::of(a.is_fixed() ? b : a)->symbols;
  if (!b.is_fixed() && Expression::of(b)->symbols != symbols) {
    fail("the sizes {} and {} belong to different graphs", a, b);
  }
  if (symbols->is_sealed()) fail("a symbolic size is used after its trace has ended");
  return *symbols;
}

/// Adds a multiple of the terms to the sum. False if that grows beyond the limits.
bool add_multiple(Terms& sum, const Terms& terms, std::int64_t factor, const Monomial& atoms = {}) {
  for (const auto& [own_atoms, coefficient] : terms) {
    Monomial product;
    std::ranges::merge(own_atoms, atoms, std::back_inserter(product));
    std::int64_t& total = sum[product];
    std::int64_t term = 0;
    if (product.size() > highest_degree || __builtin_mul_overflow(coefficient, factor, &term) ||
        __builtin_add_overflow(total, term, &total)) {
      return false;
    }
    if (total == 0) sum.erase(product);
  }
  return sum.size() <= most_terms;
}

/// Long division, if it leaves no remainder.
std::optional<Terms> exact_quotient(Terms remainder, const Terms& divisor) {
  const auto& [divisor_atoms, divisor_coefficient] = *divisor.rbegin();
  Terms quotient;
  while (!remainder.empty()) {
    const auto [atoms, coefficient] = *remainder.rbegin();
    if (!std::ranges::includes(atoms, divisor_atoms) || coefficient == INT64_MIN ||
        coefficient % divisor_coefficient != 0 || quotient.size() == most_terms) {
      return std::nullopt;
    }
    Monomial others;
    std::ranges::set_difference(atoms, divisor_atoms, std::back_inserter(others));
    const std::int64_t factor = quotient[others] = coefficient / divisor_coefficient;
    if (!add_multiple(remainder, divisor, -factor, others)) return std::nullopt;
  }
  return quotient;
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Takes out of the dividend what a positive number divides, and returns the quotient of that.
/// (4n + m + 7) / 2 is 2n + 3 + (m + 1) / 2.
Terms take_whole_part(Terms& dividend, std::int64_t divisor) {
  Terms whole;
  for (auto& [atoms, coefficient] : dividend) {
    if (!atoms.empty() && coefficient % divisor != 0) continue;
    if (const std::int64_t part = floor_quotient(coefficient, divisor); part != 0) {
      whole[atoms] = part;
    }
    coefficient = coefficient % divisor + (coefficient % divisor < 0 ? divisor : 0);
  }
  std::erase_if(dividend, [](const auto& term) { return term.second == 0; });
  return whole;
}

[[noreturn]] void refuse_overflow(Size a, char operation, Size b) {
  fail("the size {} {} {} does not fit in 64 bits", a, operation, b);
}

}  // namespace

Size Size::add(Size a, Size b, int sign_of_b) {
  std::int64_t hint = 0;
  if (sign_of_b > 0 ? __builtin_add_overflow(a.hint_, b.hint_, &hint)
                    : __builtin_sub_overflow(a.hint_, b.hint_, &hint)) {
    refuse_overflow(a, sign_of_b > 0 ? '+' : '-', b);
  }
  if (are_fixed(a, b)) return hint;
  if (b.is_fixed() && b.hint_ == 0) return a;
  Terms sum = terms_of(a);
  Symbols& symbols = symbols_of(a, b);
  if (add_multiple(sum, terms_of(b), sign_of_b)) return symbols.size_for(sum, hint);
  return add(a.fix(), b.fix(), sign_of_b);
}

Size Size::multiply(Size a, Size b) {
  std::int64_t hint = 0;
  if (__builtin_mul_overflow(a.hint_, b.hint_, &hint)) refuse_overflow(a, '*', b);
  if (a.is_fixed() && a.hint_ == 1) return b;
  if (b.is_fixed() && b.hint_ == 1) return a;
  Symbols& symbols = symbols_of(a, b);
  Terms product;
  const Terms terms = terms_of(a);
  for (const auto& [atoms, coefficient] : terms_of(b)) {
    if (!add_multiple(product, terms, coefficient, atoms)) return Size(a.fix()) * b.fix();
  }
  return symbols.size_for(product, hint);
}

Size Size::divide(Size a, Size b) {
  if (b == 0) fail("the size {} is divided by 0", a);
  if (a.hint_ == INT64_MIN && b.hint_ == -1) refuse_overflow(a, '/', b);
  const std::int64_t hint = floor_quotient(a.hint_, b.hint_);
  if (are_fixed(a, b)) return hint;
  Symbols& symbols = symbols_of(a, b);
  Terms dividend = terms_of(a);
  const Terms divisor = terms_of(b);
  if (const auto exact = exact_quotient(dividend, divisor)) return symbols.size_for(*exact, hint);
  const bool is_by_number = b.is_fixed() && b.hint_ > 0;
  Terms quotient = is_by_number ? take_whole_part(dividend, b.hint_) : Terms();
  const bool leaves_a_fraction = is_by_number && dividend.rbegin()->first.empty();
  if (leaves_a_fraction || add_multiple(quotient, symbols.quotient(dividend, divisor), 1)) {
    return symbols.size_for(quotient, hint);
  }
  return divide(a.fix(), b.fix());
}

void Size::guard_equality(Size a, Size b) {
  using enum Symbols::Relation;
  symbols_of(a, b).guard(a, b, a.hint_ == b.hint_ ? equal : unequal);
}

void Size::guard_order(Size a, Size b) {
  using enum Symbols::Relation;
  symbols_of(a, b).guard(a, b, a.hint_ < b.hint_ ? less : not_less);
}

Dims hints_of(const Shape& shape) { return detail::SizeValues()(shape); }

Dims fix(const Shape& shape) {
  for (const Size size : shape) size.fix();
  return hints_of(shape);
}

std::string to_string(const Shape& shape) { return to_string(hints_of(shape)); }

std::int64_t detail::known_divisor(Size size) {
  if (size.is_fixed()) return size.hint();
  std::int64_t divisor = 0;
  for (const auto& [atoms, coefficient] : Expression::of(size)->terms) {
    divisor = std::gcd(divisor, coefficient);
  }
  return divisor;
}

}  // namespace keirin
