#include "src/graph/builder.hpp"

#include <utility>

#include "src/graph/definition.hpp"

namespace keirin::detail {
namespace {

/// Hundreds of times as many as a large model has. A loop that runs away ends here, within a
/// gigabyte.
constexpr int max_tensors = 1'000'000;

/// Whether the node's result has its inputs' batch, channel and spatial axes.
bool keeps_image(const NodeKind& kind) {
  if (const auto* operation = std::get_if<Operation>(&kind)) {
    return definition_of(*operation).keeps_axes;
  }
  return !std::holds_alternative<Reshape>(kind) && !std::holds_alternative<Transpose>(kind);
}

bool is_image(Role role) { return role == Role::x || role == Role::y || role == Role::dy; }

}  // namespace

Builder::Builder(std::string_view function, std::shared_ptr<GraphData> graph)
    : function_(function),
      graph_(std::move(graph)),
      tensors_before_(graph_->tensors.size()),
      nodes_before_(graph_->nodes.size()) {}

Builder::~Builder() {
  if (std::uncaught_exceptions() == exceptions_before_) return;
  while (graph_->tensors.size() > tensors_before_) {
    graph_->tensor_by_uid.erase(graph_->tensors.back().uid);
    graph_->tensors.pop_back();
  }
  while (graph_->nodes.size() > nodes_before_) graph_->nodes.pop_back();
}

std::string Builder::describe(const Tensor& tensor) const {
  const std::size_t index = GraphData::index_of(tensor);
  if (GraphData::of(tensor) == graph_ && index >= tensors_before_) {
    const int producer = graph_->tensors[index].producer;
    if (producer >= 0 && std::holds_alternative<Reshape>(graph_->nodes[producer].kind)) {
      return describe(this->tensor(graph_->nodes[producer].inputs[0].tensor));
    }
  }
  return fmt::format("\"{}\" {}", tensor.name(), to_string(tensor.shape()));
}

void Builder::expect_dims(std::string_view what, const Tensor& tensor, const Shape& dims) const {
  if (tensor.shape() != dims) fail("{} {} must be {}", what, describe(tensor), to_string(dims));
}

void Builder::check_own(Size size) const {
  if (!size.is_fixed() && Expression::of(size)->symbols != graph_->symbols.get()) {
    fail("the size {} belongs to another graph", size);
  }
}

int Builder::axis_of(const Tensor& tensor, std::int64_t axis) const {
  const int rank = tensor.rank();
  if (axis < -rank || axis >= rank) fail("{} has no axis {}", describe(tensor), axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int Builder::index_of(const Tensor& tensor) const {
  if (GraphData::of(tensor) != graph_) fail("{} belongs to another graph", describe(tensor));
  const int index = GraphData::index_of(tensor);
  const TensorData& data = graph_->tensors[index];
  return data.kind == TensorKind::output ? data.source : index;
}

OptionalTensor Builder::output_beside(const Tensor& result, Role role) const {
  const int producer = graph_->tensors[index_of(result)].producer;
  if (producer < 0) return std::nullopt;
  for (const Edge& output : graph_->nodes[producer].outputs) {
    if (output.role == role) return tensor(output.tensor);
  }
  return std::nullopt;
}

Tensor Builder::add_tensor(TensorData data, std::optional<Uid> uid) {
  const int index = static_cast<int>(graph_->tensors.size());
  if (index == max_tensors) fail("a graph has at most {} tensors", max_tensors);
  for (const Size size : data.dims) check_own(size);
  if (!is_countable(data.dims)) {
    fail("\"{}\" {} has a negative dimension or more than 2^56 elements",
         data.name.empty() ? "result" : data.name, to_string(data.dims));
  }
  if (uid && *uid < 0) {
    fail("\"{}\" has UID {}, but negative ones are the graph's", data.name, *uid);
  }
  data.uid = uid.value_or(-1 - index);
  if (data.kind != TensorKind::intermediate) {
    const auto [entry, is_new] = graph_->tensor_by_uid.emplace(data.uid, index);
    if (!is_new) {
      fail("\"{}\" has UID {}, which {} has already", data.name, data.uid,
           describe(tensor(entry->second)));
    }
  }
  graph_->tensors.push_back(std::move(data));
  return tensor(index);
}

Tensor Builder::add_node(const NodeKind& kind, std::span<const Input> inputs,
                         std::span<const Output> outputs) {
  Node node{kind, {}, {}};
  node.inputs.reserve(inputs.size());
  int image_rank = -1;  // Of an input that is channels-last.
  for (const Input& input : inputs) {
    if (!input.tensor) continue;
    const int index = index_of(*input.tensor);
    node.inputs.push_back({input.role, index});
    const TensorData& data = graph_->tensors[index];
    if (is_image(input.role) && data.from_channels_last) image_rank = data.dims.size();
  }
  for (const Output& output : outputs) {
    const Tensor added =
        add_tensor({.type = output.type,
                    .dims = output.dims,
                    .producer = static_cast<int>(graph_->nodes.size()),
                    .from_channels_last = image_rank == output.dims.size() && keeps_image(kind)});
    node.outputs.push_back({output.role, GraphData::index_of(added)});
  }
  return tensor(graph_->nodes.emplace_back(std::move(node)).outputs[0].tensor);
}

Tensor Builder::add_node(const NodeKind& kind, const Tensor& x, Type type, const Shape& dims) {
  return add_node(kind, std::array{Input{Role::x, x}},
                  std::array{Output{Role::result, type, dims}});
}

Tensor Builder::add_operation(const Operation& operation, std::span<const Input> inputs,
                              const Shape& sizes) {
  const Definition& definition = definition_of(operation);
  std::vector<Input> taken(inputs.begin(), inputs.end());
  for (auto& [role, tensor] : taken) {
    if (!tensor || tensor->type() != boolean || definition.takes_booleans || role == Role::mask)
      continue;
    tensor = converted(*tensor, u8);
  }
  Call call(*this, operation, taken, sizes);
  const Outputs outputs = definition.outputs(call);
  call.refuse_unread_inputs();
  return add_node(operation, taken, outputs);
}

Tensor Builder::add_scalar(Type type, Number value, const Shape& dims) {
  std::int64_t bits = 0;
  std::visit(
      [&](auto number) {
        if constexpr (std::is_integral_v<decltype(number)>) {
          bits = static_cast<std::int64_t>(number);
          // A double would round these.
          if (type == s64 && std::in_range<std::int64_t>(number)) return;
          if (type == u64 && std::in_range<std::uint64_t>(number)) return;
        }
        bits = 0;
        write_element(type, &bits, 0, static_cast<double>(number));
      },
      value);
  const Tensor element = add_tensor({.kind = TensorKind::constant,
                                     .type = type,
                                     .dims = Dims::filled(dims.size(), 1),
                                     .layout = row_major,
                                     .constant = Constant::copy(&bits, sizeof(bits))});
  return broadcast(element, dims);
}

Tensor Builder::add_sizes(std::span<const Size> sizes, const Dims& dims) {
  TensorData data{.kind = TensorKind::constant, .type = s64, .dims = dims, .layout = row_major};
  if (std::ranges::all_of(sizes, &Size::is_fixed)) {
    data.constant = Constant::make(sizes.size() * sizeof(std::int64_t), [&](void* memory) {
      std::ranges::transform(sizes, static_cast<std::int64_t*>(memory), &Size::hint);
    });
  } else {
    for (const Size size : sizes) check_own(size);
    data.kind = TensorKind::sizes;
    data.sizes.assign(sizes.begin(), sizes.end());
  }
  return add_tensor(std::move(data));
}

bool is_countable(const Shape& dims) {
  std::int64_t count = 1;  // Zeros count as ones, as they do in strides.
  for (const Size size : dims) {
    const std::int64_t factor = std::max<std::int64_t>(size.hint(), 1);
    if (size < 0 || __builtin_mul_overflow(count, factor, &count)) return false;
  }
  if (count > max_elements || is_fixed(dims)) return count <= max_elements;
  Size symbolic = 1;
  for (const Size size : dims) symbolic *= std::max<Size>(size, 1);
  return symbolic <= max_elements;
}

std::optional<Shape> broadcast_dims(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return std::nullopt;
  Shape dims = a;
  for (int axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) dims[axis] = b[axis];
    if (b[axis] != 1 && b[axis] != dims[axis]) return std::nullopt;
  }
  return dims;
}

}  // namespace keirin::detail
