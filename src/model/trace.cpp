#include "src/model/trace.hpp"

#include "src/graph/builder.hpp"
#include "src/graph/strides.hpp"

namespace keirin {
namespace detail {
namespace {

Layout layout_of(const TensorSpec& spec) {
  if (spec.has_layout(row_major)) return row_major;
  const Layout dense = layout_like(spec);
  return spec.has_layout(dense) ? dense : strided(spec.strides);
}

const Elements& elements_of(TraceData& trace, std::string_view function, const Tensor& tensor) {
  const Builder builder(function, GraphData::shared(trace.graph));
  if (hints_of(tensor.shape()).product() > Trace::max_known_elements) {
    builder.fail("{} has more than {} elements", builder.describe(tensor),
                 Trace::max_known_elements);
  }
  return trace.known.of(builder.index_of(tensor));
}

}  // namespace

std::optional<std::int64_t> Source::in(std::span<const Array> inputs) const {
  const Array& array = inputs[input];
  if (!is_element) return array.spec.dims[position];
  if (position >= array.spec.elements()) return std::nullopt;
  return element_at(array.spec, array.data(), position);
}

std::optional<std::vector<std::int64_t>> Assumptions::variables_in(
    std::span<const Array> arrays) const {
  const auto suits = [](const Input& input, const Array& array) {
    return array.spec.type == input.type && array.spec.rank() == input.rank &&
           array.spec.has_layout(input.layout);
  };
  if (!std::ranges::equal(inputs, arrays, suits)) return std::nullopt;
  std::vector<std::int64_t> values;
  values.reserve(variables.size());
  for (const Source& source : variables) values.push_back(source.in(arrays).value_or(0));
  for (const auto& [source, hint, variable] : numbers) {
    if (source.in(arrays) != (variable < 0 ? hint : values[variable])) return std::nullopt;
  }
  return values;
}

const History::Record& History::add(const Source& source, std::int64_t value) {
  Record& record = records_.try_emplace(source, Record{value}).first->second;
  record.has_changed |= value != record.first;
  constexpr std::uint64_t odd_multiplier = 0x9e3779b97f4a7c15;
  record.digest = (record.digest + static_cast<std::uint64_t>(value)) * odd_multiplier;
  return record;
}

TraceData::TraceData(std::span<const Array> arrays, std::span<const StageInput> declared,
                     History& history, const Runtime& runtime)
    : known(GraphData::shared(graph), runtime,
            [this](int tensor, std::int64_t position) {
              if (tensor >= std::ssize(inputs)) fail("a tracer must not declare inputs");
              return size_for({tensor, true, position}, false);
            }),
      arrays_(arrays),
      history_(history) {
  GraphData::shared(graph)->symbols = assumptions.symbols;
  for (int input = 0; input < std::ssize(arrays); ++input) {
    const TensorSpec& spec = arrays[input].spec;
    const StageInput port = input < std::ssize(declared) ? declared[input] : StageInput{};
    Shape shape;
    for (int axis = 0; axis < spec.rank(); ++axis) {
      shape.push_back(size_for({input, false, axis}, port.open_axes.contains(axis)));
    }
    const Layout layout = layout_of(spec);
    inputs.push_back(graph.input(port.name, spec.type, shape, layout, {.uid = input}));
    assumptions.inputs.push_back({spec.type, spec.rank(), layout});
  }
}

Size TraceData::size_for(const Source& source, bool is_open) {
  const std::int64_t value = source.in(arrays_).value();
  const History::Record& record = history_.add(source, value);
  // Nearly every pass treats a dimension of 0 or 1 apart, so the graph would serve no other anyway.
  if ((!is_open && !record.has_changed) || (!source.is_element && value <= 1)) {
    assumptions.numbers.push_back({source, value, -1});
    return value;
  }
  const auto [entry, is_new] = variables_.try_emplace({record.digest, value});
  auto& [size, position] = entry->second;
  if (is_new) {
    size = assumptions.symbols->add_variable(value);
    position = static_cast<int>(assumptions.variables.size());
    assumptions.variables.push_back(source);
  }
  assumptions.numbers.push_back({source, value, position});
  return size;
}

}  // namespace detail

using detail::Builder;
using detail::GraphData;

Graph& Trace::graph() const { return data_->graph; }
std::span<const Tensor> Trace::inputs() const { return data_->inputs; }

Tensor Trace::tensor_of(std::span<const Size> sizes) const {
  return Builder("tensor_of", GraphData::shared(graph())).add_sizes(sizes, {std::ssize(sizes)});
}

std::vector<Size> Trace::sizes_in(const Tensor& tensor) const {
  if (!is_integer(tensor.type())) {
    fail("sizes_in: \"{}\" is {}, not integers", tensor.name(), name_of(tensor.type()));
  }
  return detail::elements_of(*data_, "sizes_in", tensor);
}

std::vector<double> Trace::numbers_in(const Tensor& tensor) const {
  std::vector<double> numbers;
  for (const Size element : detail::elements_of(*data_, "numbers_in", tensor)) {
    numbers.push_back(detail::number_of(tensor.type(), element.fix()));
  }
  return numbers;
}

std::optional<double> Trace::constant_in(const Tensor& tensor) const {
  const int index = Builder("constant_in", GraphData::shared(graph())).index_of(tensor);
  const std::optional<std::int64_t> element = data_->known.constant(index);
  return element ? std::optional(detail::number_of(tensor.type(), *element)) : std::nullopt;
}

}  // namespace keirin
