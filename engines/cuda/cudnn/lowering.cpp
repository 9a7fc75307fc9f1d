#include "engines/cuda/cudnn/lowering.hpp"

#include <keirin/device.hpp>
#include <map>

#include "engines/cuda/vendor.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

using Id = Lowering::Id;
using Kind = Home::Kind;

/// No engine asks for more.
constexpr int full_alignment = 16;

Descriptor describe(const Lowering::Tensor& tensor, Id id) {
  const auto& [spec, home] = tensor;
  const bool is_ours_to_place = home.kind != Kind::operand && home.kind != Kind::by_value;
  const int alignment =
      is_ours_to_place ? full_alignment : std::min(alignment_of(spec), full_alignment);
  return {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
          {{CUDNN_ATTR_TENSOR_UNIQUE_ID, static_cast<std::int64_t>(id) + 1},
           {CUDNN_ATTR_TENSOR_DATA_TYPE, data_type_of(spec.type)},
           {CUDNN_ATTR_TENSOR_DIMENSIONS, spec.dims},
           {CUDNN_ATTR_TENSOR_STRIDES, spec.strides},
           {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment},
           {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, home.kind == Kind::none},
           {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, home.kind == Kind::by_value}}};
}

}  // namespace

cudnnDataType_t data_type_of(Type type) {
  static const std::map<Type, cudnnDataType_t> types = {
      {f64, CUDNN_DATA_DOUBLE},     {f32, CUDNN_DATA_FLOAT}, {f16, CUDNN_DATA_HALF},
      {bf16, CUDNN_DATA_BFLOAT16},  {s32, CUDNN_DATA_INT32}, {s8, CUDNN_DATA_INT8},
      {boolean, CUDNN_DATA_BOOLEAN}};
  return types.at(type);
}

TensorSpec dense(TensorSpec spec, const Dims& dims, const Layout& layout) {
  spec.strides = layout.strides_for(dims);
  spec.dims = dims;
  return spec;
}

Layout shared_layout(const Problem& problem, std::initializer_list<Role> roles) {
  for (const Layout& layout : {channels_last, row_major}) {
    const auto has_it = [&](Role role) {
      return !problem.has(role) || problem[role].has_layout(layout);
    };
    if (std::ranges::all_of(roles, has_it)) return layout;
  }
  refuse("needs dense images that are all channels-last or all channels-first");
}

Id Lowering::add_tensor(const TensorSpec& spec, Home home) {
  tensors.push_back({spec, home});
  return static_cast<Id>(tensors.size() - 1);
}

Home Lowering::reserve(std::size_t bytes) {
  constexpr std::size_t unit = Device::allocation_alignment;
  const Home home = {Kind::workspace, workspace_bytes};
  workspace_bytes += (bytes + unit - 1) / unit * unit;
  return home;
}

Id Lowering::operand(int slot, const TensorSpec& view) {
  const auto known = std::ranges::find_if(tensors, [&](const Tensor& tensor) {
    return tensor.home.kind == Kind::operand && std::cmp_equal(tensor.home.position, slot);
  });
  if (known != tensors.end()) return static_cast<Id>(known - tensors.begin());
  return add_tensor(view, {Kind::operand, static_cast<std::size_t>(slot)});
}

Id Lowering::staged(Role role, const TensorSpec& stand_in, const TensorSpec& view,
                    std::vector<Formula> chain) {
  const Home home = role == Role::w ? Home{Kind::packed} : reserve(stand_in.bytes());
  stagings.push_back({problem.slot(role), stand_in, std::move(chain), home});
  stagings.back().stand_in.alignment = full_alignment;
  return add_tensor(view, home);
}

Id Lowering::unwanted(const TensorSpec& spec) { return add_tensor(spec, reserve(spec.bytes())); }

Id Lowering::scalar(double value, int rank, Type type) {
  std::size_t bits = 0;
  write_element(type, &bits, 0, value);
  return add_tensor(dense({type}, Dims::filled(rank, 1)), {Kind::by_value, bits});
}

Id Lowering::intermediate(const TensorSpec& spec) { return add_tensor(spec, {}); }

void Lowering::add(Descriptor::Kind kind, std::vector<Attribute> attributes, Ports ports) {
  nodes_.push_back({kind, std::move(attributes), std::move(ports)});
}

Id Lowering::pointwise(cudnnPointwiseMode_t mode, const std::vector<Id>& arguments,
                       std::vector<Attribute> parameters, Type type) {
  constexpr std::array names = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Ports ports;
  TensorSpec widest = spec(arguments[0]);
  for (const Id argument : arguments) {
    ports.emplace_back(names.at(ports.size()), argument);
    if (spec(argument).elements() > widest.elements()) widest = spec(argument);
  }
  widest.type = type;
  const Id result = intermediate(widest);
  ports.emplace_back(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
  parameters.emplace_back(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode);
  parameters.emplace_back(CUDNN_ATTR_POINTWISE_MATH_PREC, data_type_of(type));
  const Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, parameters);
  add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
      {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function}}, ports);
  return result;
}

void Lowering::store(Id value, Id destination) {
  for (Node& node : nodes_) {
    for (auto& port : node.ports) {
      if (port.second == value) port.second = destination;
    }
  }
}

Descriptor Lowering::operation_graph(cudnnHandle_t handle) const {
  std::map<Id, Descriptor> described;
  std::vector<Descriptor> operations;
  for (const Node& node : nodes_) {
    std::vector<Attribute> attributes = node.attributes;
    for (const auto& [name, id] : node.ports) {
      if (!described.contains(id))
        described.emplace(id, describe(tensors[static_cast<int>(id)], id));
      attributes.emplace_back(name, described.at(id));
    }
    operations.emplace_back(node.kind, attributes);
  }
  std::vector<Attribute> attributes = {{CUDNN_ATTR_OPERATIONGRAPH_OPS, operations}};
  if (handle != nullptr)
    attributes.emplace_back(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  return {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, attributes};
}

}  // namespace keirin::cuda_plugin::cudnn
