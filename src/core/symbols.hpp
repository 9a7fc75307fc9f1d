// The symbolic sizes of one graph, and the guards that say for which inputs the graph holds.
//
// An expression is a polynomial with whole coefficients over atoms. An atom is a variable, a
// quotient that does not come out even, or any function of other sizes. Equal polynomials are one
// expression, so most questions answer themselves: b * s * 384 / (b * s * 12) is the fixed size 32.
// Whatever the algebra misses only costs a guard, which then always holds.
//
// Each expression is also a few words of a tape, from which all values follow in one pass.
#pragma once

#include <deque>
#include <functional>
#include <keirin/size.hpp>
#include <map>
#include <set>
#include <vector>

namespace keirin {

[[gnu::visibility("hidden")]] inline std::int64_t format_as(Size size) { return size.hint(); }

namespace detail {

class Symbols;

/// The numbers of the atoms in a product, ascending. The order of two is kept when both are
/// multiplied by a third, which long division needs.
struct Monomial : std::vector<int> {
  bool operator<(const Monomial& other) const {
    return size() != other.size() ? size() < other.size()
                                  : std::ranges::lexicographical_compare(*this, other);
  }
};
/// No coefficient is 0.
using Terms = std::map<Monomial, std::int64_t>;

struct Expression {
  int number;
  Symbols* symbols;
  Terms terms;

  static const Expression* of(Size size) { return size.expression_; }
  Size with_hint(std::int64_t hint) const {
    Size size = hint;
    size.expression_ = this;
    return size;
  }
};

inline Terms terms_of(Size size) {
  if (!size.is_fixed()) return Expression::of(size)->terms;
  return size.hint() == 0 ? Terms{} : Terms{{{}, size.hint()}};
}

/// The value of each expression, for one set of inputs.
class SizeValues {
 public:
  SizeValues() = default;  ///< The hints.
  explicit SizeValues(std::vector<std::int64_t> values) : values_(std::move(values)) {}

  std::int64_t operator()(Size size) const {
    return size.is_fixed() || values_.empty() ? size.hint() : values_[Expression::of(size)->number];
  }
  Dims operator()(const Shape& shape) const;

 private:
  std::vector<std::int64_t> values_;
};

class Symbols {
 public:
  /// If it throws an Error, the guards count as failed.
  using Function = std::function<std::vector<std::int64_t>(std::span<const std::int64_t>)>;

  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  Size add_variable(std::int64_t hint);
  /// Gives a size for each of its results, whose number is always the same.
  std::vector<Size> add_function(Function function, std::span<const Size> arguments);
  /// From a value for each variable, in order. None if a guard fails, or a size overflows.
  std::optional<SizeValues> evaluate(std::span<const std::int64_t> variables) const;

  /// An attempt that is given up need not hold at other sizes, so its guards can be taken back.
  std::size_t guards() const { return guards_.size(); }
  void keep_guards(std::size_t count);
  /// From now on threads may evaluate it, so computing with its sizes is an error.
  void seal() { is_sealed_ = true; }
  bool is_sealed() const { return is_sealed_; }

 private:
  friend class keirin::Size;

  enum class Kind : std::uint8_t { variable, quotient, function, next_result, polynomial };
  enum class Relation : std::uint8_t { equal, unequal, less, not_less };
  struct Guard {
    int a;
    int b;
    Relation relation;
    auto operator<=>(const Guard&) const = default;
  };

  const Expression& add_atom(Kind kind, std::initializer_list<std::int64_t> words);
  const Expression& expression_for(const Terms& terms);
  int number_of(Size size);
  Size size_for(const Terms& terms, std::int64_t hint);
  const Terms& quotient(const Terms& dividend, const Terms& divisor);
  void guard(Size a, Size b, Relation relation);
  std::optional<std::int64_t> read_tape(const std::int64_t*& word,
                                        std::span<const std::int64_t> variables,
                                        std::span<const std::int64_t> values,
                                        std::vector<std::int64_t>& results) const;

  /// For each expression its kind, and then a variable's position; the numbers of a dividend and a
  /// divisor; a function's position and a list of its arguments, for its first result; the position
  /// of a further result; or a count of terms, each a coefficient and a list of atoms. A list
  /// starts with its length.
  std::vector<std::int64_t> tape_;
  std::vector<Guard> guards_;
  std::vector<Function> functions_;
  int variables_ = 0;
  bool is_sealed_ = false;

  std::deque<Expression> expressions_;
  std::map<Terms, const Expression*> by_terms_;
  std::map<std::pair<int, int>, const Expression*> quotients_;
  std::set<Guard> known_guards_;
};

inline bool is_fixed(const Shape& shape) { return std::ranges::all_of(shape, &Size::is_fixed); }

// Equality for a caller to whom "no" is always safe. Only "yes" is guarded, so that a graph for a
// length of 17 also serves one that happens to be 12, the number of heads.
inline bool matches(Size a, Size b) { return a.hint() == b.hint() && a == b; }
inline bool matches(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, {}, &Size::hint, &Size::hint) && a == b;
}

/// A number that divides the size, whatever its value.
std::int64_t known_divisor(Size size);

/// Appends bytes that are equal exactly when two sizes are one expression.
void append_key(std::string& key, Size size);

}  // namespace detail
}  // namespace keirin
