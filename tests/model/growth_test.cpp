// What a stage allocates and keeps while its sizes grow.
#include "tests/model/models.hpp"
#include "tests/support/devices.hpp"

namespace keirin::test {
namespace {

class CountingCpu : public DisguisedCpu {
 public:
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    if (held_bytes() + bytes > limit) throw Error(ErrorCode::out_of_memory, "over the limit");
    ++allocations;
    return DisguisedCpu::allocate(bytes);
  }

  int allocations = 0;
  std::size_t limit = std::numeric_limits<std::size_t>::max();
};

/// Its output and its one intermediate are as large as its input.
class GrowingStage : public testing::Test {
 protected:
  static constexpr std::int64_t columns = 64;
  static constexpr std::size_t row_bytes = columns * sizeof(float);

  Array run(std::int64_t rows) {
    Array y = stage(array_of(f32, {rows, columns}, all_equal(static_cast<double>(rows))));
    EXPECT_EQ(y.data<float>()[rows * columns - 1], 1.0F / columns);
    return y;
  }

  std::size_t workspace_bytes() const { return stage.plan.value().workspace_bytes(); }

  const std::shared_ptr<CountingCpu> device = std::make_shared<CountingCpu>();
  CountedStage stage{[](Trace& /*trace*/, const Tensor& x) { return softmax(softmax(x)); },
                     {0},
                     {Runtime({.device = device, .threads = 1})}};
};

TEST_F(GrowingStage, SeldomAllocatesAndHoldsLittleMoreThanItNeeds) {
  Array past;
  for (std::int64_t rows = 100; rows < 400; ++rows) past = run(rows);
  EXPECT_LT(device->allocations, 40);
  EXPECT_LT(device->held_bytes(), (workspace_bytes() + row_bytes * 2 * 400) * 4 / 3);
}

TEST_F(GrowingStage, NeverHandsOutAnOutputThatIsStillHeldAndKeepsFewThatAreNot) {
  std::map<void*, Array> held;
  for (int call = 0; call < 20; ++call) {
    const Array y = run(100);
    ASSERT_TRUE(held.emplace(y.data(), y).second);
  }
  held.clear();
  EXPECT_LT(device->held_bytes(), workspace_bytes() + row_bytes * 3 * 100);
}

TEST_F(GrowingStage, DoesWithoutHeadroomWhenMemoryIsShortAndRecoversFromRunningOut) {
  run(900);
  device->limit = workspace_bytes() + 1150 * row_bytes;
  run(1000);
  const Error error = error_of([&] { run(4000); });
  EXPECT_EQ(error.code(), ErrorCode::out_of_memory);
  EXPECT_THAT(error.what(), HasSubstr("and 1024000 for outputs"));
  EXPECT_EQ(device->held_bytes(), 0);
  run(1000);
}

}  // namespace
}  // namespace keirin::test
