// Concatenation: each part goes through the epilogue into its slice of the result.
#include "engines/cpu/pointwise/transfer.hpp"

namespace keirin::engines {
namespace {

Kernel build_concat(const Request& request, const Config& /*config*/) {
  const Problem& problem = request.problem;
  Placement placement = {.axis = problem.as<Concat>().axis};
  std::vector<Transfer> parts;
  for (int slot = 0; slot < std::ssize(problem.operands); ++slot) {
    if (problem.operands[slot].role != Role::x) continue;
    parts.push_back(Transfer::of(problem, slot, placement, instruction_set_of(request.device)));
    placement.begin += problem.operands[slot].spec.dims[placement.axis];
  }
  return kernel_of(std::move(parts));
}

}  // namespace

Engine concat_transfer() {
  return {.name = "cpu.concat",
          .ops = {OpKind::concat},
          .in_place = {Role::extra},
          .needs = {single_precision_or_copy()},
          .priority = {{.priority = 50}},
          .build = build_concat};
}

}  // namespace keirin::engines
