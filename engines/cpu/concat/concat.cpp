// Concatenation: each part goes through the epilogue into its slice of the result.
#include "engines/cpu/pointwise/transfer.hpp"

namespace keirin::engines {
namespace {

Kernel build_concat(const Request& request, const Config& /*config*/) {
  return transfer_kernel(request, request.problem.as<Concat>().axis);
}

}  // namespace

Engine cpu_concat() {
  return {.name = "cpu.concat",
          .ops = {OpKind::concat},
          .in_place = {Role::extra},
          .priority = {{.priority = 50}},
          .build = build_concat};
}

}  // namespace keirin::engines
