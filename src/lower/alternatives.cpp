#include "src/lower/alternatives.hpp"

#include <numeric>

#include "src/graph/queries.hpp"
#include "src/graph/strides.hpp"

namespace keirin::detail {
namespace {

bool is_canonical(const Problem& problem, const Operand& operand) {
  const TensorSpec spec =
      stays_broadcast(operand.role) ? without_repeats(operand.spec) : operand.spec;
  return spec.elements() == 0 || spec.has_layout(canonical_layout(problem.kind(), operand.role));
}

bool is_in_place(const Problem& problem) {
  return std::ranges::count(problem.operands, Access::overwritten, &Operand::access) != 0;
}

bool is_quantized(const Problem& problem, Role role) {
  return problem.has(scale_of(role)) || problem.has(zero_point_of(role));
}

/// f32 could not hold the exact sums of such a contraction, so its factors widen only to s8.
bool sums_plain_integers(const Problem& problem) {
  return std::ranges::all_of(std::array{Role::x, Role::w}, [&](Role factor) {
    return problem.has(factor) && is_integer(problem[factor].type) &&
           !is_quantized(problem, factor);
  });
}

bool can_widen(const Problem& problem, Role role) {
  if (!is_contraction(problem.kind()) || (role != Role::x && role != Role::w)) return false;
  if (sums_plain_integers(problem)) return bits_of(problem[role].type) < bits_of(s8);
  const Type type = problem[role].type;
  return is_quantized(problem, role) || bits_of(type) < bits_of(f32) || type == u32;
}

bool can_split_epilogue(const Problem& problem) {
  if (problem.kind() == OpKind::pointwise && !is_quantized(problem, Role::x)) return false;
  // A mere conversion can be split off too.
  return !problem.epilogue.empty() || problem[Role::result].type != problem.anchor_type();
}

/// An operand of the original problem, or a temporary.
struct Held {
  int buffer;
  TensorSpec spec;
  bool is_constant;
};

int append(Part& part, Role role, const Held& held, Access access) {
  const auto slot = static_cast<int>(part.buffers.size());
  part.task.problem.operands.push_back({.role = role, .access = access});
  set_spec(part.task.problem, slot, held.spec);
  part.buffers.push_back(held.buffer);
  return slot;
}

int read(Part& part, Role role, const Held& held) {
  return append(part, role, held, held.is_constant ? Access::constant : Access::read);
}

void write(Part& part, Role role, const Held& held) {
  append(part, role, held, Access::written);
  part.task.is_folded = held.is_constant;
}

/// Rebuilds a problem operand by operand, and gathers the parts that must go before and after it.
class Adapter {
 public:
  Adapter(const Task& original, Changes changes, int alignment)
      : original_(original),
        problem_(original.problem),
        slots_(static_cast<int>(problem_.operands.size())),
        alignment_(alignment),
        alternative_{.changes = changes, .operands = slots_},
        main_(new_part(problem_.operation, original.origin)) {}

  Alternative run() && {
    for (int slot = 0; slot < slots_; ++slot) {
      const Operand& operand = problem_.operands[slot];
      if (operand.access == Access::written) {
        add_output(slot);
      } else if (operand.role != Role::extra && !belongs_to_widened(operand.role)) {
        add_input(main_, slot, makes(copy_inputs));
      }
    }
    if (!makes(split_epilogue)) add_epilogue(main_, makes(copy_inputs));
    alternative_.main = static_cast<int>(alternative_.parts.size());
    alternative_.parts.push_back(std::move(main_));
    std::ranges::move(after_, std::back_inserter(alternative_.parts));
    return std::move(alternative_);
  }

 private:
  bool makes(Changes change) const { return (alternative_.changes & change) != 0; }
  bool widens(Role role) const { return makes(widen_operands) && can_widen(problem_, role); }
  bool belongs_to_widened(Role role) const {
    return makes(widen_operands) && is_quantization(role);
  }

  Held original(int slot) const {
    const Operand& operand = problem_.operands[slot];
    return {slot, operand.spec, original_.is_folded || operand.access == Access::constant};
  }

  Part new_part(const Operation& operation, Origin origin) const {
    return {{{.operation = operation, .numerics = problem_.numerics}, origin}};
  }

  Part copy(const Held& from, const Held& to, Origin origin = Origin::layout_copy) const {
    Part part = new_part(Pointwise{}, origin);
    read(part, Role::x, from);
    write(part, Role::result, to);
    return part;
  }

  void add_input(Part& part, int slot, bool may_copy) {
    const Operand& operand = problem_.operands[slot];
    Held held = original(slot);
    if (widens(operand.role)) {
      held = widened(slot, layout_for(operand, may_copy));
    } else if (may_copy && !is_canonical(problem_, operand)) {
      if (stays_broadcast(operand.role)) held.spec = without_repeats(held.spec);
      const Held copied = temporary(held, held.spec.type, layout_for(operand, true));
      alternative_.parts.push_back(copy(held, copied));
      held = {copied.buffer, broadcast_to(copied.spec, operand.spec.dims), copied.is_constant};
    }
    const int added = read(part, operand.role, held);
    const bool writes_result = &part != &main_ || !makes(copy_outputs | split_epilogue);
    if (writes_result && held.buffer == slot) {
      part.task.problem.operands[added].access = operand.access;
    }
  }

