#include "src/graph/graph_data.hpp"
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

class Graphs : public testing::Test {
 protected:
  Tensor input(const Dims& dims, Type type = f32) { return graph.input("t", type, dims); }
  std::array<std::size_t, 3> sizes() const {
    const detail::GraphData& data = detail::GraphData::of(graph);
    return {data.tensors.size(), data.nodes.size(), data.tensor_by_uid.size()};
  }

  Graph graph;
  Tensor x = graph.input("x", f32, {2, 6, 10, 9});
};

TEST_F(Graphs, InferTheShapesOfConvolutions) {
  const Tensor w = input({4, 3, 3, 2});
  const ConvOptions options{
      .stride = {2, 1}, .dilation = {1, 3}, .padding = {1, 0}, .padding_end = {0, 2}, .groups = 2};
  const Tensor y = conv(x, w, options);
  EXPECT_EQ(y.dims(), Dims({2, 4, 5, 8}));
  EXPECT_EQ(conv(x, input({2, 2, 3, 3, 2})).dims(), Dims({2, 4, 8, 8}));
  EXPECT_EQ(conv_transposed(y, w, options).dims(), Dims({2, 6, 10, 9}));
  EXPECT_EQ(conv_transposed(y, w, options, {11, 9}).dims(), Dims({2, 6, 11, 9}));
  EXPECT_EQ(conv_weight_gradient(x, y, w.dims(), options).dims(), w.dims());
  EXPECT_EQ(conv(input({0, 3, 0, 5}), w).dims(), Dims({0, 4, 0, 4}));
}

TEST_F(Graphs, CeilModeAddsNoWindowThatStartsBeyondTheInput) {
  EXPECT_EQ(pool(x, {.window = {3, 2}}).dims(), Dims({2, 6, 3, 4}));
  EXPECT_EQ(pool(x, {.window = {3, 2}, .ceil_mode = true}).dims(), Dims({2, 6, 4, 5}));
  EXPECT_EQ(pool(x, {.window = {2, 2}, .padding = {1, 1}, .ceil_mode = true}).dims(),
            Dims({2, 6, 6, 5}));
}

TEST_F(Graphs, InferTheShapesOfOtherOperations) {
  EXPECT_EQ(matmul(input({5, 1, 3, 4}), input({7, 4, 2})).dims(), Dims({5, 7, 3, 2}));
  EXPECT_EQ((input({3, 1}) + input({2, 1, 4})).dims(), Dims({2, 3, 4}));
  EXPECT_EQ(reduce(x, {.axes = {-1, 0}}).dims(), Dims({1, 6, 10, 1}));
  EXPECT_EQ(norm(x, {NormKind::Family::layer, 2}).variance.dims(), Dims({2, 6}));
  EXPECT_EQ(norm(x, {NormKind::Family::batch}).variance.dims(), Dims({6}));
  EXPECT_EQ(norm(x, {NormKind::Family::group, 3}).variance.dims(), Dims({2, 3}));
  EXPECT_FALSE(norm(x, {NormKind::Family::rms}).mean);
  EXPECT_EQ(attention(x, input({2, 3, 7, 9}), input({2, 3, 7, 5})).y.dims(), Dims({2, 6, 10, 5}));
  EXPECT_EQ(concat({x, input({2, 6, 1, 9})}, -2).dims(), Dims({2, 6, 11, 9}));
  EXPECT_EQ(transpose(x, {0, 2, -1, 1}).dims(), Dims({2, 10, 9, 6}));
  EXPECT_EQ(slice(x, 2, 1, 8, 3).dims(), Dims({2, 6, 3, 9}));
}

TEST_F(Graphs, ResultsHaveTheWidestFloatType) {
  const auto image = [&](Type type) { return input({1, 1, 16, 16}, type); };
  EXPECT_EQ((image(bf16) + image(s8)).type(), bf16);
  EXPECT_EQ((image(bf16) + image(f16)).type(), f32);
  EXPECT_EQ((image(f64) + image(f32)).type(), f64);
  EXPECT_EQ(relu(image(f8_e4m3)).type(), f32);
  EXPECT_EQ(matmul(image(u8), image(s8)).type(), s32);
  EXPECT_EQ(pool(image(u8), {.window = {2, 2}}).type(), u8);
  EXPECT_EQ(max_pool_with_indices(image(f32), {.window = {15, 16}}).indices.type(), u8);
  EXPECT_EQ(max_pool_with_indices(image(f32), {.window = {16, 16}}).indices.type(), s32);
}

