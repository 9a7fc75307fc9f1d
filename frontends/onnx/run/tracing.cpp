#include "frontends/onnx/run/tracing.hpp"

#include <unordered_map>

#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

class SectionTracer {
 public:
  SectionTracer(const Section& section, const Trace& trace)
      : program_(*section.program), analysis_(*section.analysis), trace_(trace) {
    for (std::size_t index = 0; index < section.inputs.size(); ++index) {
      values_[section.inputs[index]].tensor = trace.inputs()[index];
    }
    if (section.is_random) stream_ = trace.inputs().back();
  }

  void add(const Node& node) {
    std::vector<TracedValue> operands;
    operands.reserve(node.inputs.size());
    for (const int input : node.inputs)
      operands.push_back(input == omitted ? TracedValue() : get(input));
    try {
      const Call call(trace_, node, operands, stream_);
      if (!node.blocks.empty())
        return add_branch(node, node.blocks[call.flag("condition") ? 0 : 1]);
      Results results = node.op->translate(call);
      if (node.op->flow == Flow::elementwise) compute_once(node, std::move(operands), results);
      define(node, std::move(results));
    } catch (const Error& error) {
      fail_in(node.origin->label(), error);
    }
  }

  /// A constant enters the graph when it is first needed.
  const TracedValue& get(int value) {
    if (!values_.contains(value)) add_constant(value);
    return values_.at(value);
  }

 private:
  void add_branch(const Node& node, const Block& branch) {
    for (const Node& inner : branch.nodes) {
      if (analysis_[inner].is_live && !analysis_[inner].is_constant) add(inner);
    }
    const std::vector<int> sources = analysis_.needed_outputs(node, branch);
    for (std::size_t index = 0; index < sources.size(); ++index) {
      if (sources[index] != omitted) values_[node.outputs[index]] = get(sources[index]);
    }
  }

  /// If all operands repeat one element, so does the result. Exporters make masks that hide nothing
  /// in this way, and `Add` can then see that it has nothing to do.
  void compute_once(const Node& node, std::vector<TracedValue> operands, Results& results) const {
    if (is_single(results.tensors[0])) return;
    for (TracedValue& operand : operands) {
      if (operand.tensor && !operand.element && !is_single(*operand.tensor)) return;
    }
    for (TracedValue& operand : operands) {
      if (operand.tensor)
        operand = {operand.element ? *operand.element : reshape(*operand.tensor, {})};
    }
    results.element = node.op->translate(Call(trace_, node, operands)).tensors[0];
    results.tensors[0] = broadcast(*results.element, results.tensors[0].shape());
  }

  void define(const Node& node, Results results) {
    if (node.op->gives_list) {
      listed_ += std::ssize(results.tensors);
      if (listed_ > max_listed)
        fail("a stage's sequences have over {} elements in all", max_listed);
      values_[node.outputs[0]].list = std::move(results.tensors);
      return;
    }
    if (results.tensors.size() < node.outputs.size()) {
      fail("has {} outputs, but gives {}", node.outputs.size(), results.tensors.size());
    }
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const int output = node.outputs[index];
      if (output == omitted) continue;
      const ValueFacts& facts = analysis_.values[output];
      values_[output] = {.tensor = results.tensors[index],
                         .element = results.element,
                         .is_constant = facts.is_constant,
                         .is_readable = facts.is_constant && facts.barrier < 0};
      if (node.op->kind == "Reshape") values_[output].weight = values_.at(node.inputs[0]).weight;
    }
  }

  /// Without recursion, since a chain of constant nodes may be as long as the model.
  void add_constant(int wanted) {
    std::map<int, const Node*> nodes;
    for (std::vector<int> pending = {wanted}; !pending.empty();) {
      const int value = pending.back();
      pending.pop_back();
      if (value == omitted || values_.contains(value)) continue;
      const Node* producer = program_.values[value].producer;
      if (producer == nullptr) {
        add_weight(value);
      } else if (nodes.emplace(producer->position, producer).second) {
        pending.insert(pending.end(), producer->inputs.begin(), producer->inputs.end());
      }
    }
    for (const auto& [position, node] : nodes) add(*node);
  }

  void add_weight(int value) {
    const ValueInfo& info = program_.values[value];
    const Weight& weight = *info.weight;
    Graph& graph = trace_.graph();
    TracedValue& traced =
        values_[value] = {.is_constant = true, .is_readable = true, .weight = &weight};
    traced.tensor = graph.constant(std::string(info.name), weight.type, weight.dims, weight.data);
    if (weight.element) traced.element = graph.constant("", weight.type, {}, *weight.element);
  }

  const Program& program_;
  const Analysis& analysis_;
  const Trace& trace_;
  OptionalTensor stream_;
  std::int64_t listed_ = 0;
  std::unordered_map<int, TracedValue> values_;
};

}  // namespace

std::vector<Tensor> Section::operator()(Trace& trace) const {
  SectionTracer tracer(*this, trace);
  for (const Node* node : nodes) tracer.add(*node);
  std::vector<Tensor> results;
  for (const auto& [value, type] : outputs) {
    const Tensor result = *tracer.get(value).tensor;
    if (type && *type != result.type() && (is_integer(*type) || is_integer(result.type()))) {
      fail("the output \"{}\" is declared as {}, but the model gives {}",
           program->values[value].name, name_of(*type), name_of(result.type()));
    }
    results.push_back(type ? stored(result, *type) : result);
  }
  return results;
}

}  // namespace keirin::detail::onnx
