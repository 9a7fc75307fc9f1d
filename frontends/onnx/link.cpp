// Turns a File into a Program: resolves names, inlines functions, and checks each node against its
// operator's declaration. `Constant` and `Identity` only name a value, and leave no node.
#include <unordered_map>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/program.hpp"

namespace keirin::detail::onnx {
namespace {

using Attributes = decltype(Node::attributes);

/// What the nodes of one graph, or of one call of a function, can refer to.
struct Scope {
  const Scope* outer = nullptr;
  int opset = 0;
  const std::unordered_map<std::string_view, const Attribute*>* arguments = nullptr;
  std::unordered_map<std::string_view, int> values = {};

  int find(std::string_view name, const FileNode* reader) const {
    if (name.empty() && reader != nullptr) return omitted;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->values.find(name);
      if (found != scope->values.end()) return found->second;
    }
    fail("{} reads \"{}\", which nothing defines", reader ? reader->label() : "an output", name);
  }

  void define(const FileNode& node, std::span<const int> results) {
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const std::string& name = node.outputs[index];
      if (name.empty()) continue;
      if (index >= results.size()) {
        fail("{} has {} outputs, but gives {}", node.label(), node.outputs.size(), results.size());
      }
      if (!values.emplace(name, results[index]).second) {
        fail("{} defines \"{}\", which is defined already", node.label(), name);
      }
    }
  }

  Attributes attributes_of(const FileNode& node) const {
    Attributes attributes;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        attributes.emplace_back(attribute.name, &attribute);
      } else if (arguments != nullptr && arguments->contains(attribute.reference)) {
        attributes.emplace_back(attribute.name, arguments->at(attribute.reference));
      }
    }
    return attributes;
  }
};

template <class Element>
std::shared_ptr<const Weight> weight_of(Type type, const std::vector<Element>& values,
                                        bool is_list) {
  if (!is_list && values.size() != 1) fail("its value must be one number");
  return std::make_shared<Weight>(
      Weight{"", type, is_list ? Dims{std::ssize(values)} : Dims{},
             Constant::copy(values.data(), std::span(values).size_bytes())});
}

class Linker {
 public:
  explicit Linker(Program& program) : program_(program) {}

  /// For a loop's body, `models` are the node's operands. An input is a sequence if its operand is.
  Block link_block(const FileGraph& graph, Scope scope, std::span<const int> models = {}) {
    Block block = {.nodes = {}, .declared = &graph};
    for (const ModelPort& port : graph.inputs) {
      const std::size_t index = block.inputs.size();
      block.inputs.push_back(add_value(port.name, index < models.size() && is_list(models[index])));
      if (!scope.values.emplace(port.name, block.inputs.back()).second) {
        fail("the input \"{}\" is declared twice", port.name);
      }
    }
    for (const auto& weight : graph.initializers) {
      const auto [entry, is_new] = scope.values.emplace(weight->name, omitted);
      if (is_new) entry->second = add_value(weight->name);
      ValueInfo& value = program_.values[entry->second];
      if (value.weight) fail("the initializer \"{}\" is defined twice", weight->name);
      // An input of a loop's body is always given.
      if (is_new || scope.outer == nullptr) value.weight = weight;
    }
    block.outputs = link_nodes(graph, scope, block.nodes);
    for (const int output : block.outputs) {
      if (output == omitted) fail("an output of a graph is a function's input that is left out");
    }
    return block;
  }

 private:
  bool is_list(int value) const { return value != omitted && program_.values[value].is_list(); }

  int add_value(std::string_view name, bool is_list = false) {
    const int value = static_cast<int>(program_.values.size());
    program_.values.push_back({.name = name, .first_list = is_list ? value : omitted});
    return value;
  }

  /// Gives the graph's outputs.
  std::vector<int> link_nodes(const FileGraph& graph, Scope& scope, std::vector<Node>& nodes) {
    for (const FileNode& origin : graph.nodes) {
      Node node = {
          .origin = &origin, .opset = scope.opset, .attributes = scope.attributes_of(origin)};
      for (const std::string& name : origin.inputs)
        node.inputs.push_back(scope.find(name, &origin));
      const auto function = program_.file.functions.find({origin.kind(), origin.overload});
      std::vector<int> results;
      try {
        results = function == program_.file.functions.end()
                      ? link_operator(std::move(node), scope, nodes)
                      : link_call(node, function->second, nodes);
      } catch (const Error& error) {
        fail_in(origin.label(), error);
      }
      scope.define(origin, results);
    }
    std::vector<int> outputs;
    outputs.reserve(graph.outputs.size());
    for (const ModelPort& port : graph.outputs) outputs.push_back(scope.find(port.name, nullptr));
    return outputs;
  }

