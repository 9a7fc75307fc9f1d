// How the functions of <keirin/functions.hpp> add to a graph.
#pragma once

#include <exception>
#include <keirin/functions.hpp>

#include "src/core/fail.hpp"
#include "src/graph/graph_data.hpp"
#include "src/graph/types.hpp"

namespace keirin::detail {

/// No tensor spans more elements than this, so that even its size in bits fits in 63.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 56;

struct Input {
  Role role;
  OptionalTensor tensor;  ///< Absent for an optional input that was not given.
};

struct Output {
  Role role;
  Type type;
  Shape dims;
};

/// One call that adds to a graph. Its errors start with the function's name, and if one leaves the
/// builder's scope, all that the call had added is taken back.
class Builder {
 public:
  Builder(std::string_view function, std::shared_ptr<GraphData> graph);
  Builder(std::string_view function, const Tensor& any) : Builder(function, GraphData::of(any)) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  template <class... Values>
  [[noreturn]] void fail(fmt::format_string<Values...> format, Values&&... values) const {
    keirin::fail("{}: {}", function_, fmt::format(format, std::forward<Values>(values)...));
  }
  /// For messages: `"x" [1, 64]`. A view that this call made is shown as the caller's tensor.
  std::string describe(const Tensor& tensor) const;
  void expect_dims(std::string_view what, const Tensor& tensor, const Shape& dims) const;
  /// Refuses a symbolic size of another graph.
  void check_own(Size size) const;
  /// Checks an axis of `tensor`, and counts a negative one from the end.
  int axis_of(const Tensor& tensor, std::int64_t axis) const;

  GraphData& graph() const { return *graph_; }
  Tensor tensor(int index) const { return {graph_, index}; }
  /// Where the tensor's value is: for an output, that is its source. Refuses another graph's.
  int index_of(const Tensor& tensor) const;
  /// Another output of the node that made `result`.
  OptionalTensor output_beside(const Tensor& result, Role role) const;

  Tensor add_tensor(TensorData data, std::optional<Uid> uid = {});
  /// Returns the first output.
  Tensor add_node(const NodeKind& kind, std::span<const Input> inputs,
                  std::span<const Output> outputs);
  Tensor add_node(const NodeKind& kind, const Tensor& x, Type type, const Shape& dims);
  /// Checks the inputs by the operation's shape rule, which also gives the outputs. Where an
  /// attribute gives sizes of the result, it holds their hints, and `sizes` the sizes themselves.
  Tensor add_operation(const Operation& operation, std::span<const Input> inputs,
                       const Shape& sizes = {});
  Tensor add_operation(const Operation& operation, std::initializer_list<Input> inputs,
                       const Shape& sizes = {}) {
    return add_operation(operation, std::span(inputs), sizes);
  }
  /// One node, for a function that has a step of the result's type. That is `type`, if given.
  Tensor add_formula(const Formula& formula, std::vector<Tensor> arguments,
                     std::optional<Type> type = {});
  /// A constant of one element, which is broadcast to `dims`.
  Tensor add_scalar(Type type, Number value, const Shape& dims = {});
  /// s64, with these elements in row-major order.
  Tensor add_sizes(std::span<const Size> sizes, const Dims& dims);
  Tensor add_dequantize(const Tensor& x, const Quantization& quantization);

  /// x itself if it has the type already.
  Tensor converted(const Tensor& x, Type type);
  /// The same, but integers saturate too.
  Tensor saturated(const Tensor& x, Type type);

  // Views. One that would change nothing returns its argument.
  Tensor reshape(const Tensor& x, const Shape& dims);
  Tensor with_rank(const Tensor& x, int rank);  ///< Adds leading 1s.
  Tensor broadcast(const Tensor& x, const Shape& dims);

 private:
  std::string_view function_;
  std::shared_ptr<GraphData> graph_;
  std::size_t tensors_before_;
  std::size_t nodes_before_;
  int exceptions_before_ = std::uncaught_exceptions();
};

/// Whether no dimension is negative, and the elements are within `max_elements`.
bool is_countable(const Shape& dims);
/// NumPy's broadcast of two shapes of one rank, if they have one.
std::optional<Shape> broadcast_dims(const Shape& a, const Shape& b);

/// Whether `Form::derivative_from_result` exists.
bool has_derivative_from_result(Function function);

/// Shapes in which a tensor with one value for each group broadcasts to the whole: each axis with
/// groups is split in two.
struct GroupedDims {
  Shape whole;
  Shape groups;
};
GroupedDims split_into_groups(const Shape& whole, const Shape& groups);

/// Throws unless a graph can hold this problem.
void validate(const Problem& problem);

}  // namespace keirin::detail
