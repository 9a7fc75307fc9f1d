#include "src/lower/program.hpp"

#include "src/graph/strides.hpp"

namespace keirin::detail {
namespace {

/// Enough for a convolution with bias and residual, so that few steps grow.
constexpr std::size_t usual_operands = 5;

int append(Step& step, Role role, const View& view, Access access) {
  step.problem.operands.push_back({role, view.spec, access});
  normalize_strides(step.problem.operands.back().spec, canonical_layout(step.problem.kind(), role));
  step.places.push_back(view.place);
  return step.slots() - 1;
}

}  // namespace

bool writes_nothing(const Problem& problem) {
  return std::ranges::none_of(problem.operands, [](const Operand& operand) {
    return operand.access == Access::written && operand.spec.elements() != 0;
  });
}

int Program::add_buffer(const Buffer& buffer) {
  buffers.push_back(buffer);
  return static_cast<int>(buffers.size()) - 1;
}

View Program::add_temporary(Type type, const Dims& dims, const Layout& layout, bool folded) {
  const TensorSpec spec{type, dims, layout.strides_for(dims), default_alignment};
  return {{add_buffer({folded ? Storage::folded : Storage::intermediate, spec.bytes()})}, spec};
}

Step Program::new_step(const Operation& operation, Origin origin) const {
  Step step{.problem = {.operation = operation, .numerics = numerics}, .origin = origin};
  step.problem.operands.reserve(usual_operands);
  step.places.reserve(usual_operands);
  return step;
}

int Program::read(Step& step, Role role, const View& view) const {
  return append(step, role, view, is_constant(view) ? Access::constant : Access::read);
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
  return buffers[step.places[step.problem.slot(Role::result)].buffer].is_constant();
}

}  // namespace keirin::detail
