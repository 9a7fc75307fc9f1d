#include "engines/cuda/vendor.hpp"

#include <keirin/needs.hpp>

#include "engines/cuda/kernels/engines.hpp"
#include "engines/cuda/pass.hpp"

namespace keirin::cuda_plugin {
namespace {

constexpr const char* clamp_knob = "clamp";

bool compares(const EpilogueStep& step) {
  using enum Function;
  constexpr std::array comparing = {relu, clip, clip_open, hardsigmoid, hardswish, min, max};
  return std::ranges::count(comparing, step.formula.function) != 0;
}

/// Clamping commutes with rounding, so it loses nothing by coming after the result is stored.
bool ends_in_clamp(const Problem& problem) {
  if (problem.epilogue.empty() || is_integer(problem[Role::result].type)) return false;
  const auto& [formula, arguments, type] = problem.epilogue.back();
  const int last = static_cast<int>(problem.epilogue.size()) - 1;
  const Value previous = last == 0 ? Value{} : Value{Value::Source::step, last - 1};
  const bool clamps = formula.function == Function::clip ||
                      formula.function == Function::clip_open ||
                      (formula.function == Function::relu && formula.alpha == 0);
  return clamps && formula.form == Form::value && arguments[0] == previous;
}

Problem without_last_step(Problem problem) {
  problem.epilogue.pop_back();
  return problem;
}

using Configs = decltype(Engine::configs);

Result<std::vector<Config>> noted_configs(const Configs& configs, const Request& request) try {
  Result<std::vector<Config>> all = configs(request);
  if (!all || std::ranges::none_of(request.problem.epilogue, compares)) return all;
  for (Config& config : *all) {
    if (std::ranges::count(config.notes, Note::drops_nan) == 0)
      config.notes.push_back(Note::drops_nan);
  }
  return all;
} catch (const Error& error) {
  return error;
}

}  // namespace

Need no_empty_tensor() {
  return needs::operands("no empty tensor", [](const Problem&, const Operand& operand) {
    return operand.spec.elements() > 0;
  });
}

int alignment_of(const TensorSpec& spec) {
  return std::max(spec.alignment, bits_of(spec.type) / 8);
}

Engine with_honest_clamps(Engine engine) {
  engine.configs = [configs = engine.configs](const Request& request) {
    Result<std::vector<Config>> fused = noted_configs(configs, request);
    if (!ends_in_clamp(request.problem) || !built_for_the_gpu().holds(request)) return fused;
    const Problem rest = without_last_step(request.problem);
    Result<std::vector<Config>> apart =
        noted_configs(configs, {rest, request.device, request.threads});
    if (!apart) return fused;
    for (Config& config : *apart) config.knobs.push_back({clamp_knob, "apart"});
    if (fused) apart->insert(apart->begin(), fused->begin(), fused->end());
    return apart;
  };
  engine.build = [build = engine.build](const Request& request, const Config& config) {
    if (std::ranges::count(config.knobs, clamp_knob, &Knob::name) == 0)
      return build(request, config);
    const Problem& problem = request.problem;
    const TensorSpec& result = problem[Role::result];
    const Pass clamp(request.device, result, result, {problem.epilogue.back().formula},
                     Access::overwritten);
    Kernel kernel = build({without_last_step(problem), request.device, request.threads}, config);
    kernel.run = [rest = kernel.run, clamp](const Context& context) {
      rest(context);
      void* const buffer = context.arguments.get(Role::result);
      clamp(buffer, buffer, context);
    };
    return kernel;
  };
  return engine;
}

}  // namespace keirin::cuda_plugin
