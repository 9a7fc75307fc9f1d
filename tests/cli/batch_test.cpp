// The batch format: what arguments and files expand to, and what their mistakes say.
#include "cli/batch/descriptor.hpp"
#include "cli/batch/tags.hpp"
#include "tests/cli/invoke.hpp"

namespace keirin::cli {
namespace {

/// The reproducers, without the driver's switch.
Words listed(const std::string& driver, const std::string& line, const Words& last = {}) {
  const Invocation run = invoke("bench --mode=L --" + driver + " " + line, last);
  EXPECT_EQ(run.exit, 0) << run.errors;
  return run.after("__REPRO: --" + driver + " ");
}

TEST(Lists, NestInTheDriversOrderWhateverTheOrderOfTheArguments) {
  EXPECT_THAT(
      listed("pool", "--attr-post-ops=,relu --dir=FWD_I,BWD_D ic1iw2kw1"),
      ElementsAre("--dir=FWD_I ic1iw2ow2kw1pw0", "--dir=FWD_I --attr-post-ops=relu ic1iw2ow2kw1pw0",
                  "--dir=BWD_D ic1iw2ow2kw1pw0",
                  "--dir=BWD_D --attr-post-ops=relu ic1iw2ow2kw1pw0"));
}

TEST(Lists, HaveOneBiasMaskWithoutABias) {
  EXPECT_THAT(listed("matmul", "--bia-dt=undef,f32 --bia_mask=1,2 1x2:2x3"),
              ElementsAre("1x2:2x3", "--bia-dt=f32 --bia_mask=1 1x2:2x3", "--bia-dt=f32 1x2:2x3"));
}

TEST(Options, ReturnToTheirDefaultsWhenEmptyOrReset) {
  EXPECT_THAT(listed("softmax", "--axis=0 --sdt=f16 --mb=7 2x3 --sdt= 2x3 --reset 2x3"),
              ElementsAre("--sdt=f16 --axis=0 7x3", "--axis=0 7x3", "2x3"));
}

TEST(Options, ThatAreGlobalOutlastAReset) {
  EXPECT_THAT(invoke("bench --mode=L --softmax --threads=3 --reset 2x3").after("__REPRO: "),
              ElementsAre("--threads=3 --softmax 2x3"));
}

TEST(Options, ForFiltersShareOneSlot) {
  EXPECT_THAT(listed("softmax", "--impl=a[b=1,c=2],\"d\" 2x3 --skip-impl=e 2x3"),
              ElementsAre("--impl='a[b=1,c=2],d' 2x3", "--skip-impl=e 2x3"));
}

TEST(Options, HaveOneSpelling) {
  EXPECT_THAT(
      listed("conv",
             "--dir=fwd_i --dt=dnnl_u8 --alg=CONVOLUTION_AUTO "
             "--attr-scales=wei:PER_OC:f32+src0:common:3+src:common:1e+10 "
             "--attr-post-ops=SUM:1:0+eltwise_srelu:1.0+binary_mul:s8:common ic1oc1iw1kw1"),
      ElementsAre("--dir=FWD_I --dt=u8:u8:u8 --alg=auto --attr-scales=src:common:1e+10+wei:per_oc "
                  "--attr-post-ops=sum+soft_relu:1+mul:s8 ic1iw1oc1ow1kw1pw0"));
}

TEST(Match, IsABasicRegularExpressionAndNumbersOnlyWhatItKeeps) {
  const Invocation run =
      invoke("bench --mode=L --softmax --match=^[0-9]*x3_na+$ 2x3na+ 2x3naa 14x3na+");
  EXPECT_THAT(run.after("0:LISTED"), ElementsAre(HasSubstr(" 2x3_na+")));
  EXPECT_THAT(run.after("1:LISTED"), ElementsAre(HasSubstr(" 14x3_na+")));
  EXPECT_THAT(run.output, HasSubstr("listed:2"));
}

TEST(Sample, IsARepeatableShareThatKeepsItsNumbers) {
  const auto numbers = [](const std::string& seed) {
    Words kept = split(
        invoke("bench --mode=L --repeats-per-prb=1000 --sample=0.1:" + seed + " --softmax 2x3")
            .output,
        '\n');
    std::erase_if(
        kept, [](const std::string& line) { return line.find(":LISTED") == std::string::npos; });
    for (std::string& line : kept) line.resize(line.find(':'));
    return kept;
  };
  EXPECT_NEAR(numbers("1").size(), 100, 30);
  EXPECT_GT(std::stoi(numbers("1").back()), 900);
  EXPECT_EQ(numbers("1"), numbers("1"));
  EXPECT_NE(numbers("1"), numbers("2"));
}

TEST(Descriptors, DeduceOutputsAndPadding) {
  const auto axes = [](const char* text, DescriptorForm::Kind kind = DescriptorForm::Kind::keyed) {
    return read_descriptor(text, {.kind = kind, .keys = split("mb ic i o k s p d", ' ')}).axes;
  };
  // Input, output, taps, stride, padding, gap and trailing padding.
  EXPECT_EQ(axes("ic3ih224kh7sh2ph3"), std::vector<Axis>(2, {224, 112, 7, 2, 3, 0, 2}));
  EXPECT_EQ(axes("ic3id112od56kd3sd2"), std::vector<Axis>(3, {112, 56, 3, 2, 0, 0, 1}));
  EXPECT_THAT(axes("ic8iw10kw3sw2"), ElementsAre(Axis{10, 4, 3, 2, 0, 0, -1}));
  EXPECT_THAT(axes("ic8_iw9ow9kw3dw1_ih2kh2"),
              ElementsAre(Axis{2, 1, 2}, Axis{9, 9, 3, 1, 2, 1, 2}));
  EXPECT_THAT(axes("ic4iw5kw3sw2pw1", DescriptorForm::Kind::transposed),
              ElementsAre(Axis{5, 9, 3, 2, 1, 0, 1}));
}

TEST(Descriptors, AreSpeltSoThatTheyReadBackTheSame) {
  for (const char* text : {"g1oc4ic2mb3_ih8kh3_iw8kw3n\"a*2\"", "ic2oc2iw20ow3kw1sw2",
                           "ic1oc1id4kd2dd1ih5kh1iw6kw2sw3"}) {
    const Words once = listed("conv", text);
    EXPECT_EQ(listed("conv", once.at(0)), once);
  }
  EXPECT_THAT(listed("conv", "g1oc4ic2mb3_ih8kh3_iw8kw3n\"a*2\""),
              ElementsAre("g1mb3ic2ih8oc4oh6kh3ph0n\"a*2\""));
  EXPECT_THAT(listed("bnorm", "ic2eps1e-3iw3"), ElementsAre("ic2iw3eps0.001"));
  EXPECT_THAT(listed("binary", "8x3x5:8nshort"), ElementsAre("8x3x5:8x1x1_nshort"));
}

TEST(Descriptors, AreWeightedByTheEndOfTheirName) {
  EXPECT_EQ(Descriptor{.name = "\"res2:a*12\""}.weight(), 12);
  EXPECT_EQ(Descriptor{.name = "a*3"}.weight(), 3);
  EXPECT_EQ(Descriptor{.name = "a*3b"}.weight(), 1);
  EXPECT_EQ(Descriptor{.name = "7"}.weight(), 1);
}

TEST(Tags, GiveTheOrderOfTheAxes) {
  const std::vector<std::pair<std::string, Dims>> orders = {
      {"abx", {0}},   {"axb", {0, 1}},        {"axb", {0, 2, 3, 1}},  {"xcab", {3, 4, 2, 0, 1}},
      {"x", {0}},     {"nhwc", {0, 2, 3, 1}}, {"hwio", {2, 3, 1, 0}}, {"hwigo", {3, 4, 2, 0, 1}},
      {"io", {1, 0}}, {"ntc", {1, 0, 2}},     {"bax", {1, 0, 2}}};
  for (const auto& [tag, order] : orders)
    EXPECT_EQ(layout_of(tag, order.size()).values, order) << tag;
  const auto stored = [](const char* tag, const Dims& dims) {
    return fix(layout_of(read_tag(tag), dims.size()).blocked().stored_dims(dims));
  };
  for (const char* tag : {"aBcd16b", "nChw16c", "aBx16b"})
    EXPECT_EQ(stored(tag, {2, 17, 3, 5}), Dims({2, 2, 3, 5, 16})) << tag;
  EXPECT_EQ(stored("gOIhw8i16o2i", {2, 17, 33, 3, 5}), Dims({2, 2, 3, 3, 5, 8, 16, 2}));
  EXPECT_EQ(stored("Ohwi8o", {9, 4, 3, 5}), Dims({2, 3, 5, 4, 8}));
  EXPECT_EQ(stored("aBx16b", {7}), Dims({7}));
  for (const char* tag : {"", "aab", "abd", "aBcd", "abcd16b", "aBc16", "axxb", "hw"}) {
    EXPECT_THROW(read_tag(tag), UsageError) << tag;
  }
  EXPECT_THROW(layout_of("abc", 4), UsageError);
}

struct Mistake {
  std::string line;
  int exit;
  std::string message;
};

TEST(Mistakes, NameTheirTokenAndTheNearestValidName) {
  const std::vector<Mistake> mistakes = {
      {"", 1, "name a command"},
      {"bnech", 1, "did you mean \"bench\"?"},
      {"bench", 1, "name a driver"},
      {"bench --poool ic1", 1,
       "argument 1: --poool: unknown driver or global option \"--poool\"; did you mean "
       "\"--pool\"?"},
      {"bench --pool --conv", 2, "--conv: a run has one driver"},
      {"bench --pool --tags=axb", 2,
       "argument 2: --tags=axb: unknown pool option \"--tags\"; did you mean \"--tag\"?"},
      {"bench --pool -x", 2, "unknown pool option \"-x\""},
      {"bench --pool --tag axb", 2, "write --tag=VALUE"},
      {"bench --pool --tag=nhcw8", 2, "unknown tag"},
      {"bench --pool --alg=avg_mp", 1, "did you mean \"avg_np\"?"},
      {"bench --pool --dir=BWD_W", 1, "unknown direction"},
      {"bench --pool --dt=f32,", 1, "unknown type \"\""},
      {"bench --pool --dt=bfp16", 1, "did you mean \"bf16\"?"},
      {"bench --pool --dt=f32:f32:f32", 1, "takes one value or SRC:DST"},
      {"bench --conv --dt=u8:s8", 1, "takes one value or SRC:WEI:DST"},
      {"bench --pool --mode=CP", 1, "unknown mode"},
      {"bench --pool --mode-modifier=Q", 2, "the letters P and M"},
      {"bench --pool --mode=F --max-ms-per-prb=20", 2, "mode F sets this itself"},
      {"bench --pool --mb=2x", 1, "\"2x\" is not an integer"},
      {"bench --pool --match=\\(", 1, "bad regular expression"},
      {"bench --pool --perf-template=%tiem%", 1, "did you mean \"time\"?"},
      {"bench --pool --attr-post-ops=rellu", 1, "did you mean \"relu\"?"},
      {"bench --pool --attr-post-ops=relu+", 1, "unknown post-op \"\""},
      {"bench --pool --attr-post-ops=add", 1, "not of the form FUNCTION:TYPE"},
      {"bench --conv --attr-scales=src:common:2*", 1, "\"2*\" is not a number"},
      {"bench --conv --attr-scales=wei:per_co", 1, "did you mean \"per_oc\"?"},
      {"bench --pool ic3ih8kh3kw1", 1, "argument 2: ic3ih8kh3kw1: axis w needs a positive iw"},
      {"bench --pool ic3ih8kk3", 1, "unknown key \"kk\""},
      {"bench --pool ih8kh3", 1, "key \"ic\" is missing"},
      {"bench --pool ic3ih2kh5", 1, "oh comes out as -2"},
      {"bench --pool ic3ih8kh3sh0", 1, "\"0\" is not an integer from 1"},
      {"bench --pool ic3id4kd1ih8kh3", 1, "axis d needs both h and w"},
      {"bench --conv g2ic3oc4iw1kw1", 1, "3 channels do not make 2 groups"},
      {"bench --matmul 2x3", 1, "takes 2 list(s)"},
      {"bench --softmax 2x-3", 1, "\"-3\" is not an integer"},
      {"bench --softmax --batch=no_such_file", 1, "there is no file \"no_such_file\""},
      {"bench --softmax --repeats-per-prb=1000000 --axis=0,1,2,3 --mb=1,2,3 2x3", 1,
       "more than 10000000 problems"},
  };
  for (const Mistake& mistake : mistakes) {
    const Invocation run = invoke(mistake.line);
    EXPECT_EQ(run.exit, mistake.exit) << mistake.line;
    EXPECT_THAT(run.errors, HasSubstr(mistake.message)) << mistake.line;
    EXPECT_EQ(run.output, "") << mistake.line;
  }
}

using Files = WithFiles;

TEST_F(Files, DropCommentsAndGlueAtBackslashes) {
  const std::string file = batch("a", "--sdt=f16, \\ # comment\n\n  bf16,\\\nu8 2x3n#1 #2x4\n");
  EXPECT_THAT(listed("softmax", "", {file}),
              ElementsAre("--sdt=f16 2x3_n#1", "--sdt=bf16 2x3_n#1", "--sdt=u8 2x3_n#1"));
}

TEST_F(Files, ReadTheSameAsWindowsSavesThem) {
  const std::string file =
      batch("a", "\xEF\xBB\xBF# comment\r\n--axis=0,\\\r\n1\t2x3nfirst\r\n\r\n# more\r4x5");
  EXPECT_THAT(listed("softmax", "", {file}),
              ElementsAre("--axis=0 2x3_nfirst", "2x3_nfirst", "--axis=0 4x5", "4x5"));
}

TEST_F(Files, AndShellsReadAReproducerBackAsItWas) {
  for (const std::string name :
       {"a*2", "it's;$(x)", "\"open", "\"$HOME\"", "a\\b&c", "a #b", "\"a b\"", "' it's '"}) {
    const std::string line = listed("softmax", "--impl=a[b=1]", {"2x3_n" + name}).at(0);
    EXPECT_THAT(listed("softmax", "", {batch("again", line)}), ElementsAre(line));
    batch("script", "printf '%s|' " + line + " > \"$0.out\"");
    // NOLINTNEXTLINE(bugprone-command-processor): what a shell makes of it is the question.
    ASSERT_EQ(std::system(("sh " + shell_quoted(path("script"))).c_str()), 0);
    EXPECT_EQ(read_file(path("script.out"), 100), "--impl=a[b=1]|2x3_n" + name + "|");
  }
}

TEST_F(Files, RunWholeReproducersEachAsItWas) {
  const Words lines =
      invoke("bench --threads=1 --softmax --sdt=f16 --axis=0 2x3 --reset --skip-impl=cpu",
             {"--store=" + path("a store"), "4x5nmy name"})
          .after("__REPRO: ");
  ASSERT_EQ(lines.size(), 2);
  const std::string file = batch("again", join(lines, "\n"));
  for (const std::string command : {"bench", "bench --softmax"}) {
    const Invocation run = invoke(command, {file});
    EXPECT_EQ(run.errors, "");
    EXPECT_EQ(run.after("__REPRO: "), lines);
  }
  EXPECT_THAT(invoke("bench --pool", {file}).errors, HasSubstr("a run has one driver"));
}

TEST_F(Files, RunAReproducerWhoseModeHasABudgetOfItsOwn) {
  const Words lines =
      invoke("bench --canonical=true --mode=S --perf-template=again:%prb% --softmax 2x3")
          .after("again:");
  EXPECT_THAT(invoke("bench", {batch("again", lines.at(2))}).output, HasSubstr("passed:1"));
}

TEST_F(Files, TakeAQuoteThatIsNotAroundAValueForALetter) {
  EXPECT_THAT(listed("softmax", "", {batch("a", "2x3nit's 4x5nnot' # isn't\n--match='a")}),
              ElementsAre(shell_quoted("2x3_nit's"), shell_quoted("4x5_nnot'")));
}

TEST_F(Files, AreFoundBesideTheirIncluderAndHaveNoScope) {
  batch("inner", "2x3 --axis=0");
  EXPECT_THAT(listed("softmax", "", {batch("outer", "--sdt=f16 --batch=inner --batch=inner")}),
              ElementsAre("--sdt=f16 2x3", "--sdt=f16 --axis=0 2x3"));
}

TEST_F(Files, GiveTheirNameAndLineToAMistake) {
  batch("inner", "2x3\n\n--axes=0\n");
  const Invocation run = invoke("bench --softmax", {batch("outer", "--batch=inner")});
  EXPECT_THAT(run.errors, HasSubstr(path("inner") + ":3: --axes=0: "));
  EXPECT_EQ(run.exit, 2);
}

TEST_F(Files, MayNotIncludeThemselves) {
  batch("b", "\n--batch=./a");
  const Invocation run = invoke("bench --softmax", {batch("a", "2x3 --batch=b")});
  EXPECT_THAT(run.errors, HasSubstr("b:2: --batch=./a: " + path("a") + " includes itself"));
  EXPECT_EQ(run.exit, 1);
}

TEST_F(Files, NestOnlySoDeep) {
  for (int i = 1; i < 70; ++i) batch(std::to_string(i), "--batch=" + std::to_string(i + 1));
  EXPECT_THAT(invoke("bench --softmax", {batch("0", "--batch=1")}).errors,
              HasSubstr("more than 64 deep"));
}

TEST_F(Files, ThatAreNotTextAreRefused) {
  const std::string utf16 = {'\xFF', '\xFE', '2', 0, 'x', 0, '3', 0};
  EXPECT_THAT(invoke("bench --softmax", {batch("a", utf16)}).errors,
              HasSubstr("is not UTF-8 text"));
}

TEST(Warnings, NameAnOptionAfterTheLastProblem) {
  const Invocation run = invoke("bench --softmax --axis=1 2x3 --mode=P");
  EXPECT_EQ(
      run.errors,
      "keirin: warning: argument 4: --mode=P has no effect, since no problem comes after it\n");
  EXPECT_THAT(run.output, HasSubstr("0:PASSED"));
}

TEST(Workloads, HaveResNet50sLayersAndItsMultiplyAdds) {
  const Words layers = listed("conv", "", {"--batch=" SOURCE_FOLDER "/workloads/resnet50"});
  std::int64_t count = 0;
  double multiply_adds = 0;
  for (const std::string& layer : layers) {
    const Descriptor shape =
        read_descriptor(layer, {DescriptorForm::Kind::keyed, 0, split("mb ic oc i o k s p", ' ')});
    count += shape.weight();
    multiply_adds += shape.weight() *
                     shape.along(&Axis::output, {shape.output_channels}).product() *
                     shape.along(&Axis::taps, {shape.input_channels}).product();
  }
  EXPECT_EQ(count, 53);
  EXPECT_NEAR(multiply_adds, 4.09e9, 0.01e9);  // The model's published figure.
}

}  // namespace
}  // namespace keirin::cli
