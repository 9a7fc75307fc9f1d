// Random problems of dynamic quantisation.
#include "tests/conformance/random_graph.hpp"

namespace keirin::test {
namespace {

Tensor draw_bytes(Drawing& draw, OpKind /*kind*/) {
  // A few are large enough to be cut into parts.
  const Dims dims = draw.dice.one_in(10) ? Dims{3, draw.dice.between(20'000, 40'000)}
                                         : draw.shape(draw.dice.between(0, 4));
  const QuantizedBytes bytes = quantize_dynamically(draw.tensors.input(f32, dims));
  draw.tensors.maybe_output(bytes.scale);
  draw.tensors.maybe_output(bytes.zero_point);
  return bytes.values;
}

const Draws quantisations({OpKind::dynamic_quantize}, draw_bytes);

}  // namespace
}  // namespace keirin::test
