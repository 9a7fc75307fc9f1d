// The `cuda.cudnn` engine: each of cuDNN's engine configs is a config, in cuDNN's own order.
//
// Planning goes by the device profile alone, so it is the same with a GPU and without. A config
// hands nothing on but its knobs, from which `build` makes cuDNN's anew.
#include "engines/cuda/cudnn/engine.hpp"

#include <fmt/format.h>

#include <keirin/needs.hpp>

#include "engines/cuda/cudnn/execution.hpp"
#include "engines/cuda/cudnn/heuristics.hpp"
#include "engines/cuda/vendor.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

/// Below our own kernels, which move the same bytes and need no compiler at run time.
constexpr int bandwidth_bound_priority = 30;
constexpr const char* residual_knob = "residual";

const std::map<OpKind, void (*)(Lowering&)>& lowerings() {
  static const std::map<OpKind, void (*)(Lowering&)> table = {
      {OpKind::conv, lower_convolution},
      {OpKind::conv_data_gradient, lower_convolution},
      {OpKind::conv_weight_gradient, lower_convolution},
      {OpKind::pool, lower_pooling},
      {OpKind::pool_gradient, lower_pooling},
      {OpKind::norm, lower_norm},
      {OpKind::norm_gradient, lower_norm_gradient},
      {OpKind::attention, lower_attention},
      {OpKind::attention_gradient, lower_attention_gradient}};
  return table;
}

Lowering lower(const Problem& problem) {
  Lowering graph(problem);
  lowerings().at(problem.kind())(graph);
  return graph;
}

bool is_bandwidth_bound(const Request& request) {
  constexpr std::array kinds = {OpKind::pool, OpKind::pool_gradient, OpKind::norm,
                                OpKind::norm_gradient};
  return std::ranges::count(kinds, request.problem.kind()) != 0;
}

Need floats() {
  return needs::operands("floats of 16 bits or more", [](const Problem&, const Operand& operand) {
    constexpr std::array types = {f16, bf16, f32, f64};
    return operand.role == Role::indices || operand.role == Role::key_length ||
           std::ranges::count(types, operand.spec.type) != 0;
  });
}

/// cuDNN would convert the wider factor to the type of the narrower.
Need factors_of_one_type() {
  return {"factors of one type", [](const Request& request) {
            const Problem& problem = request.problem;
            const Role other = problem.kind() == OpKind::conv_weight_gradient ? Role::dy : Role::w;
            return !problem.has(other) || problem[other].type == problem[Role::x].type;
          }};
}

Need fusible_epilogue() {
  return {"no epilogue but on a convolution in single precision", [](const Request& request) {
            const Problem& problem = request.problem;
            return problem.epilogue.empty() ||
                   (problem.has(Role::w) && needs::single_precision().holds(request));
          }};
}

Result<std::vector<Config>> configs_of(const Problem& problem, const DeviceProfile& gpu) try {
  const Lowering graph = lower(problem);
  std::vector<Config> configs = configs_for(graph.operation_graph(), problem, gpu);
  for (Config& config : configs) {
    config.workspace += graph.workspace_bytes;
    for (const Staging& staging : graph.stagings) {
      if (staging.home.kind != Home::Kind::packed) continue;
      config.packing = {"cuda.cudnn:" + to_string(staging.stand_in.strides),
                        staging.stand_in.bytes()};
    }
  }
  return configs;
} catch (const Error& refusal) {
  return refusal;
}

/// Those that add the residual before the bias round otherwise than the graph, and have a note.
Result<std::vector<Config>> configs(const Request& request, const DeviceProfile& gpu) {
  Result<std::vector<Config>> as_written = configs_of(request.problem, gpu);
  const Problem reordered = with_residual_first(request.problem);
  if (reordered == request.problem) return as_written;
  Result<std::vector<Config>> all = configs_of(reordered, gpu);
  if (!all) return as_written;
  for (Config& config : *all) {
    config.knobs.push_back({residual_knob, "first"});
    config.notes.push_back(Note::saturates);
  }
  if (as_written) all->insert(all->end(), as_written->begin(), as_written->end());
  return all;
}

Kernel build(const Request& request, const Config& config, const DeviceProfile& gpu,
             const std::shared_ptr<Handles>& handles) {
  const bool reorders = std::ranges::count(config.knobs, residual_knob, &Knob::name) != 0;
  const Problem problem = reorders ? with_residual_first(request.problem) : request.problem;
  const Lowering graph = lower(problem);
  const Descriptor chosen = engine_config(graph.operation_graph(), config.knobs, gpu);
  // Finalising such a plan loads its code onto the GPU. Without one, nothing will run anyway.
  if (!gpu.index && std::ranges::count(config.notes, Note::runtime_compiled) != 0) {
    return kernel_of(graph, chosen, request.device, handles);
  }
  // Never from a plan's JSON: cuDNN crashes on that unless it is also given a device.
  const Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                        {{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, chosen}});
  const std::size_t workspace =
      graph.workspace_bytes + plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  if (workspace > config.workspace) {
    refuse(
        fmt::format("needs {} bytes of workspace, but announced {}", workspace, config.workspace));
  }
  return kernel_of(graph, plan, request.device, handles);
}

}  // namespace

Engine engine(const DeviceProfile& gpu) {
  const auto handles = std::make_shared<Handles>();
  if (gpu.index) handles->of_this_thread();  // The first one also starts cuDNN.
  std::vector<OpKind> ops;
  for (const auto& entry : lowerings()) ops.push_back(entry.first);
  return with_honest_clamps({
      .name = "cuda.cudnn",
      .version = std::to_string(version()),
      .device = "cuda",
      .ops = ops,
      .needs = {no_empty_tensor(), needs::unquantized(), floats(), factors_of_one_type(),
                fusible_epilogue()},
      .priority = {{"pooling or a norm", is_bandwidth_bound, bandwidth_bound_priority},
                   {.priority = contraction_priority}},
      .configs = [gpu](const Request& request) { return configs(request, gpu); },
      .build = [gpu, handles](
                   const Request& request,
                   const Config& config) { return build(request, config, gpu, handles); },
  });
}

}  // namespace keirin::cuda_plugin::cudnn
