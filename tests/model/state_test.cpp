// A state of a model that is written in C++. tests/python/onnx/test_generation.py has decoders.
#include <future>

#include "tests/model/models.hpp"

namespace keirin::test {
namespace {

using testing::ElementsAre;

/// It gives the sum of each row of all that it has been fed.
Model summing() {
  const Signature signature = {{{"x", f32, {{"batch", "new"}}}, {"past", f32, {{"batch", "old"}}}},
                               {{"sums", f32}, {"present", f32}}};
  const auto tracer = [](Trace& trace) {
    const Tensor present = concat({trace.inputs()[1], trace.inputs()[0]}, 1);
    return std::vector{reduce(present, {ReduceMode::sum, {1}}), present};
  };
  return {signature, tracer, {shared_runtime()}};
}

std::vector<double> feed(const Model& model, State& state, std::int64_t count) {
  const Array x = array_of(f32, {2, count}, [&](std::int64_t at) { return 1 + at / count; });
  return values_of(model.run({{"x", x}}, {.state = &state}).at("sums"));
}

TEST(ModelState, KeepsEachRowWhileItGrows) {
  const Model model = summing();
  for (const Type type : {f32, f16}) {
    State state = model.new_state({.type = type});
    std::int64_t total = 0;
    for (const std::int64_t count : {0, 3, 1, 59, 1, 1, 0, 1, 20'000, 1, 5'000}) {
      total += count;
      EXPECT_THAT(feed(model, state, count), ElementsAre(total, 2 * total));
      EXPECT_EQ(state.length(), total);
    }
  }
}

TEST(ModelState, IsAValueThatOutlivesItsModel) {
  std::optional model = summing();
  State state = model->new_state();
  State other = model->new_state();
  feed(*model, state, 5);
  feed(*model, state, 1);
  other = state;
  state.truncate(2);
  EXPECT_THAT(feed(*model, state, 1), ElementsAre(3, 6));
  EXPECT_THAT(feed(*model, other, 1), ElementsAre(7, 14));
  model.reset();
  EXPECT_EQ(State(other).length(), 7);
}

TEST(ModelState, MakesTheCallsThatShareItTakeTurns) {
  const Model model = summing();
  State state = model.new_state();
  const auto work = [&] {
    for (int call = 0; call < 50; ++call) feed(model, state, 1);
  };
  std::future<void> other = std::async(std::launch::async, work);
  work();
  other.get();
  EXPECT_THAT(feed(model, state, 1), ElementsAre(101, 202));
}

}  // namespace
}  // namespace keirin::test
