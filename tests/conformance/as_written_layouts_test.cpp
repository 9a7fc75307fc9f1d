// Blocked layouts and local norms, against values that are worked out by hand.
#include <cmath>

#include "tests/conformance/as_written.hpp"

namespace keirin::test {
namespace {

Values counting() {
  return [](std::int64_t at) { return 1.0 + at; };
}

TEST_F(AsWritten, ABlockOfChannelsIsInnermostAndEndsInZeros) {
  const BlockedLayout layout = {.blocks = {{1, 2}}};
  const Numbers stored = {1, 3, 2, 4, 5, 0, 6, 0};
  EXPECT_EQ(fix(layout.stored_dims({1, 3, 2})), Dims({1, 2, 2, 2}));
  expect(to_blocked(trial.input("", f32, {1, 3, 2}, counting()), layout), stored);
  const Tensor spoilt = trial.input("", f32, {1, 2, 2, 2}, listed({1, 3, 2, 4, 5, nan, 6, nan}));
  expect(from_blocked(spoilt, layout, {1, 3, 2}), {1, 2, 3, 4, 5, 6});
}

/// oneDNN's BA2b2a2b, of a matrix of 3 by 5.
TEST_F(AsWritten, AnAxisMayHaveSeveralBlocksAndTheOuterAxesAnyOrder) {
  const BlockedLayout layout = {.blocks = {{1, 2}, {0, 2}, {1, 2}}, .order = {1, 0}};
  expect(to_blocked(trial.input("", s8, {3, 5}, counting()), layout),
         {1, 2, 6,  7, 3, 4, 8, 9, 11, 12, 0, 0, 13, 14, 0, 0,
          5, 0, 10, 0, 0, 0, 0, 0, 15, 0,  0, 0, 0,  0,  0, 0});
}

TEST_F(AsWritten, AxesAreMergedWhereBlocksWouldMakeTooMany) {
  const BlockedLayout layout = {.blocks = {{1, 2}, {2, 2}, {1, 2}}};
  const Dims dims = {1, 3, 1, 2, 1, 2};
  EXPECT_EQ(fix(layout.stored_dims(dims)), Dims({1, 1, 4, 2, 2, 2}));
  const Tensor stored = to_blocked(trial.input("", f32, dims, counting()), layout);
  expect(slice(stored, 2, 1, 2), {2, 6, 0, 0, 10, 0, 0, 0});
}

TEST_F(AsWritten, AWrongBlockedLayoutIsRefused) {
  const Tensor x = filled({2, 3}, 1);
  EXPECT_REFUSED("cannot have blocks of 4 along axis 2", to_blocked(x, {{{2, 4}}}));
  EXPECT_REFUSED("cannot have blocks of 0", to_blocked(x, {{{1, 0}}}));
  EXPECT_REFUSED("must name each axis", to_blocked(x, {{{1, 4}}, {0, 0}}));
  EXPECT_REFUSED("no tensor has the dimensions [2, -3]", from_blocked(x, {{{1, 4}}}, {2, -3}));
  EXPECT_REFUSED("no tensor has the", from_blocked(x, {{{1, 4}}}, {2, INT64_MAX}));
  EXPECT_REFUSED("is stored as [2, 1, 4], got [2, 3]", from_blocked(x, {{{1, 4}}}, {2, 3}));
}

TEST_F(AsWritten, ALocalNormDividesByItsWindowsMeanSquare) {
  const auto x = [&](const Dims& dims) { return trial.input("", f32, dims, counting()); };
  const LocalNorm ahead = {.size = 2, .alpha = 2, .beta = 1, .bias = 3};
  expect(local_norm(x({1, 3}), ahead), {1.0 / 8, 2.0 / 16, 3.0 / 12}, 1e-6);
  const LocalNorm around = {.size = 3, .alpha = 9, .beta = 0.5, .bias = 6, .within_channel = true};
  expect(local_norm(x({1, 1, 2, 2}), around), {1.0 / 6, 2.0 / 6, 3.0 / 6, 4.0 / 6}, 1e-6);
  // The derivatives of x0 / (3 + x0^2 + x1^2), and of nothing else.
  const Tensor dy = trial.input("", f32, {1, 3}, listed({1, 0, 0}));
  const Tensor input = x({1, 3});
  expect(trial.graph.gradients({{local_norm(input, ahead), dy}}, {input})[0],
         {6.0 / 64, -4.0 / 64, 0}, 1e-6);
}

}  // namespace
}  // namespace keirin::test
