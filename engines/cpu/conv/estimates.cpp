#include "engines/cpu/conv/estimates.hpp"

#include <cmath>

#include "engines/cpu/conv/phases.hpp"

namespace keirin::engines {

double product_cycles(const Request& request, std::int64_t groups, double rows, double depth,
                      std::int64_t columns) {
  const double lanes = instruction_set_of(request.device).lanes();
  const double weights = depth * std::ceil(columns / lanes) * lanes;
  constexpr double share_of_cache = 0.4;  // The images need the rest.
  const bool cached = groups * weights * sizeof(float) <= share_of_cache * request.device.l3_bytes;
  constexpr double weights_a_cycle_from_cache = 3;
  constexpr double weights_a_cycle_from_memory = 1;
  const double fetching =
      weights / (cached ? weights_a_cycle_from_cache : weights_a_cycle_from_memory);
  constexpr double multipliers = 2;
  constexpr double one_vector_slowdown = 1.4;  // Such a tile takes a load for each multiply-add.
  const double multiplying =
      rows * weights / (multipliers * lanes) * (columns <= lanes ? one_vector_slowdown : 1);
  constexpr double not_overlapped = 0.25;
  return std::max(fetching, multiplying) + not_overlapped * std::min(fetching, multiplying);
}

double direct_cycles(const Request& request, const ConvShape& shape) {
  const bool is_forward = request.problem.kind() == OpKind::conv;
  const std::int64_t taps = is_forward ? taps_in_use(shape) : shape.taps();
  return product_cycles(request, shape.groups, shape.pixels(), taps * shape.inputs, shape.outputs);
}

}  // namespace keirin::engines
