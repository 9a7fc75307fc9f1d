// Random gathers of elements and by coordinates, scatters, and updates of a slice.
#include "tests/conformance/random_graph.hpp"

namespace keirin::test {
namespace {

struct Indexed {
  Tensor x;
  Tensor indices;
  int axis;
  Tensor gathered;
};

/// Now and then the indices are the same along some axes, as after ONNX's Expand.
Tensor draw_indices(Drawing& drawing, const Dims& dims, bool may_repeat) {
  const Dims stored =
      may_repeat && drawing.dice.one_in(3) ? drawing.tensors.broadcast_from(dims) : dims;
  return broadcast(drawing.tensors.input(drawing.dice.pick({s32, s64}), stored), dims);
}

Indexed draw_indexed(Drawing& drawing, Indexing indexing, Type type) {
  Dice& dice = drawing.dice;
  Dims dims = drawing.shape(dice.between(1, 4));
  const int axis = dice.between(0, dims.size() - 1);
  const int picked = indexing == Indexing::coordinates ? dice.between(1, dims.size() - axis) : 1;
  for (int each = axis; each < axis + picked; ++each) {
    dims[each] = std::max<std::int64_t>(dims[each], 1);
  }
  const Tensor x = drawing.tensors.input(type, dims);
  const std::int64_t count = dims.product() / dims[axis] > 500 ? drawing.narrow() : drawing.wide();
  if (indexing == Indexing::slices) {
    const Tensor indices = draw_indices(drawing, {count}, false);
    return {x, indices, axis, gather(x, indices, axis)};
  }
  if (indexing == Indexing::elements) {
    for (std::int64_t& size : dims) size -= size > 1 && dice.one_in(4) ? 1 : 0;
    dims[axis] = count;
    const Tensor indices = draw_indices(drawing, dims, true);
    return {x, indices, axis, gather_elements(x, indices, axis)};
  }
  Dims list(std::span<const std::int64_t>(dims).first(axis));
  list.push_back(count);
  list.push_back(picked);
  const Tensor indices = draw_indices(drawing, list, false);
  return {x, indices, axis, gather_coordinates(x, indices, axis)};
}

Tensor draw_gather(Drawing& drawing, OpKind kind) {
  const Indexing indexing =
      kind == OpKind::gather_elements ? Indexing::elements : Indexing::coordinates;
  return draw_indexed(drawing, indexing, drawing.tensors.any_type_at_all()).gathered;
}

Tensor draw_scatter(Drawing& drawing, OpKind /*kind*/) {
  Dice& dice = drawing.dice;
  const Indexing indexing = dice.up_to(Indexing::coordinates);
  const Type type = drawing.tensors.any_type_at_all();
  const auto [x, indices, axis, gathered] = draw_indexed(drawing, indexing, type);
  const ScatterMode mode = dice.up_to(type == boolean ? ScatterMode::max : ScatterMode::mean);
  return scatter(x, indices, drawing.tensors.input(type, gathered.dims()), {indexing, axis, mode});
}

Tensor draw_update_slice(Drawing& drawing, OpKind /*kind*/) {
  Dice& dice = drawing.dice;
  Dims dims = drawing.shape(dice.between(1, 4));
  const int axis = dice.between(0, dims.size() - 1);
  const Tensor x = drawing.tensors.input(drawing.tensors.any_type_at_all(), dims);
  const Dims starts = {axis > 0 && dice.one_in(2) ? dims[0] : 1};
  dims[axis] = dice.between(0, static_cast<int>(dims[axis]));
  const Tensor updates = drawing.tensors.input(x.type(), dims);
  return update_slice(x, updates, draw_indices(drawing, starts, false), axis);
}

const Draws gathers({OpKind::gather_elements, OpKind::gather_coordinates}, draw_gather);
const Draws scatters({OpKind::scatter}, draw_scatter);
const Draws slice_updates({OpKind::update_slice}, draw_update_slice);

}  // namespace
}  // namespace keirin::test
