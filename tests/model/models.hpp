// Models of one function, and arrays of small whole numbers, on which arithmetic is exact.
#pragma once

#include <atomic>

#include "tests/support/engines.hpp"

namespace keirin::test {

inline Array array_of(Type type, const Dims& dims, const Values& values) {
  const Array array = Array::allocate(type, dims);
  for (std::int64_t position = 0; position < dims.product(); ++position) {
    write_element(type, array.data(), position, values(position));
  }
  return array;
}

inline Array whole_numbers(const Dims& dims, Type type = f32) {
  return array_of(type, dims, [](std::int64_t position) { return position * position % 7 - 3; });
}

inline std::vector<double> values_of(const Array& array) {
  std::vector<double> values;
  values.reserve(array.spec.elements());
  for (std::int64_t position = 0; position < array.spec.elements(); ++position) {
    values.push_back(read_element(array.spec.type, array.data(), array.spec.offset_of(position)));
  }
  return values;
}

/// A stage whose first input is open along all its axes, and which counts its traces.
class CountedStage {
 public:
  explicit CountedStage(const std::function<Tensor(Trace&, const Tensor&)>& function,
                        const Dims& open_axes = {0, 1, 2, 3},
                        const ModelOptions& options = {shared_runtime()})
      : stage_(
            {{"x", open_axes}}, {{"y", row_major}},
            [this, function](Trace& trace) {
              ++traces;
              return std::vector{function(trace, trace.inputs()[0])};
            },
            options) {}

  Array operator()(const std::vector<Array>& inputs) {
    return stage_.run(inputs, [this](const Plan& used, std::span<const Binding> bindings) {
      plan = used;
      used.run(bindings);
    })[0];
  }
  Array operator()(const Array& x) { return (*this)(std::vector{x}); }
  const Stage& stage() const { return stage_; }

  std::atomic<int> traces = 0;
  std::optional<Plan> plan;  ///< Of the last call.

 private:
  Stage stage_;
};

}  // namespace keirin::test
