// Chains of pointwise functions, conversions and layout copies: an epilogue on its own.
#include "engines/cpu/pointwise/transfer.hpp"

namespace keirin::engines {
namespace {

Kernel build_pointwise(const Request& request, const Config& /*config*/) {
  return transfer_kernel(request);
}

}  // namespace

Engine cpu_pointwise() {
  return {.name = "cpu.pointwise",
          .ops = {OpKind::pointwise},
          .in_place = {Role::x, Role::extra},
          .needs = {single_precision_or_copy()},
          .priority = {{.priority = 50}},
          .build = build_pointwise};
}

}  // namespace keirin::engines
