#include "src/model/known.hpp"

#include <bit>
#include <cstring>

#include "src/graph/builder.hpp"
#include "src/graph/queries.hpp"

namespace keirin::detail {
namespace {

bool is_small(const TensorData& tensor) {
  return hints_of(tensor.dims).product() <= Trace::max_known_elements;
}

bool is_wide_integer(Type type) { return is_integer(type) && bits_of(type) == 64; }

void put_element(Type type, void* data, std::int64_t position, std::int64_t element) {
  if (!is_wide_integer(type)) return write_element(type, data, position, number_of(type, element));
  std::memcpy(static_cast<std::int64_t*>(data) + position, &element, sizeof(element));
}

const Node* producer_through_views(const GraphData& graph, int tensor) {
  const int producer = graph.tensors[viewed_tensor(graph, tensor)].producer;
  return producer < 0 ? nullptr : &graph.nodes[producer];
}

bool is_dequantized(const GraphData& graph, int tensor) {
  const Node* const node = producer_through_views(graph, tensor);
  return node != nullptr && std::holds_alternative<Dequantize>(node->kind);
}

/// A plan sums dequantised products as integers, and a conversion that follows gets that sum whole.
/// Its value in f32 may be rounded, so the conversion must not be evaluated from that.
bool may_be_exact_sum(const GraphData& graph, int tensor) {
  const Node* const node = producer_through_views(graph, tensor);
  return node != nullptr && std::holds_alternative<Operation>(node->kind) &&
         std::ranges::any_of(node->inputs,
                             [&](Edge edge) { return is_dequantized(graph, edge.tensor); });
}

/// A plan with one output, as a function of the elements of all its inputs.
class PlannedFunction {
 public:
  explicit PlannedFunction(const Plan& plan) : plan_(plan), ports_(plan.inputs()) {
    ports_.push_back(plan.outputs().front());
  }

  std::vector<std::int64_t> operator()(std::span<const std::int64_t> arguments) const {
    std::vector<std::vector<std::int64_t>> buffers;  // Wide enough for any type.
    std::vector<Binding> bindings;
    for (const PlanPort& port : ports_) {
      auto& buffer = buffers.emplace_back(port.spec.elements());
      bindings.push_back({port.uid, buffer.data()});
      if (&port == &ports_.back()) break;
      for (std::int64_t position = 0; position < std::ssize(buffer); ++position) {
        put_element(port.spec.type, buffer.data(), position, arguments[position]);
      }
      arguments = arguments.subspan(buffer.size());
    }
    plan_.run(bindings);
    std::vector<std::int64_t> result(buffers.back().size());
    for (std::int64_t position = 0; position < std::ssize(result); ++position) {
      result[position] = element_at(ports_.back().spec, buffers.back().data(), position);
    }
    return result;
  }

