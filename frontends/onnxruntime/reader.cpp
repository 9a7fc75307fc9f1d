#include "frontends/onnxruntime/reader.hpp"

#include <malloc.h>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/file/weights.hpp"

namespace keirin::detail::onnxruntime {
namespace {

constexpr std::size_t fewest_shared_bytes = std::size_t{64} << 10;

Values outputs_of(const OrtNode* node) {
  return list(api().Node_GetNumOutputs, api().Node_GetOutputs, node);
}

Values without_omitted(Values values) {
  std::erase_if(values, [](const OrtValueInfo* value) { return name_of(value).empty(); });
  return values;
}

std::vector<std::string> names_of(const Values& values) {
  std::vector<std::string> names;
  std::ranges::transform(values, std::back_inserter(names), name_of);
  return names;
}

std::string domain_of(const OrtNode* node) {
  return onnx::domain_named(ask(api().Node_GetDomain, node));
}

int opset_of(const OrtGraph* graph) {
  const std::size_t count = ask(api().Graph_GetNumOperatorSets, graph);
  std::vector<const char*> domains(count);
  std::vector<std::int64_t> versions(count);
  check(api().Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
  std::int64_t opset = 1;
  for (std::size_t index = 0; index < count; ++index) {
    if (onnx::domain_named(domains[index]).empty()) opset = std::max(opset, versions[index]);
  }
  return static_cast<int>(opset);
}

template <class Element>
std::vector<Element> elements_of(const OrtOpAttr* attribute, OrtOpAttrType type) {
  std::size_t bytes = 0;
  // Asking with no room fails, and tells how much is needed.
  api().ReleaseStatus(api().ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  std::vector<Element> elements(bytes / sizeof(Element));
  if (bytes > 0) check(api().ReadOpAttr(attribute, type, elements.data(), bytes, &bytes));
  return elements;
}

onnx::Attribute attribute_of(const OrtOpAttr* given) {
  onnx::Attribute attribute = {ask(api().OpAttr_GetName, given)};
  const OrtOpAttrType type = ask(api().OpAttr_GetType, given);
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    attribute.integers = elements_of<std::int64_t>(given, type);
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    const std::vector numbers = elements_of<float>(given, type);
    attribute.numbers.assign(numbers.begin(), numbers.end());
  } else if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) {
    std::vector text = elements_of<char>(given, type);
    if (type == ORT_OP_ATTR_STRING) text.push_back('\0');
    for (std::size_t at = 0; at < text.size(); at += attribute.words.back().size() + 1) {
      attribute.words.emplace_back(&text[at]);
    }
  } else if (type == ORT_OP_ATTR_TENSOR) {
    const std::unique_ptr<OrtValue, void (*)(OrtValue*)> tensor(
        ask(api().OpAttr_GetTensorAttributeAsOrtValue, given), api().ReleaseValue);
    attribute.weight = onnx::copy_of("", array_in(tensor.get()));
  } else if (type != ORT_OP_ATTR_GRAPH) {
    onnx::refuse(fmt::format("the type of the attribute {}", attribute.name));
  }
  return attribute;
}

}  // namespace

std::string name_of(const OrtValueInfo* value) {
  return value != nullptr ? ask(api().GetValueInfoName, value) : "";
}

Values operands_of(const OrtNode* node) {
  return list(api().Node_GetNumInputs, api().Node_GetInputs, node);
}

Values values_read_by(const OrtNode* node) {
  Values values = list(api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs, node);
  const Values inputs = without_omitted(operands_of(node));
  values.insert(values.begin(), inputs.begin(), inputs.end());
  return values;
}

Values values_written_by(const OrtNode* node) { return without_omitted(outputs_of(node)); }

std::string kind_of(const OrtNode* node) {
  return onnx::FileNode{.domain = domain_of(node), .type = ask(api().Node_GetOperatorType, node)}
      .kind();
}

std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return list(api().Graph_GetNumNodes, api().Graph_GetNodes, graph);
}

std::vector<std::pair<std::string, const OrtGraph*>> graphs_in(const OrtNode* node) {
  const std::size_t count = ask(api().Node_GetNumSubgraphs, node);
  std::vector<const OrtGraph*> graphs(count);
  std::vector<const char*> names(count);
  if (count > 0) check(api().Node_GetSubgraphs(node, graphs.data(), count, names.data()));
  std::vector<std::pair<std::string, const OrtGraph*>> named;
  named.reserve(count);
  for (std::size_t index = 0; index < count; ++index)
    named.emplace_back(names[index], graphs[index]);
  return named;
}

bool is_taken(const OrtNode* node) {
  const char* const provider = ask(api().Node_GetEpName, node);
  return provider != nullptr && *provider != '\0';
}

bool is_constant(const OrtValueInfo* value) {
  return ask(api().ValueInfo_IsConstantInitializer, value);
}

