// oneDNN orders a GRU's gates otherwise, has one bias, and chooses the weights' layout. So packing
// first writes the weights out plainly in its order, and then has it reorder those.
#include "engines/onednn/recurrent.hpp"

#include <cmath>
#include <map>

#include "engines/onednn/notes.hpp"
#include "engines/onednn/translation.hpp"

namespace keirin::onednn {
namespace {

using Place = Argument::Place;

struct Packed {
  Role role;
  TensorSpec plain;  ///< In oneDNN's dimensions.
  Argument argument;
};

struct Layer {
  Implementation implementation;
  std::vector<Argument> arguments = {};
  std::vector<Packed> packed = {};
};

bool is_gru(Cell cell) { return cell == Cell::gru || cell == Cell::gru_reset_product; }

void require_usual_cell(const Problem& problem) {
  const Recurrent& options = problem.as<Recurrent>();
  if (problem.has(Role::lengths) || std::isfinite(options.clip) || options.coupled_gates) {
    refuse("has no lengths, clip or coupled gates in a recurrent layer");
  }
  if (options.cell != Cell::plain &&
      (options.gate_activation != Function::logistic || options.activation != Function::tanh ||
       options.output_activation != Function::tanh)) {
    refuse("has only the usual activations in a cell with gates");
  }
  const auto is_f32 = [](const Operand& operand) { return operand.spec.type == f32; };
  if (!std::ranges::all_of(problem.operands, is_f32) || !problem.epilogue.empty()) {
    refuse("needs f32 and no epilogue for a recurrent layer");
  }
}

/// Of one layer among oneDNN's several.
TensorSpec with_layer_axis(const TensorSpec& spec) {
  TensorSpec layered = {spec.type, {1}, {spec.dims[0] * spec.strides[0]}};
  for (int axis = 0; axis < spec.rank(); ++axis) {
    layered.dims.push_back(spec.dims[axis]);
    layered.strides.push_back(spec.strides[axis]);
  }
  return layered;
}

std::vector<Packed> parameters_of(const Problem& problem) {
  const Dims& recurrence = problem[Role::recurrence].dims;
  const std::int64_t ways = recurrence[0];
  const std::int64_t units = recurrence[2];
  const std::int64_t gates = recurrence[1] / units;
  const auto plain = [](const Dims& dims) {
    return TensorSpec{f32, dims, row_major.strides_for(dims)};
  };
  const bool resets_product = problem.as<Recurrent>().cell == Cell::gru_reset_product;
  std::vector<Packed> all = {
      {Role::w, plain({1, ways, problem[Role::w].dims[2], gates, units}), {DNNL_ARG_WEIGHTS_LAYER}},
      {Role::recurrence, plain({1, ways, units, gates, units}), {DNNL_ARG_WEIGHTS_ITER}},
      {Role::bias, plain({1, ways, gates + resets_product, units}), {DNNL_ARG_BIAS}}};
  if (problem.has(Role::peepholes))
    all.push_back({Role::peepholes, plain({1, ways, 3, units}), {DNNL_ARG_WEIGHTS_PEEPHOLE}});
  return all;
}

/// 0 if the problem lacks the operand.
float element_of(const Problem& problem, const Arguments& arguments, Role role, const Dims& index) {
  if (!problem.has(role)) return 0;
  std::int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis)
    offset += index[axis] * problem[role].strides[axis];
  return arguments.get<float>(role)[offset];
}

std::vector<float> written_plainly(const Problem& problem, const Arguments& arguments,
                                   const Packed& part) {
  const Cell cell = problem.as<Recurrent>().cell;
  const Dims& dims = part.plain.dims;
  const bool is_matrix = dims.size() == 5;
  const std::int64_t units = dims.back();
  const std::int64_t gates = dims[dims.size() - 2];
  const std::int64_t inputs = is_matrix ? dims[2] : 1;
  std::vector<float> values(dims.product());
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    const std::int64_t gate = at / units % gates;
    const std::int64_t way = at / units / gates / inputs;
    // A GRU's update gate comes first, and a fourth bias is that of the recurrence's last gate.
    const std::int64_t row =
        (is_gru(cell) ? std::array{1, 0, 2, 2}[gate] : gate) * units + at % units;
    const Dims index = is_matrix ? Dims{way, row, at / units / gates % inputs} : Dims{way, row};
    const bool keeps_biases_apart = part.role == Role::bias && cell == Cell::gru_reset_product;
    if (!keeps_biases_apart || gate != 3)
      values[at] = element_of(problem, arguments, part.role, index);
    if (part.role == Role::bias && (!keeps_biases_apart || gate != 2)) {
      values[at] += element_of(problem, arguments, Role::recurrence_bias, index);
    }
  }
  return values;
}

