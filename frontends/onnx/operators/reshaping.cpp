// Operators that change a tensor's shape or the order of its axes, and keep all of its elements.
#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

Results with_shape(const Call& call) {
  const Shape old = call["x"].shape();
  Shape shape(call.sizes("shape"));
  int open_axis = -1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 0) continue;
    if (shape[axis] == -1 && open_axis < 0) open_axis = axis;
    if (shape[axis] == 0 && !call.flag("allowzero")) shape[axis] = old[axis_in(axis, old.size())];
  }
  if (open_axis >= 0) {
    const Size others = replaced(shape, open_axis, {}).product();
    // `reshape` records the guard that the division is exact.
    if (others <= 0 || old.product().hint() % others.hint() != 0) {
      fail("the elements of {} do not make {}", to_string(old), to_string(shape));
    }
    shape[open_axis] = old.product() / others;
  }
  return call.view(reshape(call["x"], shape));
}

Results flatten(const Call& call) {
  const Shape shape = call["x"].shape();
  const std::int64_t given = call.integer("axis", 1);
  const int axis = given == shape.size() ? shape.size() : axis_in(given, shape.size());
  return call.view(
      reshape(call["x"], {part_of(shape, 0, axis).product(), shape.from(axis).product()}));
}

Results squeeze(const Call& call) {
  const Shape old = call["x"].shape();
  Dims axes = call.integers("axes");
  for (std::int64_t& axis : axes) axis = axis_in(axis, old.size());
  Shape shape;
  for (int axis = 0; axis < old.size(); ++axis) {
    if (axes.empty() ? old[axis] != 1 : !axes.contains(axis)) shape.push_back(old[axis]);
  }
  return call.view(reshape(call["x"], shape));
}

Results unsqueeze(const Call& call) {
  Shape shape = call["x"].shape();
  Dims axes = call.integers("axes");
  for (std::int64_t& axis : axes) axis = axis_in(axis, shape.size() + axes.size());
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) fail("the axes {} repeat", to_string(axes));
  for (const std::int64_t axis : axes) shape = with_axis(shape, static_cast<int>(axis));
  return call.view(reshape(call["x"], shape));
}

Results permute(const Call& call) {
  Dims axes = call.integers("perm");
  if (axes.empty()) {
    axes = axes_from(0, call["x"].rank());
    std::ranges::reverse(axes);
  }
  return call.view(transpose(call["x"], axes));
}

Results expand(const Call& call) {
  return call.view(
      broadcast(call["x"], common_shape(call["x"].shape(), Shape(call.sizes("shape")))));
}

Results tile(const Call& call) {
  Tensor x = call["x"];
  const Shape repeats(call.sizes("repeats"));
  if (repeats.size() != x.rank()) {
    fail("{} needs a count for each axis, got {}", to_string(x.shape()), to_string(repeats));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size count = repeats[axis];
    if (count.is_fixed() && count == 1) continue;
    const Shape shape = x.shape();
    // The copies get an axis of their own, for which a tensor of the greatest rank must make room.
    const bool is_full = x.rank() == max_rank;
    const auto with_copies = [&](Size copies) {
      return is_full ? Shape{part_of(shape, 0, axis).product(), copies, shape.from(axis).product()}
                     : replaced(shape, axis, {copies, shape[axis]});
    };
    const Tensor copies = broadcast(reshape(x, with_copies(1)), with_copies(count));
    x = reshape(copies, replaced(shape, axis, {count * shape[axis]}));
  }
  return call.view(x);
}

bool is_depth_first(const Call& call) {
  return call.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
}

Results depth_to_space(const Call& call) {
  const Shape shape = shape_of_rank(call["x"], 4);
  const Size block = call.size("blocksize");
  const Size channels = shape[1] / (block * block);
  const Shape depth =
      is_depth_first(call) ? Shape{block, block, channels} : Shape{channels, block, block};
  const Tensor spread =
      transpose(reshape(call["x"], replaced(shape, 1, depth)),
                is_depth_first(call) ? Dims{0, 3, 4, 1, 5, 2} : Dims{0, 1, 4, 2, 5, 3});
  return reshape(spread, {shape[0], channels, shape[2] * block, shape[3] * block});
}

Results space_to_depth(const Call& call) {
  const Shape shape = shape_of_rank(call["x"], 4);
  const Size block = call.size("blocksize");
  const Size rows = shape[2] / block;
  const Size columns = shape[3] / block;
  const Tensor stacked =
      transpose(reshape(call["x"], {shape[0], shape[1], rows, block, columns, block}),
                is_depth_first(call) ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4});
  return reshape(stacked, {shape[0], shape[1] * block * block, rows, columns});
}

}  // namespace

std::vector<Operator> reshaping_operators() {
  return {
      {"DepthToSpace", depth_to_space, "x", "blocksize mode"},
      {"Expand", expand, "x shape!", "", Flow::fills},
      {"Flatten", flatten, "x", "axis", Flow::keeps},
      {"Identity", nullptr},
      {"Reshape", with_shape, "x shape!", "allowzero shape", Flow::keeps},
      {"SpaceToDepth", space_to_depth, "x", "blocksize mode"},
      {"Squeeze", squeeze, "x axes!?", "axes", Flow::keeps},
      {"Tile", tile, "x repeats!", "", Flow::grows},
      {"Transpose", permute, "x", "perm", Flow::keeps},
      {"Unsqueeze", unsqueeze, "x axes!", "axes", Flow::keeps},
  };
}

}  // namespace keirin::detail::onnx
