// Many refusals depend on an attribute's value or an operand's type, and only the operator's own
// translation knows them. So each distinct node is traced once, as a model of its own on made-up
// inputs, until each of its steps has an engine. Packing would take as long as the first run does,
// so a node with weights is judged by its first step.
#include "frontends/onnxruntime/support.hpp"

#include <fmt/ranges.h>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/run/routine.hpp"
#include "frontends/onnxruntime/reader.hpp"

namespace keirin::detail::onnxruntime {
namespace {

/// A constant of more elements than this counts as weights, which an engine may pack. None packs
/// f64.
constexpr std::int64_t most_small_elements = 1024;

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

/// The key under which a trial's verdict is kept. A constant of several elements counts only by its
/// type and shape.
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
    form +=
        fmt::format(" {}{}{}", keirin::name_of(port.type), to_string(sample_for(port).spec.dims),
                    port.dims ? to_string(port.open_axes()) : "?");
  }
  for (const std::string& name : node.inputs) {
    const bool is_input = std::ranges::count(file.graph.inputs, name, &ModelPort::name) > 0;
    form += name.empty() ? '-' : is_input ? 'i' : 'c';
  }
  for (const std::string& name : node.outputs) form += name.empty() ? '-' : 'o';
  return form;
}

/// Whether made-up inputs have the real ones' sizes, and no size depends on their values.
bool is_true_to_life(const onnx::File& file) {
  const onnx::FileNode& node = file.graph.nodes.front();
  return std::ranges::all_of(file.graph.inputs, [&](const ModelPort& port) {
    const std::size_t position = std::ranges::find(node.inputs, port.name) - node.inputs.begin();
    return port.dims && port.open_axes().empty() &&
           !onnx::parameter_at(*onnx::operator_named(node.kind()), position).must_be_known;
  });
}

/// Some operands are read while tracing. A trial cannot tell their refusal from one that is due to
/// its made-up inputs.
void require_readable_operands(const OrtNode* node) {
  const Values operands = operands_of(node);
  const onnx::Operator& op = *onnx::operator_named(kind_of(node));
  for (std::size_t position = 0; position < operands.size(); ++position) {
    if (name_of(operands[position]).empty()) continue;
    if (op.kind == "Dropout" && position == 2 && !is_constant(operands[position])) {
      onnx::refuse("a training mode that is an input");
    }
    const std::optional port = port_of(operands[position]);
    if (port && onnx::parameter_at(op, position).must_be_known && port->open_axes().empty() &&
        sample_for(*port).spec.elements() > Trace::max_known_elements) {
      onnx::refuse("so long a list of sizes");
    }
  }
}

}  // namespace

Support::Support(const OrtSessionOptions* session, const Options& options)
    : takes_slow_nodes_(options.claims_all),
      trial_options_(options.model),
      session_copy_(ask(api().CloneSessionOptions, session), api().ReleaseSessionOptions) {
  // What a trial chooses is of no interest in the session's log.
  trial_options_.runtime.emplace(
      RuntimeOptions{.threads = 1, .log = [](LogLevel, std::string_view) {}, .store = ""});
  trial_options_.plan.effort = Effort::heuristic;
}

std::optional<Error> Support::refusal_of(onnx::File file) {
  // An error may come from the made-up inputs, and then the node is taken on trust. Most operators
  // on f64 would turn out slow, so those are not.
  const bool is_trusted =
      !is_true_to_life(file) &&
      (takes_slow_nodes_ || std::ranges::count(file.graph.inputs, f64, &ModelPort::type) == 0);
  const bool has_weights = std::ranges::any_of(file.graph.initializers, [](const auto& constant) {
    return constant->dims.product() > most_small_elements && constant->type != f64;
  });
  bool has_passed = false;
  const auto pass = [&has_passed](const auto&... /*plan*/) {
    has_passed = true;
    onnx::fail("the trial is over");
  };
  ModelOptions options = trial_options_;
  options.plan.filter.predicate = [&](const Candidate& candidate) {
    const bool is_fast = std::ranges::count(candidate.notes(), Note::reference) == 0;
    if (takes_slow_nodes_ || (is_fast && has_weights)) pass();
    return is_fast;
  };
  try {
    std::vector<Array> samples;
    std::ranges::transform(file.graph.inputs, std::back_inserter(samples), sample_for);
    const onnx::Work work = onnx::compile_whole(onnx::link(std::move(file)), options);
    const auto* const stage = std::get_if<Stage>(&work);
    stage != nullptr ? stage->run(samples, pass) : std::get<Model::Body>(work)(samples, pass);
  } catch (const Error& error) {
    if (!has_passed && (!is_trusted || error.code() == ErrorCode::unsupported)) return error;
  }
  return std::nullopt;
}

/// The graph still holds the file's value of a constant that `AddInitializer` has replaced. The
/// only sign is that the session's options take no second one of that name.
bool Support::is_replaced(const std::string& constant) {
  const auto [entry, is_new] = replaced_.try_emplace(constant);
  if (!is_new) return entry->second;
  OrtMemoryInfo* memory = nullptr;
  check(api().CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  const std::shared_ptr<OrtMemoryInfo> memory_owner(memory, api().ReleaseMemoryInfo);
  float element = 0;
  OrtValue* scalar = nullptr;
  check(api().CreateTensorWithDataAsOrtValue(memory, &element, sizeof(element), nullptr, 0,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &scalar));
  OrtStatus* const status = api().AddInitializer(session_copy_.get(), constant.c_str(), scalar);
  entry->second = status != nullptr;
  api().ReleaseStatus(status);
  api().ReleaseValue(scalar);  // Nothing ever reads the copy's initializers.
  return entry->second;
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
  for (const auto& weight : file.graph.initializers) {
    if (is_replaced(weight->name)) onnx::fail("the session's options replace one of its constants");
  }
  require_readable_operands(node);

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
  if (is_new) entry->second = refusal_of(std::move(file));
  if (entry->second) entry->second->raise();
}

}  // namespace keirin::detail::onnxruntime
