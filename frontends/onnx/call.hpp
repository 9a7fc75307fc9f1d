// What an operator sees of its node while a stage is traced.
#pragma once

#include <keirin/functions.hpp>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/program.hpp"

namespace keirin::detail::onnx {

/// A tensor, a sequence of them, or neither if it is omitted.
struct TracedValue {
  OptionalTensor tensor = {};
  std::vector<Tensor> list = {};
  /// A scalar, if the tensor is known to repeat it.
  OptionalTensor element = {};
  bool is_constant = false;        ///< It is the same in every call.
  bool is_readable = false;        ///< Constant, and the trace can compute it if it is small.
  const Weight* weight = nullptr;  ///< The initializer that it is, or reshapes.
};

using Sizes = std::vector<Size>;

/// Operands and attributes go by the names in the operator's declaration.
class Call {
 public:
  Call(const Trace& trace, const Node& node, std::span<const TracedValue> operands,
       OptionalTensor stream = {})
      : trace(trace), node(node), operands_(operands), stream_(std::move(stream)) {}

  const Trace& trace;
  const Node& node;

  int result_count() const { return static_cast<int>(node.outputs.size()); }
  bool has_only_constants() const;

  // Operands ------------------------------------------------------------------------------------

  const TracedValue& operand(std::string_view name) const;
  Tensor operator[](std::string_view name) const;
  OptionalTensor optional(std::string_view name) const { return operand(name).tensor; }
  /// The operands from this one on. None may be omitted.
  std::vector<Tensor> rest(std::string_view name) const;
  /// The value of all of an operand's elements, if that is known to be the same in every call.
  std::optional<double> uniform(std::string_view name) const;
  /// For the result of a view of the operand "x", which repeats an element if that does.
  Results view(const Tensor& y) const;

  // Attributes, and operands that are marked with `!`. Without a fallback, one is required ------

  bool has(std::string_view name) const;
  /// These two stay symbolic. The others make a new graph for each value of an operand.
  Sizes sizes(std::string_view name) const;
  Size size(std::string_view name, std::optional<Size> fallback = {}) const;
  Dims integers(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  std::vector<double> numbers(std::string_view name) const;
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  /// One of `TensorProto`'s codes. 0 is the fallback too.
  Type type(std::string_view name, std::optional<Type> fallback = {}) const;

  /// What an attribute's word stands for. The first choice is the default.
  template <class Meaning>
  Meaning choice(std::string_view name,
                 std::initializer_list<std::pair<std::string_view, Meaning>> choices) const {
    const std::string_view word = node.word(name, choices.begin()->first);
    for (const auto& [spelling, meaning] : choices) {
      if (spelling == word) return meaning;
    }
    refuse(fmt::format("the {} '{}'", name, word));
  }

  // New tensors ---------------------------------------------------------------------------------

  Tensor scalar(Type type, double value) const;
  Tensor scalar_of(Size size) const;  ///< Of s64.
  Tensor filled(Type type, double value, const Shape& shape) const;
  Tensor constant(const Weight& weight) const;
  /// The s64 numbers from 0 up to `count`. Many are made in each run, unless the node is constant.
  Tensor positions(Size count) const;
  /// For an operator whose flow is `random`. Its stream is new in each run.
  Tensor seed() const;

 private:
  std::span<const TracedValue> operands_;
  OptionalTensor stream_;
};

// What most operators need ----------------------------------------------------------------------

/// Counts an axis from the front.
int axis_in(std::int64_t axis, int rank);
/// Axes `begin` up to but not including `end`.
Shape part_of(const Shape& shape, int begin, int end);
Shape joined(std::initializer_list<Shape> parts);
/// With these sizes in the place of one axis.
Shape replaced(const Shape& shape, int axis, const Shape& sizes);
/// With a new axis, which has this position in the result.
Shape with_axis(const Shape& shape, int axis, Size size = 1);
/// The shape that both broadcast to.
Shape common_shape(const Shape& a, const Shape& b);
Dims axes_from(int begin, int end);
/// Lays a vector along one axis of a tensor of this rank.
Tensor along(const Tensor& vector, int axis, int rank);
/// Whether it has one element at any size.
bool is_single(const Tensor& x);
/// Throws unless the operand has this rank.
Shape shape_of_rank(const Tensor& x, int rank);
/// ONNX never mixes types, and Keirin would.
void check_same_types(const Tensor& a, const Tensor& b);

Tensor apply(Function function, const Tensor& x);
Tensor apply(Function function, const Tensor& a, const Tensor& b);
/// Gives a result the type that ONNX says. Integers wrap, and floats are truncated.
Tensor stored(const Tensor& x, Type type);
/// For powers and sums that would overflow a 16-bit float, although the result does not.
Tensor widened(const Tensor& x);
/// Integers as f64, for arithmetic that is not whole, or that must not wrap on the way.
Tensor in_floats(const Tensor& x);
/// x times or plus a number. A whole one keeps integers in their type, though it need not fit
/// there.
Tensor with_number(const Tensor& x, Function function, double number);

}  // namespace keirin::detail::onnx
