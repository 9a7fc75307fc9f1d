#include "engines/cpu/gemm/quantization.hpp"

#include "engines/cpu/simd/at_most.hpp"

namespace keirin::engines {

void hoist_scale(Problem& problem, Role role, const Dims& result_axes) {
  const int slot = problem.slot(role);
  if (slot < 0) return;
  TensorSpec& scale = problem.operands[slot].spec;
  const Dims dims = problem[Role::result].dims;
  Dims strides = Dims::filled(dims.size(), 0);
  for (int axis = 0; axis < scale.rank(); ++axis) {
    if (scale.dims[axis] == 1) continue;
    if (result_axes[axis] == summed || scale.dims[axis] != dims[result_axes[axis]]) return;
    strides[result_axes[axis]] = scale.strides[axis];
  }
  scale.dims = dims;
  scale.strides = strides;
  problem.operands[slot].role = Role::extra;
  for (EpilogueStep& step : problem.epilogue) {
    for (Value& value : step.arguments) {
      if (value.source == Value::Source::step) ++value.index;
      if (value.source == Value::Source::anchor) value = {Value::Source::step, 0};
    }
  }
  problem.epilogue.insert(problem.epilogue.begin(),
                          {{Function::mul}, {Value{}, Value{Value::Source::operand, slot}}});
}

Need room_for_scales() {
  return at_most(max_epilogue_steps, "epilogue steps and scales",
                 [](const Problem& problem) -> std::int64_t {
                   return std::ssize(problem.epilogue) + problem.has(Role::x_scale) +
                          problem.has(Role::w_scale);
                 });
}

std::vector<Role> weight_roles(const Problem& problem) {
  std::vector<Role> roles = {Role::w, Role::w_scale, Role::w_zero_point};
  std::erase_if(roles, [&](Role role) { return !problem.has(role); });
  return roles;
}

}  // namespace keirin::engines
