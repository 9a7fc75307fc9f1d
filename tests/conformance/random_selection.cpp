// Random problems of top-k, argmax, nonzero and non-maximum suppression.
#include "tests/conformance/random_graph.hpp"

namespace keirin::test {
namespace {

Type any_ordered_type(Drawing& draw) {
  return draw.dice.one_in(20) ? draw.dice.pick({s4, u4}) : draw.tensors.any_type_at_all();
}

Tensor draw_ranking(Drawing& draw, OpKind kind) {
  Dice& dice = draw.dice;
  // A few long lines are cut into parts.
  const bool is_long = dice.one_in(25);
  Dims dims = is_long ? Dims{dice.between(1, 2), dice.between(33'000, 50'000)}
                      : draw.shape(dice.between(1, 4));
  const int axis = is_long ? 1 : dice.between(0, dims.size() - 1);
  if (kind == OpKind::arg_extreme && dims[axis] == 0) dims[axis] = 1;
  const Tensor x = draw.tensors.input(any_ordered_type(draw), dims);
  const bool largest = dice.one_in(2);
  if (kind == OpKind::arg_extreme) return (largest ? argmax : argmin)(x, axis, dice.one_in(2));
  const std::int64_t k = dice.pick({1, 2, dice.between(0, 18), dice.between(17, 400), 1100});
  const Sorted best = top_k(x, std::min(k, dims[axis]), axis, largest);
  draw.tensors.maybe_output(best.indices);
  return best.values;
}

Tensor draw_nonzero(Drawing& draw, OpKind /*kind*/) {
  const Dims dims = draw.shape(draw.dice.between(0, 4));
  const Tensor x = draw.tensors.input(any_ordered_type(draw), dims);
  const Found found = nonzero(x, dims.product() * draw.dice.between(0, 5) / 4);
  draw.tensors.maybe_output(found.count);
  return found.rows;
}

Tensor draw_suppression(Drawing& draw, OpKind /*kind*/) {
  Dice& dice = draw.dice;
  const Dims dims = {draw.narrow(), draw.narrow(), dice.one_in(8) ? 300 : draw.wide()};
  const bool is_double = dice.one_in(6);
  const auto input = [&](const Dims& shape) {
    return draw.tensors.input(is_double ? f64 : draw.tensors.float_type(), shape);
  };
  NonMaxSuppression options = {.most_per_class = dice.pick({0, 1, 5, 20, 20, 1000, 1000}),
                               .iou_threshold = dice.pick({0.0, 0.1, 0.3, 0.6, 1.0}),
                               .centred = dice.one_in(3)};
  if (dice.one_in(2)) options.score_threshold = dice.pick({-0.3, 0.0, 0.5});
  const Tensor boxes = input({dims[0], dims[2], 4});
  const Found found = non_max_suppression(boxes, input(dims), options);
  draw.tensors.maybe_output(found.count);
  return found.rows;
}

const Draws rankings({OpKind::top_k, OpKind::arg_extreme}, draw_ranking);
const Draws nonzeros({OpKind::nonzero}, draw_nonzero);
const Draws suppressions({OpKind::non_max_suppression}, draw_suppression);

}  // namespace
}  // namespace keirin::test
