// Joining tensors along an axis.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs concat_outputs(Call& call) {
  const Builder& builder = call.builder;
  const std::vector<Tensor> parts = call.all(Role::x);
  if (parts.empty()) builder.fail("got no parts");
  const int axis = call.as<Concat>().axis;
  call.check_axis(parts[0], axis);
  Shape dims = parts[0].shape();
  Size length = 0;
  std::vector<Type> types;
  for (const Tensor& part : parts) {
    dims[axis] = part.rank() == dims.size() ? part.shape()[axis] : 0;
    if (part.shape() != dims) {
      builder.fail("{} and {} may differ along axis {} only", builder.describe(parts[0]),
                   builder.describe(part), axis);
    }
    length =
        std::min<Size>(length + dims[axis], max_elements + 1);  // Too long, but not overflowed.
    types.push_back(part.type());
  }
  dims[axis] = length;
  const bool one_type = std::ranges::count(types, types[0]) == std::ssize(types);
  return {{Role::result, one_type ? types[0] : common_type(types), dims}};
}

void differentiate_concat(Backward& step) {
  const int axis = step.as<Concat>().axis;
  Size begin = 0;
  for (int part = 0; part < std::ssize(step.node.inputs); ++part) {
    const Size end = begin + step.input(part).shape()[axis];
    step.give(part, [&] { return slice(step.dy, axis, begin, end); });
    begin = end;
  }
}

}  // namespace

const Definition concat_definition = {.outputs = concat_outputs,
                                      .differentiate = differentiate_concat,
                                      .anchor_type = picked_type,
                                      .takes_booleans = true};

}  // namespace detail

using detail::Builder;

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("concat: got no parts");
  Builder builder("concat", parts[0]);
  std::vector<detail::Input> inputs;
  inputs.reserve(parts.size());
  std::vector<Type> types(parts.size());
  std::ranges::transform(parts, types.begin(), &Tensor::type);
  const Type type = detail::common_type(types);
  for (const Tensor& part : parts) {
    const bool is_apart = detail::rounds_twice_through_f32(part.type(), type);
    inputs.push_back({Role::x, is_apart ? builder.converted(part, type) : part});
  }
  return builder.add_operation(Concat{builder.axis_of(parts[0], axis)}, inputs);
}

}  // namespace keirin