  Held widened(int slot, const Layout& layout) {
    Part part = new_part(Pointwise{}, Origin::split);
    Held like = original(slot);
    read(part, Role::x, like);
    for (const auto role_of : {scale_of, zero_point_of}) {
      const int parameter = problem_.slot(role_of(problem_.operands[slot].role));
      if (parameter < 0) continue;
      read(part, role_of(Role::x), original(parameter));
      like.is_constant &= original(parameter).is_constant;
    }
    const Held result = temporary(like, sums_plain_integers(problem_) ? s8 : f32, layout);
    write(part, Role::result, result);
    alternative_.parts.push_back(std::move(part));
    return result;
  }

  void add_output(int slot) {
    const Operand& operand = problem_.operands[slot];
    const bool is_result = operand.role == Role::result;
    const Layout layout = layout_for(operand, makes(copy_outputs));
    const Held destination = original(slot);
    Held held = destination;
    if (is_result && makes(split_epilogue)) {
      held = temporary(destination, problem_.anchor_type(), layout);
      Part epilogue = copy(held, destination, Origin::split);
      add_epilogue(epilogue, false);
      after_.push_back(std::move(epilogue));
    } else if (makes(copy_outputs) &&
               (!is_canonical(problem_, operand) || (is_result && is_in_place(problem_)))) {
      held = temporary(destination, operand.spec.type, layout);
      after_.push_back(copy(held, destination));
    }
    write(main_, operand.role, held);
  }

  void add_epilogue(Part& part, bool may_copy) {
    const int first_extra = problem_.has(Role::extra) ? problem_.slot(Role::extra) : slots_;
    const int shift = static_cast<int>(part.buffers.size()) - first_extra;
    for (int slot = first_extra; slot < slots_; ++slot) add_input(part, slot, may_copy);
    part.task.problem.epilogue = problem_.epilogue;
    for (EpilogueStep& step : part.task.problem.epilogue) {
      for (Value& argument : step.arguments) {
        if (argument.source == Value::Source::operand) argument.index += shift;
      }
    }
  }

  Layout layout_for(const Operand& operand, bool canonical) const {
    return canonical ? canonical_layout(problem_.kind(), operand.role) : layout_like(operand.spec);
  }

  Held temporary(const Held& like, Type type, const Layout& layout) {
    const TensorSpec spec{type, like.spec.dims, layout.strides_for(like.spec.dims), alignment_};
    const int buffer = slots_ + static_cast<int>(alternative_.temporaries.size());
    alternative_.temporaries.push_back({spec.bytes(), like.is_constant});
    return {buffer, spec, like.is_constant};
  }

  const Task& original_;
  const Problem& problem_;
  const int slots_;
  const int alignment_;
  Alternative alternative_;
  Part main_;
  std::vector<Part> after_;
};

}  // namespace

std::size_t Alternative::temporary_bytes(bool folded) const {
  std::size_t bytes = 0;
  for (const Temporary& each : temporaries) bytes += each.is_folded == folded ? each.bytes : 0;
  return bytes;
}

Changes possible_changes(const Task& task) {
  if (task.origin != Origin::piece) return 0;
  const Problem& problem = task.problem;
  Changes changes = is_in_place(problem) ? copy_outputs : 0;
  if (can_split_epilogue(problem)) changes |= split_epilogue;
  for (const Operand& operand : problem.operands) {
    if (can_widen(problem, operand.role)) changes |= widen_operands;
    if (is_canonical(problem, operand)) continue;
    changes |= operand.access == Access::written ? copy_outputs : copy_inputs;
  }
  return changes;
}

Alternative make_alternative(const Task& task, Changes changes, int alignment) {
  if (changes != 0) return Adapter(task, changes, alignment).run();
  Alternative alternative{.operands = static_cast<int>(task.problem.operands.size())};
  std::vector<int> slots(alternative.operands);
  std::iota(slots.begin(), slots.end(), 0);
  alternative.parts.push_back({task, std::move(slots)});
  return alternative;
}

bool loses_exactness(const Problem& problem, Changes changes) {
  return (changes & widen_operands) != 0 && is_integer(problem[Role::x].type) &&
         problem.has(Role::w) && is_integer(problem[Role::w].type) && !sums_plain_integers(problem);
}

std::string_view changes_text(Changes changes) {
  const bool copies = (changes & (copy_inputs | copy_outputs)) != 0;
  if (changes < split_epilogue) return copies ? "with layout copies" : "";
  return copies ? "split, with layout copies" : "split";
}

}  // namespace keirin::detail
