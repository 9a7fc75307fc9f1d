// A small layer that uses the cache, constants and threads, and whose result is worked out here.
#pragma once

#include "tests/support/engines.hpp"

namespace keirin::test {

/// relu(x * 2w) for several numbers of rows. The doubling is folded, and the product packs it.
class Layer {
 public:
  static constexpr int shapes = 6;
  /// The largest are worth several threads.
  static int rows_of(int shape) { return 1 + 16 * shape * shape; }

  Layer() {
    for (std::size_t position = 0; position < right_.size(); ++position) {
      for (int term = 0; term < depth; ++term) {
        right_[position] +=
            x_[position / columns * depth + term] * 2 * w_[term * columns + position % columns];
      }
      right_[position] = std::max(right_[position], 0.0F);
    }
  }

  Graph graph(int shape) const {
    Graph graph;
    const Tensor x = graph.input("x", f32, {rows_of(shape), depth}, row_major, {.uid = x_uid});
    const Tensor w = graph.constant("w", f32, {depth, columns}, weights_);
    graph.output("y", relu(matmul(x, linear(w, 2))), row_major, {.uid = y_uid});
    return graph;
  }

  bool is_right(const Plan& plan) const {
    std::vector<float> y(plan.spec(y_uid).elements());
    plan.run({{x_uid, x_.data()}, {y_uid, y.data()}});
    return std::equal(y.begin(), y.end(), right_.begin());
  }

 private:
  static constexpr int depth = 48;
  static constexpr int columns = 40;

  /// Small integers, whose sums are exact in any order.
  static std::vector<float> integers(int count, int seed) {
    std::vector<float> values(count);
    for (int index = 0; index < count; ++index) values[index] = (index * seed + index / 7) % 9 - 4;
    return values;
  }

  std::vector<float> x_ = integers(rows_of(shapes - 1) * depth, 5);
  std::vector<float> w_ = integers(depth * columns, 11);
  Constant weights_ = Constant::copy(w_.data(), w_.size() * sizeof(float));
  std::vector<float> right_ = std::vector<float>(rows_of(shapes - 1) * columns);
};

}  // namespace keirin::test
