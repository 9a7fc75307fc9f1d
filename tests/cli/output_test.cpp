// What the commands write, and what they do when they cannot or are cut short.
#include <nlohmann/json.hpp>

#include "tests/cli/invoke.hpp"

namespace keirin::cli {
namespace {

using Json = nlohmann::json;

class Output : public WithFiles {
 protected:
  Json json_in(const std::string& name) const { return Json::parse(std::ifstream(path(name))); }
};

TEST_F(Output, ThatIsLostFailsEveryCommand) {
  for (const std::string line :
       {"bench --softmax 4x9", "explain --softmax 4x9", "tune --softmax 4x9", "store export",
        "store list", "store prune", "engines", "--help", "--version"}) {
    Words arguments = split(line, ' ');
    arguments.insert(arguments.begin() + 1, "--store=" + path("store"));
    std::ofstream full("/dev/full");
    std::ostringstream errors;
    Console console(full, errors, false);
    EXPECT_EQ(run_command(arguments, console), Exit::failure) << line;
    EXPECT_THAT(errors.str(), HasSubstr("cannot write the output: No space left")) << line;
  }
}

TEST_F(Output, ToAJsonFileThatIsLostFailsEveryCommand) {
  for (const std::string command : {"bench", "explain", "tune"}) {
    const Invocation run = invoke(command + " --json=/dev/full --softmax 4x9");
    EXPECT_EQ(run.exit, 1) << command;
    EXPECT_THAT(run.errors, HasSubstr("cannot write /dev/full: No space left")) << command;
  }
}

TEST_F(Output, OfTuneAsJsonHasEachProblemsGainAndRaces) {
  const Invocation run =
      invoke("tune --matmul 8x16:16x8_nsmall*3 --dt=f4_e2m1 2x3:3x4", {"--json=" + path("out")});
  const Json json = json_in("out");
  EXPECT_EQ(json["complete"], true);
  ASSERT_EQ(json["problems"].size(), 2);
  const Json& first = json["problems"][0];
  EXPECT_EQ(first["name"], "small*3");
  EXPECT_EQ(first["status"], "RACED");
  const Json& measurements = first["steps"][0]["race"]["measurements"];
  EXPECT_EQ(first["heuristic_ms"], 1e3 * measurements[0]["seconds"].get<double>());
  EXPECT_GT(first["tuned_ms"], 0);
  EXPECT_THAT(run.output, HasSubstr("small*3: " + first["steps"][0]["tag"].get<std::string>()));
  EXPECT_EQ(json["problems"][1]["status"], "SKIPPED");
}

TEST_F(Output, OfExplainAsJsonHasEachRankAndRefusal) {
  invoke("explain --conv --stag=axb ic32oc32ih12kh3sh2 --dt=f4_e2m1 ic1oc1ih1kh1",
         {"--json=" + path("out")});
  const Json json = json_in("out");
  const Json& step = json["problems"][0]["steps"][0];
  EXPECT_EQ(step["tag"], "cpu.conv.direct");
  EXPECT_EQ(step["ranking"].front()["tag"], "cpu.conv.direct");
  EXPECT_EQ(step["ranking"].back()["tag"], "reference");
  Words refusers;
  for (const Json& refusal : step["refusals"]) refusers.push_back(refusal["engine"]);
  EXPECT_THAT(refusers, Contains("cpu.conv.winograd"));
  EXPECT_EQ(json["problems"][1]["status"], "SKIPPED");
}

TEST_F(Output, AsJsonIsRefusedByCommandsThatHaveNone) {
  for (const std::string command : {"engines", "store list"}) {
    const Invocation run = invoke(command, {"--store=" + path("store"), "--json=" + path("out")});
    EXPECT_EQ(run.exit, 2) << command;
    EXPECT_THAT(run.errors, HasSubstr("--json")) << command;
  }
}

TEST_F(Output, AsJsonReplacesAnEarlierFileOnlyWhenItIsComplete) {
  batch("out", "earlier");
  std::filesystem::create_symlink("out", path("link"));
  const Words json = {"--json=" + path("link")};
  const Invocation run = invoke("bench --softmax 4x9 --plugin=absent 8x9", json);
  EXPECT_EQ(run.exit, 1);
  EXPECT_EQ(read_file(path("out"), 100), "earlier");
  EXPECT_THAT(run.errors, HasSubstr(path("link.partial")));
  EXPECT_EQ(json_in("link.partial")["complete"], false);
  EXPECT_EQ(json_in("link.partial")["problems"].size(), 1);
  invoke("bench --softmax 4x9 8x9", json);
  EXPECT_EQ(json_in("out")["problems"].size(), 2);
}

TEST_F(Output, AsJsonGoesToAnOpenDescriptorEvenIfItIsIncomplete) {
  std::FILE* const file = std::fopen(path("out").c_str(), "w");
  ASSERT_NE(file, nullptr);
  invoke("bench --softmax 4x9 --plugin=absent 8x9",
         {"--json=/dev/fd/" + std::to_string(fileno(file))});
  std::fclose(file);
  EXPECT_EQ(json_in("out")["complete"], false);
}

TEST_F(Output, AsJsonReachesACallerThatHoldsTheFileOpen) {
  batch("out", std::string(100'000, 'x'));
  std::ifstream held(path("out"));
  invoke("bench --softmax 4x9", {"--json=" + path("out")});
  EXPECT_EQ(held.get(), '{');
  EXPECT_EQ(json_in("out")["problems"].size(), 1);
}

TEST_F(Output, HasEachRowOnOneLineWhateverTheName) {
  const Invocation run =
      invoke("bench --mode=S --softmax --perf-template=row,%name%,%desc%,end", {"4x9na\nb\r\nc"});
  EXPECT_THAT(run.after("row,"),
              ElementsAre("%name%,%desc%,end", "name,desc,end", "a b  c,4x9_na b  c,end"));
}

TEST_F(Output, QuotesALineBreakInAnyOtherFieldOfARow) {
  const Invocation run = invoke("bench --mode=S --softmax --perf-template=row,%prb%",
                                {"--store=" + path("a\nb"), "4x9"});
  EXPECT_THAT(run.output, HasSubstr("row,\"--mode=S --store="));
}

}  // namespace
}  // namespace keirin::cli
