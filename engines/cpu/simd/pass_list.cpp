// Each step becomes a pass in the lanes of its type, after passes that bring its arguments there.
// So `convert(a + b, f32) * c` on s32 is three passes: an addition in lanes of s32, a conversion to
// lanes of f32, and a product. Runs of scaling, adding and clipping in f32 are merged into one.
#include "engines/cpu/simd/pass_list.hpp"

#include <limits>

#include "engines/cpu/simd/chain.hpp"

namespace keirin::engines {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Consecutive steps that the affine kernel does.
struct Merged {
  int steps = 0;
  PassKernel kernel = nullptr;
  Formula clip = {Function::clip, -infinity, infinity};
  int arity = 1;
  std::array<Value, max_pass_inputs> arguments = {};
};

/// As many steps from `first` on as are a chain that fits the affine kernel. There may be none.
Merged merge(const Problem& problem, int first, InstructionSet set) {
  Merged merged = {.arguments = {problem.epilogue[first].arguments[0]}};
  std::optional<Link> link = link_at(problem, first, merged.arguments[0]);
  const auto take = [&](Function function) {
    if (!link || link->step != first + merged.steps || link->formula.function != function)
      return false;
    if (function == Function::clip) merged.clip = link->formula;
    if (function != Function::clip) merged.arguments[merged.arity++] = link->other;
    ++merged.steps;
    link = link_after(problem, link->value());
    return true;
  };
  const bool scaled = take(Function::mul);
  int addends = 0;
  while (addends < 2 && take(Function::add)) ++addends;
  take(Function::clip);
  merged.kernel = affine_kernel(scaled, addends, set);
  return merged;
}

/// A value of a type, in lanes that hold it exactly. Until buffers are given out, one that a pass
/// makes is known by the number of that pass.
struct Held {
  PassInput input;
  Lanes lanes;
  Type type;
};

/// Whether a conversion of integers to this type keeps every value.
bool holds(Type type, Type from) {
  return lowest_of(type) <= lowest_of(from) && highest_of(from) <= highest_of(type);
}

class Compiler {
 public:
  Compiler(const Problem& problem, Anchor anchor, InstructionSet set)
      : problem_(problem),
        anchor_{{.width = width_of(anchor.lanes)}, anchor.lanes, anchor.type},
        set_(set) {}

  PassList run() && {
    const std::span steps = problem_.epilogue;
    list_.passes.reserve(steps.size());
    for (int next = 0; next < std::ssize(steps);) {
      const Merged merged = merge(problem_, next, set_);
      const Held value = merged.steps > 0 ? add_merged(merged) : add_step(steps[next]);
      next += std::max(1, merged.steps);
      values_[next - 1] = value;
    }
    Held last = ready_to_store(steps.empty() ? anchor_ : values_[steps.size() - 1]);
    // A last step that only changed a value's type has left that value where it was.
    const bool is_last = last.input.source == Value::Source::step
                             ? last.input.index + 1 == std::ssize(list_.passes)
                             : last.input.source == Value::Source::anchor && list_.passes.empty();
    if (!is_last)
      last = add_pass(conversion_kernel(last.lanes, last.lanes, set_), last, last.lanes);
    list_.stored = last.lanes;
    list_.anchor_width = anchor_.input.width;
    give_out_buffers();
    return std::move(list_);
  }

 private:
  Held add_merged(const Merged& merged) {
    Pass pass = {merged.kernel, merged.clip, merged.arity};
    for (int index = 0; index < merged.arity; ++index) {
      pass.inputs[index] = argument(merged.arguments[index], f32).input;
    }
    return add_pass(pass, Lanes::f32, f32);
  }

  Held add_step(const EpilogueStep& step) {
    const Formula& formula = step.formula;
    if (formula.function == Function::convert) {
      return converted(held(step.arguments[0], step.type), step.type);
    }
    const Lanes lanes = lanes_for(step.type);
    Pass pass = {step_kernel(formula, lanes, set_), formula, arity_of(formula.function)};
    for (int index = 0; index < pass.arity; ++index) {
      pass.inputs[index] = argument(step.arguments[index], step.type).input;
    }
    if (is_comparison(formula.function)) return add_pass(pass, lanes, boolean);
    return converted(add_pass(pass, lanes, lanes == Lanes::s32 ? s32 : step.type), step.type);
  }

  Held argument(const Value& value, Type type) {
    return in_lanes(converted(held(value, type), type), lanes_for(type));
  }

  /// An operand that is wanted as f32 is converted as it is loaded, if a Grid can do that.
  Held held(const Value& value, Type wanted) {
    if (value.source == Value::Source::anchor) return anchor_;
    if (value.source == Value::Source::step) return values_[value.index];
    Type type = problem_.type_of(value);
    if (type == s32 && wanted == f32) type = f32;
    const PassList::Extra extra{value.index, lanes_that_load(type)};
    const auto index =
        static_cast<int>(std::ranges::find(list_.extras, extra) - list_.extras.begin());
    if (index == std::ssize(list_.extras)) list_.extras.push_back(extra);
    list_.width = std::max(list_.width, width_of(extra.lanes));
    return {{Value::Source::operand, index, width_of(extra.lanes)}, extra.lanes, type};
  }

