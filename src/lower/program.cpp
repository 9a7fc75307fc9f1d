#include "src/lower/program.hpp"

namespace keirin::detail {
namespace {

/// Enough for a convolution with bias and residual, so that few steps grow.
constexpr std::size_t usual_operands = 5;

int append(Step& step, Role role, const View& view, Access access) {
  step.problem.operands.push_back({.role = role, .access = access});
  set_spec(step.problem, step.slots(), view.spec.at());
  step.views.push_back(view);
  return step.slots() - 1;
}

}  // namespace

void set_spec(Problem& problem, int slot, const TensorSpec& spec) {
  Operand& operand = problem.operands[slot];
  operand.spec = spec;
  normalize_strides(operand.spec, canonical_layout(problem.kind(), operand.role));
}

std::size_t host_bytes_of(const Problem& problem) {
  return sizeof(Problem) + std::span(problem.operands).size_bytes() +
         std::span(problem.epilogue).size_bytes();
}

bool writes_nothing(const Problem& problem) {
  return std::ranges::none_of(problem.operands, [](const Operand& operand) {
    return operand.access == Access::written && operand.spec.elements() != 0;
  });
}

int Program::add_buffer(const Buffer& buffer) {
  buffers.push_back(buffer);
  return static_cast<int>(buffers.size()) - 1;
}

View Program::add_temporary(Type type, const Shape& dims, const Layout& layout, bool folded) {
  const SizedSpec spec{type, dims, strides_for(layout, dims), default_alignment};
  return {{add_buffer({folded ? Storage::folded : Storage::intermediate, spec.bytes()})}, spec};
}

Step Program::new_step(const Operation& operation, Origin origin) const {
  Step step{.problem = {.operation = operation, .numerics = numerics}, .origin = origin};
  step.problem.operands.reserve(usual_operands);
  step.views.reserve(usual_operands);
  return step;
}

int Program::read(Step& step, Role role, const View& view) const {
  // A bias is as constant as ever when it is repeated a symbolic number of times.
  const bool is_same =
      is_constant(view) || (stays_broadcast(role) && buffers[view.place.buffer].is_constant() &&
                            is_constant({view.place, without_repeats(view.spec)}));
  return append(step, role, view, is_same ? Access::constant : Access::read);
}

int Program::write(Step& step, Role role, const View& view) {
  return append(step, role, view, Access::written);
}

Step Program::copy(const View& from, const View& to, Origin origin) const {
  Step step = new_step(Pointwise{}, origin);
  read(step, Role::x, from);
  write(step, Role::result, to);
  return step;
}

bool Program::is_folded(const Step& step) const {
  return buffers[step.views[step.problem.slot(Role::result)].place.buffer].is_constant();
}

}  // namespace keirin::detail
