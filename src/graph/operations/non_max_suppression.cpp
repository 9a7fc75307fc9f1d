// Dropping the boxes that overlap a box with a better score.
#include <cmath>

#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

void check_options(const Builder& builder, const NonMaxSuppression& options) {
  if (options.most_per_class < 0) {
    builder.fail("most_per_class {} is negative", options.most_per_class);
  }
  if (!(options.iou_threshold >= 0 && options.iou_threshold <= 1)) {
    builder.fail("iou_threshold {} is not from 0 to 1", options.iou_threshold);
  }
  if (std::isnan(options.score_threshold)) builder.fail("score_threshold is NaN");
}

Outputs suppression_outputs(Call& call) {
  const Builder& builder = call.builder;
  const auto& options = call.as<NonMaxSuppression>();
  check_options(builder, options);
  const Tensor scores = call[Role::scores];
  if (scores.rank() != 3) {
    builder.fail("scores {} must be [batch, classes, boxes]", builder.describe(scores));
  }
  const Shape dims = scores.shape();
  const Tensor boxes = call.with_dims(Role::boxes, {dims[0], dims[2], 4});
  if (is_integer(boxes.type()) || is_integer(scores.type()) ||
      (boxes.type() == f64) != (scores.type() == f64)) {
    builder.fail("boxes and scores must be floats, and both f64 or neither, got {} and {}",
                 name_of(boxes.type()), name_of(scores.type()));
  }
  const Size rows = dims[0] * dims[1] * std::min<Size>(options.most_per_class, dims[2]);
  return {{Role::result, s64, {rows, 3}}, {Role::count, s64, {}}};
}

}  // namespace

const Definition non_max_suppression_definition = {.outputs = suppression_outputs,
                                                   .gives_positions = true,
                                                   .anchor_type = position_type,
                                                   .result_layout = ResultLayout::canonical,
                                                   .keeps_axes = false};

}  // namespace detail

Found non_max_suppression(const Tensor& boxes, const Tensor& scores,
                          const NonMaxSuppression& options) {
  detail::Builder builder("non_max_suppression", boxes);
  const bool is_double = boxes.type() == f64 || scores.type() == f64;
  const auto widened = [&](const Tensor& x) { return is_double ? builder.converted(x, f64) : x; };
  const Tensor rows = builder.add_operation(
      options, {{Role::boxes, widened(boxes)}, {Role::scores, widened(scores)}});
  return {rows, builder.output_beside(rows, Role::count).value()};
}

}  // namespace keirin
