// Scatter and update_slice in place, and what bad indices do.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

constexpr std::int64_t width = 64;

/// Four pages of rows of ones. Writing to any page but the third is a crash.
class Cache {
 public:
  Cache()
      : data(static_cast<float*>(
            mmap(nullptr, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    std::fill_n(data, rows * width, 1.0F);
    mprotect(data, 4 * page, PROT_READ);
    mprotect(data + open_row * width, page, PROT_READ | PROT_WRITE);
  }
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  ~Cache() { munmap(data, 4 * page); }

  std::span<const float> row(std::int64_t index) const { return {data + index * width, width}; }

  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t rows = page / width;
  const std::int64_t open_row = rows / 2;
  float* const data;
};

TEST(UpdateSlice, WritesOnlyTheSliceOfACacheThatAttentionThenReads) {
  const Cache cache;
  Graph graph;
  const Tensor old = graph.input("old", f32, {1, 1, cache.rows, width});
  const Tensor token = graph.input("token", f32, {1, 1, 1, width});
  const Tensor start = graph.input("start", s64, {});
  const Tensor updated = update_slice(old, token, start, 2);
  const Tensor kept = graph.output("kept", updated, {}, {.alias = old});
  const Tensor y = graph.output("y", attention(token, updated, updated).y);
  const Plan plan = shared_runtime(2).plan(graph);
  ASSERT_EQ(plan.steps().size(), 2U) << plan;

  // The token's own score is so much the highest that attention gives its value.
  const std::vector<float> threes(width, 3);
  std::vector<float> result(width);
  plan.run({{old, cache.data},
            {kept, cache.data},
            {token, threes.data()},
            {start, &cache.open_row},
            {y, result.data()}});
  EXPECT_THAT(cache.row(cache.open_row), Each(3));
  EXPECT_THAT(cache.row(cache.open_row + 1), Each(1));
  EXPECT_THAT(result, Each(testing::FloatEq(3)));
}

TEST(Scatter, WritesOnlyItsUpdatesInPlace) {
  for (const auto& [indexing, mode, expected] : {std::tuple(Indexing::slices, ScatterMode::sum, 9),
                                                 {Indexing::slices, ScatterMode::mean, 3},
                                                 {Indexing::elements, ScatterMode::mean, 3}}) {
    const Cache cache;
    Graph graph;
    const Tensor x = graph.input("x", f32, {cache.rows, width});
    const Tensor indices =
        graph.input("indices", s64, indexing == Indexing::slices ? Dims{2} : Dims{2, width});
    const Tensor updates = graph.input("updates", f32, {2, width});
    const Tensor y =
        graph.output("y", scatter(x, indices, updates, {indexing, 0, mode}), {}, {.alias = x});
    const std::vector<std::int64_t> places(2 * width, cache.open_row);
    const std::vector<float> fours(2 * width, 4);
    shared_runtime(2).plan(graph).run(
        {{x, cache.data}, {y, cache.data}, {indices, places.data()}, {updates, fours.data()}});
    EXPECT_THAT(cache.row(cache.open_row), Each(expected));
  }
}

/// The rows of a result with gaps, or longer ones than the updates', may reach into the next band.
TEST(Scatter, SharesOutRowsOfAnyLayout) {
  for (const Layout& layout : {row_major, strided({101, 1})}) {
    for (const std::int64_t columns : {70, 100}) {
      Trial trial;
      const Tensor x = trial.input("x", f32, {37, 100}, uniform(-1, 1), layout);
      const Tensor rows = trial.input("rows", s32, {600, 1}, uniform(-37, 36));
      const Tensor updates = trial.input("updates", f32, {600, columns}, uniform(-1, 1));
      const Scatter options = {Indexing::elements, 0, ScatterMode::sum};
      trial.output("y", scatter(x, broadcast(rows, updates.dims()), updates, options), layout);
      EXPECT_EQ(trial.plan().steps()[0].tag, "cpu.scatter.rows");
      EXPECT_EQ(trial.faults_of_every_candidate(3), "");
    }
  }
}

TEST(Scatter, RoundsANarrowFloatOnce) {
  for (const std::int64_t columns : {1, 40}) {
    Trial trial;
    const Tensor x = trial.input("x", bf16, {1, columns}, all_equal(256));
    const Tensor indices = trial.input("indices", s32, {256}, all_equal(0));
    const Tensor ones = trial.input("ones", bf16, {256, columns}, all_equal(1));
    const Tensor y = trial.output("y", scatter(x, indices, ones, {.mode = ScatterMode::sum}));
    EXPECT_THAT(trial.run(trial.plan())[y], Each(512));
  }
}

/// Runs a function of x [8, 64] and of indices that are all 0 but for one, and expects the error to
/// leave the result as it was.
void expect_named(const std::string& message, const Dims& dims, std::int64_t bad,
                  const std::function<Tensor(const Tensor& x, const Tensor& indices)>& function) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {8, width});
  const Tensor indices = graph.input("indices", s64, dims);
  const Tensor y = graph.output("y", function(x, indices));
  const std::vector<float> zeros(8 * width);
  std::vector<std::int64_t> places(dims.product());
  places[places.size() * 3 / 4] = bad;
  for (const PlanOptions& options : {PlanOptions{}, {.filter = {.keep = {"reference"}}}}) {
    std::vector<float> result(y.dims().product(), 5);
    const Plan plan = shared_runtime(2).plan(graph, options);
    EXPECT_REFUSED(message,
                   plan.run({{x, zeros.data()}, {indices, places.data()}, {y, result.data()}}));
    EXPECT_THAT(result, Each(5));
  }
}

TEST(BadIndices, AreNamedBeforeAnythingIsWritten) {
  const auto along_rows = [](const Tensor& x, const Tensor& at) {
    return gather_elements(x, at, 1);
  };
  expect_named("gather_elements: index 64 at position 24000 is outside an axis of 64", {8, 4000},
               64, along_rows);
  expect_named("index -9223372036854775808 at", {8, 8}, INT64_MIN, along_rows);
  expect_named("index 9223372036854775807 at", {8, 8}, INT64_MAX, along_rows);
  expect_named("gather_coordinates: index 8 at position 6 is outside an axis of 8", {4, 2}, 8,
               [](const Tensor& x, const Tensor& at) { return gather_coordinates(x, at); });
  expect_named("scatter: index -9 at position 6 is outside an axis of 8", {8}, -9,
               [](const Tensor& x, const Tensor& at) { return scatter(x, at, x); });
  expect_named("scatter: index -65 at position 48 is outside an axis of 64", {64}, -65,
               [](const Tensor& x, const Tensor& at) { return scatter(x, at, x, {.axis = 1}); });
  const auto updated = [](const Tensor& x, const Tensor& at) {
    return update_slice(x, slice(x, 1, 0, 4), at, 1);
  };
  expect_named("update_slice: start 61 at position 6 puts a slice of 4 outside an axis of 64", {8},
               61, updated);
  expect_named("start -1 at position 0", {}, -1, updated);
}

}  // namespace
}  // namespace keirin::test
