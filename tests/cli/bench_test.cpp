// The commands: modes, statuses, reports and exit codes.
#include <cmath>
#include <keirin/keirin.hpp>
#include <nlohmann/json.hpp>

#include "cli/time/measure.hpp"
#include "cli/time/rotation.hpp"
#include "tests/cli/invoke.hpp"

namespace keirin::cli {
namespace {

TEST(Results, HaveBenchdnnsLines) {
  const Invocation run = invoke("bench --start=1 --matmul 2x3:3x4 --wtag=ba 2x3:3x4n\"a\" 2x3:5x4");
  EXPECT_THAT(
      run.output,
      ContainsRegex(
          "^0:SKIPPED \\(Skip-start option hit\\) \\([0-9]+ ms\\) __REPRO: --matmul 2x3:3x4\n"
          "1:PASSED \\([0-9]+ ms\\) __REPRO: --matmul --impl='?cpu[^ ]* --wtag=ba 2x3:3x4_n\"a\"\n"
          "matmul: .*\n2:INVALID_ARGUMENTS "));
  EXPECT_THAT(run.output, HasSubstr("= Failed cases summary"));
  EXPECT_THAT(run.output, HasSubstr("\ntests:3 passed:1 skipped:1 mistrusted:0 unimplemented:0 "
                                    "invalid_arguments:1 failed:1 listed:0\ntotal: "));
  EXPECT_EQ(run.exit, 1);
}

TEST(Results, HaveTheStatusOfTheirMode) {
  for (const auto& [mode, status] :
       {std::pair{"I", "INITIALIZED"}, {"R", "EXECUTED"}, {"b", "PASSED"}}) {
    const Invocation run = invoke(std::string("bench --softmax --mode=") + mode + " 4x9");
    EXPECT_THAT(run.output, AllOf(HasSubstr(std::string("0:") + status), HasSubstr("passed:1")));
  }
}

TEST(Results, HaveReproducersThatRunTheSameCandidateAgain) {
  // The bias's gradient is a second step, which --impl does not name.
  const Words first = invoke("bench --conv --dir=BWD_WB --mb=3 ic4oc5ih6kh3").after("__REPRO: ");
  const Invocation again = invoke("bench " + first.at(0));
  EXPECT_THAT(again.output, HasSubstr("0:PASSED"));
  EXPECT_EQ(again.after("__REPRO: "), first);
}

TEST(Results, ComeInOrderWhenPlansAreMadeInParallel) {
  const Invocation run = invoke("bench --mode-modifier=P --threads=3 --softmax --mb=1,2,3,4 1x30");
  EXPECT_THAT(
      run.output,
      ContainsRegex("^0:PASSED.* 1x30\n1:PASSED.* 2x30\n2:PASSED.* 3x30\n3:PASSED.* 4x30\n"));
}

TEST(Skips, NameTheMissingFeature) {
  const std::vector<std::pair<std::string, std::string>> skips = {
      {"--matmul 1x1x1x1x1x1x1x1x1x1x2x3:1x1x1x1x1x1x1x1x1x1x3x2",
       "Case not supported: more than 8 dimensions"},
      {"--matmul 32x64:4x64x32", "Case not supported: grouped encodings"},
      {"--rnn --prop=BWD_DW sic4", "Case not supported: rnn with --prop=BWD_DW"},
      {"--rnn --alg=LBR_AUGRU sic4", "Case not supported: rnn with --alg=LBR_AUGRU"},
      {"--rnn --cfg=u8u8u8u8 sic4", "Case not supported: rnn with --cfg=u8u8u8u8"},
      {"--reorder --oflag=zp_comp:1 2x3", "Case not supported: --oflag"},
      {"--reorder --ddt=f4_e2m1 2x4", "Data type not supported: f4_e2m1"},
      {"--matmul --attr-scales=src:per_tensor:e8m0 2x2:2x2", "Data type not supported: e8m0"},
      {"--matmul --encoding=csr:: 2x2:2x2", "Case not supported: sparse encodings"},
      {"--matmul --attr-scales=dst:mx 2x2:2x2", "Case not supported: mx and dynamic scales"},
      {"--softmax --attr-dropout=0.5 2x3", "Case not supported: dropout"},
      {"--softmax --attr-rounding-mode=dst:stochastic 2x3",
       "Case not supported: stochastic rounding"},
      {"--conv --attr-post-ops=dw:k3s1p1 ic1oc1iw1kw1", "Case not supported: the dw post-op"},
      {"--softmax --impl=nothing 2x3", "Skip-impl option hit"},
      {"--softmax --impl=cpu --global-skip-impl=cpu,ref 2x3", "Skip-impl option hit"},
      {"--softmax 1000000x1000000x1000", "Not enough RAM"},
      {"--matmul 1x10000000:10000000x10000000", "Not enough RAM"},
      {"--softmax --ddt=f16 --inplace=true 2x3", "Invalid case"},
      {"--eltwise --alg=clip --alpha=1 2x3", "Invalid case"},
      {"--pool --attr-scales=src:common:2 ic1iw1kw1", "Invalid case"},
      {"--softmax --dir=BWD_D --attr-post-ops=relu 2x3", "Invalid case"},
      {"--matmul --runtime_dims_masks=1:0 2x2:2x2", "Invalid case"},
  };
  for (const auto& [line, reason] : skips) {
    const Invocation run = invoke("bench " + line);
    EXPECT_THAT(run.output, HasSubstr("0:SKIPPED (" + reason + ") ")) << line;
    EXPECT_EQ(run.exit, 0) << line;
  }
}

TEST(Fallbacks, ShowAndFailOnRequestExceptForF64) {
  EXPECT_THAT(
      invoke("bench --softmax --skip-impl=cpu 4x9").output,
      AllOf(HasSubstr("--impl=reference"), HasSubstr("fell back to the reference engine: 1")));
  EXPECT_THAT(invoke("bench --check-ref-impl=1 --softmax --skip-impl=cpu 4x9").output,
              HasSubstr("0:FAILED (Ref Impl Not Expected)"));
  EXPECT_THAT(invoke("bench --check-ref-impl=1 --softmax --sdt=f64 --ddt=f64 4x9").output,
              AllOf(HasSubstr("0:PASSED"), Not(HasSubstr("fell back"))));
}

TEST(AllCandidates, AreEachCheckedAndDirectLeavesOutWinograd) {
  const std::string line =
      "bench --all-candidates --conv --dir=FWD_I --stag=axb ic32oc32ih12kh3ph1";
  const Words direct = invoke(line).after("0:PASSED");
  const Words any =
      invoke("bench --all-candidates --conv --alg=auto" + line.substr(line.find(" --dir")))
          .after("0:PASSED");
  EXPECT_THAT(direct, AllOf(Not(SizeIs(0)), Each(Not(HasSubstr("winograd")))));
  EXPECT_THAT(any, Contains(HasSubstr("winograd")));
  EXPECT_GT(any.size(), direct.size());
}

TEST(ProblemDriver, RunsTheLibrarysOwnText) {
  Graph graph;
  const std::vector<float> weights(6 * 5, 1);
  const Tensor sum = graph.input("sum", f32, {4, 5});
  const Tensor y =
      matmul(graph.input("x", bf16, {4, 6}), graph.constant("w", f32, {6, 5}, weights.data()));
  graph.output("y", gelu(y + sum), row_major, {.alias = sum});
  const std::string text = Runtime().plan(graph).steps()[0].problem.text();
  EXPECT_THAT(invoke("bench --problem " + text).after("0:PASSED"), ElementsAre(HasSubstr(text)));
  EXPECT_THAT(
      invoke("bench --problem --impl=faulty.one", {"--plugin=" FAULTY_ENGINES, text}).output,
      HasSubstr("0:FAILED"));
  EXPECT_THAT(invoke("bench --problem nonsense").output, HasSubstr("0:INVALID_ARGUMENTS"));
}

TEST(Perf, PrintsTheTemplateWithTwoHeaderLines) {
  // Along each axis, 5 windows of 3 taps have 13 inside: 2 * 2 * 4 * 3 * 13 * 13 operations.
  const Invocation run = invoke(
      "bench --mode=S --conv --perf-template=%idx%;%ops%;%Kobytes%;%sdt%;%name% ic3oc4ih5kh3ph1nx");
  EXPECT_THAT(
      run.output,
      HasSubstr("Template entries: %idx%;%ops%;%Kobytes%;%sdt%;%name%\nidx;ops;Kobytes;sdt;name\n"
                "1;8112;0.8;f32:f32:f32;x\ntests:1 passed:1 "));
  EXPECT_THAT(run.output, HasSubstr("\ntotal perf: min(ms):"));
  EXPECT_THAT(invoke("bench --mode=F --softmax 4x9").output,
              HasSubstr("\nperf,engine,impl,name,prb,Gops,max_ctime,min_time,min_Gflops,avg_time,"
                        "avg_Gflops\nperf,cpu,"));
}

TEST(Perf, KeepsNamesTextInCsv) {
  const Invocation run = invoke(
      "bench --mode=S --softmax --perf-template=a,%name%,%desc% 4x9n\"ok\" 4x9n=1+2 4x9nx,\"y");
  EXPECT_THAT(run.after("a,"), testing::IsSupersetOf({"\"ok\",4x9_n\"ok\"", "'=1+2,4x9_n=1+2",
                                                      "\"x,\"\"y\",\"4x9_nx,\"\"y\""}));
}

TEST(Perf, RotatesThroughCopiesForAColdCache) {
  const DeviceFacts device = {.cores = 4, .l2_bytes = 1 << 20, .l3_bytes = 12 << 20};
  EXPECT_EQ(copies_for(rotation_bytes("none", device), 1 << 20), 1);
  EXPECT_EQ(copies_for(rotation_bytes("wei", device), 1 << 20), 32);
  EXPECT_EQ(copies_for(rotation_bytes("all+tlb:0.5G", device), 1 << 20), 32 + 512);
  for (const std::string cold : {"wei", "all+tlb:1M"}) {
    const Invocation run =
        invoke("bench --mode=P --fix-times-per-prb=20 --cold-cache=" + cold + " --matmul 1x8:8x8");
    EXPECT_THAT(run.output, HasSubstr("tests:1 passed:1 ")) << run.errors;
  }
}

/// A clock that moves only when a side says so.
struct ScriptedDevice : Device {
  const DeviceFacts& facts() const override { return host->facts(); }
  std::shared_ptr<void> allocate(std::size_t bytes) override { return host->allocate(bytes); }
  void upload(void* to, const void* from, std::size_t bytes) override {
    host->upload(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    host->download(to, from, bytes);
  }
  double time(const std::function<void()>& work) override {
    const double start = now;
    work();
    return now - start + 50e-9;
  }

  std::shared_ptr<Device> host = cpu();
  double now = 0;
};

TEST(Measure, AlternatesTheSidesAndBatchesTinyRuns) {
  ScriptedDevice device;
  std::string turns;
  const auto side = [&](char name, double seconds) -> std::function<void()> {
    return [&, name, seconds] {
      device.now += seconds;
      if (!turns.ends_with(name)) turns += name;
    };
  };
  const std::vector<Timing> timings =
      measure(device, std::array{side('a', 100e-9), side('b', 1e-3)}, {.seconds = 0.03});
  EXPECT_EQ(turns, "ababab");
  EXPECT_NEAR(timings[0].fastest, 100e-9, 1e-9);
  EXPECT_NEAR(timings[1].fastest, 1e-3, 1e-6);
  EXPECT_NEAR(timings[0].total + timings[1].total, 0.03, 2e-3);
  EXPECT_EQ(measure(device, std::array{side('a', 1e-9)}, {.runs = 100})[0].runs, 100);
  EXPECT_EQ(measure(device, std::array{side('a', 1)}, {.seconds = 0.01})[0].runs, 5);
}

using Versus = WithFiles;

TEST_F(Versus, TotalsTheProblemsThatBothSidesRanByTheirWeights) {
  const Invocation run =
      invoke("bench --mode=P --fix-times-per-prb=3 --versus=cpu --softmax",
             {"--json=" + path("out"), ("--plugin=" FAULTY_ENGINES), "--impl=faulty.none",
              "4x9n\"a\\\xFF*3\"", "8x20", "--sdt=f64", "2x3"});
  ASSERT_EQ(run.exit, 0) << run.output << run.errors;
  EXPECT_THAT(run.output,
              AllOf(HasSubstr("cannot run it"), ContainsRegex("weighted total +2 of 3 problems")));
  const nlohmann::json json = nlohmann::json::parse(std::ifstream(path("out")));
  const auto time = [&](int problem, const char* side) -> double {
    return json["problems"][problem][side]["min_ms"];
  };
  const std::array ratios = {time(0, "peer") / time(0, "ours"), time(1, "peer") / time(1, "ours")};
  EXPECT_EQ(json["problems"][0]["name"], "a\\\uFFFD*3");
  EXPECT_EQ(json["problems"][0]["ours"]["tag"], "faulty.none");
  EXPECT_TRUE(json["problems"][2]["peer"].is_null());
  EXPECT_NEAR(json["versus"]["ratio"],
              (3 * time(0, "peer") + time(1, "peer")) / (3 * time(0, "ours") + time(1, "ours")),
              1e-9);
  EXPECT_NEAR(json["versus"]["geometric_mean"], std::sqrt(ratios[0] * ratios[1]), 1e-9);
  EXPECT_NEAR(json["versus"]["worst_ratio"], std::min(ratios[0], ratios[1]), 1e-9);
}

TEST_F(Versus, LeavesOutAPeerThatRunsAProblemOnlyAfterConvertingIt) {
  const Invocation run = invoke("bench --mode=S --versus=faulty.only_f32 --matmul",
                                {"--plugin=" FAULTY_ENGINES, "--dt=f32,bf16", "20x9:9x30"});
  EXPECT_THAT(run.output, AllOf(ContainsRegex("--dt=bf16[^\n]*cannot run it"),
                                ContainsRegex("x  faulty.only_f32"), HasSubstr("1 of 2 problems")));
}

TEST_F(Versus, LeavesOutReferenceCodeForNarrowFloatsOnly) {
  const Invocation run =
      invoke("bench --mode=S --versus=reference --matmul --dt=f32,bf16,u8:s8:s32 20x9:9x30");
  EXPECT_THAT(run.output, AllOf(ContainsRegex("--dt=bf16[^\n]*only reference code"),
                                HasSubstr("2 of 3 problems")));
}

TEST_F(Versus, TimesOurSideAloneIfThePeerIsNotToBeHad) {
  const Invocation run = invoke("bench --mode=S --versus=absent --softmax 4x9 8x9");
  EXPECT_THAT(split(run.errors, '\n'), ElementsAre(HasSubstr("timing our side alone"), ""));
  EXPECT_THAT(run.output, AllOf(HasSubstr("passed:2"), HasSubstr("GB/s"), Not(HasSubstr("ratio"))));
}

TEST_F(Versus, RefusesAJsonFileThatCannotBeWrittenBeforeItRuns) {
  const Invocation run = invoke("bench --softmax 4x9", {"--json=" + path("absent/out")});
  EXPECT_THAT(run.errors, HasSubstr("cannot write"));
  EXPECT_EQ(run.output, "");
}

TEST(Progress, IsDrawnOnlyOnATerminal) {
  EXPECT_THAT(invoke("bench --softmax 4x9 8x9", {}, true).errors, HasSubstr("] 1/2"));
  EXPECT_EQ(invoke("bench --softmax 4x9 8x9").errors, "");
}

TEST(Commands, ExplainListAndHelp) {
  EXPECT_THAT(invoke("explain --conv --stag=axb ic32oc32ih12kh3sh2").output,
              AllOf(HasSubstr("cpu.conv.direct"), HasSubstr("needs "), HasSubstr("reference")));
  EXPECT_THAT(invoke("engines --threads=3", {"--plugin=" FAULTY_ENGINES}).output,
              AllOf(HasSubstr("3 on "), HasSubstr("\nreference\n"), HasSubstr("\nfaulty.none\n")));
  EXPECT_EQ(invoke("--version").output, "keirin " + std::string(version()) + "\n");
  EXPECT_THAT(invoke("--help").output, HasSubstr("Examples:"));
  EXPECT_THAT(invoke("bench --softmax --help").output, ContainsRegex("--alg +SOFTMAX"));
}

}  // namespace
}  // namespace keirin::cli