std::optional<ModelPort> port_of(const OrtValueInfo* value) {
  const OrtTypeInfo* const type = ask(api().GetValueInfoTypeInfo, value);
  const ONNXType category = ask(api().GetOnnxTypeFromTypeInfo, type);
  if (category == ONNX_TYPE_SEQUENCE) return std::nullopt;
  if (category != ONNX_TYPE_TENSOR) onnx::refuse("a value that is neither a tensor nor a sequence");
  const OrtTensorTypeAndShapeInfo* const tensor = ask(api().CastTypeInfoToTensorInfo, type);
  ModelPort port = {name_of(value), onnx::type_with_code(ask(api().GetTensorElementType, tensor))};
  // The host gives no axes both for a scalar and where it does not know the rank.
  const std::vector dims = list(api().GetDimensionsCount, api().GetDimensions, tensor);
  if (dims.size() > max_rank) onnx::refuse(fmt::format("a rank of {}", dims.size()));
  if (!dims.empty()) port.dims.emplace();
  for (const std::int64_t size : dims) port.dims->push_back(size < 0 ? Dimension("?") : size);
  return port;
}

onnx::File Reader::file_of(const OrtGraph* graph, std::span<const OrtNode* const> nodes,
                           const Values& inputs, const Values& outputs) {
  Values changing = inputs;
  std::erase_if(changing, is_constant);
  return {.graph = graph_of(nodes, changing, outputs), .opset = opset_of(graph)};
}

onnx::FileGraph Reader::graph_of(std::span<const OrtNode* const> nodes, const Values& inputs,
                                 const Values& outputs) {
  onnx::FileGraph graph;
  std::set<std::string> defined;
  const auto define_if_constant = [&](const OrtValueInfo* value) {
    if (is_constant(value) && defined.insert(name_of(value)).second) {
      graph.initializers.push_back(weight_of(value));
    }
  };
  for (const OrtValueInfo* input : inputs) {
    if (!defined.insert(name_of(input)).second) continue;
    graph.inputs.push_back(port_of(input).value_or(ModelPort{name_of(input)}));
  }
  for (const OrtNode* node : nodes) {
    std::ranges::for_each(values_read_by(node), define_if_constant);
    graph.nodes.push_back(node_of(node));
  }
  for (const OrtValueInfo* output : outputs) {
    define_if_constant(output);
    const std::optional port = port_of(output);
    graph.outputs.push_back(port.value_or(ModelPort{name_of(output)}));
    if (!port) graph.untyped.insert(name_of(output));
  }
  onnx::put_in_order(graph);
  return graph;
}

onnx::FileNode Reader::node_of(const OrtNode* node) {
  onnx::FileNode result = {.name = ask(api().Node_GetName, node),
                           .domain = domain_of(node),
                           .type = ask(api().Node_GetOperatorType, node),
                           .inputs = names_of(operands_of(node)),
                           .outputs = names_of(outputs_of(node))};
  std::ranges::transform(list(api().Node_GetNumAttributes, api().Node_GetAttributes, node),
                         std::back_inserter(result.attributes), attribute_of);
  for (const auto& [name, graph] : graphs_in(node)) {
    std::ranges::find(result.attributes, name, &onnx::Attribute::name)->graph =
        std::make_shared<onnx::FileGraph>(
            graph_of(nodes_of(graph), list(api().Graph_GetNumInputs, api().Graph_GetInputs, graph),
                     list(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph)));
  }
  return result;
}

std::shared_ptr<const onnx::Weight> Reader::weight_of(const OrtValueInfo* constant) {
  const std::string name = name_of(constant);
  const OrtValue* const tensor = ask(api().ValueInfo_GetInitializerValue, constant);
  const Array array = array_in(tensor);
  const std::size_t bytes = array.spec.bytes();
  if (bytes < fewest_shared_bytes) return onnx::copy_of(name, array);
  std::shared_ptr<onnx::Weight>& weight = weights_[{name, array.data()}];
  if (weight) return weight;
  // The host has no other way to share a tensor than to put it into a sequence.
  OrtValue* sequence = nullptr;
  check(api().CreateValue(&tensor, 1, ONNX_TYPE_SEQUENCE, &sequence));
  const std::shared_ptr<OrtValue> owner(sequence, api().ReleaseValue);
  const Constant data = Constant::borrow(array.data(), bytes, owner);
  weight =
      std::make_shared<onnx::Weight>(onnx::Weight{name, array.spec.type, array.spec.dims, data});
  return weight;
}

void Reader::take_weights() {
  for (const auto& [key, weight] : std::exchange(weights_, {})) {
    *weight = *onnx::copy_of(weight->name, Array::borrow(weight->type, weight->dims, key.second));
    malloc_trim(0);  // The heap would keep the host's copy, and weights have pages of their own.
  }
}

}  // namespace keirin::detail::onnxruntime
