// All that the library knows of an operation beyond its declaration. Each operation has its
// Definition, and the functions that add it to a graph, in a file of operations/. The planner, the
// tuner and the command line ask the definition. Only a pass that exists for one operation, such
// as the one that writes concats in place, names it.
#pragma once

#include "src/graph/gradients.hpp"

namespace keirin::detail {

class RoleSet {
 public:
  constexpr RoleSet(std::initializer_list<Role> roles = {}) {
    for (const Role role : roles) insert(role);
  }
  constexpr void insert(Role role) { bits_ |= std::uint64_t{1} << static_cast<int>(role); }
  bool contains(Role role) const { return (bits_ >> static_cast<int>(role) & 1) != 0; }

 private:
  static_assert(Listing<Role>::names.size() <= 64);
  std::uint64_t bits_ = 0;
};

/// An operation with its inputs, by role. Those that its shape rule does not ask for are refused.
class Call {
 public:
  Call(const Builder& builder, const Operation& operation, std::span<const Input> inputs,
       const Shape& sizes = {})
      : builder(builder), operation_(operation), inputs_(inputs), sizes_(sizes) {}

  template <class Attributes>
  const Attributes& as() const {
    return std::get<Attributes>(operation_);
  }
  /// What the attribute that `Definition::resize` sets stands for, which may be symbolic.
  Shape sizes(const Dims& attribute) const { return sizes_.empty() ? attribute : sizes_; }
  Size size(std::int64_t attribute) const { return sizes({attribute})[0]; }
  OptionalTensor find(Role role);
  Tensor operator[](Role role);
  Tensor with_dims(Role role, const Shape& dims);
  /// An input that must be s32 or s64.
  Tensor positions(Role role);
  std::vector<Tensor> all(Role role);
  /// Refuses an attribute that is not one of the tensor's axes, counted from 0.
  void check_axis(const Tensor& tensor, std::int64_t axis) const;
  void refuse_unread_inputs() const;

  const Builder& builder;

 private:
  const Operation& operation_;
  std::span<const Input> inputs_;
  Shape sizes_;
  RoleSet read_roles_;
};

using Outputs = std::vector<Output>;

/// The layout that a result gets when nobody has asked for one.
enum class ResultLayout : std::uint8_t {
  like_input,  ///< That of the first input, if the two have one rank, and else the canonical one.
  canonical,
  by_rows,  ///< The same, but its rows may go wherever a later view wants them.
};

/// What an input may hold when a candidate is raced or checked.
struct ValidValues {
  double low = 0;
  double high = 0;
  /// If set, the element at a row-major position, from a random number, in place of the interval.
  std::function<double(std::int64_t position, std::uint32_t random)> at = {};
};

struct Definition {
  /// The shape rule. It checks the attributes and the inputs, in the shapes that a Problem has, and
  /// gives the outputs, the result first. Graph functions, gradients and parsed problems all use
  /// it.
  Outputs (*outputs)(Call&);
  /// Sets the attribute that repeats sizes of the result, if there is one. No other is symbolic.
  void (*resize)(Operation&, const Dims& result) = nullptr;
  /// Gives the inputs their gradients. Without it, asking for one is an error.
  void (*differentiate)(Backward&) = nullptr;
  bool gives_positions = false;  ///< Its outputs are piecewise constant: no gradient flows through.
  RoleSet differentiable = {};   ///< The outputs beside the result into which a gradient may flow.

  /// `Problem::anchor_type`, where no operand is quantised. Without it, that is f32 or f64.
  Type (*anchor_type)(const Problem&) = nullptr;
  bool takes_booleans =
      false;                   ///< Otherwise the graph converts a boolean input, bar a mask, to u8.
  bool sums_integers = false;  ///< With an integer anchor type it does arithmetic, which wraps.
  /// It is a convolution or matmul, which takes x and w as they are stored, quantised or not.
  bool is_contraction = false;
  bool is_foldable = true;  ///< On constants alone it runs once, and the plan keeps its outputs.

  /// The operands whose canonical layout is channels-last, not row-major. Every engine of the
  /// operation can be expected to take those layouts.
  RoleSet images = {};
  ResultLayout result_layout = ResultLayout::like_input;
  bool keeps_axes = true;  ///< A result of an image's rank has its batch, channels and space.

  double (*multiply_adds)(const Problem&) = nullptr;
  /// For the inputs that cannot hold just any number of ordinary size.
  std::optional<ValidValues> (*valid_values)(const Problem&, Role) = nullptr;
};

#define KEIRIN_DECLARE(Attributes, kind) extern const Definition kind##_definition;
KEIRIN_OPERATIONS(KEIRIN_DECLARE)
#undef KEIRIN_DECLARE

const Definition& definition_of(OpKind kind);
inline const Definition& definition_of(const Operation& operation) {
  return definition_of(kind_of(operation));
}

// Parts that several definitions share.

/// `Definition::resize` for an attribute that holds the result's spatial dimensions.
template <class Attributes, Dims Attributes::* space>
void resize_space(Operation& operation, const Dims& result) {
  std::get<Attributes>(operation).*space = result.from(2);
}
/// The same for one that holds its first dimension.
template <class Attributes, std::int64_t Attributes::* count>
void resize_count(Operation& operation, const Dims& result) {
  std::get<Attributes>(operation).*count = result[0];
}

/// The anchor type of an operation that only picks elements of x, which may be several tensors.
Type picked_type(const Problem& problem);
/// That of an operation whose result is positions.
inline Type position_type(const Problem& /*problem*/) { return s64; }
/// The anchor type of a convolution or matmul.
Type contraction_type(const Problem& problem);
/// Weights that make a sum of so many products about as large as one input, so that no activation
/// flattens it.
std::optional<ValidValues> valid_weights(const TensorSpec& weights, std::int64_t terms);
/// x's dimensions with 1 along the axes, which must ascend.
Shape reduced_dims(const Builder& builder, const Tensor& x, const Dims& axes);
/// Of norms' statistics and attention's log_sum_exp.
inline Type statistics_type(Type data) { return widest_float({data, f32}); }

}  // namespace keirin::detail
