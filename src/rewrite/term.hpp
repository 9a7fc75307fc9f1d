// The vocabulary in which rules look at a graph and add to it.
#pragma once

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

class Rewriter;
struct Argument;

/// A tensor of the graph under rewriting, with the node that makes it; or none. None answers every
/// question with no, so a pattern can follow several edges and be tested once.
class Term {
 public:
  Term() = default;
  Term(Rewriter& rewriter, int tensor) : rewriter_(&rewriter), tensor_(tensor) {}

  explicit operator bool() const { return rewriter_ != nullptr; }
  bool operator==(const Term&) const = default;
  int tensor() const { return tensor_; }

  Type type() const;
  Shape shape() const;
  int rank() const;
  /// Whether it is computed from constants alone.
  bool is_constant() const;
  /// The value of a constant of one element, or of any view of that.
  std::optional<double> scalar() const;
  int readers() const;  ///< Outputs count too.
  /// Whether it has one reader, so that a rule which replaces that reader saves its node too.
  bool is_private() const;
  /// Whether its node comes after the other's in the graph.
  bool follows(Term other) const;

  /// Of the node whose result it is, if any.
  const NodeKind* kind() const;
  template <class Kind>
  const Kind* as() const {
    if constexpr (std::is_constructible_v<Operation, Kind>) {
      return std::get_if<Kind>(std::get_if<Operation>(kind()));
    } else {
      return std::get_if<Kind>(kind());
    }
  }
  /// Its formula, if that is this function and not a derivative of it.
  const Formula* as(Function function) const;

  // Its node's arguments.
  Term operator[](std::size_t position) const;
  Term operator[](Role role) const;
  std::vector<Argument> arguments() const;
  /// The first argument, if its formula is this function.
  Term under(Function function) const { return as(function) ? (*this)[0] : Term(); }
  /// Both orders of the arguments, if its formula is this function.
  std::array<std::array<Term, 2>, 2> either_way(Function function) const;

  /// A new node like its own, but with these arguments in place of any in their roles.
  Term with(std::initializer_list<Argument> changes) const;

  friend Term make_term(const NodeKind& kind, const std::vector<Argument>& arguments, Type type,
                        const Shape& dims);

 private:
  const Node* node() const;

  Rewriter* rewriter_ = nullptr;
  int tensor_ = -1;
};

/// One whose term is none is left out of a node.
struct Argument {
  Role role;
  Term term;
};

// These add a node, and return what the rules make of it. Nothing is checked.

Term make_term(const NodeKind& kind, const std::vector<Argument>& arguments, Type type,
               const Shape& dims);
/// The arguments have one rank. Without a type it is computed in floats, and on constants in at
/// least f32.
Term computed(const Formula& formula, const std::vector<Term>& arguments,
              std::optional<Type> type = {});
Term converted(Term x, Type type);
Term operator/(Term a, Term b);

// These return their argument if they would not change it.

Term reshaped(Term x, const Shape& dims);
Term transposed(Term x, const Dims& axes);
Term broadcast_to(Term x, const Shape& dims);

}  // namespace keirin::detail
