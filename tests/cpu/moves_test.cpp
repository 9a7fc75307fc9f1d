// Gather, pad, and the integer tensors that they usually come with.
#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

using Integers = std::vector<std::int64_t>;

constexpr int threads = 3;

/// Runs a function of one s64 vector without the reference engine, and converts its result to s64.
Integers of_integers(const Integers& values, const std::function<Tensor(Graph&, Tensor)>& model) {
  Graph graph;
  const Tensor x = graph.input("x", s64, {std::ssize(values)});
  const Tensor y = graph.output("y", convert(model(graph, x), s64));
  const Plan plan = shared_runtime().plan(graph);
  EXPECT_FALSE(plan.uses_reference()) << plan;
  Integers result(y.dims().product());
  plan.run({{x, values.data()}, {y, result.data()}});
  return result;
}

Tensor listing(Graph& graph, const Integers& values) {
  return graph.constant("", s64, {std::ssize(values)}, values.data());
}

TEST(Gather, TakesAnyAxisOfAnyLayoutOverSeveralTiles) {
  for (const auto& [type, has_epilogue] :
       {std::pair(f32, false), {bf16, true}, {s4, false}, {s4, true}, {f64, false}, {f64, true}}) {
    for (const Layout& layout : {row_major, channels_last}) {
      for (const auto& [dims, axis] :
           {std::pair(Dims{5, 3, 700}, 0), {{2, 19, 23}, 1}, {{2, 2, 9}, 2}}) {
        Trial trial;
        const Tensor x = trial.input("x", type, dims, uniform(-8, 7), layout);
        const Tensor indices = trial.input("indices", s32, {axis == 2 ? 2100 : 7},
                                           uniform(-dims[axis], dims[axis] - 1));
        const Tensor y = gather(x, indices, axis);
        trial.output("y", has_epilogue ? relu(y) : y, layout);
        EXPECT_FALSE(trial.plan().uses_reference());
        EXPECT_EQ(trial.faults_of_every_candidate(threads), "") << name_of(type) << ' ' << axis;
      }
    }
  }
}

TEST(Gather, NamesAnIndexOutsideTheAxis) {
  const auto of_three = [](Graph& graph, const Tensor& x) {
    return gather(listing(graph, {7, 8, 9}), x);
  };
  EXPECT_THAT(of_integers({2, -3}, of_three), ElementsAre(9, 7));
  EXPECT_REFUSED("index 3 at position 1 is outside an axis of 3", of_integers({0, 3}, of_three));
  EXPECT_REFUSED("index -4 at position 0", of_integers({-4}, of_three));
  EXPECT_REFUSED("index 4294967296 ", of_integers({std::int64_t{1} << 32}, of_three));
}

TEST(Gather, IsRacedOnValidIndices) {
  Graph graph;
  graph.output("y", gather(graph.input("x", f32, {3, 8}), graph.input("indices", s64, {50})));
  Runtime runtime({.threads = 1, .store = ""});
  const std::vector<Engine> engines = runtime.engines();
  Engine rival = *std::ranges::find(engines, "cpu.gather", &Engine::name);
  rival.name = "test.rival";
  runtime.add_engine(rival);
  const auto race = runtime.explain(graph, {.effort = Effort::exhaustive}).steps.at(0).race;
  ASSERT_TRUE(race);
  ASSERT_EQ(race->measurements.size(), 2U);
  for (const Measurement& each : race->measurements) EXPECT_GT(each.seconds, 0) << each.reason;
}

TEST(Pad, ExtendsAnAxisInEachMode) {
  const auto padded = [](const PadOptions& options) {
    return of_integers({1, 2, 3}, [&](Graph&, const Tensor& x) { return pad(x, options); });
  };
  using enum PadMode;
  EXPECT_THAT(padded({.before = {1}}), ElementsAre(0, 1, 2, 3, 0));
  EXPECT_THAT(padded({{2}, {-1}, constant, -7}), ElementsAre(-7, -7, 1, 2));
  EXPECT_THAT(padded({{2}, {1}, edge}), ElementsAre(1, 1, 1, 2, 3, 3));
  EXPECT_THAT(padded({{5}, {2}, reflect}), ElementsAre(2, 1, 2, 3, 2, 1, 2, 3, 2, 1));
  EXPECT_THAT(padded({{4}, {1}, wrap}), ElementsAre(3, 1, 2, 3, 1, 2, 3, 1));
  EXPECT_THAT(padded({{-1}, {3}, wrap}), ElementsAre(2, 3, 2, 3, 2));
  EXPECT_THAT(padded({{-2}, {2}, reflect}), ElementsAre(3, 3, 3));
  EXPECT_THAT(padded({{-3}, {1}, constant, 5}), ElementsAre(5));
  EXPECT_REFUSED("crops more than axis 0", padded({{-2}, {-2}}));
  EXPECT_REFUSED("has nothing to repeat", padded({{-3}, {1}, edge}));
  EXPECT_REFUSED("needs an entry for each axis", padded({{1, 1}}));
}

