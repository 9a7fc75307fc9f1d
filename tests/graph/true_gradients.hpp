// Gradients against central differences, in f64.
#pragma once

#include <utility>

#include "tests/support/trial.hpp"

namespace keirin::test {

using Tensors = std::vector<Tensor>;
using Model = std::function<Tensor(const Tensors&)>;

/// Compares the gradients of a randomly weighted sum of the model's result with its differences.
inline void expect_true_gradients(const std::vector<Dims>& shapes, const Model& model,
                                  double lowest = -2) {
  constexpr double step = 1e-6;
  std::vector<std::vector<double>> data(shapes.size());
  Trial trial;
  Tensors inputs;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    for (int at = 0; at < shapes[i].product(); ++at)
      data[i].push_back(uniform(lowest, 2, i + 1)(at));
    inputs.push_back(
        trial.input("", f64, shapes[i], [&data, i](std::int64_t at) { return data[i][at]; }));
  }
  const Tensor y = trial.output("y", model(inputs));
  const Values weights = uniform(-1, 1, 99);
  const Tensor dy = trial.input("dy", f64, y.dims(), weights);
  const Plan forward = trial.run_reference().plan;
  const auto loss_with = [&](double& element, double change) {
    const double before = std::exchange(element, element + change);
    const Outcome outcome = trial.run(forward);
    element = before;
    double loss = 0;
    for (std::size_t at = 0; at < outcome[y].size(); ++at) loss += outcome[y][at] * weights(at);
    return loss;
  };
  std::vector<std::vector<double>> differences(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    for (double& element : data[i]) {
      differences[i].push_back((loss_with(element, step) - loss_with(element, -step)) / (2 * step));
    }
  }
  Tensors gradients = trial.graph.gradients({{y, dy}}, inputs);
  for (Tensor& gradient : gradients) gradient = trial.output("", gradient);
  const Outcome outcome = trial.run_reference();
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    EXPECT_EQ(gradients[i].dims(), shapes[i]);
    EXPECT_THAT(outcome[gradients[i]],
                testing::Pointwise(testing::DoubleNear(1e-7), differences[i]))
        << "input " << i;
  }
}

}  // namespace keirin::test