  std::vector<int> link_call(const Node& call, const FileFunction& function,
                             std::vector<Node>& nodes) {
    const std::vector<ModelPort>& inputs = function.body.inputs;
    if (call.inputs.size() > inputs.size()) {
      fail("takes {} inputs at most, got {}", inputs.size(), call.inputs.size());
    }
    std::unordered_map arguments(call.attributes.begin(), call.attributes.end());
    for (const Attribute& each : function.defaults) arguments.emplace(each.name, &each);
    Scope scope = {.opset = function.opset > 0 ? function.opset : call.opset,
                   .arguments = &arguments};
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      scope.values[inputs[index].name] = index < call.inputs.size() ? call.inputs[index] : omitted;
    }
    return link_nodes(function.body, scope, nodes);
  }

  std::vector<int> link_operator(Node node, const Scope& scope, std::vector<Node>& nodes) {
    const FileNode& origin = *node.origin;
    const Operator& op = *operator_named(origin.kind());
    node.op = &op;
    check_operands(node);
    if (op.kind == "Identity") return node.inputs;
    if (op.kind == "Constant") return {add_constant(node)};
    std::vector<std::string_view> names(origin.outputs.begin(), origin.outputs.end());
    while (!names.empty() && names.back().empty()) names.pop_back();
    if (std::ssize(names) > op.results) {
      fail("has {} outputs, but gives {} at most", names.size(), op.results);
    }
    if (names.empty()) return {};
    if (!op.then.empty()) node = add_counting(std::move(node), nodes);
    node.position = program_.node_count++;
    for (const std::string_view name : names) {
      node.outputs.push_back(name.empty() ? omitted : add_value(name, op.gives_list));
    }
    if (op.gives_list && !node.inputs.empty() && is_list(node.inputs[0])) {
      program_.values.back().first_list = program_.values[node.inputs[0]].first_list;
    }
    link_blocks(node, scope);
    nodes.push_back(std::move(node));
    return nodes.back().outputs;
  }

  /// Adds the node that finds rows and counts them. Gives the one that is to follow it.
  Node add_counting(Node node, std::vector<Node>& nodes) {
    Node second = node;
    node.position = program_.node_count++;
    node.outputs = {add_value("rows"), add_value("count")};
    second.op = operator_named(node.op->then);
    second.inputs = {node.outputs[0], node.outputs[1], node.inputs[0]};
    second.inputs.resize(parameters_of(*second.op).size());
    nodes.push_back(std::move(node));
    return second;
  }

  void check_operands(const Node& node) const {
    const std::span parameters = parameters_of(*node.op);
    const bool is_variadic = !parameters.empty() && parameters.back().is_variadic;
    if (node.inputs.size() > parameters.size() && !is_variadic) {
      fail("takes {} inputs at most, got {}", parameters.size(), node.inputs.size());
    }
    for (std::size_t index = 0; index < std::max(node.inputs.size(), parameters.size()); ++index) {
      const Parameter& parameter = parameter_at(*node.op, index);
      const int value = index < node.inputs.size() ? node.inputs[index] : omitted;
      if (value == omitted) {
        if (parameter.is_optional || node.attribute(parameter.name) != nullptr) continue;
        fail("needs input {} ({})", index, parameter.name);
      }
      const bool takes_any = node.op->kind == "Identity" || (node.op->kind == "Loop" && index >= 2);
      if (is_list(value) != parameter.is_list && !takes_any) {
        fail("input {} ({}) must be a {}", index, parameter.name,
             parameter.is_list ? "sequence" : "tensor");
      }
    }
  }

  int add_constant(const Node& node) {
    if (node.attributes.size() != 1) fail("needs one attribute, got {}", node.attributes.size());
    const auto [name, attribute] = node.attributes.front();
    std::shared_ptr<const Weight>& weight = constants_[{attribute, name}];
    if (!weight) weight = attribute->weight;
    if (!weight && name.starts_with("value_int")) {
      weight = weight_of(s64, attribute->integers, name.ends_with('s'));
    } else if (!weight && name.starts_with("value_float")) {
      const std::vector<float> numbers(attribute->numbers.begin(), attribute->numbers.end());
      weight = weight_of(f32, numbers, name.ends_with('s'));
    } else if (!weight) {
      refuse("a constant of anything but numbers");
    }
    const int value =
        add_value(node.origin->outputs.empty() ? std::string_view() : node.origin->outputs[0]);
    program_.values[value].weight = weight;
    return value;
  }

  void link_blocks(Node& node, const Scope& scope) {
    for (const std::string_view name : attributes_of(*node.op)) {
      if (name != "body" && !name.ends_with("_branch")) continue;
      const Attribute* attribute = node.attribute(name);
      if (attribute == nullptr || !attribute->graph) fail("needs the graph {}", name);
      const bool is_loop = node.op->kind == "Loop";
      node.blocks.push_back(link_block(*attribute->graph, {&scope, scope.opset, scope.arguments},
                                       is_loop ? node.inputs : std::span<const int>()));
    }
    if (node.op->kind == "If") check_branches(node);
    if (node.op->kind == "Loop") check_loop(node);
    if (node.op->kind == "Scan") check_outputs(node, node.blocks[0].outputs, {});
  }

  void check_branches(const Node& node) {
    for (const Block& branch : node.blocks) {
      if (!branch.inputs.empty()) fail("a branch may have no inputs");
      check_outputs(node, branch.outputs, node.blocks[0].outputs);
    }
  }

  void check_loop(Node& node) {
    const Block& body = node.blocks[0];
    node.inputs.resize(std::max<std::size_t>(node.inputs.size(), 2), omitted);
    const std::span carried = std::span(node.inputs).subspan(2);
    if (body.inputs.size() != node.inputs.size() || body.outputs.size() <= carried.size()) {
      fail("with {} carried values, the body cannot have {} inputs and {} outputs", carried.size(),
           body.inputs.size(), body.outputs.size());
    }
    if (std::ranges::count(carried, omitted) > 0) fail("a carried value is left out");
    if (is_list(body.outputs[0])) fail("the body's condition must be a tensor");
    check_outputs(node, std::span(body.outputs).subspan(1), carried);
  }

  /// The node's results come from these values, which are sequences just where `models` are.
  void check_outputs(const Node& node, std::span<const int> sources, std::span<const int> models) {
    if (sources.size() < node.outputs.size()) {
      fail("has {} outputs, but its graph gives {}", node.outputs.size(), sources.size());
    }
    for (std::size_t index = 0; index < sources.size(); ++index) {
      const bool gives_list = index < models.size() && is_list(models[index]);
      if (is_list(sources[index]) != gives_list) {
        fail("output {} must be a {}", index, gives_list ? "sequence" : "tensor");
      }
      const int output = index < node.outputs.size() ? node.outputs[index] : omitted;
      if (gives_list && output != omitted) program_.values[output].first_list = output;
    }
  }

  Program& program_;
  /// All calls of a function share its constants.
  std::map<std::pair<const Attribute*, std::string_view>, std::shared_ptr<const Weight>> constants_;
};

