// Operators whose results have a size that depends on data. Each is two nodes: one finds padded
// rows and their count, and the other, in a later stage, takes that many rows.
#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

Results rows_and_count(const Found& found) { return {found.rows, found.count}; }

Tensor found_rows(const Call& call) { return slice(call["rows"], 0, 0, call.size("count")); }

Results find_nonzero(const Call& call) {
  const Tensor x = call["x"];
  return rows_and_count(nonzero(x.rank() == 0 ? reshape(x, {1}) : x));
}

Results coordinates(const Call& call) { return transpose(found_rows(call), {1, 0}); }

Results find_chosen(const Call& call) {
  return rows_and_count(nonzero(reshape(call["condition"], shape_of_rank(call["condition"], 1))));
}

Results chosen(const Call& call) {
  const Tensor x = call["x"];
  const Tensor indices = reshape(found_rows(call), {call.size("count")});
  if (!call.has("axis")) return gather(reshape(x, {x.shape().product()}), indices, 0);
  return gather(x, indices, axis_in(call.integer("axis"), x.rank()));
}

Results suppress(const Call& call) {
  const NonMaxSuppression options = {
      .most_per_class = std::max<std::int64_t>(call.integer("most_per_class", 0), 0),
      .iou_threshold = call.number("iou_threshold", 0),
      .score_threshold = call.number("score_threshold", -std::numeric_limits<double>::infinity()),
      .centred = call.flag("center_point_box")};
  return rows_and_count(non_max_suppression(call["boxes"], call["scores"], options));
}

Results kept_boxes(const Call& call) { return found_rows(call); }

}  // namespace

std::vector<Operator> selection_operators() {
  return {
      {.kind = "Compress",
       .translate = find_chosen,
       .operands = "x~ condition",
       .attributes = "axis",
       .then = " Chosen"},
      {" Chosen", chosen, "rows count! x"},
      {.kind = "NonMaxSuppression",
       .translate = suppress,
       .operands = "boxes scores most_per_class!? iou_threshold!? score_threshold!?",
       .attributes = "center_point_box",
       .then = " KeptBoxes"},
      {" KeptBoxes", kept_boxes, "rows count!"},
      {.kind = "NonZero", .translate = find_nonzero, .then = " Coordinates"},
      {" Coordinates", coordinates, "rows count!"},
  };
}

}  // namespace keirin::detail::onnx
