// The gathers, scatter and update_slice: values worked out by hand, refusals and gradients.
#include <cmath>

#include "tests/graph/true_gradients.hpp"

namespace keirin::test {
namespace {

using enum ScatterMode;

class Indexed : public WithTrial {
 protected:
  Tensor at(const Dims& dims, const Numbers& values) { return given(dims, values, s64); }
  Tensor shaped(const Dims& dims, Type type = f32) { return trial.graph.input("t", type, dims); }

  void expect(const Tensor& value, const Numbers& expected) {
    expect_values(trial, trial.output("", value), expected);
    EXPECT_FALSE(trial.plan().uses_reference());
  }

  void expect_gradients(ScatterMode mode, const Numbers& updates, const Numbers& dx,
                        const Numbers& dupdates) {
    const Tensors inputs = {given({3}, {2, 0, 5}), given({4}, updates)};
    const Tensor y = scatter(inputs[0], at({4}, {0, 1, 0, 0}), inputs[1], {.mode = mode});
    const Tensors gradients = trial.graph.gradients({{y, given({3}, {12, 10, 7})}}, inputs);
    expect(gradients[0], dx);
    expect(gradients[1], dupdates);
  }
};

TEST_F(Indexed, GathersPickElementsAndSlices) {
  const Tensor x = given({2, 3}, {1, 2, 3, 4, 5, 6});
  expect(gather_elements(x, at({2, 2}, {2, 0, -1, 1}), -1), {3, 1, 6, 5});
  expect(gather_elements(x, at({3, 2}, {1, 0, 0, 1, 1, 1}), 0), {4, 2, 1, 5, 4, 5});
  expect(gather_coordinates(x, at({2, 2}, {1, 0, 0, -1})), {4, 3});
  expect(gather_coordinates(x, at({1}, {1})), {4, 5, 6});
  expect(gather_coordinates(x, at({2, 1}, {2, 0}), 1), {3, 4});
}

TEST_F(Indexed, ScatterCombinesAnElementWithItsUpdatesInTheirOrder) {
  const auto by = [&](ScatterMode mode) {
    return scatter(given({3}, {2, 7, 5}), at({3}, {0, 2, -3}), given({3}, {6, NAN, 1}),
                   {.mode = mode});
  };
  expect(by(replace), {1, 7, NAN});
  expect(by(sum), {9, 7, NAN});
  expect(by(product), {12, 7, NAN});
  expect(by(min), {1, 7, NAN});
  expect(by(max), {6, 7, NAN});
  expect(by(mean), {3, 7, NAN});
}

TEST_F(Indexed, ScatterUndoesEachGather) {
  const Tensor x = given({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor updates = given({2, 1}, {8, 9});
  expect(scatter(x, at({1}, {1}), updates, {.axis = -1}), {1, 8, 3, 4, 9, 6});
  expect(scatter(x, at({2, 1}, {2, 0}), updates, {Indexing::elements, 1}), {1, 2, 8, 9, 5, 6});
  expect(scatter(x, at({2, 1, 2}, {1, 1, 0, 0}), updates, {Indexing::coordinates}),
         {9, 2, 3, 4, 8, 6});
  expect(scatter(x, at({}, {0}), given({}, {7}, s32)), {7, 7, 7, 4, 5, 6});
}

TEST_F(Indexed, ScatterWrapsIntegersAndRoundsTheirMeanDown) {
  const auto by = [&](ScatterMode mode, Type type, const Numbers& x, const Numbers& updates) {
    return scatter(given({2}, x, type), at({2}, {0, 1}), given({2}, updates, type), {.mode = mode});
  };
  expect(by(sum, s8, {100, -1}, {100, 3}), {-56, 2});
  expect(by(product, u8, {16, 3}, {17, 5}), {16, 15});
  expect(by(sum, s32, {0x1p31 - 1, 0x1p24}, {1, 1}), {-0x1p31, 0x1p24 + 1});
  expect(by(mean, s64, {-4, 4}, {1, 1}), {-2, 2});
  expect(by(sum, boolean, {1, 0}, {1, 0}), {1, 0});
}

TEST_F(Indexed, UpdateSliceStartsOnceOrForEachEntry) {
  const Tensor x = given({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor updates = given({2, 2}, {-1, -2, -3, -4});
  expect(update_slice(x, updates, at({}, {1}), -1), {1, -1, -2, 4, -3, -4});
  expect(update_slice(x, updates, at({2}, {1, 0}), 1), {1, -1, -2, -3, -4, 6});
  expect(update_slice(x, given({1, 3}, {7, 8, 9}, bf16), at({1}, {1}), 0), {1, 2, 3, 7, 8, 9});
}

TEST_F(Indexed, ShapesThatDoNotFitAreRefused) {
  const Tensor x = shaped({2, 3});
  const Tensor list = shaped({4}, s32);
  EXPECT_REFUSED("must have the rank of", gather_elements(x, list));
  EXPECT_REFUSED("are longer than \"t\" [2, 3] along axis 1",
                 gather_elements(x, shaped({1, 4}, s32)));
  EXPECT_REFUSED("are f32, not s32 or s64", gather_elements(x, x));
  EXPECT_REFUSED("must hold 1 to 2 coordinates", gather_coordinates(x, list));
  EXPECT_REFUSED("cannot have -1 batch axes", gather_coordinates(x, list, -1));
  EXPECT_REFUSED("cannot have 0 batch axes", gather_coordinates(x, shaped({}, s32)));
  EXPECT_REFUSED("differ in their 1 batch axes", gather_coordinates(x, shaped({3, 1}, s32), 1));
  EXPECT_REFUSED("axis 1 of \"t\" [2, 0] has nothing to index",
                 gather_coordinates(shaped({2, 0}), shaped({2}, s32)));
  EXPECT_REFUSED("scatter: updates \"t\" [2, 3] do not broadcast to [4, 3]", scatter(x, list, x));
  EXPECT_REFUSED("booleans have no mean",
                 scatter(shaped({2}, boolean), list, list, {.mode = mean}));
  EXPECT_REFUSED("are not a slice of", update_slice(x, shaped({2, 4}), shaped({}, s32), 1));
  EXPECT_REFUSED("start \"t\" [4] must be [2]", update_slice(x, x, list, 1));
  EXPECT_REFUSED("start \"t\" [2] must be [1]", update_slice(x, x, shaped({2}, s32), 0));
}

TEST_F(Indexed, TiesShareAGradientAndAReplacedUpdateGetsNone) {
  expect_gradients(replace, {3, 3, 3, 3}, {0, 0, 7}, {0, 10, 0, 12});
  expect_gradients(max, {2, 0, 1, 2}, {4, 5, 7}, {4, 5, 0, 4});
  expect_gradients(mean, {1, 1, 1, 1}, {3, 5, 7}, {3, 5, 3, 3});
}

TEST_F(Indexed, AProductHasItsGradientAtZeros) {
  expect_gradients(product, {3, 4, 0, 5}, {0, 40, 7}, {0, 0, 360, 0});
  expect_gradients(product, {0, 0, 0, 5}, {0, 0, 7}, {0, 0, 0, 0});
}

/// A model has no graph to add constants to, so this makes the indices of 0 times an element of x.
Tensor indices_beside(const Tensor& x, const Dims& dims, const Numbers& values) {
  const Tensor element = slice(reshape(x, {x.dims().product()}), 0, 0, 1);
  Tensors parts;
  for (int at = 0; at < dims.product(); ++at) parts.push_back(linear(element, 0, values[at]));
  return reshape(convert(concat(parts, 0), s64), dims);
}

struct Case {
  Indexing indexing;
  int axis;
  Dims indices;
  Dims gathered;
};

/// For an x of [2, 3, 2].
const std::array<Case, 5> cases = {{{Indexing::slices, 1, {2, 4}, {2, 2, 4, 2}},
                                    {Indexing::elements, 1, {2, 4, 1}, {2, 4, 1}},
                                    {Indexing::coordinates, 0, {4, 2}, {4, 2}},
                                    {Indexing::coordinates, 1, {2, 4, 1}, {2, 4, 2}},
                                    {Indexing::coordinates, 1, {2, 2, 2}, {2, 2}}}};

Tensor colliding(const Tensor& x, const Case& each) {
  return indices_beside(x, each.indices, {0, 1, -2, 1, 1, -1, 0, 0});
}

TEST(IndexingGradients, OfGathersAreTrue) {
  for (const Case& each : cases) {
    const auto function = each.indexing == Indexing::slices     ? gather
                          : each.indexing == Indexing::elements ? gather_elements
                                                                : gather_coordinates;
    expect_true_gradients({{2, 3, 2}}, [&](const Tensors& in) {
      return function(in[0], colliding(in[0], each), each.axis);
    });
  }
}

TEST(IndexingGradients, OfScattersAreTrue) {
  for (const Case& each : cases) {
    for (const ScatterMode mode : {replace, sum, product, min, max, mean}) {
      expect_true_gradients({{2, 3, 2}, each.gathered}, [&](const Tensors& in) {
        return scatter(in[0], colliding(in[0], each), in[1], {each.indexing, each.axis, mode});
      });
    }
  }
}

TEST(IndexingGradients, OfUpdateSliceAreTrue) {
  for (const std::int64_t starts : {1, 2}) {
    expect_true_gradients({{2, 5, 3}, {2, 2, 3}}, [&](const Tensors& in) {
      return update_slice(in[0], in[1], indices_beside(in[0], {starts}, {3, 1}), 1);
    });
  }
}

}  // namespace
}  // namespace keirin::test
