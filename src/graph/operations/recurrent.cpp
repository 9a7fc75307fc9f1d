// Recurrent layers and their gradient.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

/// Each input that has a gradient, with the output of RecurrentGradient that holds it.
constexpr auto gradient_roles =
    std::to_array<std::pair<Role, Role>>({{Role::x, Role::result},
                                          {Role::w, Role::dw},
                                          {Role::recurrence, Role::drecurrence},
                                          {Role::bias, Role::dbias},
                                          {Role::recurrence_bias, Role::drecurrence_bias},
                                          {Role::peepholes, Role::dpeepholes},
                                          {Role::initial_hidden, Role::dinitial_hidden},
                                          {Role::initial_cell, Role::dinitial_cell}});

void check_options(const Builder& builder, const Recurrent& options) {
  using enum Function;
  for (const Function function :
       {options.gate_activation, options.activation, options.output_activation}) {
    if (function == logistic || function == tanh || function == relu) continue;
    builder.fail("an activation must be logistic, tanh or relu, got {}", name_of(function));
  }
  if (!(options.clip > 0)) builder.fail("clip must be above 0, got {}", options.clip);
  if (options.coupled_gates && options.cell != Cell::lstm) {
    builder.fail("only an LSTM has coupled gates");
  }
}

Outputs layer_outputs(Call& call, const Recurrent& options) {
  const Builder& builder = call.builder;
  check_options(builder, options);
  const Tensor x = call[Role::x];
  const Tensor recurrence = call[Role::recurrence];
  if (x.rank() != 3) builder.fail("{} must be [steps, batch, inputs]", builder.describe(x));
  const bool is_lstm = options.cell == Cell::lstm;
  const std::int64_t gates = is_lstm ? 4 : options.cell == Cell::plain ? 1 : 3;
  const std::int64_t directions = options.direction == Direction::both ? 2 : 1;
  if (recurrence.rank() != 3 || recurrence.shape()[2] > max_elements) {
    builder.fail("recurrence {} must be [{}, {} * units, units]", builder.describe(recurrence),
                 directions, gates);
  }
  const Size units = recurrence.shape()[2];
  const Size batch = x.shape()[1];
  const Shape state = {directions, batch, units};

  std::vector<Type> types = {x.type()};
  const auto check_if_given = [&](Role role, const Shape& dims) {
    if (call.find(role)) types.push_back(call.with_dims(role, dims).type());
  };
  check_if_given(Role::recurrence, {directions, gates * units, units});
  types.push_back(call.with_dims(Role::w, {directions, gates * units, x.shape()[2]}).type());
  check_if_given(Role::bias, {directions, gates * units});
  check_if_given(Role::recurrence_bias, {directions, gates * units});
  check_if_given(Role::initial_hidden, state);
  if (is_lstm) {
    check_if_given(Role::peepholes, {directions, 3 * units});
    check_if_given(Role::initial_cell, state);
  }
  if (call.find(Role::lengths) && call.with_dims(Role::lengths, {batch}).type() != s32) {
    builder.fail("lengths must be s32, got {}", name_of(call[Role::lengths].type()));
  }

  const Type type = widest_float(types);
  Outputs outputs = {{Role::result, type, {x.shape()[0], batch, directions * units}},
                     {Role::hidden, type, state}};
  if (is_lstm) outputs.push_back({Role::cell, type, state});
  return outputs;
}

Outputs recurrent_outputs(Call& call) { return layer_outputs(call, call.as<Recurrent>()); }

Outputs recurrent_gradient_outputs(Call& call) {
  for (const Output& output : layer_outputs(call, call.as<RecurrentGradient>().forward)) {
    const Role seed = output.role == Role::result   ? Role::dy
                      : output.role == Role::hidden ? Role::dhidden
                                                    : Role::dcell;
    if (seed == Role::dy || call.find(seed)) call.with_dims(seed, output.dims);
  }
  const bool is_lstm = call.as<RecurrentGradient>().forward.cell == Cell::lstm;
  Outputs outputs;
  for (const auto& [role, gradient] : gradient_roles) {
    if (!is_lstm && (role == Role::peepholes || role == Role::initial_cell)) continue;
    if (const OptionalTensor input = call.find(role)) {
      outputs.push_back({gradient, widest_float({input->type()}), input->shape()});
    }
  }
  return outputs;
}

void differentiate_recurrent(Backward& step) {
  Once gradients(step.builder, [&] {
    std::vector<Input> inputs;
    inputs.reserve(step.node.inputs.size() + 3);
    for (const Edge& edge : step.node.inputs) inputs.push_back({edge.role, step[edge.role]});
    inputs.insert(inputs.end(), {{Role::dy, step.dy},
                                 {Role::dhidden, step.gradient_of(Role::hidden)},
                                 {Role::dcell, step.gradient_of(Role::cell)}});
    return step.builder.add_operation(RecurrentGradient{step.as<Recurrent>()}, inputs);
  });
  for (const auto& [role, gradient] : gradient_roles) step.give(role, gradients[gradient]);
}

/// The gradient runs the layer again, and has two more products for each of the layer's.
double multiply_adds(const Problem& problem) {
  const Dims& x = problem[Role::x].dims;
  const double weights = problem[Role::w].elements() + problem[Role::recurrence].elements();
  return (problem.kind() == OpKind::recurrent ? 1 : 3) * weights * x[0] * x[1];
}

std::optional<ValidValues> valid_values(const Problem& problem, Role role) {
  if (role == Role::lengths) return ValidValues{0, static_cast<double>(problem[Role::x].dims[0])};
  if (role != Role::w && role != Role::recurrence) return std::nullopt;
  return valid_weights(problem[role], problem[role].dims[2]);
}

}  // namespace

const Definition recurrent_definition = {.outputs = recurrent_outputs,
                                         .differentiate = differentiate_recurrent,
                                         .differentiable = {Role::hidden, Role::cell},
                                         .result_layout = ResultLayout::by_rows,
                                         .keeps_axes = false,
                                         .multiply_adds = multiply_adds,
                                         .valid_values = valid_values};

const Definition recurrent_gradient_definition = {.outputs = recurrent_gradient_outputs,
                                                  .result_layout = ResultLayout::by_rows,
                                                  .keeps_axes = false,
                                                  .multiply_adds = multiply_adds,
                                                  .valid_values = valid_values};

}  // namespace detail

RecurrentResult recurrent(const Tensor& x, const Tensor& w, const Tensor& recurrence,
                          const Recurrent& options, const RecurrentInputs& inputs) {
  detail::Builder builder("recurrent", x);
  const Tensor y = builder.add_operation(options, {{Role::x, x},
                                                   {Role::w, w},
                                                   {Role::recurrence, recurrence},
                                                   {Role::bias, inputs.bias},
                                                   {Role::recurrence_bias, inputs.recurrence_bias},
                                                   {Role::peepholes, inputs.peepholes},
                                                   {Role::lengths, inputs.lengths},
                                                   {Role::initial_hidden, inputs.initial_hidden},
                                                   {Role::initial_cell, inputs.initial_cell}});
  return {y, builder.output_beside(y, Role::hidden).value(), builder.output_beside(y, Role::cell)};
}

}  // namespace keirin
