#include "engines/cpu/conv/convolution.hpp"

#include <keirin/needs.hpp>

#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/simd/at_most.hpp"

namespace keirin::engines {
namespace {

bool is_shaped_like_weights(const Problem& problem, Role role) {
  if (problem.kind() == OpKind::conv_weight_gradient) return role != Role::x && role != Role::dy;
  return role == Role::w || role == Role::w_scale || role == Role::w_zero_point;
}

TensorSpec in_common_form(const TensorSpec& spec, bool weights, std::int64_t groups) {
  TensorSpec form{
      spec.type, {spec.dims[0], spec.dims[1], 1}, {spec.strides[0], spec.strides[1], 0}};
  if (weights) {
    form.dims[2] = spec.dims[2];
    form.strides[2] = spec.strides[2];
  } else if (spec.dims[1] != 1) {
    form.dims = {spec.dims[0], groups, spec.dims[1] / groups};
    form.strides = {spec.strides[0], spec.strides[1] * form.dims[2], spec.strides[1]};
  }
  const int first = weights ? 3 : 2;
  for (int axis = spec.rank() - spatial_axes; axis < spec.rank(); ++axis) {
    form.dims.push_back(axis < first ? 1 : spec.dims[axis]);
    form.strides.push_back(axis < first ? 0 : spec.strides[axis]);
  }
  return form;
}

/// Whether a scale or zero point can be split by group, and stays the same over space and taps.
bool varies_by_channel_at_most(const Problem& problem, const Operand& operand) {
  const Dims& dims = operand.spec.dims;
  if (operand.role == Role::w_scale || operand.role == Role::w_zero_point) {
    return dims.from(3).product() == 1;
  }
  if (operand.role != Role::x_scale && operand.role != Role::x_zero_point) return true;
  return dims.from(2).product() == 1 && (dims[1] == 1 || dims[1] == problem[Role::x].dims[1]);
}

Range indices_inside(std::int64_t first, std::int64_t step, std::int64_t count, std::int64_t size) {
  if (step == 1) return overlap({0, count}, {-first, size - first});
  return overlap({0, count}, {-floor_div(first, step), floor_div(size - 1 - first, step) + 1});
}

/// Planning makes a table of the taps, and a kernel for each phase of a data gradient.
constexpr std::int64_t most_taps = 1 << 20;
constexpr std::int64_t most_phases = 1 << 14;

std::int64_t taps_of(const Problem& problem) { return problem.window()->size.product(); }

std::int64_t phases_of(const Problem& problem) {
  if (problem.kind() != OpKind::conv_data_gradient) return 1;
  Dims phases = problem[Role::result].dims.from(2);
  for (int axis = 0; axis < phases.size(); ++axis) {
    phases[axis] = std::min(phases[axis], problem.window()->stride[axis]);
  }
  return phases.product();
}

}  // namespace

Range SpatialAxis::outputs_inside(std::int64_t tap) const {
  return indices_inside(input_at(0, tap), stride, output, input);
}

Range SpatialAxis::taps_inside(std::int64_t position) const {
  return indices_inside(input_at(position, 0), dilation, taps, input);
}

ConvShape::ConvShape(const Problem& problem) {
  const bool of_weights = problem.kind() == OpKind::conv_weight_gradient;
  const Dims& x = problem[Role::x].dims;
  const Dims& y = problem[of_weights ? Role::dy : Role::result].dims;
  batch = x[0];
  groups = problem[of_weights ? Role::result : Role::w].dims[0];
  inputs = x[1] / groups;
  outputs = y[1] / groups;
  const Window& window = *problem.window();
  const int rank = window.size.size();
  for (int axis = 0; axis < rank; ++axis) {
    axes[spatial_axes - rank + axis] = {x[2 + axis],           y[2 + axis],
                                        window.size[axis],     window.stride[axis],
                                        window.dilation[axis], window.padding[axis]};
  }
}

bool ConvShape::is_pointwise() const {
  const auto has_one_tap = [](const SpatialAxis& axis) {
    return axis.taps == 1 && axis.padding == 0;
  };
  return std::all_of(axes.begin(), axes.end(), has_one_tap) && !reads_padding();
}

bool ConvShape::reads_padding() const {
  return std::any_of(axes.begin(), axes.end(), [](const SpatialAxis& axis) {
    return axis.padding > 0 || axis.span(axis.output) - axis.padding > axis.input;
  });
}

ConvShape ConvShape::with_groups_merged(std::int64_t count) const {
  ConvShape merged = *this;
  merged.groups /= count;
  merged.inputs *= count;
  merged.outputs *= count;
  return merged;
}

Convolution::Convolution(const Problem& original) : ConvShape(original), problem(original) {
  const bool transposed = problem.kind() == OpKind::conv_data_gradient;
  for (Operand& operand : problem.operands) {
    const bool weights = is_shaped_like_weights(problem, operand.role);
    TensorSpec& spec = operand.spec;
    spec = in_common_form(spec, weights, groups);
    if (weights && transposed) {
      std::swap(spec.dims[output_axis], spec.dims[input_axis]);
      std::swap(spec.strides[output_axis], spec.strides[input_axis]);
    }
  }
  hoist_scale(problem, Role::x_scale, {batch_axis, group_axis, summed, summed, summed, summed});
  hoist_scale(problem, Role::w_scale, {group_axis, channel_axis, summed, summed, summed, summed});
}

Problem Convolution::with_strides_in_x() const {
  Problem cut = problem;
  TensorSpec& x = cut.operands[cut.slot(Role::x)].spec;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    x.dims[depth_axis + axis] = axes[axis].output;
    x.strides[depth_axis + axis] *= axes[axis].stride;
  }
  return cut;
}

std::vector<Need> conv_needs(const std::vector<Need>& more) {
  const auto every_operand = [](const auto& holds) {
    return [holds](const Request& request) {
      const Problem& problem = request.problem;
      return std::all_of(problem.operands.begin(), problem.operands.end(),
                         [&](const Operand& operand) { return holds(problem, operand); });
    };
  };
  // Gradients take slices of their operands, and half a byte has no address.
  const auto addressable = [](const Problem& problem, const Operand& operand) {
    return problem.kind() == OpKind::conv || bits_of(operand.spec.type) >= 8;
  };
  std::vector<Need> needs = {
      needs::single_precision(),
      room_for_scales(),
      at_most(most_taps, "taps", taps_of),
      at_most(most_phases, "outputs in one stride of a gradient", phases_of),
      {"scales and zero points by channel at most", every_operand(varies_by_channel_at_most)},
      {"elements of whole bytes in a gradient", every_operand(addressable)}};
  needs.insert(needs.end(), more.begin(), more.end());
  return needs;
}

}  // namespace keirin::engines
