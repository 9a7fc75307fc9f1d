#include "engines/cpu/conv/estimates.hpp"

#include "engines/cpu/conv/phases.hpp"

namespace keirin::engines {

double vectors_for(const Request& request, std::int64_t channels) {
  return static_cast<double>(ceil_div(channels, instruction_set_of(request.device).lanes()));
}

double multiplying_cycles(const Request& request, double rows, double depth, std::int64_t columns) {
  constexpr double multipliers = 2;
  constexpr double one_vector_slowdown = 1.4;  // Such a tile takes a load for each multiply-add.
  const double vectors = vectors_for(request, columns);
  return rows * depth * (vectors == 1 ? one_vector_slowdown : vectors) / multipliers;
}

double product_cycles(const Request& request, std::int64_t groups, double rows, double depth,
                      std::int64_t columns) {
  const double weights =
      depth * vectors_for(request, columns) * instruction_set_of(request.device).lanes();
  constexpr double share_of_cache = 0.4;  // The images need the rest.
  const bool cached = groups * weights * sizeof(float) <= share_of_cache * request.device.l3_bytes;
  constexpr double weights_a_cycle_from_cache = 3;
  constexpr double weights_a_cycle_from_memory = 1;
  const double fetching =
      weights / (cached ? weights_a_cycle_from_cache : weights_a_cycle_from_memory);
  const double multiplying = multiplying_cycles(request, rows, depth, columns);
  constexpr double not_overlapped = 0.25;
  return std::max(fetching, multiplying) + not_overlapped * std::min(fetching, multiplying);
}

double direct_cycles(const Request& request, const ConvShape& shape) {
  // For a vector that is moved outside the products: of a pixel's sums, or of a copied window.
  constexpr double vector_cycles = 4;
  const auto pixels = static_cast<double>(shape.pixels());
  if (request.problem.kind() == OpKind::conv_weight_gradient) {
    const double window_vectors = shape.depth().taps * shape.height().taps *
                                  vectors_for(request, shape.width().taps * shape.inputs);
    return multiplying_cycles(request, shape.outputs, pixels, shape.taps() * shape.inputs) +
           vector_cycles * pixels * window_vectors;
  }
  const bool is_forward = request.problem.kind() == OpKind::conv;
  const std::int64_t taps = is_forward ? taps_in_use(shape) : shape.taps();
  return product_cycles(request, shape.groups, pixels, taps * shape.inputs, shape.outputs) +
         vector_cycles * pixels * vectors_for(request, shape.outputs);
}

}  // namespace keirin::engines
