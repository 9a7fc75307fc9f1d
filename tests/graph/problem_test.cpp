#include <keirin/keirin.hpp>

#include "tests/support/assertions.hpp"

namespace keirin::test {
namespace {

constexpr std::string_view layer =
    "conv(size=3x3,stride=2x2,padding=1x1)/x(type=bf16,dims=1x8x5x5,strides=200x1x40x8)/"
    "w(dims=1x4x8x3x3,access=constant)/result(dims=1x4x3x3,access=written)/"
    "extra(dims=1x4x3x3,strides=0x1x0x0)/add(arguments=anchor:operand3)/"
    "relu(alpha=0.1,arguments=step0)/numerics(deterministic=true)";

std::string layer_with(std::string_view from, std::string_view to) {
  std::string text(layer);
  return text.replace(text.find(from), from.size(), to);
}

TEST(Problems, TextGivesEveryFieldAndOmitsTheDefaults) {
  const Problem problem = Problem::parse(layer);
  EXPECT_EQ(problem.as<Conv>().window.dilation, Dims({1, 1}));
  EXPECT_EQ(problem.as<Conv>().window.padding_end, Dims({1, 1}));
  EXPECT_EQ(problem[Role::x].type, bf16);
  EXPECT_EQ(problem[Role::result].strides, Dims({36, 9, 3, 1}));
  EXPECT_EQ(problem.epilogue[0].arguments[1], (Value{Value::Source::operand, 3}));
  EXPECT_EQ(problem.epilogue[1].formula.alpha, 0.1);
  EXPECT_EQ(problem.text(), layer);
}

TEST(Problems, ThatDifferInAnyRespectAreUnequal) {
  const Problem problem = Problem::parse(layer);
  EXPECT_TRUE(problem == Problem::parse(layer));
  EXPECT_EQ(problem.hash(), Problem::parse(layer).hash());
  for (const auto& [from, to] : {std::pair("bf16", "f16"),
                                 {"200x", "201x"},
                                 {"constant", "read"},
                                 {"0.1", "0.2"},
                                 {"relu", "elu"},
                                 {"true", "false"},
                                 {"written", "written,alignment=64"},
                                 {"anchor:operand3", "operand3"},
                                 {"=1x1", "=1x1,padding_end=1x2"}}) {
    const Problem other = Problem::parse(layer_with(from, to));
    EXPECT_FALSE(problem == other) << to;
    EXPECT_NE(problem.hash(), other.hash()) << to;
  }
}

TEST(Problems, DamagedTextIsRefusedOrMeansAProblemThatReadsBack) {
  int accepted = 0;
  for (std::size_t at = 0; at < layer.size(); ++at) {
    for (const char* damage :
         {"", "0", "-1", "x", "/", "(", ",", "=", "2147483647", "9223372036854775807"}) {
      std::optional<Problem> problem;
      message_thrown_by(
          [&] { problem = Problem::parse(std::string(layer).replace(at, 1, damage)); });
      if (!problem) continue;
      EXPECT_TRUE(Problem::parse(problem->text()) == *problem) << problem->text();
      ++accepted;
    }
  }
  EXPECT_GT(accepted, 0);
}

TEST(Problems, AStepConvertsItsConditionToItsOwnType) {
  const Problem problem = Problem::parse(
      "pointwise/x(type=f64,dims=2)/result(dims=2,access=written)/extra(dims=2)/extra(dims=2)/"
      "select(arguments=anchor:operand2:operand3)");
  const Plan plan = Runtime().plan(Graph(problem), {.filter = {.keep = {"reference"}}});
  ASSERT_EQ(plan.steps().size(), 1U);
  EXPECT_EQ(plan.steps()[0].problem.text(), problem.text());
}

TEST(Problems, BadTextIsRefusedWithItsCause) {
  const auto parse_with = [](const char* from, const char* to) {
    Problem::parse(layer_with(from, to));
  };
  EXPECT_REFUSED("the text is empty", Problem::parse(""));
  EXPECT_REFUSED("is not one of pointwise, conv,", parse_with("conv", "cnov"));
  EXPECT_REFUSED(R"(has no field "strid")", parse_with("stride", "strid"));
  EXPECT_REFUSED(R"(has a bad size, "3xx3")", parse_with("3x3", "3xx3"));
  EXPECT_REFUSED("has a bad size", parse_with("3x3", "1x1x1x1x1x1x1x1x1"));
  EXPECT_REFUSED("has a bad dims", parse_with("1x8x5", "99999999999999999999x8x5"));
  EXPECT_REFUSED("gives size twice", parse_with("stride", "size"));
  EXPECT_REFUSED("closing parenthesis", parse_with("true)", "true"));
  EXPECT_REFUSED("not an operand's role", parse_with("relu", "rleu"));
  EXPECT_REFUSED("has 7 channels", parse_with("1x8x5", "1x7x5"));
  EXPECT_REFUSED("needs the input w", parse_with("/w(", "/dy("));
  EXPECT_REFUSED("takes no mask", parse_with("extra", "mask"));
  EXPECT_REFUSED("result must be [1, 4, 3, 3], got [1, 4, 3, 2]",
                 parse_with("3x3,access=w", "3x2,access=w"));
  EXPECT_REFUSED("operand 9, which is not an extra", parse_with("operand3", "operand9"));
  EXPECT_REFUSED("step 1 reads step 1", parse_with("step0", "step1"));
  EXPECT_REFUSED("no step reads step 0", parse_with("step0", "anchor"));
  EXPECT_REFUSED("cannot alias", parse_with("0x1x0x0", "0x1x0x0,access=overwritten"));
  EXPECT_REFUSED("needs a result", Problem::parse("pointwise/x"));
  EXPECT_REFUSED("needs 1 constants, got 0", Graph(Problem::parse(layer)));
}

}  // namespace
}  // namespace keirin::test