void note_producers(Program& program, const Block& block) {
  for (const Node& node : block.nodes) {
    for (const int output : node.outputs) {
      if (output != omitted) program.values[output].producer = &node;
    }
    for (const Block& inner : node.blocks) note_producers(program, inner);
  }
}

}  // namespace

std::shared_ptr<const Program> link(File file) {
  survey(file);
  auto program = std::make_shared<Program>(Program{std::move(file)});
  const FileGraph& graph = program->file.graph;
  program->main = Linker(*program).link_block(graph, {.opset = program->file.opset});
  note_producers(*program, program->main);
  annotate(*program);
  infer_types(*program);

  Signature& signature = program->signature;
  signature = {graph.inputs, graph.outputs, program->file.metadata, program->file.paths};
  for (std::size_t index = 0; index < graph.inputs.size(); ++index) {
    signature.inputs[index].has_default = !!program->values[program->main.inputs[index]].weight;
  }
  for (std::size_t index = 0; index < graph.outputs.size(); ++index) {
    ModelPort& port = signature.outputs[index];
    if (program->values[program->main.outputs[index]].is_list())
      refuse(fmt::format("\"{}\": a sequence as an output", port.name));
    const std::optional<Type> type = program->main.output_types[index];
    if (!type)
      fail("the type of the output \"{}\" cannot be inferred; set its elem_type", port.name);
    port.type = *type;
  }
  signature.slack = find_slack(*program);
  return program;
}

}  // namespace keirin::detail::onnx