Implementation describe_layer(const Recurrent& options,
                              const std::map<int, Descriptor>& described) {
  const auto of = [&](int name) {
    return described.contains(name) ? described.at(name).get() : nullptr;
  };
  const auto direction = options.direction == Direction::both      ? dnnl_bidirectional_concat
                         : options.direction == Direction::forward ? dnnl_unidirectional_left2right
                                                                   : dnnl_unidirectional_right2left;
  const Attributes attributes = new_attributes();
  if (options.cell == Cell::lstm) {
    return KEIRIN_DESCRIBE(dnnl_lstm_forward_primitive_desc_create, dnnl_forward_inference,
                           direction, of(DNNL_ARG_SRC_LAYER), of(DNNL_ARG_SRC_ITER),
                           of(DNNL_ARG_SRC_ITER_C), of(DNNL_ARG_WEIGHTS_LAYER),
                           of(DNNL_ARG_WEIGHTS_ITER), of(DNNL_ARG_WEIGHTS_PEEPHOLE), nullptr,
                           of(DNNL_ARG_BIAS), of(DNNL_ARG_DST_LAYER), of(DNNL_ARG_DST_ITER),
                           of(DNNL_ARG_DST_ITER_C), 0, attributes.get());
  }
  const auto create_layer = [&](dnnl_primitive_desc_t* made, dnnl_engine_t engine,
                                auto... tensors) {
    if (options.cell == Cell::plain) {
      return dnnl_vanilla_rnn_forward_primitive_desc_create(
          made, engine, dnnl_forward_inference, algorithm_of({options.activation}), direction,
          tensors..., 0, 0, 0, attributes.get());
    }
    const auto create = options.cell == Cell::gru ? dnnl_gru_forward_primitive_desc_create
                                                  : dnnl_lbr_gru_forward_primitive_desc_create;
    return create(made, engine, dnnl_forward_inference, direction, tensors..., 0, attributes.get());
  };
  return KEIRIN_DESCRIBE(create_layer, of(DNNL_ARG_SRC_LAYER), of(DNNL_ARG_SRC_ITER),
                         of(DNNL_ARG_WEIGHTS_LAYER), of(DNNL_ARG_WEIGHTS_ITER), of(DNNL_ARG_BIAS),
                         of(DNNL_ARG_DST_LAYER), of(DNNL_ARG_DST_ITER));
}

}  // namespace

Config recurrent_config(const Problem& problem) {
  require_usual_cell(problem);
  const Recurrent& options = problem.as<Recurrent>();
  if (options.cell == Cell::lstm &&
      (problem.has(Role::initial_hidden) != problem.has(Role::initial_cell) ||
       problem.has(Role::hidden) != problem.has(Role::cell))) {
    refuse("needs both of an LSTM's states or neither");
  }
  Layer layer = {.implementation = {}, .packed = parameters_of(problem)};
  std::map<int, Descriptor> described;
  for (const auto& [name, role] : std::map<int, Role>{{DNNL_ARG_SRC_LAYER, Role::x},
                                                      {DNNL_ARG_DST_LAYER, Role::result},
                                                      {DNNL_ARG_SRC_ITER, Role::initial_hidden},
                                                      {DNNL_ARG_SRC_ITER_C, Role::initial_cell},
                                                      {DNNL_ARG_DST_ITER, Role::hidden},
                                                      {DNNL_ARG_DST_ITER_C, Role::cell}}) {
    if (!problem.has(role)) continue;
    const TensorSpec& spec = problem[role];
    if (!spec.has_layout(row_major) ||
        problem.operands[problem.slot(role)].access == Access::overwritten) {
      refuse("needs dense sequences and states, none of them in place");
    }
    const TensorSpec dense = {f32, spec.dims, row_major.strides_for(spec.dims)};
    described[name] =
        describe(role == Role::x || role == Role::result ? dense : with_layer_axis(dense));
    layer.arguments.push_back(
        {name, described[name], Place::operand, std::size_t(problem.slot(role))});
  }
  for (const Packed& part : layer.packed) {
    described[part.argument.name] =
        part.plain.rank() == 5 ? describe_open(part.plain) : describe(part.plain);
  }
  layer.implementation = describe_layer(options, described);

  Config config = {.knobs = {{"impl", name_of(layer.implementation)}},
                   .packing = Packing{"onednn", 0, {}}};
  config.notes = {Note::drops_nan};  // Every cell has an activation that clamps.
  Packing& packing = *config.packing;
  for (Packed& part : layer.packed) {
    const Descriptor layout = descriptor_of(layer.implementation, part.argument.name);
    part.argument = {part.argument.name, layout, Place::packed, packing.bytes};
    layer.arguments.push_back(part.argument);
    packing.key += ':' + key_of(layout);
    packing.bytes += (bytes_of(layout) + 63) / 64 * 64;
    if (problem.has(part.role)) packing.reads.push_back(part.role);
  }
  packing.key += std::to_string(static_cast<int>(options.cell));
  if (problem.has(Role::recurrence_bias)) packing.reads.push_back(Role::recurrence_bias);
  const Descriptor scratchpad = descriptor_of(layer.implementation, DNNL_ARG_SCRATCHPAD);
  config.workspace = bytes_of(scratchpad);
  if (config.workspace > 0)
    layer.arguments.push_back({DNNL_ARG_SCRATCHPAD, scratchpad, Place::workspace});
  config.detail = std::move(layer);
  return config;
}

Kernel recurrent_kernel(const Problem& problem, const Config& config, int threads) {
  const auto& layer = std::any_cast<const Layer&>(config.detail);
  const auto run = [threads, call = std::make_shared<const Call>(
                                 layer.implementation, layer.arguments)](const Context& context) {
    const ThreadLimit limit(std::min(context.threads, threads));
    call->run(context);
  };
  const auto pack = [problem, parts = layer.packed](const Context& context) {
    const ThreadLimit limit(context.threads);
    for (const Packed& part : parts) {
      std::vector<float> values = written_plainly(problem, context.arguments, part);
      Context staged = context;
      staged.workspace = reinterpret_cast<std::byte*>(values.data());
      Call::reorder({.descriptor = describe(part.plain), .place = Place::workspace}, part.argument)
          ->run(staged);
    }
  };
  return {run, pack};
}

}  // namespace keirin::onednn