 private:
  Plan plan_;
  std::vector<PlanPort> ports_;
};

}  // namespace

std::int64_t element_at(const TensorSpec& spec, const void* data, std::int64_t position) {
  const std::int64_t offset = spec.offset_of(position);
  if (is_wide_integer(spec.type)) {
    std::int64_t element = 0;
    std::memcpy(&element, static_cast<const std::byte*>(data) + offset * 8, sizeof(element));
    return element;
  }
  const double number = read_element(spec.type, data, offset);
  return is_integer(spec.type) ? static_cast<std::int64_t>(number)
                               : std::bit_cast<std::int64_t>(number);
}

double number_of(Type type, std::int64_t element) {
  if (type == u64) return static_cast<double>(static_cast<std::uint64_t>(element));
  return is_integer(type) ? static_cast<double>(element) : std::bit_cast<double>(element);
}

const Elements& KnownValues::of(int tensor) {
  evaluate(tensor, /*may_vary=*/true);
  return known_.at(tensor);
}

std::optional<std::int64_t> KnownValues::constant(int tensor) {
  const Shape& dims = graph_->tensors[tensor].dims;
  if (!is_fixed(dims) || dims.product() != 1 || depends_on_input(tensor) ||
      !evaluate(tensor, /*may_vary=*/false)) {
    return std::nullopt;
  }
  const Size element = known_.at(tensor).front();
  return element.is_fixed() ? std::optional(element.hint()) : std::nullopt;
}

void KnownValues::fold_scalars() {
  Builder builder("fold", graph_);
  std::vector<int> replacements(graph_->tensors.size(), -1);  // Of those that are needed.
  for (const TensorData& tensor : graph_->tensors) {
    if (tensor.kind == TensorKind::output) replacements[tensor.source] = tensor.source;
  }
  const auto replacement_for = [&](int tensor) {
    const TensorData& viewed = graph_->tensors[viewed_tensor(*graph_, tensor)];
    const bool is_plain = viewed.constant && viewed.dims.product() == 1;
    if (is_plain || may_be_exact_sum(*graph_, tensor)) return tensor;
    const std::optional<std::int64_t> element = constant(tensor);
    if (!element) return tensor;
    const TensorData& data = graph_->tensors[tensor];
    std::int64_t bits = 0;
    put_element(data.type, &bits, 0, *element);
    return builder.index_of(builder.add_tensor({.kind = TensorKind::constant,
                                                .type = data.type,
                                                .dims = data.dims,
                                                .layout = row_major,
                                                .constant = Constant::copy(&bits, sizeof(bits))}));
  };
  for (auto node = graph_->nodes.rbegin(); node != graph_->nodes.rend(); ++node) {
    const auto is_needed = [&](Edge edge) { return replacements[edge.tensor] == edge.tensor; };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (auto& [role, tensor] : node->inputs) {
      if (replacements[tensor] < 0) replacements[tensor] = replacement_for(tensor);
      tensor = replacements[tensor];
    }
  }
}

/// Depth first, but without recursion, since a chain can be as long as the graph. Unless the values
/// `may_vary`, it gives up where going on would fix a shape or add a function of sizes.
bool KnownValues::evaluate(int tensor, bool may_vary) {
  const auto is_fixed_shape = [&](int each) { return is_fixed(graph_->tensors[each].dims); };
  const auto has_fixed_result = [&](int node) {
    return is_fixed_shape(graph_->nodes[node].outputs[0].tensor);
  };
  for (std::vector<int> pending = {tensor}; !pending.empty();) {
    const int next = pending.back();
    const auto give_up = [&] {
      varying_.insert({tensor, next});
      return false;
    };
    if (known_.contains(next)) {
      pending.pop_back();
      continue;
    }
    if (!may_vary && varying_.contains(next)) return give_up();
    if (graph_->tensors[next].producer < 0) {
      known_[next] = read(next);
      continue;
    }
    const Region region = region_of(next);
    if (!may_vary && !std::ranges::all_of(region.nodes, has_fixed_result)) return give_up();
    std::ranges::copy_if(region.sources, std::back_inserter(pending),
                         [&](int source) { return !known_.contains(source); });
    if (pending.back() != next) continue;

    const Node& node = graph_->nodes[region.nodes.back()];
    std::vector<const Elements*> inputs;
    for (const Edge& edge : node.inputs) {
      if (known_.contains(edge.tensor)) inputs.push_back(&known_.at(edge.tensor));
    }
    std::optional<Elements> elements;
    if (inputs.size() == node.inputs.size()) elements = compute_on_sizes(*graph_, node, inputs);
    const auto has_fixed_values = [&](int source) {
      return std::ranges::all_of(known_.at(source), &Size::is_fixed);
    };
    if (!elements && !may_vary && !std::ranges::all_of(region.sources, has_fixed_values)) {
      return give_up();
    }
    known_[next] = elements ? *std::move(elements) : run(region, next);
  }
  return true;
}

KnownValues::Region KnownValues::region_of(int tensor) const {
  Region region{.nodes = {graph_->tensors[tensor].producer}};
  std::unordered_set<int> seen;
  for (std::size_t next = 0; next < region.nodes.size(); ++next) {
    for (const auto& [role, input] : graph_->nodes[region.nodes[next]].inputs) {
      const TensorData& data = graph_->tensors[input];
      if (!seen.insert(input).second || (data.constant && !is_small(data))) continue;
      const bool stays_fused = is_dequantized(*graph_, input) || may_be_exact_sum(*graph_, input);
      if ((is_small(data) && !stays_fused) || data.producer < 0) {
        region.sources.push_back(input);
      } else {
        region.nodes.push_back(data.producer);
      }
    }
  }
  std::ranges::sort(region.nodes);
  return region;
}

Elements KnownValues::read(int tensor) const {
  const TensorData& data = graph_->tensors[tensor];
  if (!is_small(data)) {
    fail("a size depends on the values of \"{}\" {}, which has more than {} elements",
         name_or_number(data.name, tensor), to_string(data.dims), Trace::max_known_elements);
  }
  if (data.kind == TensorKind::sizes) return data.sizes;
  const Dims dims = fix(data.dims);
  const TensorSpec spec{data.type, dims, data.layout.strides_for(dims)};
  Elements elements;
  for (std::int64_t position = 0; position < dims.product(); ++position) {
    elements.push_back(data.constant ? element_at(spec, data.constant->data(), position)
                                     : read_input_(tensor, position));
  }
  return elements;
}

Elements KnownValues::run(const Region& region, int tensor) const {
  Graph graph;
  Builder builder("evaluate", GraphData::shared(graph));
  std::unordered_map<int, OptionalTensor> copies;
  Elements arguments;
  for (const int source : region.sources) {
    copies[source] =
        graph.input("", graph_->tensors[source].type, fix(graph_->tensors[source].dims));
    std::ranges::copy(known_.at(source), std::back_inserter(arguments));
  }
  for (const int index : region.nodes) {
    Node node = graph_->nodes[index];
    if (auto* slice = std::get_if<Slice>(&node.kind)) slice->begin = slice->begin.fix();
    std::vector<Input> inputs;
    inputs.reserve(node.inputs.size());
    for (const auto& [role, input] : node.inputs) {
      if (!copies[input])
        copies[input] = builder.add_tensor(graph_->tensors[input]);  // A constant.
      inputs.push_back({role, copies[input]});
    }
    std::vector<Output> outputs;
    outputs.reserve(node.outputs.size());
    for (const auto& [role, output] : node.outputs) {
      outputs.push_back({role, graph_->tensors[output].type, fix(graph_->tensors[output].dims)});
    }
    const Tensor result = builder.add_node(node.kind, inputs, outputs);
    for (const auto& [role, output] : node.outputs) {
      if (!copies[output]) copies[output] = builder.output_beside(result, role);
    }
  }
  graph.output("", copies[tensor].value(), row_major);
  const PlannedFunction function(runtime_.plan(graph));
  if (!std::ranges::all_of(arguments, &Size::is_fixed)) {
    return graph_->symbols->add_function(function, arguments);
  }
  std::vector<std::int64_t> values(arguments.size());
  std::ranges::transform(arguments, values.begin(), &Size::hint);
  const std::vector<std::int64_t> results = function(values);
  return {results.begin(), results.end()};
}

bool KnownValues::depends_on_input(int tensor) {
  while (std::ssize(from_input_) <= tensor) {
    const TensorData& data = graph_->tensors[from_input_.size()];
    // Only a state's buffer is ever put in the place of an earlier tensor.
    const auto is_from_input = [&](Edge edge) {
      return edge.tensor >= std::ssize(from_input_) || from_input_[edge.tensor];
    };
    from_input_.push_back(
        data.producer < 0
            ? data.kind == TensorKind::input
            : std::ranges::any_of(graph_->nodes[data.producer].inputs, is_from_input));
  }
  return from_input_[tensor];
}

}  // namespace keirin::detail
