// The checker: it passes what is right, and catches each kind of planted fault.
#include "cli/batch/reader.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"
#include "tests/cli/invoke.hpp"

namespace keirin::cli {
namespace {

Invocation on_faulty(const std::string& fault, const std::string& line) {
  Words rest = split(line, ' ');
  rest.insert(rest.begin(), "--plugin=" FAULTY_ENGINES);
  return invoke("bench --global-impl=faulty." + fault, rest);
}

struct DriverProblem {
  std::string driver;
  std::string problem;
};

std::ostream& operator<<(std::ostream& stream, const DriverProblem& each) {
  return stream << each.problem;
}

class EachDriver : public testing::TestWithParam<DriverProblem> {};

TEST_P(EachDriver, PassesItsBatchFileWithoutTheReferenceEngine) {
  const Invocation run =
      invoke("bench --check-ref-impl=true --" + GetParam().driver,
             {"--batch=" SOURCE_FOLDER "/tests/cli/batches/" + GetParam().driver});
  EXPECT_THAT(run.output, HasSubstr(":PASSED"));
  EXPECT_THAT(run.output,
              HasSubstr(" skipped:0 mistrusted:0 unimplemented:0 invalid_arguments:0 failed:0 "));
  EXPECT_EQ(run.exit, 0);
}

TEST_P(EachDriver, CatchesOneElementThatIsWrongByThreeInTenThousand) {
  const std::string line = "--" + GetParam().driver + " " + GetParam().problem;
  const Invocation right = on_faulty("none", line);
  EXPECT_THAT(right.output, HasSubstr("0:PASSED")) << right.errors;
  EXPECT_EQ(right.exit, 0);
  const Invocation wrong = on_faulty("one_element", line);
  EXPECT_THAT(wrong.output, Not(HasSubstr("PASSED")));
  EXPECT_THAT(wrong.output, HasSubstr("0:FAILED (errors:1 "));
  EXPECT_EQ(wrong.exit, 1);
}

INSTANTIATE_TEST_SUITE_P(Check, EachDriver,
                         testing::ValuesIn(std::vector<DriverProblem>{
                             {"conv", "--dir=FWD_B,BWD_D,BWD_W ic8oc8ih6kh3"},
                             {"deconv", "--dir=FWD_B,BWD_D,BWD_W ic8oc8ih6kh3"},
                             {"ip", "--dir=FWD_B,BWD_D,BWD_W mb4ic30oc20"},
                             {"matmul", "--attr-post-ops=,tanh 9x40:40x11"},
                             {"pool", "--dir=FWD_D,BWD_D --alg=max,avg_np ic4ih8kh3"},
                             {"resampling", "--dir=FWD_D,BWD_D --alg=nearest,linear ic4ih5oh8"},
                             {"eltwise", "--dir=FWD_D,BWD_D --alg=relu,gelu_tanh 7x30"},
                             {"binary", "--alg=add,div 7x30:1x30"},
                             {"softmax", "--dir=FWD_D,BWD_D --alg=SOFTMAX,LOGSOFTMAX 7x30"},
                             {"reduction", "--alg=sum,mean,norm_lp_sum 20x30:20x1"},
                             {"bnorm", "--dir=FWD_D,BWD_DW --flags=CH ic4ih6"},
                             {"gnorm", "--dir=FWD_D,BWD_DW --flags=CH g2ic4ih6"},
                             {"lnorm", "--dir=FWD_D,BWD_DW --flags=CH 7x30"},
                             {"reorder", "--dtag=ba 7x30"},
                             {"concat", "7x30:7x5"},
                             {"lrn", "--dir=FWD_D,BWD_D --alg=ACROSS,WITHIN ic7ih6"},
                             {"prelu", "--dir=FWD_D,BWD_DW 7x30:1x30"},
                             {"shuffle", "--dir=FWD_D,BWD_D --group=3 7x30"},
                             {"sum", "--scales=0.5:0.3 7x30"},
                             {"rnn", "--alg=VANILLA_RNN,VANILLA_LSTM,VANILLA_GRU,LBR_GRU t3sic9"},
                             {"sdpa", "--dir=FWD_I,BWD_D 1x2x5x8:1x2x8x7:1x2x7x8"}}),
                         [](const auto& test) { return test.param.driver; });

TEST(Check, GivesPaddingNoAllowance) {
  const std::string problem = "--rnn --cfg=bf16 --direction=sum --tag=abC8c:any:abC8c t1mb1sic9";
  EXPECT_EQ(on_faulty("none", problem).exit, 0);
  EXPECT_THAT(on_faulty("last_element", problem).output,
              HasSubstr("the padding of dst_layer is not zero, at 15"));
}

TEST(Check, HoldsTheFirstLayersOfADeepNetworkToTheirOwnRounding) {
  const std::string problem = "--rnn --cfg=bf16 --alg=VANILLA_LSTM l8t3sic9";
  EXPECT_EQ(on_faulty("none", problem).exit, 0);
  EXPECT_THAT(on_faulty("eight_steps", problem).output, HasSubstr("0:FAILED"));
}

/// What a driver's graph gives for inputs that count up from their first values.
std::vector<double> computed(const std::string& line, const std::string& output,
                             const std::map<std::string, double>& first_values) {
  const Setup setup = translate(read_batch(split(line, ' '), drivers()).cases.at(0));
  std::map<Uid, Fill> fills;
  for (const Setup::Input& input : setup.inputs) {
    fills[input.uid].at = [first = first_values.at(input.name)](auto at) { return first + at; };
  }
  const Runtime runtime({.threads = 1});
  const Rig rig(runtime, setup.graph, runtime.plan(setup.graph), fills);
  rig.run();
  const std::vector<std::byte> bytes =
      rig.contents(std::ranges::find(setup.outputs, output, &Setup::Output::name)->uid);
  std::vector<double> values(bytes.size() / sizeof(float));
  for (std::size_t at = 0; at < values.size(); ++at)
    values[at] = read_element(f32, bytes.data(), at);
  return values;
}

// The reference engine runs the driver's own graph, so these have values worked out by hand.
TEST(Drivers, ShuffleAsOneDnnDoes) {
  EXPECT_THAT(computed("--shuffle --group=2 1x6", "dst", {{"src", 0}}),
              testing::ElementsAre(0, 2, 4, 1, 3, 5));
  EXPECT_THAT(computed("--shuffle --dir=BWD_D --group=2 1x6", "diff_src", {{"diff_dst", 0}}),
              testing::ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(Drivers, GiveThePrelusSlopeToZeroAndBelow) {
  const std::string line = "--prelu --dir=BWD_DW 3x2:1x2";
  const std::map<std::string, double> firsts = {{"src", -3}, {"wei", 5}, {"diff_dst", 1}};
  EXPECT_THAT(computed(line, "diff_src", firsts), testing::ElementsAre(5, 12, 15, 24, 5, 6));
  EXPECT_THAT(computed(line, "diff_wei", firsts), testing::ElementsAre(-6, -4));
}

TEST(Check, CatchesWritesOutsideTheOutput) {
  const std::string problem = "--matmul --strides=::16x1 6x5:5x10";
  EXPECT_THAT(on_faulty("overrun", problem).output, HasSubstr("wrote outside dst, at byte 360"));
  EXPECT_THAT(on_faulty("underrun", problem).output, HasSubstr("wrote outside dst, at byte -1"));
  EXPECT_THAT(on_faulty("after_first_row", problem).output,
              HasSubstr("wrote between the elements of dst, at byte 40"));
  EXPECT_THAT(on_faulty("input", problem).output, HasSubstr("changed its input src, at byte 0"));
  EXPECT_THAT(on_faulty("workspace", problem).output, HasSubstr("wrote outside its workspace"));
}

TEST(Check, CatchesAnElementThatIsNeverWritten) {
  EXPECT_THAT(on_faulty("unwritten", "--reorder 7x30").output,
              HasSubstr("FAILED (errors:1 total:210)"));
}

TEST(Check, SamplesALargeOutputButSeesItsCornersAndWhatIsUnwritten) {
  for (const std::string type : {"f32", "u8"}) {
    const std::string problem = "--reorder --ddt=" + type + " 500x401";
    EXPECT_EQ(on_faulty("none", problem).exit, 0);
    EXPECT_THAT(on_faulty("unwritten", problem).output, HasSubstr("left dst[214, 114] unwritten"));
  }
  EXPECT_THAT(on_faulty("last_element", "--reorder 500x401").output,
              HasSubstr("for dst[499, 400]"));
  EXPECT_THAT(on_faulty("one_element", "--check-all --reorder 500x401").output,
              HasSubstr("FAILED (errors:1 total:200500)"));
}

TEST(Check, ComesBeforeATimingBesideAPeer) {
  const Invocation run = on_faulty("one_element", "--mode=S --versus=cpu --reorder 7x30");
  EXPECT_THAT(run.output, HasSubstr("0:FAILED"));
  EXPECT_EQ(run.exit, 1);
}

TEST(Check, OfRepeatabilityCatchesDifferentBits) {
  EXPECT_THAT(on_faulty("none", "--mode=B --reorder 7x30").output, HasSubstr("0:PASSED"));
  EXPECT_THAT(on_faulty("unrepeatable", "--mode=B --reorder 7x30").output,
              HasSubstr("two runs gave different bits"));
}

TEST(Check, GivesEvenWeightsOnlyToACandidateThatSaturates) {
  const std::string problem = "--matmul --dt=s8:s8:s32 --wtag=ab 9x40:40x11";
  EXPECT_THAT(on_faulty("saturating", problem).output, HasSubstr("0:PASSED"));
  EXPECT_THAT(on_faulty("even_weights", problem).output, HasSubstr("0:FAILED"));
  EXPECT_THAT(on_faulty("saturating,faulty.even_weights", "--all-candidates " + problem).output,
              AllOf(ContainsRegex("PASSED[^\n]*--impl=faulty.saturating"),
                    ContainsRegex("FAILED[^\n]*--impl=faulty.even_weights")));
}

TEST(Check, GoesOnAfterAKernelThrows) {
  const Invocation run = on_faulty("throws", "--reorder 7x30 2x2");
  EXPECT_THAT(run.output, HasSubstr("the kernel gave up\n1:FAILED"));
}

TEST(Check, MistrustsAnOutputOfZeros) {
  const Invocation run = invoke("bench --eltwise --alg=linear --alpha=0 7x30");
  EXPECT_THAT(run.output, HasSubstr("0:MISTRUSTED"));
  EXPECT_EQ(run.exit, 0);
}

}  // namespace
}  // namespace keirin::cli
