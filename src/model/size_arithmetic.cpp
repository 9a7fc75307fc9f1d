// Doing on symbolic sizes what a node does on integers.
#include <numeric>

#include "src/graph/queries.hpp"
#include "src/graph/strides.hpp"
#include "src/model/known.hpp"

namespace keirin::detail {
namespace {

Size truncated_quotient(Size a, Size b) { return (a < 0) == (b < 0) ? a / b : -(-a / b); }

std::optional<Size> apply(Function function, Size a, Size b, Size c) {
  using enum Function;
  if (function == add) return a + b;
  if (function == sub) return a - b;
  if (function == mul) return a * b;
  if (function == floor_div) return a / b;
  if (function == remainder) return a % b;
  if (function == trunc_div) return truncated_quotient(a, b);
  if (function == fmod) return a - truncated_quotient(a, b) * b;
  if (function == min) return std::min(a, b);
  if (function == max) return std::max(a, b);
  if (function == eq || function == ne) return (a == b) == (function == eq);
  if (function == lt || function == ge) return (a < b) == (function == lt);
  if (function == gt || function == le) return (a > b) == (function == gt);
  if (function == select) return a != 0 ? b : c;
  return std::nullopt;
}

std::optional<Function> function_of(ReduceMode mode) {
  if (mode == ReduceMode::sum) return Function::add;
  if (mode == ReduceMode::product) return Function::mul;
  if (mode == ReduceMode::min) return Function::min;
  return mode == ReduceMode::max ? std::optional(Function::max) : std::nullopt;
}

/// A size is signed, so it cannot stand for every u64.
bool holds_sizes(Type type) { return is_integer(type) && type != u64; }

bool fits(Size value, Type type) {
  return type == s64 || (value >= static_cast<std::int64_t>(lowest_of(type)) &&
                         value <= static_cast<std::int64_t>(highest_of(type)));
}

class Computation {
 public:
  Computation(const GraphData& graph, const Node& node, std::span<const Elements* const> inputs)
      : graph_(graph),
        node_(node),
        inputs_(inputs),
        type_(graph.tensors[node.outputs[0].tensor].type),
        dims_(fix(graph.tensors[node.outputs[0].tensor].dims)) {}

  std::optional<Elements> moved() const {
    const auto has_other_type = [&](Edge edge) {
      return edge.role == Role::x && graph_.tensors[edge.tensor].type != type_;
    };
    if (std::ranges::any_of(node_.inputs, has_other_type)) return std::nullopt;
    if (is_view(node_.kind)) return viewed();
    if (const auto* concat = as<Concat>()) return joined(concat->axis);
    if (const auto* gather = as<Gather>()) return gathered(gather->axis);
    return std::nullopt;
  }

  std::optional<Elements> computed() const {
    const auto is_whole = [&](Edge edge) { return holds_sizes(graph_.tensors[edge.tensor].type); };
    if (!holds_sizes(type_) || !std::ranges::all_of(node_.inputs, is_whole)) return std::nullopt;
    Elements result;
    for (std::int64_t position = 0; position < dims_.product(); ++position) {
      const std::optional<Size> element = computed_at(position);
      if (!element || !fits(*element, type_)) return std::nullopt;
      result.push_back(*element);
    }
    return result;
  }

 private:
  template <class Attributes>
  const Attributes* as() const {
    return std::get_if<Attributes>(std::get_if<Operation>(&node_.kind));
  }

  Dims dims_of(std::size_t input) const {
    return fix(graph_.tensors[node_.inputs[input].tensor].dims);
  }

  Elements viewed() const {
    std::vector<std::int64_t> positions(dims_.product());
    std::iota(positions.begin(), positions.end(), 0);
    trace_back(graph_, node_, positions);
    Elements result;
    for (const std::int64_t position : positions) result.push_back((*inputs_[0])[position]);
    return result;
  }

  Elements joined(int axis) const {
    Elements result;
    for (std::int64_t row = 0; std::ssize(result) < dims_.product(); ++row) {
      for (std::size_t part = 0; part < inputs_.size(); ++part) {
        const std::int64_t length = dims_of(part).from(axis).product();
        std::copy_n(inputs_[part]->begin() + row * length, length, std::back_inserter(result));
      }
    }
    return result;
  }

  std::optional<Elements> gathered(int axis) const {
    const std::int64_t length = dims_of(0)[axis];
    const std::int64_t slice = dims_.from(axis + 1).product();
    Elements result;
    for (std::int64_t row = 0; std::ssize(result) < dims_.product(); ++row) {
      for (const Size entry : *inputs_[1]) {
        const std::int64_t index = entry.fix();
        if (index < -length || index >= length) return std::nullopt;
        const std::int64_t first = (row * length + (index + length) % length) * slice;
        std::copy_n(inputs_[0]->begin() + first, slice, std::back_inserter(result));
      }
    }
    return result;
  }

  Size argument(std::size_t input, std::int64_t position) const {
    if (input >= inputs_.size()) return 0;
    const Dims dims = dims_of(input);
    const TensorSpec spec{.dims = dims, .strides = row_major.strides_for(dims)};
    return (*inputs_[input])[broadcast_to(spec, dims_).offset_of(position)];
  }

  std::optional<Size> computed_at(std::int64_t position) const {
    if (const auto* formula = std::get_if<Formula>(&node_.kind)) {
      return apply(formula->function, argument(0, position), argument(1, position),
                   argument(2, position));
    }
    if (std::holds_alternative<Convert>(node_.kind)) {
      return type_ == boolean ? argument(0, position) != 0 : argument(0, position);
    }
    if (as<Arange>()) return inputs_[0]->front() + position * inputs_[1]->front();
    const auto* reduce = as<Reduce>();
    const std::optional<Function> function = reduce ? function_of(reduce->mode) : std::nullopt;
    if (!function || dims_.product() != 1 || inputs_[0]->empty()) return std::nullopt;
    return std::accumulate(inputs_[0]->begin() + 1, inputs_[0]->end(), inputs_[0]->front(),
                           [&](Size a, Size b) { return apply(*function, a, b, 0).value(); });
  }

  const GraphData& graph_;
  const Node& node_;
  std::span<const Elements* const> inputs_;
  Type type_;
  Dims dims_;
};

}  // namespace

std::optional<Elements> compute_on_sizes(const GraphData& graph, const Node& node,
                                         std::span<const Elements* const> inputs) try {
  if (node.outputs.size() > 1) return std::nullopt;
  const Computation computation(graph, node, inputs);
  const std::optional<Elements> moved = computation.moved();
  return moved ? moved : computation.computed();
} catch (const Error&) {
  return std::nullopt;  // It overflows or divides by 0, and the kernels say what that gives.
}

}  // namespace keirin::detail
