#include "src/rewrite/term.hpp"

#include "src/graph/builder.hpp"
#include "src/graph/strides.hpp"
#include "src/rewrite/rewriter.hpp"

namespace keirin::detail {

Type Term::type() const { return *this ? rewriter_->tensor(tensor_).type : f32; }
Shape Term::shape() const { return *this ? rewriter_->tensor(tensor_).dims : Shape(); }
int Term::rank() const { return *this ? rewriter_->tensor(tensor_).dims.size() : 0; }
bool Term::is_constant() const { return *this && rewriter_->facts(tensor_).constant; }
int Term::readers() const { return *this ? rewriter_->facts(tensor_).readers : 0; }

std::optional<double> Term::scalar() const {
  return *this ? rewriter_->facts(tensor_).scalar : std::nullopt;
}

bool Term::is_private() const {
  return node() != nullptr && readers() <= 1 && !rewriter_->has_read_side_output(*node());
}

bool Term::follows(Term other) const {
  return rewriter_->tensor(tensor_).producer > rewriter_->tensor(other.tensor_).producer;
}

const Node* Term::node() const { return *this ? rewriter_->facts(tensor_).node : nullptr; }
const NodeKind* Term::kind() const { return node() != nullptr ? &node()->kind : nullptr; }

const Formula* Term::as(Function function) const {
  const auto* formula = as<Formula>();
  const bool is_it = formula && formula->function == function && formula->form == Form::value;
  return is_it ? formula : nullptr;
}

Term Term::operator[](std::size_t position) const {
  if (node() == nullptr || position >= node()->inputs.size()) return {};
  return {*rewriter_, node()->inputs[position].tensor};
}

Term Term::operator[](Role role) const {
  if (node() == nullptr) return {};
  return (*this)[std::ranges::find(node()->inputs, role, &Edge::role) - node()->inputs.begin()];
}

std::vector<Argument> Term::arguments() const {
  std::vector<Argument> arguments;
  arguments.reserve(node()->inputs.size());
  for (const Edge& edge : node()->inputs) {
    arguments.push_back({edge.role, {*rewriter_, edge.tensor}});
  }
  return arguments;
}

std::array<std::array<Term, 2>, 2> Term::either_way(Function function) const {
  if (!as(function)) return {};
  return {{{(*this)[0], (*this)[1]}, {(*this)[1], (*this)[0]}}};
}

Term Term::with(std::initializer_list<Argument> changes) const {
  std::vector<Argument> changed = arguments();
  for (const Argument& change : changes) {
    const auto found = std::ranges::find(changed, change.role, &Argument::role);
    (found != changed.end() ? *found : changed.emplace_back()) = change;
  }
  return make_term(*kind(), changed, type(), shape());
}

Term make_term(const NodeKind& kind, const std::vector<Argument>& arguments, Type type,
               const Shape& dims) {
  std::vector<Edge> inputs;
  for (const auto& [role, term] : arguments) {
    if (term) inputs.push_back({role, term.tensor()});
  }
  return arguments.front().term.rewriter_->add(kind, std::move(inputs), type, dims);
}

Term computed(const Formula& formula, const std::vector<Term>& arguments,
              std::optional<Type> type) {
  std::vector<Argument> inputs;
  std::vector<Type> types;
  Shape dims = arguments.front().shape();
  for (const Term& argument : arguments) {
    inputs.push_back({Role::x, argument});
    types.push_back(argument.type());
    dims = broadcast_dims(dims, argument.shape()).value();
  }
  if (std::ranges::all_of(arguments, &Term::is_constant)) types.push_back(f32);
  return make_term(formula, inputs, type.value_or(widest_float(types)), dims);
}

Term converted(Term x, Type type) { return make_term(Convert{}, {{Role::x, x}}, type, x.shape()); }
Term operator/(Term a, Term b) { return computed({Function::div}, {a, b}); }

Term reshaped(Term x, const Shape& dims) {
  return matches(x.shape(), dims) ? x : make_term(Reshape{}, {{Role::x, x}}, x.type(), dims);
}

Term transposed(Term x, const Dims& axes) {
  if (std::ranges::is_sorted(axes)) return x;
  return make_term(Transpose{axes}, {{Role::x, x}}, x.type(), permuted(x.shape(), axes));
}

Term broadcast_to(Term x, const Shape& dims) {
  return matches(x.shape(), dims) ? x : make_term(Broadcast{}, {{Role::x, x}}, x.type(), dims);
}

}  // namespace keirin::detail
