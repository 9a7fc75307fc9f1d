#include "src/graph/definition.hpp"

#include <cmath>

namespace keirin::detail {

OptionalTensor Call::find(Role role) {
  read_roles_.insert(role);
  OptionalTensor found;
  for (const Input& input : inputs_) {
    if (input.role != role || !input.tensor) continue;
    if (found) builder.fail("takes one {}, got several", name_of(role));
    found = input.tensor;
  }
  return found;
}

Tensor Call::operator[](Role role) {
  OptionalTensor found = find(role);
  if (!found) builder.fail("needs the input {}", name_of(role));
  return *std::move(found);
}

std::vector<Tensor> Call::all(Role role) {
  read_roles_.insert(role);
  std::vector<Tensor> tensors;
  for (const Input& input : inputs_) {
    if (input.role == role && input.tensor) tensors.push_back(*input.tensor);
  }
  return tensors;
}

Tensor Call::with_dims(Role role, const Shape& dims) {
  Tensor tensor = (*this)[role];
  builder.expect_dims(name_of(role), tensor, dims);
  return tensor;
}

Tensor Call::positions(Role role) {
  Tensor tensor = (*this)[role];
  if (tensor.type() != s32 && tensor.type() != s64) {
    builder.fail("{} {} are {}, not s32 or s64", name_of(role), builder.describe(tensor),
                 name_of(tensor.type()));
  }
  return tensor;
}

void Call::check_axis(const Tensor& tensor, std::int64_t axis) const {
  if (builder.axis_of(tensor, axis) != axis) builder.fail("axis {} is negative", axis);
}

void Call::refuse_unread_inputs() const {
  for (const Input& input : inputs_) {
    if (!input.tensor || read_roles_.contains(input.role)) continue;
    builder.fail("takes no {}, got {}", name_of(input.role), builder.describe(*input.tensor));
  }
}

const Definition& definition_of(OpKind kind) {
#define KEIRIN_ADDRESS(Attributes, kind) &kind##_definition,
  static constexpr std::array definitions = {KEIRIN_OPERATIONS(KEIRIN_ADDRESS)};
#undef KEIRIN_ADDRESS
  return *definitions.at(static_cast<std::size_t>(kind));
}

Type picked_type(const Problem& problem) {
  Type type = problem[Role::x].type;
  for (const Operand& part : problem.operands) {
    if (part.role == Role::x && part.spec.type != type) type = common_type({type, part.spec.type});
  }
  return type;
}

Type contraction_type(const Problem& problem) {
  return arithmetic_type(product_type(problem[Role::x].type, problem[Role::w].type));
}

std::optional<ValidValues> valid_weights(const TensorSpec& weights, std::int64_t terms) {
  if (is_integer(weights.type) || bits_of(weights.type) < bits_of(f16)) return std::nullopt;
  const double bound = 2 / std::sqrt(std::max<std::int64_t>(terms, 4));
  return ValidValues{-bound, bound};
}

Shape reduced_dims(const Builder& builder, const Tensor& x, const Dims& axes) {
  Shape dims = x.shape();
  std::int64_t previous = -1;
  for (const std::int64_t axis : axes) {
    if (axis <= previous || axis >= dims.size()) {
      builder.fail("{} are not distinct, ascending axes of {}", to_string(axes),
                   builder.describe(x));
    }
    dims[axis] = 1;
    previous = axis;
  }
  return dims;
}

}  // namespace keirin::detail