TEST_F(Graphs, MessagesNameTheOperationAndTheTensor) {
  const Tensor w = graph.input("w", f32, {4, 5, 3, 3});
  EXPECT_REFUSED(
      R"(conv: input "x" has 6 channels, but weights "w" [4, 5, 3, 3] with 1 group need 5)",
      conv(x, w));
  EXPECT_REFUSED(R"(weights "w" [4, 5, 3, 3] do not divide into 3 groups)",
                 conv(x, w, {.groups = 3}));
  EXPECT_REFUSED(R"(bias "w" [4, 5, 3, 3] must be [1])", conv(x, input({1, 6, 1, 1}), {.bias = w}));
  EXPECT_REFUSED("conv_transposed: a convolution over size [3, 3]",
                 conv_transposed(x, input({6, 1, 1, 1}), {}, {3, 3}));
  EXPECT_REFUSED("pool: stride [0, 1] must lie in 1..",
                 pool(x, {.window = {2, 2}, .stride = {0, 1}}));
  EXPECT_REFUSED(R"(window [2] needs an entry for each of the 2 spatial axes of "x")",
                 pool(x, {.window = {2}}));
  EXPECT_REFUSED(R"(does not fit in "x" [2, 6, 10, 9])", pool(x, {.window = {11, 2}}));
  EXPECT_REFUSED("pool_gradient: needs the input indices",
                 pool_gradient(x, {10, 9}, {.window = {1, 1}}));
  EXPECT_REFUSED(R"(matmul: "x" [2, 6, 10, 9] has 9 columns, but "w" [4, 5, 3, 3] has 3 rows)",
                 matmul(x, w));
  EXPECT_REFUSED(R"(add: "w" [4, 5, 3, 3] does not broadcast with "x" [2, 6, 10, 9])", x + w);
  EXPECT_REFUSED(R"(softmax: "x" [2, 6, 10, 9] has no axis 4)", softmax(x, {4}));
  EXPECT_REFUSED("cannot be normalised in 4 groups", group_norm(x, 4));
  EXPECT_REFUSED("batch_norm: needs the input variance", batch_norm(x, {.mean = input({6})}));
  EXPECT_REFUSED("reduce: [1, 1] are not distinct", reduce(x, {.axes = {1, -3}}));
  EXPECT_REFUSED("do not divide those of query",
                 attention(x, input({2, 4, 1, 9}), input({2, 4, 1, 9})));
  EXPECT_REFUSED("must divide that of", dequantize(x, {.scale = input({2})}));
  EXPECT_REFUSED("add takes 2 arguments, got 1", pointwise({Function::add}, {x}));
  EXPECT_REFUSED("may differ along axis 0 only", concat({x, w}, 0));
  EXPECT_REFUSED("do not make [7]", reshape(x, {7}));
  EXPECT_REFUSED("does not list each axis", transpose(x, {0, 1, 1, 2}));
  EXPECT_REFUSED("3..11 is not within axis 2", slice(x, 2, 3, 11));
}

TEST_F(Graphs, RefuseSizesThatWouldOverflow) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  EXPECT_REFUSED("negative dimension", input({2, -1}));
  EXPECT_REFUSED("more than 2^56 elements", input({huge, huge}));
  EXPECT_REFUSED("more than 2^56 elements", input({huge, 1}) * input({huge}));
  EXPECT_REFUSED("within 2^56 elements", graph.input("y", f32, {huge}, strided({huge})));
}

TEST_F(Graphs, OnlyInputsMayRepeatElementsAndNoStrideIsNegative) {
  const Tensor rows = graph.input("rows", f32, {3, 4}, strided({0, 1}));
  EXPECT_REFUSED("none negative", graph.input("y", f32, {3, 4}, strided({-4, 1})));
  EXPECT_REFUSED("overlap with strides [0, 1]", graph.output("y", rows, strided({0, 1})));
  EXPECT_REFUSED("overlap with strides [3, 1]", graph.output("y", rows, strided({3, 1})));
  EXPECT_REFUSED("does not list each axis", graph.output("y", rows, ordered({0, 2})));
  EXPECT_NO_THROW(graph.output("y", rows, strided({1, 5})));
}

