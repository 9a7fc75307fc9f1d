// A model's edge with its caller, and what it keeps between calls.
#include <future>
#include <thread>

#include "tests/model/models.hpp"

namespace keirin::test {
namespace {

Model sum_and_difference() {
  const std::vector<Dimension> dims = {"rows", 2};
  return {{{{"a", f32, dims}, {"b", f32, dims}}, {{"sum", f32}, {"difference", f32}}},
          [](Trace& trace) {
            const std::span<const Tensor> x = trace.inputs();
            return std::vector{x[0] + x[1], x[0] - x[1]};
          }};
}

Arrays a_and_b() {
  return {{"a", array_of(f32, {1, 2}, listed({5, 7}))},
          {"b", array_of(f32, {1, 2}, listed({1, 2}))}};
}

TEST(Models, ComputeOnlyTheOutputsThatAreAskedFor) {
  const Model model = sum_and_difference();
  const Arrays both = model.run(a_and_b());
  EXPECT_THAT(values_of(both.at("sum")), ElementsAre(6, 9));
  EXPECT_THAT(values_of(both.at("difference")), ElementsAre(4, 5));
  const Arrays one = model.run(a_and_b(), {{"difference"}});
  ASSERT_EQ(one.size(), 1);
  EXPECT_THAT(values_of(one.at("difference")), ElementsAre(4, 5));
  EXPECT_EQ(model.profile(a_and_b()).steps.size(), 2);
  EXPECT_EQ(model.plans(a_and_b(), {{"sum"}}).at(0).steps().size(), 1);
}

TEST(Models, NameTheInputOrOutputAtFault) {
  const Model model = sum_and_difference();
  const auto with = [&](const std::string& name, const Array& array) {
    Arrays inputs = a_and_b();
    inputs[name] = array;
    return model.run(inputs);
  };
  EXPECT_REFUSED("no input \"c\"; it takes \"a\", \"b\"", with("c", whole_numbers({1, 2})));
  EXPECT_REFUSED("input \"b\" must be f32, got s32", with("b", whole_numbers({1, 2}, s32)));
  EXPECT_REFUSED("input \"b\" must be [rows, 2], got [3]", with("b", whole_numbers({3})));
  EXPECT_REFUSED("is null", with("b", Array::borrow(f32, {1, 2}, nullptr)));
  EXPECT_REFUSED("no output \"x\"; it gives \"sum\", \"difference\"",
                 model.run(a_and_b(), {{"x"}}));
  EXPECT_STREQ(model.try_run({}).error().what(), "missing input \"a\", \"b\"");
}

TEST(Stages, ReadInputsOfAnyStrides) {
  CountedStage stage([](Trace& /*trace*/, const Tensor& x) { return linear(x, 2); });
  Array x = array_of(f32, {12}, [](std::int64_t position) { return position; });
  x.spec = {f32, {2, 3}, {1, 2}};
  EXPECT_THAT(values_of(stage(x)), ElementsAre(0, 4, 8, 2, 6, 10));
  x.spec = {f32, {2, 3}, {6, 2}};
  EXPECT_THAT(values_of(stage(x)), ElementsAre(0, 4, 8, 12, 16, 20));
  x.spec = {f32, {2, 3}, {3, 1}};
  EXPECT_THAT(values_of(stage(x)), ElementsAre(0, 2, 4, 6, 8, 10));
}

TEST(Stages, OverwriteAnInputInItsOwnLayoutOnceItsOldValuesAreRead) {
  const auto tracer = [](Trace& trace) {
    const Tensor x = trace.inputs()[0];
    return std::vector{linear(x, 2), linear(x, 1, 10)};
  };
  const Stage stage({{}}, {{.overwrites = 0}, {.layout = row_major}}, tracer);
  Array x = array_of(f32, {6}, [](std::int64_t position) { return position; });
  const Array memory = x;
  x.spec = {f32, {2, 2}, {1, 3}};
  const std::vector<Array> results = stage.run(std::array{x});
  EXPECT_EQ(results[0].data(), x.data());
  EXPECT_THAT(values_of(memory), ElementsAre(0, 2, 2, 6, 8, 5));
  EXPECT_THAT(values_of(results[1]), ElementsAre(10, 13, 11, 14));
  EXPECT_REFUSED("overwrites input 1, but 1 are listed", Stage({{}}, {{.overwrites = 1}}, tracer));
}

TEST(Stages, OpenAnAxisOnceItHasChanged) {
  CountedStage stage([](Trace& /*trace*/, const Tensor& x) { return relu(x); }, {});
  for (const std::int64_t rows : {3, 4, 5, 6}) stage(whole_numbers({rows, 8}));
  EXPECT_EQ(stage.traces, 2);
}

TEST(Stages, PackWeightsOnceAndHoldNothingThatDependsOnASize) {
  const Runtime runtime({.cache_bytes = 100'000});
  const Constant w = Constant::copy(whole_numbers({64, 64}).data(), sizeof(float) * 64 * 64);
  const float one = 1;
  {
    CountedStage stage(
        [&](Trace& trace, const Tensor& x) {
          const Size rows = x.shape()[0];
          const Tensor ones = broadcast(trace.graph().constant("", f32, {}, &one), {rows, rows});
          return matmul(scan(ones), matmul(x, trace.graph().constant("w", f32, {64, 64}, w)));
        },
        {0}, {runtime});
    stage(whole_numbers({40, 64}));
    const std::size_t packed = runtime.cache_statistics().packed_bytes;
    EXPECT_GE(packed, w.bytes());
    for (std::int64_t rows = 41; rows < 100; ++rows) {
      stage(whole_numbers({rows, 64}));
      ASSERT_EQ(runtime.cache_statistics().packed_bytes, packed);
      ASSERT_LE(runtime.cache_statistics().bytes, 100'000);
    }
  }
  EXPECT_EQ(runtime.cache_statistics().packed_bytes, 0);
  EXPECT_EQ(runtime.cache_statistics().bytes, 0);
}

TEST(Stages, KeepTheGraphThatIsInConstantUse) {
  CountedStage stage([](Trace& /*trace*/, const Tensor& x) { return reshape(x, x.dims()); });
  for (std::int64_t other = 3; other < 103; ++other) {
    stage(whole_numbers({2}));
    stage(whole_numbers({other}));
  }
  EXPECT_EQ(stage.traces, 101);
}

TEST(Stages, LogOnTheCallersThread) {
  std::atomic<int> strays = 0;
  const auto log = [&, caller = std::this_thread::get_id()](LogLevel, std::string_view) {
    strays += std::this_thread::get_id() != caller ? 1 : 0;
    std::this_thread::yield();
  };
  CountedStage stage(
      [](Trace& /*trace*/, const Tensor& x) {
        return scan(softmax(layer_norm(scan(x))), {.axis = 1});
      },
      {0}, {Runtime({.threads = 4, .log = log})});
  for (std::int64_t rows = 2; rows < 60; ++rows) stage(whole_numbers({rows, 8}));
  EXPECT_EQ(strays, 0);
}

TEST(Stages, LetASecondModelsPackingGoWithIt) {
  const Runtime runtime;
  const Constant w = Constant::copy(whole_numbers({256, 256}).data(), sizeof(float) * 256 * 256);
  const auto product = [&](const Dims& axes) {
    return [&, axes](Trace& trace, const Tensor& x) {
      return matmul(x, transpose(trace.graph().constant("w", f32, {256, 256}, w), axes));
    };
  };
  CountedStage first(product({0, 1}), {0}, {runtime});
  first(whole_numbers({40, 256}));
  const std::size_t packed = runtime.cache_statistics().packed_bytes;
  CountedStage(product({1, 0}), {0}, {runtime})(whole_numbers({40, 256}));
  EXPECT_EQ(runtime.cache_statistics().packed_bytes, packed);
}

TEST(Stages, TakeAnEngineThatIsAddedLater) {
  Runtime runtime;
  CountedStage stage([](Trace& /*trace*/, const Tensor& x) { return softmax(x); }, {0}, {runtime});
  stage(whole_numbers({5}));
  runtime.add_engine(stand_in("test.later", {OpKind::softmax}));
  stage(whole_numbers({5}));
  EXPECT_EQ(stage.plan->steps()[0].tag, "test.later");
}

TEST(Stages, MakeOtherPlansWhileOneIsSlow) {
  std::promise<void> has_begun;
  std::promise<void> may_end;
  Engine engine = stand_in("test.slow", {OpKind::softmax});
  engine.configs = [&](const Request& request) {
    if (request.problem[Role::x].dims[0] == 9) {
      has_begun.set_value();
      may_end.get_future().wait();
    }
    return std::vector<Config>(1);
  };
  CountedStage stage([](Trace& /*trace*/, const Tensor& x) { return softmax(x); }, {0},
                     {runtime_with({engine})});
  stage(whole_numbers({5}));
  std::thread slow([&] { stage.stage().run(std::vector{whole_numbers({9})}); });
  has_begun.get_future().wait();
  EXPECT_EQ(stage(whole_numbers({7})).spec.dims, Dims{7});
  may_end.set_value();
  slow.join();
}

TEST(Stages, ServeManyThreadsWithNewSizesAtOnce) {
  CountedStage stage(
      [](Trace& /*trace*/, const Tensor& x) { return concat({x, linear(x, 1, 1)}, 0); }, {0},
      {Runtime({.cache_bytes = 30'000})});
  std::vector<std::jthread> threads(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      for (std::int64_t call = 0; call < 60; ++call) {
        const std::int64_t length = (call * (thread + 1)) % 23;
        const Array y = stage.stage().run(std::vector{array_of(f32, {length}, all_equal(3))})[0];
        std::vector<double> expected(length, 3);
        expected.resize(2 * length, 4);
        EXPECT_EQ(values_of(y), expected);
      }
    });
  }
}

}  // namespace
}  // namespace keirin::test
