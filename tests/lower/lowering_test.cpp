// How graphs are cut into steps, and where their tensors lie.
#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

/// One stand-in for every kind of operation, so that each piece is taken as it is.
const Runtime& tolerant_runtime() {
  static const Runtime runtime = [] {
    Engine engine = stand_in("test.any", {});
    for (std::size_t kind = 0; kind < std::variant_size_v<Operation>; ++kind) {
      engine.ops.push_back(static_cast<OpKind>(kind));
    }
    engine.in_place = {Role::x, Role::extra};
    return runtime_with({engine});
  }();
  return runtime;
}

/// Such as "conv+2" for two epilogue steps, or "copy" for one that the planner added.
std::vector<std::string> outline(const Plan& plan) {
  std::vector<std::string> steps;
  for (const PlanStep& step : plan.steps()) {
    steps.emplace_back(step.layout_copy ? "copy" : name_of(step.problem.kind()));
    const std::size_t fused = step.problem.epilogue.size();
    if (fused != 0) steps.back() += "+" + std::to_string(fused);
  }
  return steps;
}

class Planner : public WithTrial {
 protected:
  Tensor input(const Dims& dims, const Layout& layout = row_major, Type type = f32) {
    const double high = is_integer(type) ? 7 : 1;
    ++inputs_;
    return trial.input("in" + std::to_string(inputs_), type, dims, uniform(-high, high, inputs_),
                       layout);
  }
  Tensor counting(const Dims& dims, Type type = f32, const Layout& layout = row_major) {
    return trial.input("counting", type, dims, [](std::int64_t at) { return at + 1.0; }, layout);
  }
  Plan plan() const { return tolerant_runtime().plan(trial.graph); }
  std::vector<double> values_of(const Tensor& output) const { return trial.run(plan())[output]; }

 private:
  int inputs_ = 0;
};

TEST_F(Planner, FusesBiasResidualActivationAndRoundingIntoTheAnchor) {
  const Tensor y = conv(input({1, 2, 4, 4}), input({3, 2, 1, 1}), {.bias = input({3})});
  const Tensor residual = linear(dequantize(input({1, 3, 4, 4}, row_major, s8), {}), 0.5);
  trial.output("y", convert(relu(y + residual), u8));
  const Plan fused = plan();
  EXPECT_THAT(outline(fused), ElementsAre("conv+4"));
  EXPECT_EQ(fused.steps()[0].problem[Role::result].type, u8);
  EXPECT_EQ(fused.steps()[0].problem[Role::extra].strides, (Dims{0, 1, 0, 0}));
}

TEST_F(Planner, StoresAValueThatIsNeededElsewhereAndDropsWhatIsNot) {
  const Tensor product = matmul(input({2, 3}), input({3, 2}));
  softmax(product);
  trial.output("gated", product * relu(product));
  trial.output("y", layer_norm(product));
  const Plan made = plan();
  EXPECT_THAT(outline(made), ElementsAre("matmul", "pointwise+2", "norm"));
  EXPECT_FALSE(made.steps()[2].problem.has(Role::variance));
}

TEST_F(Planner, CutsAChainThatIsTooLong) {
  Tensor value = counting({2});
  for (int step = 0; step < 20; ++step) value = step % 2 == 0 ? relu(value) : linear(value, 1, 2);
  const Tensor y = trial.output("y", value);
  EXPECT_THAT(outline(plan()), ElementsAre("pointwise+4", "pointwise+16"));
  EXPECT_THAT(values_of(y), ElementsAre(21, 22));
}

TEST_F(Planner, AConversionInsideAChainStillRounds) {
  const Tensor y = trial.output("y", linear(convert(linear(counting({3}), 0.4), s8), 10));
  EXPECT_THAT(values_of(y), ElementsAre(0, 10, 10));
}

TEST_F(Planner, DoesNotDelayAnAnchorPastAReaderOfItsStatistics) {
  const NormResult normal = norm(counting({1, 2}), {}, {.epsilon = 0});
  const Tensor y = trial.output("y", normal.y + *normal.mean);
  EXPECT_THAT(values_of(y), ElementsAre(0.5, 2.5));
}

