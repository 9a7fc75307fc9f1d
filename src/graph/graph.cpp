// A graph's edges with the caller: inputs, constants and outputs.
#include <bit>

#include "src/graph/builder.hpp"
#include "src/graph/constant.hpp"
#include "src/graph/strides.hpp"

namespace keirin {
namespace {

using detail::Builder;
using detail::GraphData;
using detail::TensorData;
using detail::TensorKind;

/// Room for one fused layer, so that building it never moves a tensor or a node.
constexpr std::size_t usual_tensors = 12;
constexpr std::size_t usual_nodes = 6;

const TensorData& data_of(const Tensor& tensor) {
  return GraphData::of(tensor)->tensors[GraphData::index_of(tensor)];
}

bool is_open(const Layout& layout) { return layout.kind == Layout::Kind::open; }

bool are_countable_strides(const Dims& strides, const Dims& dims) {
  if (strides.size() != dims.size()) return false;
  std::int64_t span = 0;
  for (int axis = 0; axis < dims.size(); ++axis) {
    const std::int64_t steps = std::max<std::int64_t>(dims[axis] - 1, 0);
    if (!detail::is_countable({steps, strides[axis]})) return false;
    span += steps * strides[axis];
  }
  return span < detail::max_elements;
}

bool lists_each_axis(const Dims& order, int rank) {
  for (int axis = 0; axis < rank; ++axis) {
    if (!order.contains(axis)) return false;
  }
  return order.size() == rank;
}

bool may_overlap(const TensorSpec& spec) {
  return spec.elements() != 0 && !detail::strides_nest(spec);
}

/// Adds a tensor whose memory the caller lays out.
Tensor add_external(Builder& builder, TensorData added, std::optional<Uid> uid) {
  Tensor tensor = builder.add_tensor(std::move(added), uid);
  const TensorData& data = data_of(tensor);
  const auto& [kind, values] = data.layout;
  if (kind == Layout::Kind::ordered && !lists_each_axis(values, data.dims.size())) {
    builder.fail("the order {} does not list each axis of {} once", to_string(values),
                 builder.describe(tensor));
  }
  if (kind == Layout::Kind::strided && !are_countable_strides(values, hints_of(data.dims))) {
    builder.fail("{} needs a stride for each axis, none negative and within 2^56 elements, got {}",
                 builder.describe(tensor), to_string(values));
  }
  if (data.alignment < 0 || std::popcount(static_cast<unsigned>(data.alignment)) > 1) {
    builder.fail("the alignment of {} must be a power of two, got {}", builder.describe(tensor),
                 data.alignment);
  }
  return tensor;
}

bool is_channels_last(const TensorData& data) {
  if (data.layout.kind == Layout::Kind::channels_last) return true;
  if (data.layout.values.empty()) return false;
  const TensorSpec spec = spec_of(data);
  return spec.has_layout(channels_last) && !spec.has_layout(row_major);
}

Tensor add_constant(Builder& builder, std::string name, Type type, const Shape& dims,
                    const Layout& layout) {
  Tensor tensor = add_external(builder,
                               {.kind = TensorKind::constant,
                                .name = std::move(name),
                                .type = type,
                                .dims = dims,
                                .layout = layout},
                               {});
  if (is_open(layout)) builder.fail("{} needs a settled layout", builder.describe(tensor));
  return tensor;
}

void check_alias(const Builder& builder, const Tensor& output, const Tensor& alias) {
  const TensorData& written = data_of(output);
  const TensorData& read = data_of(alias);
  const auto refuse = [&](std::string_view reason) {
    builder.fail("{} cannot alias {}, {}", builder.describe(output), builder.describe(alias),
                 reason);
  };
  if (read.kind != TensorKind::input) refuse("which is not an input");
  if (read.dims != written.dims) refuse("whose dimensions differ");
  if (bits_of(read.type) != bits_of(written.type)) refuse("whose elements differ in size");
  if (builder.graph().aliased_inputs.contains(written.alias)) {
    refuse("which another output aliases");
  }
  if (is_open(read.layout)) return;
  const TensorSpec spec = spec_of(read);
  if (!spec.has_layout(written.layout)) refuse("whose strides differ");
  if (may_overlap(spec)) refuse("whose elements overlap");
}

Layout default_layout(const TensorData& value, const OptionalTensor& alias) {
  if (alias && alias->shape() == value.dims) return data_of(*alias).layout;
  return value.from_channels_last ? channels_last : row_major;
}

}  // namespace

Uid Tensor::uid() const { return data_of(*this).uid; }
Type Tensor::type() const { return data_of(*this).type; }
Shape Tensor::shape() const { return data_of(*this).dims; }
int Tensor::rank() const { return data_of(*this).dims.size(); }

std::string Tensor::name() const { return detail::name_or_number(data_of(*this).name, index_); }

Graph::Graph() : data_(std::make_shared<GraphData>()) {
  data_->tensors.reserve(usual_tensors);
  data_->nodes.reserve(usual_nodes);
}

Tensor Graph::input(std::string name, Type type, const Shape& dims, const Layout& layout,
                    const InputOptions& options) {
  Builder builder("input", data_);
  Tensor tensor = add_external(builder,
                               {.kind = TensorKind::input,
                                .name = std::move(name),
                                .type = type,
                                .dims = dims,
                                .layout = layout,
                                .alignment = options.alignment},
                               options.uid);
  data_->tensors.back().from_channels_last = is_channels_last(data_->tensors.back());
  return tensor;
}

Tensor Graph::constant(std::string name, Type type, const Dims& dims, const void* data,
                       const Layout& layout) {
  Builder builder("constant", data_);
  Tensor tensor = add_constant(builder, std::move(name), type, dims, layout);
  const std::size_t bytes = spec_of(data_of(tensor)).bytes();
  if (data == nullptr && bytes > 0) {
    builder.fail("the data of {} is null", builder.describe(tensor));
  }
  data_->tensors.back().constant = Constant::copy(data, bytes);
  return tensor;
}

Tensor Graph::constant(std::string name, Type type, const Dims& dims, Constant data,
                       const Layout& layout) {
  Builder builder("constant", data_);
  Tensor tensor = add_constant(builder, std::move(name), type, dims, layout);
  const std::size_t bytes = spec_of(data_of(tensor)).bytes();
  if (data.bytes() < bytes) {
    builder.fail("{} needs {} bytes, got {}", builder.describe(tensor), bytes, data.bytes());
  }
  if (!detail::ConstantData::of(data).is_aligned_to((bits_of(type) + 7) / 8)) {
    builder.fail("the data of {} is not aligned for {}", builder.describe(tensor), name_of(type));
  }
  data_->tensors.back().constant = std::move(data);
  return tensor;
}

Tensor Graph::output(std::string name, const Tensor& value, const std::optional<Layout>& layout,
                     const OutputOptions& options) {
  Builder builder("output", data_);
  const int source = builder.index_of(value);
  const TensorData& held = data_->tensors[source];
  Tensor tensor = add_external(builder,
                               {.kind = TensorKind::output,
                                .name = std::move(name),
                                .type = held.type,
                                .dims = held.dims,
                                .layout = layout ? *layout : default_layout(held, options.alias),
                                .alignment = options.alignment,
                                .source = source,
                                .alias = options.alias ? builder.index_of(*options.alias) : -1},
                               options.uid);
  if (options.alias) check_alias(builder, tensor, *options.alias);
  const TensorData& data = data_of(tensor);
  if (data.layout.kind == Layout::Kind::strided && may_overlap(spec_of(data))) {
    builder.fail("the elements of {} overlap with strides {}", builder.describe(tensor),
                 to_string(data.layout.values));
  }
  if (options.alias) data_->aliased_inputs.insert(data.alias);
  return tensor;
}

}  // namespace keirin
