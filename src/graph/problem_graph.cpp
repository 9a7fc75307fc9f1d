// The graph that holds just one problem. Building it is also how a problem is validated.
#include "src/graph/definition.hpp"
#include "src/graph/queries.hpp"

namespace keirin {
namespace detail {
namespace {

bool takes_quantized(OpKind kind, Role role) {
  return kind == OpKind::pointwise ? role == Role::x : is_contraction(kind);
}

class ProblemGraph {
 public:
  ProblemGraph(Graph& graph, Builder& builder, const Problem& problem)
      : graph_(graph), builder_(builder), problem_(problem), tensors_(problem.operands.size()) {}

  void build(std::span<const Constant> constants) {
    add_inputs(constants);
    const Tensor anchor = add_anchor();
    add_outputs(anchor, add_epilogue(anchor));
  }

 private:
  std::string name_of_operand(std::size_t slot) const {
    const Role role = problem_.operands[slot].role;
    const bool is_first = problem_.slot(role) == static_cast<int>(slot);
    return std::string(name_of(role)) + (is_first ? "" : std::to_string(slot));
  }

  void add_inputs(std::span<const Constant> constants) {
    const std::size_t count =
        std::ranges::count(problem_.operands, Access::constant, &Operand::access);
    if (constants.size() != count) {
      builder_.fail("needs {} constants, got {}", count, constants.size());
    }
    auto constant = constants.begin();
    for (std::size_t slot = 0; slot < tensors_.size(); ++slot) {
      const auto& [role, spec, access] = problem_.operands[slot];
      const std::string name = name_of_operand(slot);
      const Layout layout = strided(spec.strides);
      if (access == Access::constant) {
        tensors_[slot] = graph_.constant(name, spec.type, spec.dims, *constant++, layout);
      } else if (access == Access::overwritten && alias_) {
        // Both are the result's buffer, so they are one input.
        if (spec != problem_.operands[alias_->uid()].spec) {
          builder_.fail("the overwritten operands {} and {} differ", alias_->name(), name);
        }
        tensors_[slot] = alias_;
      } else if (access != Access::written) {
        tensors_[slot] = graph_.input(name, spec.type, spec.dims, layout, {slot, spec.alignment});
        if (access == Access::overwritten) alias_ = tensors_[slot];
      }
    }
  }

  /// Replaces the input in `role` by its dequantised value, if it has a scale or a zero point.
  void dequantize(std::vector<Input>& inputs, Role role) {
    if (!takes_quantized(problem_.kind(), role)) return;
    const Role scale = scale_of(role);
    const Role zero_point = zero_point_of(role);
    Call call(builder_, problem_.operation, inputs);
    const Tensor stored = call[role];
    const Quantization quantization{call.find(scale), call.find(zero_point)};
    if (!quantization.scale && !quantization.zero_point) return;
    for (Input& input : inputs) {
      if (input.role == role) input.tensor = builder_.add_dequantize(stored, quantization);
      if (input.role != scale && input.role != zero_point) continue;
      if (input.tensor && input.tensor->rank() != stored.rank()) {
        builder_.fail("{} must have the rank of {}", builder_.describe(*input.tensor),
                      builder_.describe(stored));
      }
      input.tensor.reset();
    }
  }

  Tensor add_anchor() {
    std::vector<Input> inputs;
    for (std::size_t slot = 0; slot < tensors_.size(); ++slot) {
      const Role role = problem_.operands[slot].role;
      if (role != Role::extra) inputs.push_back({role, tensors_[slot]});
    }
    dequantize(inputs, Role::x);
    dequantize(inputs, Role::w);
    if (problem_.kind() != OpKind::pointwise) {
      return builder_.add_operation(problem_.operation, inputs);
    }
    Call call(builder_, problem_.operation, inputs);
    Tensor x = call[Role::x];
    call.refuse_unread_inputs();
    return x;
  }

  Tensor argument(const Value& value, const Tensor& anchor,
                  const std::vector<Tensor>& steps) const {
    const auto index = static_cast<std::size_t>(value.index);
    if (value.source == Value::Source::anchor) return anchor;
    if (value.source == Value::Source::step) {
      if (index >= steps.size()) builder_.fail("step {} reads step {}", steps.size(), value.index);
      return steps[index];
    }
    if (index >= tensors_.size() || problem_.operands[index].role != Role::extra ||
        !tensors_[index]) {
      builder_.fail("step {} reads operand {}, which is not an extra", steps.size(), value.index);
    }
    builder_.expect_dims("operand", *tensors_[index], anchor.dims());
    return *tensors_[index];
  }

