// Matmul on the contraction tile. Constant weights are packed once; changing ones, and those whose
// grouped scales would make the packed copy several times their size, by each task as it goes.
#include <keirin/needs.hpp>

#include "engines/cpu/gemm/arithmetic_choice.hpp"
#include "engines/cpu/gemm/left_factors.hpp"
#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/gemm/reblocking.hpp"
#include "engines/cpu/gemm/right_factors.hpp"
#include "engines/cpu/matmul/matrices.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

std::vector<Config> configs(const Request& request, std::optional<Premise> premise = {}) {
  const Matrices matrices(request.problem);
  const Problem& problem = matrices.problem;
  const InstructionSet set = instruction_set_of(request.device);
  const bool packed_whole = matrices.has_constant_weights() && !problem.has(Role::w_scale);
  const std::vector<Arithmetic> all = arithmetics_for(problem, set, {.packed_whole = packed_whole});
  return for_each_arithmetic(premise ? only_first(all) : all, [&](Arithmetic arithmetic) {
    return contraction({.problem = problem,
                        .result_axes = matrices.result_axes,
                        .shape = matrices.shape_for(tile_kernels(set, arithmetic)),
                        .arithmetic = arithmetic,
                        .left = matrix_rows(problem, Role::x, matrices.x_axes, set, arithmetic),
                        .right = packed_whole ? packed_weights(problem, matrices.w_axes,
                                                               matrices.depth, set, arithmetic)
                                              : matrix_columns(problem, Role::w, matrices.w_axes,
                                                               matrices.rows, set, arithmetic),
                        .premise = premise},
                       request);
  });
}

}  // namespace

Engine cpu_matmul_tiled() {
  return {.name = "cpu.matmul.tiled",
          .version = "2",
          .ops = {OpKind::matmul},
          .in_place = {Role::extra},
          .typed_steps = true,
          .needs = {needs::single_precision(), room_for_scales()},
          .priority = {{.priority = 50}},
          .configs = [](const Request& request) { return configs(request); },
          .build = take_prepared};
}

Engine cpu_matmul_tiled_reblocked() {
  return reblocked(cpu_matmul_tiled(), [](const Request& request, Premise premise) {
    return configs(request, premise).front();
  });
}

}  // namespace keirin::engines
