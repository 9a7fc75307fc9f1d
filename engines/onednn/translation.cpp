#include "engines/onednn/translation.hpp"

#include <fmt/format.h>

namespace keirin::onednn {

Translation::Translation(const Problem& problem, int in_place)
    : problem(problem), in_place_(in_place) {
  constexpr std::array in_order_of_math_mode = {dnnl_fpmath_mode_strict, dnnl_fpmath_mode_tf32,
                                                dnnl_fpmath_mode_bf16, dnnl_fpmath_mode_f16,
                                                dnnl_fpmath_mode_any};
  const Numerics& numerics = problem.numerics;
  const bool widens_weights = problem.has(Role::w) && is_integer(problem[Role::w].type) &&
                              !is_integer(problem[Role::x].type);
  KEIRIN_DNNL(dnnl_primitive_attr_set_fpmath_mode_v2(
      attributes.get(), in_order_of_math_mode.at(static_cast<std::size_t>(numerics.math)),
      widens_weights));
  KEIRIN_DNNL(dnnl_primitive_attr_set_accumulation_mode(
      attributes.get(), numerics.accumulation == Accumulation::strict
                            ? dnnl_accumulation_mode_strict
                            : dnnl_accumulation_mode_relaxed));
  KEIRIN_DNNL(dnnl_primitive_attr_set_deterministic(attributes.get(), numerics.deterministic));
}

int Translation::slot_of(Role role) const {
  if (!problem.has(role)) refuse(fmt::format("needs a tensor for {}, got none", name_of(role)));
  return problem.slot(role);
}

const_dnnl_memory_desc_t Translation::bind(int name, int slot, const TensorSpec& view) {
  const Operand& operand = problem.operands[slot];
  if (operand.access == Access::overwritten &&
      (name != in_place_ || view.type != problem[Role::result].type)) {
    refuse(fmt::format("cannot write the result over this {}", name_of(operand.role)));
  }
  arguments.push_back({name, describe(view), Argument::Place::operand, std::size_t(slot)});
  return arguments.back().descriptor.get();
}

const_dnnl_memory_desc_t Translation::bind(int name, Role role) {
  const int slot = slot_of(role);
  return bind(name, slot, problem.operands[slot].spec);
}

const_dnnl_memory_desc_t Translation::bind_open(int name, Role role, const TensorSpec& view) {
  bind(name, slot_of(role), view);
  open_argument = name;
  open_ = describe_open(view);
  return open_.get();
}

void Translation::bind_quantization(int kind, int name, const Dims& dims, int slot,
                                    const TensorSpec& view) {
  if (!view.has_layout(row_major)) refuse("needs row-major scales and zero points");
  const int rank = dims.size();
  int mask = 0;
  std::array<dnnl_dim_t, DNNL_MAX_NDIMS> groups = {1, 1};  // Of the last two axes.
  for (int axis = 0; axis < rank; ++axis) {
    if (view.dims[axis] == 1) continue;
    mask |= 1 << axis;
    if (view.dims[axis] == dims[axis]) continue;
    if (axis < rank - 2) refuse("needs quantisation groups along the last two axes only");
    groups.at(axis - (rank - 2)) = dims[axis] / view.dims[axis];
  }
  const auto set = kind == DNNL_ARG_ATTR_SCALES ? dnnl_primitive_attr_set_scales
                                                : dnnl_primitive_attr_set_zero_points;
  const int group_rank = groups[0] * groups[1] > 1 ? 2 : 0;
  KEIRIN_DNNL(
      set(attributes.get(), name, mask, group_rank, groups.data(), data_type_of(view.type)));
  bind(kind | name, slot, {view.type, {view.elements()}, {1}});
}

void Translation::dequantize(int name, Role role) {
  const auto apply = [&](int kind, Role part) {
    if (!problem.has(part)) return;
    bind_quantization(kind, name, problem[role].dims, slot_of(part), problem[part]);
  };
  apply(DNNL_ARG_ATTR_SCALES, role == Role::x ? Role::x_scale : Role::w_scale);
  apply(DNNL_ARG_ATTR_ZERO_POINTS, role == Role::x ? Role::x_zero_point : Role::w_zero_point);
}

TensorSpec without_axis(const TensorSpec& spec, int axis) {
  TensorSpec rest = {.type = spec.type};
  for (int kept = 0; kept < spec.rank(); ++kept) {
    if (kept == axis) continue;
    rest.dims.push_back(spec.dims[kept]);
    rest.strides.push_back(spec.strides[kept]);
  }
  return rest;
}

Window window_of(Window window, const Dims& input, const Dims& output) {
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const std::int64_t span = (window.size[axis] - 1) * window.dilation[axis] + 1;
    window.padding_end[axis] = (output[axis + 2] - 1) * window.stride[axis] + span -
                               input[axis + 2] - window.padding[axis];
    --window.dilation[axis];
  }
  return window;
}

}  // namespace keirin::onednn