  Tensor add_step(const EpilogueStep& step, std::vector<Tensor> arguments) {
    const Function function = step.formula.function;
    const bool is_computed = step.type == arithmetic_type(step.type) && bits_of(step.type) >= 8;
    if (function != Function::convert && (!is_computed || step.type == boolean)) {
      builder_.fail("no step computes in {}", name_of(step.type));
    }
    if (function == Function::convert) return convert(arguments[0], step.type);
    // A node takes its arguments to its result's type, if that is no narrower than they are. A
    // comparison takes them to the type that they have in common.
    const Type common = common_type({arguments.front().type(), arguments.back().type()});
    const bool compares_alike =
        arithmetic_type(common) == step.type || (step.type == f32 && is_lossless(common, f32));
    // Converting a constant would be folded out of the problem, so its partner's may have to do.
    const auto is_constant = [&](const Tensor& tensor) {
      return builder_.graph().tensors[builder_.index_of(tensor)].kind == TensorKind::constant;
    };
    const auto follows_partner = [&](const Tensor& argument) {
      return is_constant(argument) && !std::ranges::all_of(arguments, is_constant) &&
             common_type({step.type, argument.type()}) == step.type;
    };
    for (Tensor& argument : arguments) {
      const bool is_taken = is_comparison(function) ? compares_alike || follows_partner(argument)
                                                    : is_taken_as_it_is(argument.type(), step.type);
      if (!is_taken) argument = builder_.converted(argument, step.type);
    }
    return builder_.add_formula(step.formula, std::move(arguments), step.value_type());
  }

  Tensor add_epilogue(const Tensor& anchor) {
    if (problem_.epilogue.size() > max_epilogue_steps) {
      builder_.fail("an epilogue has at most {} steps, got {}", max_epilogue_steps,
                    problem_.epilogue.size());
    }
    std::vector<Tensor> steps;
    for (const EpilogueStep& step : problem_.epilogue) {
      std::vector<Tensor> arguments;
      for (const Value& value : std::span(step.arguments).first(arity_of(step.formula.function))) {
        arguments.push_back(argument(value, anchor, steps));
      }
      steps.push_back(add_step(step, std::move(arguments)));
    }
    return steps.empty() ? anchor : steps.back();
  }

  /// An output other than the result, in the type that the problem gives it.
  Tensor side_output(const Tensor& anchor, Role role, Type type) {
    const OptionalTensor output = builder_.output_beside(anchor, role);
    if (!output) builder_.fail("has no output {}", name_of(role));
    if (is_integer(output->type()) && type != output->type()) {
      builder_.fail("{} must be {}, got {}", name_of(role), name_of(output->type()), name_of(type));
    }
    builder_.graph().tensors[builder_.index_of(*output)].type = type;
    return *output;
  }

  void add_outputs(const Tensor& anchor, const Tensor& last) {
    const int result = problem_.slot(Role::result);
    if (result < 0 || tensors_[result]) builder_.fail("needs a result, with access=written");
    for (std::size_t slot = 0; slot < tensors_.size(); ++slot) {
      const auto& [role, spec, access] = problem_.operands[slot];
      if (access != Access::written) continue;
      if (problem_.slot(role) != static_cast<int>(slot)) {
        builder_.fail("has two of {}", name_of(role));
      }
      const bool is_result = role == Role::result;
      Tensor value = is_result ? last : side_output(anchor, role, spec.type);
      if (rounds_twice_through_f32(value.type(), spec.type)) value = builder_.converted(value, f32);
      value = builder_.saturated(value, spec.type);
      if (value.dims() != spec.dims) {
        builder_.fail("{} must be {}, got {}", name_of(role), to_string(value.dims()),
                      to_string(spec.dims));
      }
      graph_.output(name_of_operand(slot), value, strided(spec.strides),
                    {slot, spec.alignment, is_result ? alias_ : std::nullopt});
    }
  }

  Graph& graph_;
  Builder& builder_;
  const Problem& problem_;
  std::vector<OptionalTensor> tensors_;  ///< Of the operands that are read, by slot.
  OptionalTensor alias_;
};

/// A part that nothing reads would be missing from the graph's plan.
void refuse_unread_parts(const Builder& builder, const Problem& problem) {
  const auto require = [&](std::string_view part, const Value& value) {
    for (const EpilogueStep& step : problem.epilogue) {
      const auto arguments = std::span(step.arguments).first(arity_of(step.formula.function));
      if (std::ranges::count(arguments, value) > 0) return;
    }
    builder.fail("no step reads {} {}", part, value.index);
  };
  const int steps = static_cast<int>(problem.epilogue.size());
  if (steps > 0) require("anchor", {});
  for (int step = 0; step + 1 < steps; ++step) require("step", {Value::Source::step, step});
  for (int slot = 0; slot < std::ssize(problem.operands); ++slot) {
    if (problem.operands[slot].role == Role::extra) {
      require("operand", {Value::Source::operand, slot});
    }
  }
}

}  // namespace

void validate(const Problem& problem) {
  Problem without_constants = problem;
  for (Operand& operand : without_constants.operands) {
    if (operand.access == Access::constant) operand.access = Access::read;
  }
  const Graph graph(without_constants);
}

}  // namespace detail

Graph::Graph(const Problem& problem, std::span<const Constant> constants) : Graph() {
  detail::Builder builder(name_of(problem.kind()), data_);
  detail::ProblemGraph(*this, builder, problem).build(constants);
  detail::refuse_unread_parts(builder, problem);
}

}  // namespace keirin
