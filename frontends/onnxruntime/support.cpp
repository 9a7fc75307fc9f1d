// Many refusals depend on an attribute's value or an operand's type, and only the operator's own
// translation knows them. So each distinct node is traced once, as a model of its own on made-up
// inputs, up to the moment when an engine offers to run it.
#include "frontends/onnxruntime/support.hpp"

#include <fmt/ranges.h>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/run/routine.hpp"
#include "frontends/onnxruntime/reader.hpp"

namespace keirin::detail::onnxruntime {
namespace {

/// Zeros, with 2 for each size that is open.
Array sample_for(const ModelPort& port) {
  static constexpr std::int64_t zero = 0;
  Dims dims;
  for (const Dimension& size : port.dims.value_or(std::vector<Dimension>())) {
    dims.push_back(size.index() == 0 ? std::get<std::int64_t>(size) : 2);
  }
  Array array = Array::borrow(port.type, dims, &zero);
  std::ranges::fill(array.spec.strides, 0);
  return array;
}

/// All of a model of one node that can decide whether it is refused.
std::string form_of(const onnx::File& file) {
  const onnx::FileNode& node = file.graph.nodes.front();
  std::string form = node.kind();
  const auto add_weight = [&](const onnx::Weight& weight) {
    form += fmt::format(" {}{}", keirin::name_of(weight.type), to_string(weight.dims));
    if (weight.dims.product() == 1)
      form += fmt::to_string(read_element(weight.type, weight.data.data(), 0));
  };
  for (const onnx::Attribute& each : node.attributes) {
    form += fmt::format(" {}={}{}{}", each.name, each.integers, each.numbers, each.words);
    if (each.weight) add_weight(*each.weight);
  }
  for (const auto& weight : file.graph.initializers) add_weight(*weight);
  for (const ModelPort& port : file.graph.inputs) {
    form += fmt::format(" {}{}", keirin::name_of(port.type), to_string(sample_for(port).spec.dims));
  }
  for (const std::string& name : node.inputs) form += name.empty() ? '-' : 'i';
  for (const std::string& name : node.outputs) form += name.empty() ? '-' : 'o';
  return form;
}

std::optional<Error> refusal_of(onnx::File file, const ModelOptions& options) try {
  std::vector<Array> samples;
  std::ranges::transform(file.graph.inputs, std::back_inserter(samples), sample_for);
  const auto work = onnx::compile_whole(onnx::link(std::move(file)), options);
  const auto* const stage = std::get_if<Stage>(&work);
  stage != nullptr ? stage->run(samples) : std::get<Model::Body>(work)(samples, {});
  return std::nullopt;
} catch (const Error& error) {
  // Any other error is the trial's end, or comes from the made-up inputs.
  return error.code() == ErrorCode::unsupported ? std::optional(error) : std::nullopt;
}

}  // namespace

Support::Support(const ModelOptions& options, bool takes_slow_nodes) : trial_options_(options) {
  trial_options_.plan.effort = Effort::heuristic;
  trial_options_.plan.filter.predicate = [=](const Candidate& candidate) {
    if (!takes_slow_nodes && std::ranges::count(candidate.notes(), Note::reference) > 0)
      return false;
    onnx::fail("an engine takes it");
  };
}

std::optional<std::string> Support::objection_to(const OrtGraph* graph, const OrtNode* node) try {
  require(graph, node);
  return std::nullopt;
} catch (const Error& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

void Support::require(const OrtGraph* graph, const OrtNode* node) {
  if (is_taken(node)) onnx::fail("it has a provider already");
  if (onnx::operator_named(kind_of(node)) == nullptr) onnx::refuse("the operator");
  if (const int opset = ask(api().Node_GetSinceVersion, node); opset > onnx::newest_opset) {
    onnx::refuse(fmt::format("its form of opset {}", opset));
  }
  const Values inputs = values_read_by(node);
  const Values outputs = values_written_by(node);
  onnx::File file = Reader().file_of(graph, std::span(&node, 1), inputs, outputs);
  onnx::survey(file);

  const auto inner_graphs = graphs_in(node);
  for (const auto& [name, inner] : inner_graphs) {
    for (const OrtNode* each : nodes_of(inner)) require(inner, each);
  }
  const auto is_tensor = [](const OrtValueInfo* value) { return port_of(value).has_value(); };
  if (!inner_graphs.empty() || !std::ranges::all_of(inputs, is_tensor) ||
      !std::ranges::all_of(outputs, is_tensor)) {
    return;
  }
  const auto [entry, is_new] = refusals_.try_emplace(form_of(file));
  if (is_new) entry->second = refusal_of(std::move(file), trial_options_);
  if (entry->second) entry->second->raise();
}

}  // namespace keirin::detail::onnxruntime
