// Chains of pointwise functions, conversions and layout copies: an epilogue on its own.
#include "engines/cpu/pointwise/transfer.hpp"

namespace keirin::engines {
namespace {

Need dequantizes_in_f32() {
  return {"types of at most 32 bits to dequantise in groups", [](const Request& request) {
            const Problem& problem = request.problem;
            return (!problem.has(Role::x_scale) && !problem.has(Role::x_zero_point)) ||
                   std::ranges::all_of(problem.operands, [](const Operand& operand) {
                     return operand.role == Role::result || operand.role == Role::extra ||
                            bits_of(operand.spec.type) <= bits_of(f32);
                   });
          }};
}

Kernel build_pointwise(const Request& request, const Config& /*config*/) {
  return transfer_kernel(request);
}

}  // namespace

Engine cpu_pointwise() {
  return {.name = "cpu.pointwise",
          .ops = {OpKind::pointwise},
          .in_place = {Role::x, Role::extra},
          .typed_steps = true,
          .needs = {dequantizes_in_f32()},
          .priority = {{.priority = 50}},
          .build = build_pointwise};
}

}  // namespace keirin::engines