TEST_F(Planner, AConvolutionReadsQuantisedWeightsThroughTheirReshape) {
  const Tensor scale = trial.input("scale", f32, {4, 1, 1}, listed({1, 10, 100, 1000}));
  const Tensor w = dequantize(counting({4, 1, 1}, s8), {.scale = scale});
  const Tensor x = trial.input("x", f32, {1, 2, 1}, listed({1, 2}));
  const Tensor y = trial.output("y", conv(x, w, {.groups = 2}));
  const Plan made = plan();
  ASSERT_THAT(outline(made), ElementsAre("conv"));
  EXPECT_EQ(made.steps()[0].problem[Role::w].type, s8);
  EXPECT_EQ(made.steps()[0].problem[Role::w_scale].dims, (Dims{2, 2, 1, 1}));
  EXPECT_THAT(values_of(y), ElementsAre(1, 20, 600, 8000));
}

TEST_F(Planner, GroupsThatAReshapeWouldCutAreDequantisedFirst) {
  const Tensor scale = trial.input("scale", f32, {2}, listed({1, 10}));
  const Tensor w = reshape(dequantize(counting({6}, s8), {.scale = scale}), {3, 2});
  const Tensor y = trial.output("y", matmul(trial.input("x", f32, {1, 3}, all_equal(1)), w));
  EXPECT_THAT(outline(plan()), ElementsAre("pointwise", "matmul"));
  EXPECT_THAT(values_of(y), ElementsAre(1 + 3 + 50, 2 + 40 + 60));
}

TEST_F(Planner, FoldsWhatIsConstant) {
  const Tensor w = relu(linear(trial.constant("w", f32, {2, 1}, listed({-1, 3})), 2));
  const Tensor y = trial.output("y", matmul(counting({1, 2}), w));
  const Plan made = plan();
  ASSERT_THAT(outline(made), ElementsAre("matmul"));
  EXPECT_EQ(made.steps()[0].problem.operands[1].access, Access::constant);
  EXPECT_THAT(values_of(y), ElementsAre(12));
}

