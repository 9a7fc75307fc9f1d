// Top-k, argmax, nonzero and non-maximum suppression: values worked out by hand, which every
// candidate must give, and their errors and gradients.
#include "tests/graph/true_gradients.hpp"

namespace keirin::test {
namespace {

class Selection : public WithTrial {
 protected:
  /// Runs every candidate on the graph so far, and then begins a new graph.
  void expect(const std::vector<std::pair<Tensor, std::vector<double>>>& checks) {
    std::vector<Tensor> outputs;
    outputs.reserve(checks.size());
    for (const auto& check : checks) outputs.push_back(trial.output("", check.first));
    for (std::size_t index = 0; index < checks.size(); ++index) {
      expect_values(trial, outputs[index], checks[index].second);
    }
    trial = {};
  }
};

TEST_F(Selection, NanIsLargestAndEqualElementsKeepTheirOrder) {
  const std::vector<double> line = {0.0, -inf, -nan, 2, -0.0, inf, 2, nan};
  for (const Type type : {f32, f64, bf16, f16}) {
    const Sorted best = top_k(given({8}, line, type), 6);
    expect({{best.values, {nan, nan, inf, 2, 2, 0}}, {best.indices, {2, 7, 5, 3, 6, 0}}});
    expect({{sort(given({8}, line, type)).indices, {1, 0, 4, 3, 6, 5, 2, 7}}});
  }
}

TEST_F(Selection, TopKRunsAlongAnyAxis) {
  const Sorted least = top_k(given({3, 2}, {5, 1, 3, 6, 4, 2}, s8), 2, 0, false);
  expect({{least.values, {3, 1, 4, 2}}, {least.indices, {1, 0, 2, 2}}});
}

TEST_F(Selection, NanWinsAnArgmaxAndAnArgmin) {
  const auto x = [&] {
    return given({3, 4}, {1, 3, 1, 3, 0.0, -0.0, 0.0, -0.0, -inf, nan, nan, inf});
  };
  expect({{argmax(x()), {1, 0, 1}}});
  expect({{argmax(x(), -1, true), {3, 3, 2}}});
  expect({{argmin(x()), {0, 0, 1}}});
  expect({{argmin(x(), -1, true), {2, 3, 2}}});
  expect({{argmax(x(), 0), {0, 2, 2, 2}}});
}

TEST_F(Selection, NonzeroCountsThoseThatHaveNoRoom) {
  const auto x = [&] { return given({2, 3}, {0, nan, -0.0, 1e-45, 0, -2}); };
  const Found roomy = nonzero(x(), 4);
  expect({{roomy.rows, {0, 1, 1, 0, 1, 2, -1, -1}}, {roomy.count, {3}}});
  const Found tight = nonzero(x(), 1);
  expect({{tight.rows, {0, 1}}, {tight.count, {3}}});
  expect({{nonzero(x(), 0).count, {3}}});
  expect({{nonzero(given({}, {7})).count, {1}}});
  const Found none = nonzero(given({0}, {}), 2);
  expect({{none.rows, {-1, -1}}, {none.count, {0}}});
}

TEST_F(Selection, OnlyABoxThatIsKeptSuppressesOthers) {
  // Each of the first three shares a third of their union with the next. The fourth is apart.
  const std::vector<double> corners = {0, 0, 2, 2, 2, 3, 0, 1, 0, 2, 2, 4, 5, 5, 6, 6};
  const std::vector<double> centres = {1, 1, 2, 2, 1, 2, 2, 2, 1, 3, 2, 2, 5.5, 5.5, 1, 1};
  const auto kept = [&](const NonMaxSuppression& options) {
    const Tensor boxes = given({1, 4, 4}, options.centred ? centres : corners);
    return non_max_suppression(boxes, given({1, 2, 4}, {4, 3, 2, 1, 1, 2, 2, nan}), options);
  };
  for (const bool centred : {false, true}) {
    const Found found = kept({.most_per_class = 3, .iou_threshold = 0.3, .centred = centred});
    expect({{found.rows, {0, 0, 0, 0, 0, 2, 0, 0, 3, 0, 1, 1, -1, -1, -1, -1, -1, -1}},
            {found.count, {4}}});
  }
  // Neither threshold is exceeded by a value that equals it.
  const Found found = kept({.most_per_class = 3, .iou_threshold = 1.0 / 3, .score_threshold = 2});
  expect({{slice(found.rows, 1, 2, 3), {0, 1, -1, -1, -1, -1}}, {found.count, {2}}});
  expect({{kept({.most_per_class = 0}).count, {0}}});
}

TEST_F(Selection, MistakesAreRefused) {
  const Tensor x = trial.graph.input("x", f32, {2, 0, 5});
  EXPECT_REFUSED("top_k: axis 2 of \"x\" [2, 0, 5] has no top 6", top_k(x, 6));
  EXPECT_REFUSED("has no top -1", top_k(x, -1));
  EXPECT_REFUSED("sort: \"x\" [2, 0, 5] has no axis 3", sort(x, 3));
  EXPECT_REFUSED("argmin: axis 1 of \"x\" [2, 0, 5] is empty", argmin(x, 1));
  EXPECT_REFUSED("nonzero: the capacity -1 is negative", nonzero(x, -1));
  EXPECT_REFUSED("more than 2^56 elements", nonzero(x, std::int64_t{1} << 62));
  const Tensor boxes = trial.graph.input("b", f32, {2, 5, 4});
  EXPECT_REFUSED("boxes \"x\" [2, 0, 5] must be [2, 5, 4]", non_max_suppression(x, x, {}));
  EXPECT_REFUSED("must be [batch, classes, boxes]",
                 non_max_suppression(boxes, reshape(x, {0}), {}));
  EXPECT_REFUSED("must be floats", non_max_suppression(convert(boxes, s32), x, {}));
  EXPECT_REFUSED("most_per_class -1 is negative", non_max_suppression(boxes, x, {-1}));
  EXPECT_REFUSED("iou_threshold 1.5 is not from 0 to 1", non_max_suppression(boxes, x, {1, 1.5}));
  EXPECT_REFUSED("score_threshold is NaN", non_max_suppression(boxes, x, {1, 0.5, nan}));
}

TEST_F(Selection, TheMemoryOfASortDoesNotGrowWithTheThreads) {
  const Tensor x = trial.graph.input("x", f32, {500'000});
  trial.graph.output("y", sort(x).values);
  EXPECT_LT(trial.plan(64).workspace_bytes(), 17U * 500'000);
}

TEST(SelectionGradients, GoToTheElementsThatWereChosen) {
  expect_true_gradients({{3, 7}}, [](const Tensors& x) { return top_k(x[0], 3).values; });
  expect_true_gradients({{5, 2, 3}}, [](const Tensors& x) { return sort(x[0], 0).values; });
}

TEST(SelectionGradients, DoNotFlowThroughPositions) {
  expect_true_gradients({{3, 4}}, [](const Tensors& x) {
    const Tensor positions = argmax(x[0]) + top_k(x[0], 4).indices + nonzero(x[0]).count;
    return x[0] * convert(positions, f64);
  });
}

}  // namespace
}  // namespace keirin::test
