// Concats whose parts are computed in place.
#include <cmath>
#include <random>

#include "tests/support/dice.hpp"
#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

class Concats : public WithTrial {
 protected:
  /// Of whole numbers, so that what the tests compute from it is exact.
  Tensor image(const Dims& dims, const Layout& layout = channels_last) {
    return trial.input("", f32, dims, whole_numbers(-9, 9, ++seed_), layout);
  }

  /// A step of its own, which keeps the dimensions.
  static Tensor layer(const Tensor& x) {
    return pool(x, {.window = {2, 2}, .stride = {1, 1}, .padding = {1, 0}, .padding_end = {0, 1}});
  }

  /// Checks the results, and gives the number of parts that each concat step still copies.
  std::vector<int> copied_parts(const Runtime& runtime = shared_runtime(2)) const {
    const Plan plan = runtime.plan(trial.graph);
    EXPECT_EQ(faults_of(trial.run(plan), trial.expectations(plan)), "") << plan;
    std::vector<int> counts;
    for (const PlanStep& step : plan.steps()) {
      if (step.problem.kind() != OpKind::concat) continue;
      counts.push_back(std::ranges::count(step.problem.operands, Role::x, &Operand::role));
    }
    return counts;
  }

 private:
  int seed_ = 0;
};

TEST_F(Concats, ASkipConnectionIsWrittenAndReadWhereTheDecoderWantsIt) {
  const Tensor skip = layer(image({2, 16, 4, 4}));
  const Tensor up = resample(pool(skip, {.window = {2, 2}}), {4, 4}, ResampleMode::nearest);
  trial.output("y", layer(concat({skip, up}, 1)));
  EXPECT_THAT(copied_parts(), ElementsAre());
  EXPECT_EQ(trial.plan().steps().size(), 4U);
}

TEST_F(Concats, NestedOnesAndOnesOfAGrowingListCopyNothing) {
  for (const bool nested : {true, false}) {
    std::vector<Tensor> features = {layer(image({1, 16, 3, 3}))};
    Tensor all = features[0];
    for (int depth = 0; depth < 3; ++depth) {
      features.push_back(layer(all));
      all = concat(nested ? std::vector{all, features.back()} : features, 1);
    }
    trial.output("y", all);
    EXPECT_THAT(copied_parts(), ElementsAre());
  }
}

TEST_F(Concats, OnlyWhatCannotBeInPlaceIsCopied) {
  const Tensor x = image({1, 16, 3, 3});
  const Tensor twice = layer(x);
  const Tensor transposed = layer(image(x.dims(), row_major));
  const Tensor narrow = layer(image({1, 3, 3, 3}));
  trial.output("y", concat({x, twice, twice, transposed, narrow}, 1), channels_last);
  EXPECT_THAT(copied_parts(), ElementsAre(1, 3));
}

TEST_F(Concats, OneOfInputsAloneStaysOneProblem) {
  trial.output("y", concat({image({1, 16, 3, 3}), image({1, 0, 3, 3}), image({1, 32, 3, 3})}, 1));
  EXPECT_THAT(copied_parts(), ElementsAre(3));
}

TEST_F(Concats, APartStaysWhereItIsForAnEngineThatNeedsItDense) {
  const Tensor x = image({1, 16, 3, 3});
  trial.output("y", concat({layer(x), relu(x)}, 1));
  const Need dense = needs::layout(Role::result, channels_last);
  EXPECT_THAT(copied_parts(runtime_with({stand_in("test.dense", {OpKind::pool}, {dense})})),
              ElementsAre(1));
}

TEST_F(Concats, AnOutputThatAliasesAnInputIsNotWrittenEarly) {
  const Tensor x = image({1, 32, 3, 3});
  const Tensor first = layer(slice(x, 1, 16, 32));
  trial.output("y", concat({first, layer(slice(x, 1, 0, 16))}, 1), {}, {.alias = x});
  EXPECT_THAT(copied_parts(), ElementsAre(2));
}

TEST_F(Concats, GiveTheRightValuesAmongRandomViews) {
  int graphs_with_parts_in_place = 0;
  for (const std::uint64_t graph : seeds(200)) {
    SCOPED_TRACE("seed " + std::to_string(graph));
    std::mt19937 random(graph);
    trial = {};
    std::size_t joined_parts = 0;
    std::vector<Tensor> values = {
        layer(image({2, 16, 2, 2}, graph % 2 ? channels_last : row_major))};
    for (int step = 0; step < 10; ++step) {
      const Tensor x = values[random() % values.size()];
      const int axis = static_cast<int>(random() % 4);
      Dims dims = x.dims();
      std::vector<Tensor> parts = {x};
      for (const Tensor& other : values) {
        dims[axis] = other.dims()[axis];
        if (other.dims() == dims && parts.size() < 3 && random() % 2 == 0) parts.push_back(other);
      }
      dims = x.dims();
      const std::int64_t begin = static_cast<std::int64_t>(random()) % dims[axis];
      const std::array choices = {layer(x),
                                  linear(x, -1, step),
                                  concat(parts, axis),
                                  concat({layer(x), x}, axis),
                                  slice(x, axis, begin, dims[axis], 1 + step % 2),
                                  transpose(x, {0, 1, 3, 2}),
                                  reshape(x, {1, dims[1], dims[0] * dims[2], dims[3]})};
      const std::size_t choice = random() % choices.size();
      values.push_back(choices[choice]);
      joined_parts += choice == 2 ? parts.size() : choice == 3 ? 2 : 0;
    }
    for (const Tensor& value : values) trial.output("", random() % 4 == 0 ? value : layer(value));
    const std::vector<int> copied = copied_parts();
    if (HasFailure()) return;
    graphs_with_parts_in_place +=
        std::cmp_less(std::reduce(copied.begin(), copied.end()), joined_parts);
  }
  EXPECT_GT(graphs_with_parts_in_place, 0);
}

}  // namespace
}  // namespace keirin::test
