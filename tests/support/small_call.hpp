// Loading and calling a model that may be damaged, without letting it ask for much memory or time.
#pragma once

#include <keirin/onnx.hpp>

namespace keirin::test {

inline constexpr std::int64_t small_elements = 1 << 12;

inline bool is_small(const Dims& dims) {
  double elements = 1;
  for (const std::int64_t size : dims) elements *= std::max<double>(size, 1);
  return elements <= small_elements;
}

/// Its plans refuse any large operand.
inline Model parse_small(std::string_view bytes) {
  static const Runtime runtime({.threads = 1, .store = ""});
  ModelOptions options = {runtime};
  options.plan.filter.predicate = [](const Candidate& candidate) {
    return std::ranges::all_of(candidate.problem().operands,
                               [](const Operand& it) { return is_small(it.spec.dims); });
  };
  return onnx::parse(std::as_bytes(std::span(bytes)), options);
}

/// Each input counts from 1, and its open axes have this size. A large one is left out.
inline Arrays call_small(const Model& model, std::int64_t open_size) {
  Arrays inputs;
  for (const ModelPort& port : model.signature().inputs) {
    Dims dims;
    for (const Dimension& size : port.dims.value_or(std::vector<Dimension>())) {
      dims.push_back(size.index() == 0 ? std::get<std::int64_t>(size) : open_size);
    }
    if (!is_small(dims)) continue;
    const Array& array = inputs[port.name] = Array::allocate(port.type, dims);
    std::fill_n(array.data<char>(), array.spec.bytes(), 0);
    for (std::int64_t offset = 0; offset < dims.product(); ++offset) {
      write_element(port.type, array.data(), offset, static_cast<double>(offset + 1));
    }
  }
  return model.run(inputs);
}

}  // namespace keirin::test
