// How an operator is declared. Each file of operators/ ends in a table of these.
#pragma once

#include <keirin/graph.hpp>

namespace keirin::detail::onnx {

class Call;
class Execution;

/// What an operator gives. If it gives a sequence, these are its elements.
struct Results {
  Results(Tensor tensor) : tensors{std::move(tensor)} {}
  Results(std::initializer_list<Tensor> list) : tensors(list) {}
  Results(std::vector<Tensor> list) : tensors(std::move(list)) {}

  std::vector<Tensor> tensors;
  /// A scalar, if the only result is known to repeat it.
  std::optional<Tensor> element = {};
};

/// How the results' sizes compare with the operands'. From that it follows whether a small result,
/// such as a shape, can be worked out while tracing, or must be computed by an earlier stage.
enum class Flow : std::uint8_t {
  opaque,       ///< It must be computed.
  elementwise,  ///< As `keeps`, and each element depends only on the operands' at its place.
  keeps,        ///< The results are about as large as the operands.
  picks,        ///< They may be far smaller than the first operand.
  places,       ///< They are as large as the first, which may be far smaller than the others.
  fills,        ///< They have a shape that an operand gives.
  grows,        ///< They may be far larger than the operands.
  random,       ///< As `opaque`, and they change from call to call.
};

struct Operator {
  /// Those that only the importer itself writes start with a space.
  std::string_view kind;
  Results (*translate)(const Call&);
  /// The operands' names, each with any of these marks:
  ///   !    Its values must be known while tracing.
  ///   ~    Only its type and shape matter.
  ///   *    It is a sequence.
  ///   ?    It may be left out.
  ///   ...  It stands for all that remain.
  std::string_view operands = "x";
  /// Any other is refused at loading. One with an operand's name is that operand in older opsets.
  std::string_view attributes = {};
  Flow flow = Flow::opaque;
  /// The most that a node may take.
  int results = 1;
  bool gives_list = false;
  /// For an operator whose result has a size that depends on data. It gives padded rows and their
  /// count, and this other one makes the result of those and of the first operand.
  std::string_view then = {};
  /// The work on arrays, for a node that cannot be part of a stage.
  void (*execute)(Execution&) = nullptr;
};

/// One word of `Operator::operands`.
struct Parameter {
  std::string_view name;
  bool must_be_known;
  bool is_shape_only;
  bool is_list;
  bool is_optional;
  bool is_variadic;
};

/// Null if there is none.
const Operator* operator_named(std::string_view kind);
std::vector<std::string> operator_kinds();
std::span<const Parameter> parameters_of(const Operator& op);
/// That of the operand at a position, which a node of the operator may have.
const Parameter& parameter_at(const Operator& op, std::size_t position);
std::span<const std::string_view> attributes_of(const Operator& op);

}  // namespace keirin::detail::onnx