TEST(Pad, FillsCornersInAnyType) {
  for (const Type type : {f32, bf16, u8, s4}) {
    Trial trial;
    const Tensor x = trial.input("x", type, {2, 2}, listed({1, 2, 3, 4}));
    const Tensor filled = trial.output("", pad(x, {{1, 0}, {0, 1}, PadMode::constant, 6}));
    const Tensor mirrored = trial.output("", pad(x, {{1, 0}, {0, 1}, PadMode::reflect}));
    const Outcome outcome = trial.run(trial.plan());
    EXPECT_THAT(outcome[filled], ElementsAre(6, 6, 6, 1, 2, 6, 3, 4, 6));
    EXPECT_THAT(outcome[mirrored], ElementsAre(3, 4, 3, 1, 2, 1, 3, 4, 3));
  }
}

TEST(WideIntegers, MoveBitForBit) {
  constexpr std::int64_t odd = (std::int64_t{1} << 62) + 1;
  const auto shuffle = [](Graph& graph, const Tensor& x) {
    return concat({gather(x, listing(graph, {1, 0})), slice(x, 0, 1, 2)}, 0);
  };
  EXPECT_THAT(of_integers({odd, -odd}, shuffle), ElementsAre(-odd, odd, -odd));
}

TEST(WideIntegers, AreExactUpTo2To53) {
  constexpr std::int64_t big = (std::int64_t{1} << 53) - 2;
  const auto model = [](Graph& graph, const Tensor& x) {
    const Tensor is_big = convert(pointwise({Function::eq}, {x, listing(graph, {big})}), u8);
    const Tensor moved = gather(x, listing(graph, {0, 1, 2}));
    return select(is_big, moved + listing(graph, {1}), x * listing(graph, {-1}));
  };
  EXPECT_THAT(of_integers({big, big - 1, 3}, model), ElementsAre(big + 1, 1 - big, -3));
}

TEST(WideIntegers, MakeArithmeticOnS32Exact) {
  constexpr std::int64_t odd = (1 << 24) + 1;
  const auto doubled_as = [](Type type) {
    return of_integers({odd}, [=](Graph& graph, const Tensor& x) {
      const Tensor narrow = gather(convert(x, s32), listing(graph, {0}));
      return convert(linear(convert(narrow, type), 2), s32);
    });
  };
  EXPECT_THAT(doubled_as(s32), ElementsAre(2 * odd - 2));
  EXPECT_THAT(doubled_as(s64), ElementsAre(2 * odd));
}

TEST(WideIntegers, LeaveTheFloatsThatTheyMaskInSinglePrecision) {
  Trial trial;
  const Tensor ids = trial.input("ids", s64, {3}, listed({5, 0, 2}));
  const Tensor scores = softmax(trial.input("scores", f32, {1, 3}, all_equal(1)));
  const Tensor is_padding = pointwise({Function::eq}, {ids, listing(trial.graph, {0})});
  const Tensor y = trial.output("y", select(is_padding, scores, linear(scores, 3) * ids));
  const Outcome outcome = trial.run(trial.plan());
  EXPECT_EQ(y.type(), f32);
  EXPECT_THAT(outcome[y], testing::Pointwise(testing::DoubleNear(1e-5), {5.0, 1.0 / 3, 2.0}));
  EXPECT_EQ(outcome.plan.steps().back().problem.kind(), OpKind::softmax) << outcome.plan;
}

TEST(WideTypes, ConvertToAndFromEveryType) {
  for (const Type wide : {s64, f64}) {
    for (const Type other : {f32, f64, bf16, f8_e4m3, s32, u8, s4}) {
      Trial trial;
      const Tensor x = trial.input("x", wide, {3, 2, 301}, uniform(-300, 300));
      trial.output("narrowed", convert(x, other), channels_last);
      trial.output("widened", convert(trial.input("", other, {301}, uniform(-9, 9)), wide));
      EXPECT_FALSE(trial.plan().uses_reference());
      EXPECT_EQ(trial.faults_of_every_candidate(threads), "") << name_of(other);
    }
  }
}

TEST(WideTypes, HaveTheReferencesArithmetic) {
  using enum Function;
  for (const Function function :
       {relu, exp, sqrt, log, square, abs, linear, pow, clip, round, floor, sin,   cos,   add,
        sub,  mul, div,  min, max,    eq,  ne,     lt,  le,   gt,    ge,    power, select}) {
    Trial trial;
    std::vector<Tensor> arguments = {
        trial.input("a", f64, {7, 1}, listed({-2.5, 0, 0.1, 2, 3.5, NAN, INFINITY})),
        trial.input("b", f64, {4}, listed({2, 0, -3, NAN})),
        trial.input("c", u8, {}, all_equal(9))};
    arguments.erase(arguments.begin() + arity_of(function), arguments.end());
    const Tensor y = trial.output("y", pointwise({function, 0.1, 3}, arguments));
    const Outcome outcome = trial.run(trial.plan());
    EXPECT_FALSE(outcome.plan.uses_reference()) << name_of(function);
    EXPECT_THAT(outcome[y],
                testing::Pointwise(testing::NanSensitiveDoubleEq(), trial.run_reference()[y]))
        << name_of(function);
  }
}

}  // namespace
}  // namespace keirin::test
