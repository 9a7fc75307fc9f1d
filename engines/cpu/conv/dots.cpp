// A 1x1 convolution into very few channels, such as a segmentation head, would leave most lanes of
// the tile idle. It is a matmul of pixels by channels, which the engine for dot products takes.
#include "engines/cpu/matmul/dots.hpp"

#include <keirin/needs.hpp>

#include "engines/cpu/conv/convolution.hpp"

namespace keirin::engines {
namespace {

Problem as_matmul(const Problem& conv) {
  const Dims image_axes = {batch_axis, depth_axis, height_axis, width_axis, channel_axis};
  const Dims weight_axes = {depth_axis, height_axis, width_axis, input_axis, output_axis};
  Problem matmul = Convolution(conv).with_strides_in_x();
  matmul.operation = Matmul{};
  for (Operand& operand : matmul.operands) {
    TensorSpec permuted{operand.spec.type};
    for (const std::int64_t axis : operand.role == Role::w ? weight_axes : image_axes) {
      permuted.dims.push_back(operand.spec.dims[axis]);
      permuted.strides.push_back(operand.spec.strides[axis]);
    }
    operand.spec = permuted;
  }
  return matmul;
}

bool has_few_outputs(const Request& request) {
  const ConvShape shape(request.problem);
  return shape.is_pointwise() && shape.groups == 1 &&
         dots_beat_the_tile(shape.inputs, shape.outputs, request.device);
}

}  // namespace

Engine cpu_conv_dots() {
  Engine engine = cpu_matmul_dots();
  engine.name = "cpu.conv.dots";
  engine.ops = {OpKind::conv};
  engine.needs = {{"a 1x1 window from many channels into few, without groups", has_few_outputs},
                  needs::single_precision(),
                  needs::type(Role::x, {f32, bf16, f16}),
                  needs::unquantized()};
  // Not a need, or the planner would copy a whole channels-first image to meet it.
  engine.priority = {{"adjacent channels", needs::unit_stride(Role::x, 1).holds, 60},
                     {.priority = 30}};
  engine.configs = [of_matmul = engine.configs](const Request& request) {
    return of_matmul({as_matmul(request.problem), request.device, request.threads});
  };
  return engine;
}

}  // namespace keirin::engines
