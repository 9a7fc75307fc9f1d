#include "src/lower/alternatives.hpp"

#include "src/graph/queries.hpp"
#include "src/graph/strides.hpp"

namespace keirin::detail {
namespace {

/// Every engine takes these broadcast, so a copy leaves them so.
bool stays_broadcast(Role role) { return role == Role::extra || role == Role::mask; }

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
  return is_quantized(problem, role) || bits_of(problem[role].type) < bits_of(f32);
}

bool can_split_epilogue(const Problem& problem) {
  if (problem.kind() == OpKind::pointwise && !is_quantized(problem, Role::x)) return false;
  // A mere conversion can be split off too.
  return !problem.epilogue.empty() || problem[Role::result].type != problem.anchor_type();
}

/// Rebuilds a step operand by operand, and gathers the steps that must go before and after it.
class Adapter {
 public:
  Adapter(Program& program, const Step& original, Changes changes)
      : program_(program),
        original_(original),
        problem_(original.problem),
        changes_(changes),
        main_(new_step(problem_.operation, original.origin)) {}

  Alternative run() && {
    for (int slot = 0; slot < original_.slots(); ++slot) {
      const Operand& operand = problem_.operands[slot];
      if (operand.access == Access::written) {
        add_output(slot);
      } else if (operand.role != Role::extra && !belongs_to_widened(operand.role)) {
        add_input(main_, slot, makes(copy_inputs));
      }
    }
    if (!makes(split_epilogue)) add_epilogue(main_, makes(copy_inputs));
    alternative_.changes = changes_;
    alternative_.main = static_cast<int>(alternative_.steps.size());
    alternative_.steps.push_back(std::move(main_));
    std::ranges::move(after_, std::back_inserter(alternative_.steps));
    return std::move(alternative_);
  }

 private:
  bool makes(Changes change) const { return (changes_ & change) != 0; }
  bool widens(Role role) const { return makes(widen_operands) && can_widen(problem_, role); }
  bool belongs_to_widened(Role role) const {
    return makes(widen_operands) && is_quantization(role);
  }

  Step new_step(const Operation& operation, Origin origin) const {
    Step step = program_.new_step(operation, origin);
    step.problem.numerics = problem_.numerics;
    return step;
  }

  void add_input(Step& step, int slot, bool may_copy) {
    const Operand& operand = problem_.operands[slot];
    View view = original_.view(slot);
    if (widens(operand.role)) {
      view = widened(slot, layout_for(operand, may_copy));
    } else if (may_copy && !is_canonical(problem_, operand)) {
      if (stays_broadcast(operand.role)) view.spec = without_repeats(view.spec);
      const View copy = temporary(view, view.spec.type, layout_for(operand, true));
      alternative_.steps.push_back(program_.copy(view, copy));
      view = {copy.place, broadcast_to(copy.spec, operand.spec.dims)};
    }
    const int added = program_.read(step, operand.role, view);
    const bool writes_result = &step != &main_ || !makes(copy_outputs | split_epilogue);
    if (writes_result && view.place == original_.places[slot]) {
      step.problem.operands[added].access = operand.access;
    }
  }

  View widened(int slot, const Layout& layout) {
    Step step = new_step(Pointwise{}, Origin::split);
    program_.read(step, Role::x, original_.view(slot));
    for (const auto role_of : {scale_of, zero_point_of}) {
      const int parameter = problem_.slot(role_of(problem_.operands[slot].role));
      if (parameter >= 0) program_.read(step, role_of(Role::x), original_.view(parameter));
    }
    const bool folded = std::ranges::all_of(step.problem.operands, [](const Operand& operand) {
      return operand.access == Access::constant;
    });
    const Type type = sums_plain_integers(problem_) ? s8 : f32;
    const View result = temporary(type, original_.view(slot).spec.dims, layout, folded);
    Program::write(step, Role::result, result);
    alternative_.steps.push_back(std::move(step));
    return result;
  }

  void add_output(int slot) {
    const Operand& operand = problem_.operands[slot];
    const bool is_result = operand.role == Role::result;
    const Layout layout = layout_for(operand, makes(copy_outputs));
    const View destination = original_.view(slot);
    View view = destination;
    if (is_result && makes(split_epilogue)) {
      view = temporary(destination, problem_.anchor_type(), layout);
      Step epilogue = program_.copy(view, destination, Origin::split);
      add_epilogue(epilogue, false);
      after_.push_back(std::move(epilogue));
    } else if (makes(copy_outputs) &&
               (!is_canonical(problem_, operand) || (is_result && is_in_place(problem_)))) {
      view = temporary(destination, operand.spec.type, layout);
      after_.push_back(program_.copy(view, destination));
    }
    Program::write(main_, operand.role, view);
  }

  void add_epilogue(Step& step, bool may_copy) {
    const int first_extra =
        problem_.has(Role::extra) ? problem_.slot(Role::extra) : original_.slots();
    const int shift = step.slots() - first_extra;
    for (int slot = first_extra; slot < original_.slots(); ++slot) add_input(step, slot, may_copy);
    step.problem.epilogue = problem_.epilogue;
    for (EpilogueStep& epilogue_step : step.problem.epilogue) {
      for (Value& argument : epilogue_step.arguments) {
        if (argument.source == Value::Source::operand) argument.index += shift;
      }
    }
  }

  Layout layout_for(const Operand& operand, bool canonical) const {
    return canonical ? canonical_layout(problem_.kind(), operand.role) : layout_like(operand.spec);
  }

  View temporary(const View& like, Type type, const Layout& layout) {
    return temporary(type, like.spec.dims, layout, program_.is_constant(like));
  }

  View temporary(Type type, const Dims& dims, const Layout& layout, bool folded) {
    const View view = program_.add_temporary(type, dims, layout, folded);
    (folded ? alternative_.folded_bytes : alternative_.temporary_bytes) += view.spec.bytes();
    return view;
  }

  Program& program_;
  const Step& original_;
  const Problem& problem_;
  const Changes changes_;
  Step main_;
  std::vector<Step> after_;
  Alternative alternative_;
};

}  // namespace

Changes possible_changes(const Step& step) {
  if (step.origin != Origin::piece) return 0;
  const Problem& problem = step.problem;
  Changes changes = is_in_place(problem) ? copy_outputs : 0;
  if (can_split_epilogue(problem)) changes |= split_epilogue;
  for (const Operand& operand : problem.operands) {
    if (can_widen(problem, operand.role)) changes |= widen_operands;
    if (is_canonical(problem, operand)) continue;
    changes |= operand.access == Access::written ? copy_outputs : copy_inputs;
  }
  return changes;
}

Alternative make_alternative(Program& program, const Step& step, Changes changes) {
  if (changes != 0) return Adapter(program, step, changes).run();
  Alternative alternative;
  alternative.steps.push_back(step);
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
