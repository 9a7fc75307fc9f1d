// Random graphs of views, pointwise chains and products, against the same arithmetic done here
// one operation at a time. The values are small integers, so the two agree exactly.
#include <numeric>
#include <random>

#include "tests/support/dice.hpp"
#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

struct Known {
  Tensor tensor;
  std::vector<double> values;

  std::int64_t rows() const { return tensor.dims()[0]; }
  std::int64_t columns() const { return tensor.dims()[1]; }
  /// An axis of one element is broadcast.
  double at(std::int64_t row, std::int64_t column) const {
    return values[row % rows() * columns() + column % columns()];
  }
};

Known tabulate(const Tensor& tensor, const std::function<double(int, int)>& value_at) {
  Known known{tensor, {}};
  for (int row = 0; row < known.rows(); ++row) {
    for (int column = 0; column < known.columns(); ++column) {
      known.values.push_back(value_at(row, column));
    }
  }
  return known;
}

class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    made_.push_back(leaf(4, 6));
    for (int count = 2 + below(14); count > 0; --count) made_.push_back(operation());
    add_output(made_.back());
    for (int count = below(3); count > 0; --count) add_output(made_[below(made_.size())]);
  }

  Trial trial;
  std::map<Uid, std::vector<double>> expected;

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  Layout layout(const Dims& dims) {
    const Layout layouts[] = {row_major, ordered({1, 0}), strided({2 * dims[1] + 1, 2})};
    return layouts[below(3)];
  }

  Known stored(Type type, std::int64_t rows, std::int64_t columns) {
    std::vector<double> values(rows * columns);
    for (double& value : values) value = below(7) - 3;
    const Dims dims = {rows, columns};
    const std::string name = "leaf" + std::to_string(++leaves_);
    if (below(3) == 0)
      return {trial.constant(name, type, dims, listed(values), layout(dims)), values};
    const Tensor input =
        trial.input(name, type, dims, listed(values), below(5) == 0 ? any_layout : layout(dims));
    if (type == f32) unaliased_.push_back(input);
    return {input, values};
  }

  Known leaf(std::int64_t rows, std::int64_t columns) {
    if (below(3) != 0) return stored(f32, rows, columns);
    const std::int64_t group = rows % 2 == 0 && below(2) == 0 ? 2 : rows;
    const Known x = stored(s8, rows, columns);
    const Known scale = stored(f32, rows / group, below(2) == 0 ? 1 : columns);
    const Known zero = stored(s8, 1, 1);
    return tabulate(dequantize(x.tensor, {scale.tensor, zero.tensor}), [&](int row, int column) {
      return (x.at(row, column) - zero.values[0]) * scale.at(row / group, column);
    });
  }

  Known partner(std::int64_t rows, std::int64_t columns) {
    const Known& known = made_[below(made_.size())];
    return known.tensor.dims() == Dims{rows, columns} ? known : leaf(rows, columns);
  }

  /// Clipping keeps every value small.
  static Known clipped(const Known& a) {
    return tabulate(pointwise({Function::clip, -20, 20}, {a.tensor}), [&](int row, int column) {
      return std::clamp(a.at(row, column), -20.0, 20.0);
    });
  }

  static Known product(const Known& a, const Known& b) {
    return clipped(tabulate(matmul(a.tensor, b.tensor), [&](int row, int column) {
      double sum = 0;
      for (int k = 0; k < a.columns(); ++k) sum += a.at(row, k) * b.at(k, column);
      return sum;
    }));
  }

  Known operation() {
    const Known a = below(3) == 0 ? made_[below(made_.size())] : made_.back();
    const Tensor& x = a.tensor;
    switch (below(8)) {
      case 0:
        return tabulate(transpose(x, {1, 0}),
                        [&](int row, int column) { return a.at(column, row); });
      case 1: {
        const std::int64_t rows = std::gcd(x.dims().product(), std::int64_t{1} + below(6));
        return {reshape(x, {rows, x.dims().product() / rows}), a.values};
      }
      case 2: {
        const int begin = below(std::min<std::int64_t>(a.columns(), 2));
        const int step = 1 + below(2);
        return tabulate(slice(x, 1, begin, a.columns(), step),
                        [&](int row, int column) { return a.at(row, begin + column * step); });
      }
      case 3:
        return tabulate(broadcast(x, {a.rows() == 1 ? 3 : a.rows(), a.columns()}),
                        [&](int row, int column) { return a.at(row, column); });
      case 4:
        return product(a, partner(a.columns(), below(2) == 0 ? 4 : 6));
      case 5:
        return tabulate(relu(x),
                        [&](int row, int column) { return std::max(a.at(row, column), 0.0); });
      default: {
        const Known b = partner(below(4) == 0 ? 1 : a.rows(), a.columns());
        return tabulate(b.tensor - x,
                        [&](int row, int column) { return b.at(row, column) - a.at(row, column); });
      }
    }
  }

  void add_output(const Known& known) {
    const Dims dims = known.tensor.dims();
    const std::string name = "output" + std::to_string(expected.size());
    const auto alias = std::ranges::find(unaliased_, dims, &Tensor::dims);
    if (alias == unaliased_.end() || below(3) == 0) {
      expected[trial.output(name, known.tensor, below(4) == 0 ? any_layout : layout(dims))] =
          known.values;
    } else {
      expected[trial.output(name, known.tensor, any_layout, {.alias = *alias})] = known.values;
      unaliased_.erase(alias);
    }
  }

  std::mt19937 random_;
  std::vector<Known> made_;
  std::vector<Tensor> unaliased_;
  int leaves_ = 0;
};

TEST(RandomGraphs, GiveTheSameValuesFusedOrSplitAndWithOrWithoutCopies) {
  const Runtime runtime =
      runtime_with({stand_in("test.plain", {OpKind::matmul},
                             {needs::types({f32}), needs::unquantized(), needs::no_epilogue(),
                              needs::layout(Role::x, row_major), needs::layout(Role::w, row_major),
                              needs::layout(Role::result, row_major)}),
                    stand_in("test.apart", {OpKind::pointwise}, {}, 999)});
  const Filter filters[] = {{.keep = {"reference"}}, {.keep = {"test."}}, {.skip = {"test."}}};
  for (const unsigned seed : seeds(600)) {
    const RandomGraph graph(seed);
    for (const Filter& filter : filters) {
      const Outcome outcome = graph.trial.run(runtime.plan(graph.trial.graph, {filter}));
      ASSERT_EQ(outcome.outputs, graph.expected) << "seed " << seed << '\n'
                                                 << runtime.explain(graph.trial.graph, {filter});
      ASSERT_EQ(outcome.faults, "") << "seed " << seed;
      for (const PlanStep& step : outcome.plan.steps()) {
        ASSERT_EQ(Problem::parse(step.problem.text()), step.problem) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace keirin::test
