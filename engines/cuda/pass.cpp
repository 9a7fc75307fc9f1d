#include "engines/cuda/pass.hpp"

#include "engines/cuda/kernels/engines.hpp"
#include "engines/cuda/status.hpp"

namespace keirin::cuda_plugin {
namespace {

Kernel pointwise_kernel(const Request& request) {
  static const std::vector<Engine> engines = kernel_engines();
  const auto holds = [&](const Need& need) { return need.holds(request); };
  for (const Engine& engine : engines) {
    if (std::ranges::count(engine.ops, OpKind::pointwise) == 0) continue;
    if (!std::ranges::all_of(engine.needs, holds)) continue;
    for (const Config& config :
         engine.configs ? *engine.configs(request) : std::vector<Config>(1)) {
      if (config.workspace == 0) return engine.build(request, config);
    }
  }
  refuse("none of our kernels can do " + request.problem.text());
}

}  // namespace

Pass::Pass(const DeviceFacts& device, const TensorSpec& from, const TensorSpec& to,
           const std::vector<Formula>& chain, Access access)
    : problem_{Pointwise{}, {{Role::x, from, access}, {Role::result, to, Access::written}}} {
  Value argument = {Value::Source::anchor};
  for (const Formula& formula : chain) {
    problem_.epilogue.push_back({formula, {argument}, from.type == f64 ? f64 : f32});
    argument = {Value::Source::step, static_cast<int>(problem_.epilogue.size()) - 1};
  }
  kernel_ = pointwise_kernel({problem_, device, 1});
}

void Pass::operator()(void* from, void* to, Context context) const {
  const std::array buffers = {from, to};
  context.arguments = {problem_.operands, buffers};
  context.threads = 1;
  kernel_.run(context);
}

}  // namespace keirin::cuda_plugin
