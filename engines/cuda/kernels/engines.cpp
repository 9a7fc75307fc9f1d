#include "engines/cuda/kernels/engines.hpp"

#include <keirin/needs.hpp>

#include "engines/cuda/kernels/schedule.hpp"

namespace keirin::cuda_plugin {
namespace {

using namespace kernels;

/// Ahead of the vendor's, which must be compiled when a plan is made and cannot fuse as much.
constexpr int bandwidth_priority = 50;
/// After whatever the vendor's libraries can do, even with layout copies or unfused.
constexpr int fallback_priority = -10;

struct Family {
  std::string name;
  std::vector<OpKind> ops;
  void (*schedule)(Schedule&, const Problem&);
  std::vector<Need> needs = {};
  std::vector<Role> in_place = {Role::extra};
  int priority = bandwidth_priority;
};

/// For the operands, and for the steps of the epilogue.
Need known_types() {
  const auto first_misfit = [](const Problem& problem) -> std::optional<Type> {
    for (const Type type : {s16, u16, u32, u64}) {
      const auto has_it = [=](const Operand& operand) { return operand.spec.type == type; };
      if (std::ranges::any_of(problem.operands, has_it) ||
          std::ranges::count(problem.epilogue, type, &EpilogueStep::type) > 0) {
        return type;
      }
    }
    return std::nullopt;
  };
  return {"types other than s16, u16, u32 and u64",
          [=](const Request& request) { return !first_misfit(request.problem); },
          [=](const Request& request) {
            return std::string(name_of(first_misfit(request.problem).value_or(f32)));
          }};
}

/// A boolean mask is read as bytes.
Need fit_vectors() {
  return needs::operands("numbers of 8 to 32 bits", [](const Problem&, const Operand& operand) {
    const Type type = operand.spec.type;
    return type == boolean ? operand.role == Role::mask : bits_of(type) >= 8 && bits_of(type) <= 32;
  });
}

Engine engine_of(const Family& family, const BadIndex& bad_index) {
  const auto configs = [fill = family.schedule,
                        bad_index](const Request& request) -> Result<std::vector<Config>> {
    try {
      Schedule schedule(bad_index);
      fill(schedule, request.problem);
      return std::vector{Config{.workspace = schedule.workspace_bytes(), .detail = schedule}};
    } catch (const Error& refusal) {
      return refusal;
    }
  };
  std::vector<Need> needs = family.needs;
  needs.insert(needs.begin(), built_for_the_gpu());
  needs.push_back(known_types());
  return {.name = "cuda.kernels." + family.name,
          .device = "cuda",
          .ops = family.ops,
          .in_place = family.in_place,
          .typed_steps = family.schedule == schedule_pointwise,
          .needs = std::move(needs),
          .priority = {{.priority = family.priority}},
          .configs = configs,
          .build = [](const Request& /*request*/, const Config& config) {
            return Kernel{std::any_cast<Schedule>(config.detail)};
          }};
}

}  // namespace

Need built_for_the_gpu() {
  return {"sm_" + std::to_string(KEIRIN_OLDEST_GPU) + " or later, for which our kernels are built",
          [](const Request& request) {
            const std::string& set = request.device.instruction_set;
            return !set.starts_with("sm_") || std::stoi(set.substr(3)) >= KEIRIN_OLDEST_GPU;
          },
          [](const Request& request) { return request.device.instruction_set; }};
}

std::vector<Engine> kernel_engines(const BadIndex& bad_index) {
  using enum Role;
  const std::vector<Need> vectors = {fit_vectors(), needs::single_precision()};
  const std::vector<Need> bare = {needs::unquantized(), needs::no_epilogue(), vectors[0],
                                  vectors[1]};
  const Need picks_floats = {"values that f32 holds", [](const Request& request) {
                               return request.problem.anchor_type() != s32;
                             }};
  const std::vector<Family> families = {
      {"pointwise", {OpKind::pointwise}, schedule_pointwise, {}, {x, extra}},
      {"concat", {OpKind::concat}, schedule_concat},
      {"gather", {OpKind::gather}, schedule_gather},
      {"pad", {OpKind::pad}, schedule_pad, {needs::no_epilogue()}, {}},
      {"reduce", {OpKind::reduce}, schedule_reduce, vectors},
      {"softmax", {OpKind::softmax}, schedule_softmax, vectors, {x, extra}},
      {"softmax_gradient",
       {OpKind::softmax_gradient},
       schedule_softmax_gradient,
       vectors,
       {y, dy, extra}},
      {"norm", {OpKind::norm}, schedule_norm, vectors, {x, extra}},
      // It reads its tensors several times, so the vendor's one pass comes first.
      {"norm_gradient",
       {OpKind::norm_gradient},
       schedule_norm_gradient,
       vectors,
       {x, dy, extra},
       fallback_priority},
      {"pool", {OpKind::pool, OpKind::pool_gradient}, schedule_pool, {vectors[0], picks_floats}},
      {"resample", {OpKind::resample, OpKind::resample_gradient}, schedule_resample, vectors},
      {"matmul", {OpKind::matmul}, schedule_matmul, bare, {}, fallback_priority},
      {"conv",
       {OpKind::conv, OpKind::conv_data_gradient, OpKind::conv_weight_gradient},
       schedule_conv,
       bare,
       {},
       fallback_priority},
      {"attention", {OpKind::attention}, schedule_attention, vectors, {extra}, fallback_priority},
      {"attention_gradient",
       {OpKind::attention_gradient},
       schedule_attention_gradient,
       bare,
       {},
       fallback_priority},
  };
  std::vector<Engine> engines(families.size());
  std::ranges::transform(families, engines.begin(),
                         [&](const Family& family) { return engine_of(family, bad_index); });
  return engines;
}

}  // namespace keirin::cuda_plugin