TEST_F(Planner, WritesATransposedOutputInPlace) {
  const Tensor y = trial.output("y", transpose(relu(counting({2, 3})), {1, 0}));
  EXPECT_THAT(outline(plan()), ElementsAre("pointwise+1"));
  EXPECT_EQ(plan().workspace_bytes(), 0);
  EXPECT_THAT(values_of(y), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(Planner, SlicesFourBitElementsInTheMiddleOfAByte) {
  const Tensor y = trial.output("y", convert(slice(counting({6}, u4), 0, 1, 4), f32));
  EXPECT_THAT(values_of(y), ElementsAre(2, 3, 4));
}

TEST_F(Planner, OpenLayoutsSuitTheOperationUnlessAHintNamesThem) {
  const Tensor x = trial.input("x", f32, {2, 3, 4, 4}, all_equal(1), any_layout);
  const Tensor y = trial.output("y", pool(x, {.window = {2, 2}}), any_layout);
  EXPECT_TRUE(plan().spec(x).has_layout(channels_last));
  EXPECT_TRUE(plan().spec(y).has_layout(channels_last));

  Graph forward;
  forward.output("other", relu(forward.input("x", f32, {2, 3, 4, 4}, ordered({1, 0, 2, 3}))));
  const Plan hinted =
      tolerant_runtime().plan(trial.graph, {.hint = tolerant_runtime().plan(forward)});
  EXPECT_EQ(hinted.spec(x).strides, (Dims{16, 32, 4, 1}));
  EXPECT_EQ(hinted.spec(y).strides, (Dims{4, 8, 2, 1}));
}

TEST_F(Planner, StridesOfSingleElementAxesDoNotTellProblemsApart) {
  trial.output("a", softmax(input({1, 5}, strided({77, 1}))));
  trial.output("b", softmax(input({1, 5})));
  const Plan made = plan();
  EXPECT_EQ(made.steps()[0].problem, made.steps()[1].problem);
}

TEST_F(Planner, IntermediatesShareTheWorkspaceByLifetime) {
  Tensor value = input({1024});
  for (int step = 0; step < 10; ++step) value = softmax(value);
  trial.output("y", value);
  EXPECT_EQ(plan().workspace_bytes(), 2 * 4096 + Device::allocation_alignment - 1);
}

TEST_F(Planner, OverwritesAnAliasedInputOnlyElementForElement) {
  const Tensor x = counting({2, 2});
  const Tensor y = trial.output("y", linear(x, 2), {}, {.alias = x});
  EXPECT_EQ(plan().steps()[0].problem.operands[0].access, Access::overwritten);
  EXPECT_THAT(values_of(y), ElementsAre(2, 4, 6, 8));

  const Tensor z = trial.output("z", x + transpose(x, {1, 0}));
  EXPECT_THAT(outline(plan()), ElementsAre("pointwise+1", "pointwise+1", "copy"));
  EXPECT_THAT(values_of(z), ElementsAre(2, 5, 5, 8));
}

TEST_F(Planner, SwapsTwoBuffers) {
  const Tensor a = trial.input("a", f32, {2}, listed({1, 2}));
  const Tensor b = trial.input("b", f32, {2}, listed({3, 4}));
  const Tensor new_a = trial.output("new_a", b, {}, {.alias = a});
  const Tensor new_b = trial.output("new_b", a, {}, {.alias = b});
  EXPECT_THAT(values_of(new_a), ElementsAre(3, 4));
  EXPECT_THAT(values_of(new_b), ElementsAre(1, 2));
}

TEST_F(Planner, GoesThroughACopyForAnEngineThatCannotWorkInPlace) {
  const Tensor x = counting({2});
  trial.output("y", softmax(x), {}, {.alias = x});
  const Plan made = runtime_with({stand_in("test.apart", {OpKind::softmax})})
                        .plan(trial.graph, {{.keep = {"test."}}});
  EXPECT_THAT(outline(made), ElementsAre("softmax", "copy"));
}

TEST_F(Planner, AdaptsAPieceJustAsFarAsAnEngineNeeds) {
  const Tensor x = dequantize(input({1, 2, 4, 4}, row_major, s8), {.scale = input({1})});
  const Tensor y = trial.output("y", relu(conv(x, input({3, 2, 3, 3}), {.bias = input({3})})));
  const std::vector<double> fused = values_of(y);
  const Need x_last = needs::layout(Role::x, channels_last);
  const Need result_last = needs::layout(Role::result, channels_last);
  const std::vector<std::pair<std::vector<Need>, std::vector<std::string>>> cases = {
      {{x_last}, {"copy", "conv+2"}},
      {{result_last}, {"conv+2", "copy"}},
      {{x_last, result_last}, {"copy", "conv+2", "copy"}},
      {{needs::no_epilogue()}, {"conv", "pointwise+2"}},
      {{needs::unquantized()}, {"pointwise", "conv+2"}},
      {{needs::unquantized(), needs::no_epilogue(), x_last, result_last},
       {"pointwise", "conv", "pointwise+2"}}};
  for (const auto& [needs, steps] : cases) {
    const Plan adapted = runtime_with({stand_in("test.picky", {OpKind::conv}, needs)})
                             .plan(trial.graph, {{.keep = {"test."}}});
    EXPECT_EQ(outline(adapted), steps);
    EXPECT_THAT(trial.run(adapted)[y], testing::Pointwise(testing::DoubleNear(1e-5), fused));
  }
}

TEST_F(Planner, ADoubleResultDoesNotSendItsAnchorToTheReference) {
  trial.output("y", convert(softmax(input({4})), f64));
  const Plan made =
      runtime_with({stand_in("test.single", {OpKind::softmax}, {needs::single_precision()})})
          .plan(trial.graph, {{.keep = {"test.", "reference"}}});
  EXPECT_THAT(outline(made), ElementsAre("softmax", "pointwise"));
  EXPECT_EQ(made.steps()[0].tag, "test.single");
}

TEST_F(Planner, TheReferenceFindsChosenElementsThroughViews) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {2, 3});
  const Tensor doubled = matmul(linear(x, 2), transpose(x, {1, 0}));
  const Tensor y = graph.output("y", slice(concat({doubled, x}, 1), 1, 1, 5, 2));
  const float data[] = {1, 2, 3, 4, 5, 6};
  const Binding inputs[] = {{x, data}};
  const Runtime& runtime = tolerant_runtime();
  const auto reference = [&](const std::vector<std::int64_t>& positions) {
    return runtime.reference(graph, runtime.plan(graph), inputs, y, positions);
  };
  const std::vector<Expected> expected = reference({3, 0});
  EXPECT_EQ(expected.at(0).value, 5);
  EXPECT_EQ(expected.at(1).value, 2 * (4 + 10 + 18));
  EXPECT_REFUSED("no element 4", reference({4}));
}

}  // namespace
}  // namespace keirin::test