  Held converted(Held value, Type type) {
    const Type from = std::exchange(value.type, type);
    if (from == type) return value;
    if (type == boolean) return add_pass(nonzero_kernel(value.lanes, set_), value, value.lanes);
    if (!is_integer(type)) return in_lanes(value, lanes_for(type));
    // From lanes of f32, a negative integer would saturate in an unsigned type.
    if (is_integer(from) && value.lanes == Lanes::f32 && !holds(type, from)) {
      value = in_lanes(value, Lanes::s32);
    }
    if (bits_of(type) >= 32) return in_lanes(value, lanes_for(type));
    const NarrowingKernels& narrowing = narrowing_kernels(set_);
    const Formula range = {Function::clip, lowest_of(type), highest_of(type)};
    if (!is_integer(from)) {
      return add_pass({narrowing.saturate, range, 1, {rounded_to_f32_lanes(value).input}},
                      Lanes::f32, type);
    }
    if (holds(type, from)) return value;
    return add_pass({narrowing.wrap, range, 1, {in_lanes(value, Lanes::s32).input}}, Lanes::s32,
                    type);
  }

  /// On the way to a narrow integer. f32 would round an f64 that is near a tie onto it.
  Held rounded_to_f32_lanes(const Held& value) {
    return in_lanes(value.lanes == Lanes::f64 ? in_lanes(value, Lanes::s32) : value, Lanes::f32);
  }

  /// In lanes from which the result's Grid stores it as `write_element` would.
  Held ready_to_store(const Held& value) {
    const Type type = problem_[Role::result].type;
    if (value.lanes == Lanes::f32 && bits_of(type) <= bits_of(f32)) return value;
    if (type == boolean) return in_lanes(converted(value, boolean), Lanes::f32);
    if (is_integer(value.type) && is_integer(type) && bits_of(type) >= 32 &&
        !holds(type, value.type)) {
      return saturated(value, type);
    }
    if (bits_of(type) >= bits_of(f32)) return in_lanes(value, lanes_for(type));
    if (is_integer(type) || value.lanes != Lanes::f64) return rounded_to_f32_lanes(value);
    return add_pass(narrowing_kernels(set_).round_to_odd, value, Lanes::f32);
  }

  /// From integers to a type of 32 or 64 bits that lacks some of them.
  Held saturated(const Held& value, Type type) {
    const NarrowingKernels& narrowing = narrowing_kernels(set_);
    if (type == s64) return add_pass(narrowing.saturate_to_s64, value, Lanes::s64);
    if (type == u64) {
      return add_pass(narrowing.saturate_to_u64, in_lanes(value, Lanes::s64), Lanes::u64);
    }
    return in_lanes(in_lanes(value, Lanes::f64), lanes_for(type));
  }

  Held in_lanes(const Held& value, Lanes lanes) {
    if (value.lanes == lanes) return value;
    return add_pass(conversion_kernel(value.lanes, lanes, set_), value, lanes);
  }

  Held add_pass(PassKernel kernel, const Held& value, Lanes lanes) {
    return add_pass({.kernel = kernel, .arity = 1, .inputs = {value.input}}, lanes, value.type);
  }

  Held add_pass(Pass pass, Lanes lanes, Type type) {
    pass.width = width_of(lanes);
    list_.width = std::max(list_.width, pass.width);
    list_.passes.push_back(pass);
    const int number = static_cast<int>(list_.passes.size()) - 1;
    return {{Value::Source::step, number, pass.width}, lanes, type};
  }

  /// A pass may write over an input that nothing reads later, unless it widens the elements.
  void give_out_buffers() {
    std::vector<Pass>& passes = list_.passes;
    const auto inputs_of = [](Pass& pass) { return std::span(pass.inputs).first(pass.arity); };
    std::vector<int> last_reader(passes.size());
    for (int number = 0; number < std::ssize(passes); ++number) {
      for (const PassInput& input : inputs_of(passes[number])) {
        if (input.source != Value::Source::step) continue;
        last_reader[input.index] = number + (passes[number].width > input.width ? 1 : 0);
      }
    }
    std::vector<int> busy_until(passes.size() + 1);
    for (int number = 0; number < std::ssize(passes); ++number) {
      Pass& pass = passes[number];
      for (PassInput& input : inputs_of(pass)) {
        if (input.source == Value::Source::step) input.index = passes[input.index].buffer;
      }
      while (busy_until[pass.buffer] > number) ++pass.buffer;
      busy_until[pass.buffer] = last_reader[number];
      list_.buffers = std::max(list_.buffers, pass.buffer + 1);
    }
  }

  const Problem& problem_;
  const Held anchor_;
  const InstructionSet set_;
  std::array<Held, max_epilogue_steps> values_ = {};
  PassList list_;
};

}  // namespace

PassList compile_epilogue(const Problem& problem, Anchor anchor, InstructionSet set) {
  return Compiler(problem, anchor, set).run();
}

}  // namespace keirin::engines
