// Quantising to bytes with a scale and a zero point that follow from the data.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs dynamic_quantize_outputs(Call& call) {
  const Tensor x = call[Role::x];
  if (x.type() != f32) call.builder.fail("x must be f32, got {}", name_of(x.type()));
  return {{Role::result, u8, x.shape()}, {Role::scale, f32, {}}, {Role::zero_point, u8, {}}};
}

}  // namespace

const Definition dynamic_quantize_definition = {.outputs = dynamic_quantize_outputs,
                                                .anchor_type = [](const Problem&) { return u8; }};

}  // namespace detail

QuantizedBytes quantize_dynamically(const Tensor& x) {
  detail::Builder builder("quantize_dynamically", x);
  const Tensor values =
      builder.add_operation(DynamicQuantize{}, {{Role::x, builder.converted(x, f32)}});
  return {values, builder.output_beside(values, Role::scale).value(),
          builder.output_beside(values, Role::zero_point).value()};
}

}  // namespace keirin
