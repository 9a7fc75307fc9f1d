// The best elements along an axis, and sorting.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs top_k_outputs(Call& call) {
  const auto& top = call.as<TopK>();
  const Tensor x = call[Role::x];
  call.check_axis(x, top.axis);
  Shape dims = x.shape();
  const Size k = call.size(top.k);
  if (k < 0 || k > dims[top.axis]) {
    call.builder.fail("axis {} of {} has no top {}", top.axis, call.builder.describe(x), k);
  }
  dims[top.axis] = k;
  return {{Role::result, x.type(), dims}, {Role::indices, s64, dims}};
}

void resize_top_k(Operation& operation, const Dims& result) {
  auto& top = std::get<TopK>(operation);
  top.k = result[top.axis];
}

void differentiate_top_k(Backward& step) {
  step.give(Role::x, [&] {
    const Tensor zeros = step.builder.add_scalar(step.dy.type(), 0, step[Role::x].shape());
    return step.builder.add_operation(
        Scatter{Indexing::elements, step.as<TopK>().axis},
        {{Role::x, zeros}, {Role::indices, step[Role::indices]}, {Role::updates, step.dy}});
  });
}

Sorted add_top_k(Builder& builder, const Tensor& x, int axis, Size k, bool largest) {
  const Tensor values = builder.add_operation(TopK{axis, k.hint(), largest}, {{Role::x, x}}, {k});
  return {values, builder.output_beside(values, Role::indices).value()};
}

}  // namespace

const Definition top_k_definition = {.outputs = top_k_outputs,
                                     .resize = resize_top_k,
                                     .differentiate = differentiate_top_k,
                                     .anchor_type = picked_type,
                                     .takes_booleans = true};

}  // namespace detail

using detail::Builder;

Sorted top_k(const Tensor& x, Size k, int axis, bool largest) {
  Builder builder("top_k", x);
  return detail::add_top_k(builder, x, builder.axis_of(x, axis), k, largest);
}

Sorted sort(const Tensor& x, int axis, bool descending) {
  Builder builder("sort", x);
  axis = builder.axis_of(x, axis);
  return detail::add_top_k(builder, x, axis, x.shape()[axis], descending);
}

}  // namespace keirin
