// The checker's public interface. tests/cli and tests/tune plant further faults.
#include <cmath>
#include <set>

#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

/// `run` computes the right result.
using Fault = std::function<void(const Context&, const std::function<void()>& run)>;

/// Checks a graph whose one kernel has this fault.
Findings findings_with(const Fault& fault, const Graph& graph, const Placement& placement = {},
                       const std::map<Uid, Strictness>& strictness = {}) {
  Engine engine = stand_in("test.faulty", {OpKind::pointwise});
  engine.in_place = {Role::x};
  engine.typed_steps = true;
  engine.build = [=, right = engine.build](const Request& request, const Config& config) {
    return Kernel{[=, kernel = right(request, config)](const Context& context) {
      fault(context, [&] { kernel.run(context); });
    }};
  };
  const Runtime runtime = runtime_with({engine}, {.threads = 1});
  return Rig(runtime, graph, runtime.plan(graph), {}, placement).check(strictness);
}

Graph conversion(Type from, Type to, const Dims& dims, const Layout& layout = row_major) {
  Graph graph;
  const Tensor x = graph.input("x", from, dims, row_major, {.uid = x_uid});
  graph.output("y", convert(x, to), layout, {.uid = y_uid});
  return graph;
}

/// After the right run, sets the result's element at `offset` to what `value` gives.
Fault writing(Type type, std::int64_t offset, const std::function<double(const Context&)>& value) {
  return [=](const Context& context, const auto& run) {
    run();
    write_element(type, context.arguments.get(Role::result), offset, value(context));
  };
}

TEST(Rig, PassesEveryCandidateOfAGraphWithAnAliasAndTwoOutputs) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {7, 9});
  const Tensor sum = graph.input("sum", f32, {7, 5});
  graph.output("y", matmul(x, graph.input("w", f32, {9, 5})) + sum, row_major, {.alias = sum});
  graph.output("z", convert(x, s8), strided({11, 1}));
  for (const Candidate& candidate : shared_runtime().candidates(graph)) {
    const Findings findings =
        Rig(shared_runtime(), graph, shared_runtime().plan(graph, candidate)).check();
    EXPECT_THAT(findings.faults, IsEmpty()) << candidate.tag();
    EXPECT_EQ(findings.compared, 7 * 5 + 7 * 9);
  }
}

TEST(Rig, SeesAnAdditionOrACopyPastTheEndInEveryType) {
  for (const Type type : {f64, f32, bf16, f16, f8_e4m3, s32, u8}) {
    const auto past = [&](Role role, double factor) {
      return writing(type, 5, [=](const Context& context) {
        return factor * read_element(type, context.arguments.get(role), 5) + 1;
      });
    };
    for (const Fault& fault : {past(Role::result, 2), past(Role::x, 1)}) {
      EXPECT_THAT(findings_with(fault, conversion(type, type, {5})).faults,
                  ElementsAre(HasSubstr("wrote outside y")))
          << name_of(type);
    }
  }
}

TEST(Rig, SeesAWriteToHalfAByteOrBetweenRows) {
  const auto zero = [](const Context&) { return 0; };
  EXPECT_THAT(findings_with(writing(u4, 5, zero), conversion(f32, u4, {5})).faults,
              ElementsAre("wrote between the elements of y, at byte 2"));
  EXPECT_THAT(
      findings_with(writing(f32, 1, zero), conversion(f32, f32, {2, 3}, strided({4, 1}))).faults,
      ElementsAre(HasSubstr("gave 0 for y[0, 1]")));
  EXPECT_THAT(
      findings_with(writing(f32, 3, zero), conversion(f32, f32, {2, 3}, strided({4, 1}))).faults,
      ElementsAre("wrote between the elements of y, at byte 12"));
}

TEST(Rig, PoisonsWhatLiesBesideAnInput) {
  const Fault reading = writing(f32, 0, [](const Context& context) {
    const float* x = context.arguments.get<float>(Role::x);
    return x[0] + 0 * x[-1];
  });
  EXPECT_THAT(findings_with(reading, conversion(f32, f32, {5})).faults,
              ElementsAre(HasSubstr("nan for y[0]")));
}

TEST(Rig, PutsAnInputAgainstAnUnmappedPage) {
  const auto read_at = [](int offset, Fence fence) {
    const Fault reading = [=](const Context& context, const auto& run) {
      run();
      [[maybe_unused]] const float unused = context.arguments.get<volatile float>(Role::x)[offset];
    };
    return findings_with(reading, conversion(f32, f32, {5}), {fence}).errors;
  };
  EXPECT_EQ(read_at(5, Fence::before), 0);
  EXPECT_EQ(read_at(-1, Fence::after), 0);
  EXPECT_DEATH(read_at(5, Fence::after), "");
  EXPECT_DEATH(read_at(-1, Fence::before), "");
}

