// Keeping expressions and guards, and evaluating them.
#include "src/core/symbols.hpp"

#include "src/core/key.hpp"

namespace keirin::detail {
namespace {

std::optional<std::int64_t> sum_of_terms(const std::int64_t*& word,
                                         std::span<const std::int64_t> values) {
  std::int64_t sum = 0;
  for (std::int64_t terms = *word++; terms > 0; --terms) {
    std::int64_t term = *word++;
    for (std::int64_t atoms = *word++; atoms > 0; --atoms) {
      if (__builtin_mul_overflow(term, values[*word++], &term)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, term, &sum)) return std::nullopt;
  }
  return sum;
}

}  // namespace

Dims SizeValues::operator()(const Shape& shape) const {
  Dims dims = Dims::filled(shape.size(), 0);
  std::ranges::transform(shape, dims.begin(), [this](Size size) { return (*this)(size); });
  return dims;
}

Size Symbols::add_variable(std::int64_t hint) {
  return add_atom(Kind::variable, {variables_++}).with_hint(hint);
}

std::vector<Size> Symbols::add_function(Function function, std::span<const Size> arguments) {
  std::vector<std::int64_t> hints;
  std::vector<std::int64_t> numbers;
  for (const Size argument : arguments) {
    hints.push_back(argument.hint());
    numbers.push_back(number_of(argument));
  }
  const std::vector<std::int64_t> results = function(hints);
  if (results.empty()) return {};
  const Expression& atom = add_atom(Kind::function, {std::ssize(functions_), std::ssize(numbers)});
  tape_.insert(tape_.end(), numbers.begin(), numbers.end());
  functions_.push_back(std::move(function));
  std::vector<Size> sizes = {atom.with_hint(results[0])};
  for (std::int64_t result = 1; result < std::ssize(results); ++result) {
    sizes.push_back(add_atom(Kind::next_result, {result}).with_hint(results[result]));
  }
  return sizes;
}

const Expression& Symbols::add_atom(Kind kind, std::initializer_list<std::int64_t> words) {
  tape_.push_back(static_cast<std::int64_t>(kind));
  tape_.insert(tape_.end(), words);
  const auto number = static_cast<int>(expressions_.size());
  expressions_.push_back({number, this, {{Monomial{{number}}, 1}}});
  return *by_terms_.emplace(expressions_.back().terms, &expressions_.back()).first->second;
}

const Expression& Symbols::expression_for(const Terms& terms) {
  if (const auto known = by_terms_.find(terms); known != by_terms_.end()) return *known->second;
  tape_.insert(tape_.end(), {static_cast<std::int64_t>(Kind::polynomial), std::ssize(terms)});
  for (const auto& [atoms, coefficient] : terms) {
    tape_.insert(tape_.end(), {coefficient, std::ssize(atoms)});
    tape_.insert(tape_.end(), atoms.begin(), atoms.end());
  }
  expressions_.push_back({static_cast<int>(expressions_.size()), this, terms});
  return *by_terms_.emplace(terms, &expressions_.back()).first->second;
}

int Symbols::number_of(Size size) {
  if (!size.is_fixed()) return Expression::of(size)->number;
  return expression_for(terms_of(size)).number;
}

Size Symbols::size_for(const Terms& terms, std::int64_t hint) {
  const bool is_constant = terms.empty() || terms.rbegin()->first.empty();
  return is_constant ? hint : expression_for(terms).with_hint(hint);
}

const Terms& Symbols::quotient(const Terms& dividend, const Terms& divisor) {
  const std::pair numbers(expression_for(dividend).number, expression_for(divisor).number);
  const Expression*& atom = quotients_[numbers];
  if (atom == nullptr) atom = &add_atom(Kind::quotient, {numbers.first, numbers.second});
  return atom->terms;
}

void Symbols::guard(Size a, Size b, Relation relation) {
  const Guard guard{number_of(a), number_of(b), relation};
  if (guard.a != guard.b && known_guards_.insert(guard).second) guards_.push_back(guard);
}

void Symbols::keep_guards(std::size_t count) {
  for (; guards_.size() > count; guards_.pop_back()) known_guards_.erase(guards_.back());
}

std::optional<std::int64_t> Symbols::read_tape(const std::int64_t*& word,
                                               std::span<const std::int64_t> variables,
                                               std::span<const std::int64_t> values,
                                               std::vector<std::int64_t>& results) const try {
  const auto kind = static_cast<Kind>(*word++);
  if (kind == Kind::polynomial) return sum_of_terms(word, values);
  if (kind == Kind::variable) return variables[*word++];
  if (kind == Kind::next_result) return results[*word++];
  if (kind == Kind::quotient) {
    const Size dividend = values[*word++];
    const Size divisor = values[*word++];
    return (dividend / divisor).hint();
  }
  const Function& function = functions_[*word++];
  std::vector<std::int64_t> arguments(*word++);
  for (std::int64_t& argument : arguments) argument = values[*word++];
  results = function(arguments);
  return results[0];
} catch (const Error&) {
  return std::nullopt;  // Tracing these inputs will either avoid the error or explain it.
}

std::optional<SizeValues> Symbols::evaluate(std::span<const std::int64_t> variables) const {
  std::vector<std::int64_t> values(expressions_.size());
  std::vector<std::int64_t> results;  // Of the latest function.
  const std::int64_t* word = tape_.data();
  for (std::int64_t& value : values) {
    const std::optional<std::int64_t> found = read_tape(word, variables, values, results);
    if (!found) return std::nullopt;
    value = *found;
  }
  for (const auto& [a, b, relation] : guards_) {
    const bool is_order = relation == Relation::less || relation == Relation::not_less;
    const bool holds = is_order ? values[a] < values[b] : values[a] == values[b];
    if (holds != (relation == Relation::equal || relation == Relation::less)) return std::nullopt;
  }
  return SizeValues(std::move(values));
}

void append_key(std::string& key, Size size) {
  if (size.is_fixed()) return append_bytes(key, false, size.hint());
  append_bytes(key, true, Expression::of(size)->number);
}

}  // namespace keirin::detail
