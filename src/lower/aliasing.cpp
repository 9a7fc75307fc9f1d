#include "src/lower/aliasing.hpp"

namespace keirin::detail {
namespace {

struct Touches {
  int writer = -1;
  int last_reader = -1;
};

std::vector<Touches> touches_of(const Program& program) {
  std::vector<Touches> touches(program.buffers.size());
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    const Step& step = program.steps[index];
    for (int slot = 0; slot < step.slots(); ++slot) {
      Touches& buffer = touches[step.views[slot].place.buffer];
      const bool writes = step.problem.operands[slot].access == Access::written;
      (writes ? buffer.writer : buffer.last_reader) = index;
    }
  }
  return touches;
}

bool has_same_elements(const View& input, const View& result) {
  if (input.place.offset != result.place.offset || input.spec.dims != result.spec.dims) {
    return false;
  }
  for (int axis = 0; axis < input.spec.rank(); ++axis) {
    if (input.spec.dims[axis] > 1 && input.spec.strides[axis] != result.spec.strides[axis]) {
      return false;
    }
  }
  return bits_of(input.spec.type) == bits_of(result.spec.type);
}

/// Changes nothing unless every operand in the input's buffer can be overwritten.
bool try_overwrite(Step& step, int input, int output) {
  const View result = step.views[step.problem.slot(Role::result)];
  if (result.place.buffer != output) return false;
  for (int slot = 0; slot < step.slots(); ++slot) {
    if (step.views[slot].place.buffer == input && !has_same_elements(step.views[slot], result)) {
      return false;
    }
  }
  for (int slot = 0; slot < step.slots(); ++slot) {
    if (step.views[slot].place.buffer == input)
      step.problem.operands[slot].access = Access::overwritten;
  }
  return true;
}

/// The steps go on using the buffer that they had, which moves to the workspace.
void write_last(Program& program, Port& port) {
  const View computed{{port.buffer}, port.spec};
  port.buffer = program.add_buffer(Buffer(program.buffers[port.buffer]));
  program.buffers[computed.place.buffer] = {Storage::intermediate, port.spec.bytes()};
  program.steps.push_back(program.copy(computed, {{port.buffer}, port.spec}));
}

}  // namespace

void resolve_aliases(Program& program) {
  if (std::ranges::all_of(program.ports, [](const Port& port) { return port.alias < 0; })) return;
  const std::vector<Touches> touches = touches_of(program);
  for (Port& port : program.ports) {
    if (port.alias < 0) continue;
    const int input = program.ports[port.alias].buffer;
    const int writer = touches[port.buffer].writer;
    const int last_reader = touches[input].last_reader;
    if (last_reader < writer) continue;
    if (last_reader == writer && try_overwrite(program.steps[writer], input, port.buffer)) continue;
    write_last(program, port);
  }
}

}  // namespace keirin::detail
