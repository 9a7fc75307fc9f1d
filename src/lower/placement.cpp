#include "src/lower/placement.hpp"

#include <numeric>

#include "src/graph/queries.hpp"
#include "src/graph/strides.hpp"

namespace keirin::detail {
namespace {

/// The reshape or transposition that makes this tensor, if one does.
const Node* invertible_view(const GraphData& graph, int tensor) {
  const Node* view = view_that_makes(graph, tensor);
  const bool invertible = view != nullptr && (std::holds_alternative<Reshape>(view->kind) ||
                                              std::holds_alternative<Transpose>(view->kind));
  return invertible ? view : nullptr;
}

Storage storage_of(TensorKind kind) {
  if (kind == TensorKind::constant) return Storage::constant;
  if (kind == TensorKind::sizes) return Storage::sizes;
  return kind == TensorKind::input ? Storage::input : Storage::output;
}

}  // namespace

Placement::Placement(const GraphData& graph, Program& program)
    : graph_(graph), program_(program), tensors_(graph.tensors.size()) {
  for (int output = 0; output < std::ssize(tensors_); ++output) {
    if (graph.tensors[output].kind != TensorKind::output) continue;
    int tensor = graph.tensors[output].source;
    while (const Node* view = invertible_view(graph, tensor)) tensor = view->inputs[0].tensor;
    if (tensors_[tensor].output < 0) tensors_[tensor].output = output;
  }
}

View Placement::source(int tensor, const Layout& preferred) {
  std::vector<const Node*> views;
  while (!tensors_[tensor].view && graph_.tensors[tensor].producer >= 0) {
    views.push_back(&graph_.nodes[graph_.tensors[tensor].producer]);
    tensor = views.back()->inputs[0].tensor;
  }
  View view = external(tensor, views.empty() ? preferred : row_major);
  for (; !views.empty(); views.pop_back()) {
    view = through(*views.back(), view);
    tensors_[views.back()->outputs[0].tensor].view = view;
  }
  return view;
}

View Placement::destination(int tensor, const Layout& preferred, bool folded) {
  Placed& placed = tensors_[tensor];
  if (placed.output >= 0 && !folded) {
    const bool is_direct = graph_.tensors[placed.output].source == tensor;
    const Held held = earliest_held(placed.output, is_direct ? preferred : row_major);
    if (held.tensor == tensor) {
      tensors_[placed.output].written = true;
      return placed.view.emplace(held.view);
    }
  }
  const TensorData& data = graph_.tensors[tensor];
  return placed.view.emplace(program_.add_temporary(data.type, data.dims, preferred, folded));
}

void Placement::finish() {
  std::vector<int> port_of(tensors_.size());
  for (int tensor = 0; tensor < std::ssize(tensors_); ++tensor) {
    if (graph_.tensors[tensor].kind == TensorKind::output && !tensors_[tensor].written) {
      copy_to_output(tensor);
    }
    const TensorData& data = graph_.tensors[tensor];
    if (data.kind != TensorKind::input && data.kind != TensorKind::output) continue;
    const View& view = external(tensor, row_major);
    port_of[tensor] = static_cast<int>(program_.ports.size());
    program_.ports.push_back(
        {view.place.buffer, view.spec, data.alias < 0 ? -1 : port_of[data.alias]});
  }
}

/// The view of a tensor that has one already, or whose memory is the caller's.
const View& Placement::external(int tensor, const Layout& preferred) {
  std::optional<View>& view = tensors_[tensor].view;
  if (view) return *view;
  const TensorData& data = graph_.tensors[tensor];
  const Layout& layout = data.layout.kind == Layout::Kind::open ? preferred : data.layout;
  const SizedSpec spec{data.type, data.dims, strides_for(layout, data.dims),
                       data.alignment != 0 ? data.alignment : program_.default_alignment};
  view = View{{program_.add_buffer({storage_of(data.kind), spec.bytes(), tensor})}, spec};
  if (data.kind == TensorKind::sizes) {
    view->place.offset = program_.sizes.size() * sizeof(std::int64_t);
    view->spec.alignment = 0;
    std::ranges::copy(data.sizes, std::back_inserter(program_.sizes));
  }
  return *view;
}

const View& Placement::output_view(int output, const Layout& preferred) {
  const TensorData& data = graph_.tensors[output];
  if (data.alias < 0 || data.layout.kind != Layout::Kind::open) return external(output, preferred);
  const SizedSpec& alias = external(data.alias, preferred).spec;
  return external(output, has_repeats(alias.at()) ? preferred : strided(fix(alias.strides)));
}

/// Undoes the views that lead to an output, as far as its strides allow.
Placement::Held Placement::earliest_held(int output, const Layout& preferred) {
  Held held{graph_.tensors[output].source, output_view(output, preferred)};
  while (const Node* view = invertible_view(graph_, held.tensor)) {
    const int input = view->inputs[0].tensor;
    const auto* transpose = std::get_if<Transpose>(&view->kind);
    const std::optional<SizedSpec> spec =
        transpose != nullptr ? transposed(held.view.spec, inverse_of(transpose->axes))
                             : reshaped(held.view.spec, graph_.tensors[input].dims);
    if (!spec) break;
    held = {input, {held.view.place, *spec}};
  }
  return held;
}

View Placement::through(const Node& node, View view) {
  const Shape& dims = graph_.tensors[node.outputs[0].tensor].dims;
  if (const auto* slice = std::get_if<Slice>(&node.kind)) return sliced(*slice, dims, view);
  if (const auto* transpose = std::get_if<Transpose>(&node.kind)) {
    return {view.place, transposed(view.spec, transpose->axes)};
  }
  if (std::holds_alternative<Broadcast>(node.kind)) {
    return {view.place, broadcast_to(view.spec, dims)};
  }
  if (const std::optional<SizedSpec> spec = reshaped(view.spec, dims)) return {view.place, *spec};
  return through(node, copied(view, row_major));
}

View Placement::sliced(const Slice& slice, const Shape& dims, View view) {
  const Size skipped = dims.product() == 0 ? 0 : slice.begin * view.spec.strides[slice.axis];
  const int bits = bits_of(view.spec.type);
  if (skipped * bits % 8 != 0) {
    // It would start in the middle of a byte, which no element does in a copy with even strides.
    Dims strides = row_major.strides_for(fix(view.spec.dims));
    for (std::int64_t& stride : strides) stride *= 2;
    return sliced(slice, dims, copied(view, strided(strides)));
  }
  const Size offset = skipped * bits / 8;
  view.place.offset += offset;
  view.spec.dims = dims;
  if (dims[slice.axis] > 1) view.spec.strides[slice.axis] *= slice.step;
  if (view.spec.alignment != 0) {
    view.spec.alignment = static_cast<int>(std::gcd(view.spec.alignment, known_divisor(offset)));
  }
  return view;
}

View Placement::copied(const View& view, const Layout& layout) {
  const View copy =
      program_.add_temporary(view.spec.type, view.spec.dims, layout, program_.is_constant(view));
  program_.steps.push_back(program_.copy(view, copy));
  return copy;
}

void Placement::copy_to_output(int output) {
  const int value = graph_.tensors[output].source;
  const bool is_direct = invertible_view(graph_, value) == nullptr;
  const Held held = earliest_held(
      output, is_direct ? layout_like(source(value, row_major).spec.at()) : row_major);
  const View from = source(held.tensor, row_major);
  // Moving a value that a step computes is the planner's doing; moving any other is the work.
  const bool is_computed =
      graph_.tensors[viewed_tensor(graph_, value)].producer >= 0 && !program_.is_constant(from);
  program_.steps.push_back(
      program_.copy(from, held.view, is_computed ? Origin::layout_copy : Origin::piece));
}

}  // namespace keirin::detail