TEST_F(Graphs, AnAliasIsAnInputThatLiesAsItsOutputDoes) {
  EXPECT_REFUSED("not an input", graph.output("y", x, {}, {.alias = relu(x)}));
  EXPECT_REFUSED("dimensions differ", graph.output("y", input({3}), {}, {.alias = x}));
  EXPECT_REFUSED("differ in size", graph.output("y", convert(x, f16), {}, {.alias = x}));
  EXPECT_REFUSED("strides differ", graph.output("y", x, channels_last, {.alias = x}));
  graph.output("y", relu(x), {}, {.alias = x});
  EXPECT_REFUSED("another output aliases", graph.output("z", gelu(x), {}, {.alias = x}));
}

TEST_F(Graphs, RefuseTensorsOfAnotherGraph) {
  Graph other;
  const Tensor stranger = other.input("stranger", f32, {9});
  EXPECT_REFUSED(R"("stranger" [9] belongs to another graph)", x + stranger);
  EXPECT_REFUSED("belongs to another graph", graph.output("y", stranger));
}

TEST_F(Graphs, PickedUidsLeaveEveryOtherToTheCaller) {
  for (Uid uid = 0; uid < 10; ++uid)
    EXPECT_EQ(graph.output("y", relu(x), {}, {.uid = uid}).uid(), uid);
  EXPECT_REFUSED(R"("z" has UID 3, which "y")", graph.input("z", f32, {}, row_major, {.uid = 3}));
  EXPECT_REFUSED("negative ones are the graph's",
                 graph.input("z", f32, {}, row_major, {.uid = -99}));
}

TEST_F(Graphs, AFailedCallLeavesNoTrace) {
  const Tensor w = input({4, 6, 3, 3});
  const auto before = sizes();
  EXPECT_THROW(conv(x, w, {.bias = x}), Error);
  EXPECT_THROW(graph.output("y", x, strided({1, 1, 1, 1}), {.uid = 7}), Error);
  EXPECT_EQ(sizes(), before);
  EXPECT_EQ(graph.output("y", x, {}, {.uid = 7}).uid(), 7);
  EXPECT_NE(sizes(), before);
}

TEST_F(Graphs, AnImageComputedFromChannelsLastInputsComesOutChannelsLast) {
  const Tensor image = graph.input("image", f32, x.dims(), channels_last);
  const Tensor kept = graph.output("kept", relu(pool(image, {.window = {2, 2}})));
  const Tensor moved = graph.output("moved", transpose(image, {0, 1, 3, 2}));
  const Plan plan = shared_runtime().plan(graph);
  EXPECT_EQ(plan.spec(kept).strides, Dims({120, 1, 24, 6}));
  EXPECT_EQ(plan.spec(moved).strides, Dims({540, 90, 10, 1}));
}

TEST_F(Graphs, ConstantsNeedAllTheirBytes) {
  const std::array<float, 3> data = {1, 2, 3};
  const Constant copy = Constant::copy(data.data(), sizeof(data));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(copy.data()) % 64, 0);
  EXPECT_NE(copy.id(), Constant::copy(data.data(), sizeof(data)).id());
  EXPECT_REFUSED(R"("w" [4] needs 16 bytes, got 12)", graph.constant("w", f32, {4}, copy));
  EXPECT_REFUSED("is null", graph.constant("w", f32, {4}, nullptr));
  EXPECT_REFUSED("settled layout", graph.constant("w", f32, {3}, copy, any_layout));
}

TEST(Quantization, GroupedScalesCoverTheirGroups) {
  Trial trial;
  const Tensor x = trial.input("x", f32, {1, 4}, listed({2, -5, 30, 1000}));
  const Quantization by_pairs{trial.input("scale", f32, {2}, listed({2, 5})),
                              trial.input("zero", s32, {}, all_equal(10))};
  const Tensor stored = trial.output("stored", quantize(x, s8, by_pairs));
  const Tensor restored = trial.output("restored", dequantize(stored, by_pairs));
  const Outcome outcome = trial.run_reference();
  EXPECT_THAT(outcome[stored], ElementsAre(11, 8, 16, 127));
  EXPECT_THAT(outcome[restored], ElementsAre(2, -4, 30, 585));
}

}  // namespace
}  // namespace keirin::test
