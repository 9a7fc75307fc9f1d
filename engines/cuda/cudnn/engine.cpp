// The `cuda.cudnn` engine: each of cuDNN's engine configs is a config, in cuDNN's own order.
//
// A config hands nothing on but its knobs, from which `build` makes cuDNN's anew. Where a problem
// has several graphs, a knob of our own says which.
#include "engines/cuda/cudnn/engine.hpp"

#include <fmt/format.h>

#include <keirin/needs.hpp>

#include "engines/cuda/cudnn/execution.hpp"
#include "engines/cuda/cudnn/heuristics.hpp"
#include "engines/cuda/kernels/engines.hpp"
#include "engines/cuda/vendor.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

/// Below our own kernels, which move the same bytes and need no compiler at run time.
constexpr int bandwidth_bound_priority = 30;
constexpr const char* residual_knob = "residual";
constexpr const char* dquery_knob = "dquery";
/// CUDNN_ATTR_EXECUTION_PLAN_HANDLE. Its name is deprecated, but NVIDIA's own frontend still sets
/// it.
constexpr auto plan_handle = static_cast<Attribute::Name>(400);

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

Lowering lower(const Problem& problem, bool adds_atomically) {
  Lowering graph(problem, adds_atomically);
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

Result<std::vector<Config>> configs_of(const Problem& problem, const Target& target,
                                       bool adds_atomically = false) try {
  const Lowering graph = lower(problem, adds_atomically);
  if (!graph.stagings.empty() && !built_for_the_gpu().holds({problem, target.gpu.facts, 1})) {
    refuse("needs a pass of our own kernels, which are not built for this GPU");
  }
  std::vector<Config> configs = configs_for(graph.operation_graph(target.handle), problem, target);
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

/// Puts the configs of another graph first, each with the knob and the note of that graph.
Result<std::vector<Config>> with_variant(Result<std::vector<Config>> plain,
                                         Result<std::vector<Config>> variant, const Knob& knob,
                                         Note note) {
  if (!variant) return plain;
  for (Config& config : *variant) {
    config.knobs.push_back(knob);
    if (std::ranges::count(config.notes, note) == 0) config.notes.push_back(note);
  }
  if (plain) variant->insert(variant->end(), plain->begin(), plain->end());
  return variant;
}

Result<std::vector<Config>> configs(const Problem& problem, const Target& target) {
  Result<std::vector<Config>> plain = configs_of(problem, target);
  if (problem.kind() == OpKind::attention_gradient) {
    return with_variant(std::move(plain), configs_of(problem, target, /*adds_atomically=*/true),
                        {dquery_knob, "atomic"}, Note::nondeterministic);
  }
  // Adding the residual before the bias rounds otherwise than the graph.
  const Problem reordered = with_residual_first(problem);
  if (reordered == problem) return plain;
  return with_variant(std::move(plain), configs_of(reordered, target), {residual_knob, "first"},
                      Note::saturates);
}

Kernel build(const Request& request, const Config& config, const Target& target,
             const std::shared_ptr<Handles>& handles) {
  const auto has = [&](const char* knob) {
    return std::ranges::count(config.knobs, knob, &Knob::name) != 0;
  };
  const Problem problem =
      has(residual_knob) ? with_residual_first(request.problem) : request.problem;
  const Lowering graph = lower(problem, has(dquery_knob));
  const Descriptor chosen =
      engine_config(graph.operation_graph(target.handle), config.knobs, target);
  // Finalising such a plan loads its code onto the GPU. Without one, nothing will run anyway.
  if (target.handle == nullptr && std::ranges::count(config.notes, Note::runtime_compiled) != 0) {
    return kernel_of(graph, chosen, request.device, handles);
  }
  // Never from a plan's JSON: cuDNN crashes on that unless it is also given a device.
  std::vector<Attribute> attributes = {{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, chosen}};
  if (target.handle != nullptr)
    attributes.emplace_back(plan_handle, CUDNN_TYPE_HANDLE, target.handle);
  const Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes);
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
  const auto target = [gpu, handles] {
    return Target{gpu, gpu.index ? handles->of_this_thread() : nullptr};
  };
  target();  // The first handle also starts cuDNN.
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
      .configs = [target](const Request& request) { return configs(request.problem, target()); },
      .build = [target, handles](
                   const Request& request,
                   const Config& config) { return build(request, config, target(), handles); },
  });
}

}  // namespace keirin::cuda_plugin::cudnn