TEST(Rig, FindsWhatARunInPlaceLeftOutsideTheSample) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {300, 300});
  const Uid y = graph.output("y", linear(x, 1, 1), row_major, {.alias = x});
  const Fault skipping = [](const Context& context, const auto& run) {
    float& element = context.arguments.get<float>(Role::result)[100 * 300 + 200];
    const float before = element;
    run();
    element = before;
  };
  EXPECT_THAT(
      findings_with(skipping, graph, {}, {{y, {.of_tolerance = 1, .most_elements = 9}}}).faults,
      ElementsAre(HasSubstr("for y[100, 200]")));
}

TEST(Rig, SamplesDistinctPositionsWithEveryCorner) {
  const Graph graph = conversion(f32, f32, {2, 100, 1000});
  const std::set<int> corners = {0, 999, 99'000, 99'999, 100'000, 100'999, 199'000, 199'999};
  const auto spoiling = [&](bool everything) {
    const Fault fault = [&](const Context& context, const auto& run) {
      run();
      float* const y = context.arguments.get<float>(Role::result);
      for (const int corner : corners) y[corner] = 9;
      if (everything) std::fill_n(y, 200'000, 9);
    };
    return findings_with(fault, graph, {}, {{y_uid, {.most_elements = 500}}});
  };
  EXPECT_EQ(spoiling(false).errors, 8);
  const Findings all = spoiling(true);
  EXPECT_NEAR(all.errors, 450, 50);
  EXPECT_EQ(std::set(all.faults.begin(), all.faults.end()).size(), 10);
}

TEST(Rig, RefusesFillsAndPlansThatDoNotFit) {
  const Graph graph = conversion(f32, f32, {2, 3});
  const Runtime& runtime = shared_runtime();
  const Plan plan = runtime.plan(graph);
  EXPECT_REFUSED("no input with UID 102", Rig(runtime, graph, plan, {{y_uid, {}}}));
  EXPECT_REFUSED("no output with UID 101", Rig(runtime, graph, plan).check({{x_uid, {}}}));
  EXPECT_REFUSED("cannot have the strides [1]",
                 make_constant("w", {f32, {2, 3}, {1}}, {.at = all_equal(1)}));
  EXPECT_REFUSED("the fill of \"x\" has neither", Rig(runtime, graph, plan, {{x_uid, {}}}));
  const Plan other = runtime.plan(conversion(f32, f32, {2, 3}, ordered({1, 0})));
  EXPECT_REFUSED("UID 102 differently", Rig(runtime, graph, plan).with_plan(other));
}

std::int64_t errors_in(Type type, const std::vector<double>& got,
                       const std::vector<Expected>& expected, const Strictness& strictness) {
  std::array<double, 3> data{};
  for (int i = 0; i < std::ssize(got); ++i) write_element(type, data.data(), i, got[i]);
  Findings findings;
  compare({0, "y", {type, {std::ssize(got)}, {1}}}, data.data(), {}, expected, strictness,
          findings);
  return findings.errors;
}

TEST(Compare, AllowsOnlyWhatRoundsFromWithinTheAllowance) {
  const auto errors = [](Type type, double got, double expected, double relative) {
    return errors_in(type, {got}, {{expected}}, {.relative = relative});
  };
  EXPECT_EQ(errors(s8, 2, 2.5, 0), 0);
  EXPECT_EQ(errors(s8, 3, 2.5, 0), 1);
  EXPECT_EQ(errors(s8, 3, 2.5, 1e-6), 0);
  EXPECT_EQ(errors(s8, 3, 2.4, 1e-6), 1);
  EXPECT_EQ(errors(u8, 255, 300, 0), 0);
  EXPECT_EQ(errors(bf16, 1 + 0x1p-7, 1.001, 1e-5), 1);
  EXPECT_EQ(errors(f16, HUGE_VAL, 7e4, 0), 0);
  EXPECT_EQ(errors(f32, HUGE_VAL, 1e30, 1e-5), 1);
  EXPECT_EQ(errors(f32, NAN, 1, 1e-5), 1);
  EXPECT_EQ(errors(f32, 1, NAN, 1e-5), 1);
  EXPECT_EQ(errors(f32, NAN, NAN, 0), 0);
}

TEST(Compare, BoundsTheNormOfErrorsThatAreSmallOnlyBesideTheLargestValue) {
  const Strictness strictness = {.relative = 0.01, .of_largest = 0.01, .of_norm = 0.01};
  EXPECT_EQ(errors_in(f32, {100, 1.9, 1}, {{100}, {1}, {1}}, strictness), 0);
  EXPECT_EQ(errors_in(f32, {100, 1.9, 1.9}, {{100}, {1}, {1}}, strictness), 1);
}

}  // namespace
}  // namespace keirin::test
