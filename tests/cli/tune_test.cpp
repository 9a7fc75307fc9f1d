#include <bit>
#include <keirin/tuning.hpp>

#include "tests/cli/invoke.hpp"
#include "tests/support/dice.hpp"

namespace keirin::cli {
namespace {

class Tune : public WithFiles {
 protected:
  Invocation on(const std::string& store, const std::string& command, Words rest = {}) const {
    rest.insert(rest.begin(), "--store=" + path(store));
    return invoke(command, rest);
  }

  const Words problems = {"--matmul", "8x16:16x8_nsmall*3", "9x16:16x8", "10x16:16x8"};
};

TEST_F(Tune, ReportsTheGainAndLeavesNothingForASecondRunToRace) {
  const Invocation first = on("store", "tune", problems);
  EXPECT_EQ(first.exit, 0);
  EXPECT_THAT(first.output, ContainsRegex("[0-9]x  small\\*3: cpu\\.matmul"));
  EXPECT_THAT(first.output, HasSubstr("x  weighted total\nraced:3 known:0 skipped:0 failed:0"));
  EXPECT_THAT(on("store", "tune", problems).output, HasSubstr("raced:0 known:3"));
  EXPECT_THAT(on("store", "explain", problems).output, HasSubstr("earlier race"));
  EXPECT_THAT(on("store", "bench --effort=exhaustive", problems).output, HasSubstr("passed:3"));
}

TEST_F(Tune, BenchUsesNoStoreUnlessItIsGivenOne) {
  setenv("KEIRIN_STORE", path("usual").c_str(), 1);
  EXPECT_EQ(invoke("bench --effort=measure --matmul --attr-post-ops=sum 64x64:64x64").exit, 0);
  EXPECT_EQ(invoke("tune --store=none --matmul 4x4:4x4").exit, 0);
  EXPECT_FALSE(std::filesystem::exists(path("usual")));
  invoke("tune --matmul 4x4:4x4");
  EXPECT_THAT(invoke("store list").after("races:"), ElementsAre("1"));
  setenv("KEIRIN_STORE", "none", 1);
}

TEST_F(Tune, FailsBeforeAnyRaceIfThereIsNoFolderForAStore) {
  for (const char* name : {"KEIRIN_STORE", "XDG_CACHE_HOME", "HOME"}) unsetenv(name);
  const Invocation run = invoke("tune", problems);
  EXPECT_EQ(run.exit, 1);
  EXPECT_THAT(run.errors, AllOf(HasSubstr("HOME"), HasSubstr("--store=PATH")));
  EXPECT_THAT(run.after("small"), IsEmpty());
  EXPECT_EQ(invoke("tune --store=none", problems).exit, 0);
  setenv("KEIRIN_STORE", "none", 1);
  EXPECT_EQ(invoke("tune", problems).exit, 0);
}

TEST_F(Tune, ADeadlineOfZeroRacesNothing) {
  EXPECT_THAT(on("store", "tune --deadline=0", problems).output,
              HasSubstr("raced:0 known:0 skipped:3"));
  EXPECT_EQ(on("store", "bench --effort=measure --deadline=0", problems).exit, 0);
  EXPECT_THAT(on("store", "tune --deadline=-1", problems).errors, HasSubstr("seconds"));
  EXPECT_THAT(on("store", "tune --effort=mesure", problems).errors, HasSubstr("\"measure\""));
}

TEST_F(Tune, FailsBeforeAnyRaceIfItsStoreCannotBeUsed) {
  batch("file", "This is some text, and no database.");
  for (const std::string store : {"file", "file/store"}) {
    const Invocation run = on(store, "tune", problems);
    EXPECT_EQ(run.exit, 1);
    EXPECT_THAT(run.errors, HasSubstr("store " + path(store) + ": "));
    EXPECT_THAT(run.after("small"), IsEmpty());
  }
}

TEST_F(Tune, FailsIfARaceCannotBeWritten) {
  on("store", "tune --deadline=0", problems);
  std::filesystem::create_symlink("nowhere/journal", path("store-journal"));
  const Invocation run = on("store", "tune", problems);
  EXPECT_EQ(run.exit, 1);
  EXPECT_EQ(run.after("could not be written to the store").size(), 3U);
}

TEST_F(Tune, ShardsSplitAListAndTheirStoresMerge) {
  for (const std::string shard : {"1", "2"}) {
    on(shard, "tune --shard=" + shard + "/2", problems);
    batch(shard + ".json", on(shard, "store export").output);
  }
  const Words files = {path("1.json"), path("2.json")};
  EXPECT_EQ(on("all", "store import", files).output, "added:3 known:0\n");
  EXPECT_EQ(on("all", "store import", files).output, "added:0 known:3\n");
  EXPECT_THAT(on("all", "tune", problems).output, HasSubstr("raced:0 known:3"));
  EXPECT_THAT(on("all", "tune --shard=3/2", problems).errors, HasSubstr("--shard=3/2"));
}

std::string exported(const std::string& tag, const std::string& threads = "1") {
  return R"({"format": 1, "races": [{"problem": ")" + tag + R"(", "device": "d", "threads": 1,
    "cold_cache": false, "time": 86400, "measurements": [{"tag": ")" +
         tag + R"([a=1]",
    "version": "0", "threads": )" +
         threads + R"(, "verdict": "won", "seconds": 0.002, "spread": 0,
    "workspace_bytes": 0, "reason": ""}]}]})";
}

TEST_F(Tune, PruningRemovesWhatIsStaleOrOld) {
  on("store", "tune", problems);
  batch("stale", exported("reference"));
  batch("absent", exported("unloaded"));
  on("store", "store import", {path("stale"), path("absent")});
  EXPECT_THAT(on("store", "store list").output, ContainsRegex("1970-01-02 .* 2.0000  unloaded"));
  EXPECT_EQ(on("store", "store prune").output, "removed:1\n");
  EXPECT_EQ(on("store", "store prune --older-than=30").output, "removed:1\n");
  EXPECT_THAT(on("store", "store list").after("races:"), ElementsAre("3"));
}

TEST_F(Tune, AMistakeInAnImportIsNamedAndNothingIsAdded) {
  batch("good", exported("a"));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {exported("b", "2.5"), "races[0].measurements[0].threads must be a whole number from 1 up"},
      {R"({"format": 2})", "format must be 1 for this Keirin, but is 2"},
      {"[]", "format must be"},
      {"{\n\"format\" 1}", "line 2"}};
  for (const auto& [text, complaint] : cases) {
    batch("bad", text);
    const Invocation import = on("store", "store import", {path("good"), path("bad")});
    EXPECT_EQ(import.exit, 1);
    EXPECT_THAT(import.errors, AllOf(HasSubstr(path("bad")), HasSubstr(complaint)));
  }
  EXPECT_FALSE(std::filesystem::exists(path("store")));
}

Race random_race(test::Dice& dice, int number) {
  const auto text = [&] {
    std::string letters;
    for (int count = dice.between(1, 6); count > 0; --count) {
      letters += dice.pick<std::string>({"a", "7", "1e3", " ", "'", "\"", "\\", "\n", "--", ";",
                                         "%s", "\u00e9", "\U0001F6B2", std::string(1, 0)});
    }
    return letters;
  };
  // Without its top two bits, any pattern is a number from 0 to 2.
  const auto amount = [&] { return dice.one_in(4) ? 0 : std::bit_cast<double>(dice.bits() >> 2); };
  Race race{text() + "#" + std::to_string(number), text(), dice.between(1, 4096), dice.one_in(2),
            dice.between(0, 2'000'000'000) * std::int64_t{3}};
  for (int count = dice.between(1, 4); count > 0; --count) {
    race.measurements.push_back({text(), text(), dice.between(1, 4096),
                                 dice.up_to(Verdict::skipped), amount(), amount(),
                                 dice.bits() >> 16, dice.one_in(2) ? "" : text()});
  }
  return race;
}

TEST_F(Tune, AnExportedStoreIsImportedAsItWas) {
  const auto fields = [](const Race& race) {
    return std::tie(race.problem, race.device, race.threads, race.cold_cache, race.time,
                    race.measurements);
  };
  const std::vector<std::uint64_t> seeds = test::seeds(200);
  std::vector<Race> races;
  for (const std::uint64_t seed : seeds) {
    test::Dice dice(seed);
    races.push_back(random_race(dice, static_cast<int>(races.size())));
  }
  Store(path("first")).merge(races);
  batch("json", on("first", "store export").output);
  ASSERT_EQ(on("second", "store import", {path("json")}).errors, "");
  const std::vector<Race> imported = Store(path("second")).races();
  ASSERT_EQ(imported.size(), races.size());
  for (std::size_t index = 0; index < races.size(); ++index) {
    ASSERT_TRUE(fields(imported[index]) == fields(races[index])) << "seed " << seeds[index];
  }
}

TEST_F(Tune, TheCheckPassesTheBuiltInEnginesOnEveryDriver) {
  for (const auto& file : std::filesystem::directory_iterator(SOURCE_FOLDER "/tests/cli/batches")) {
    const Invocation run =
        invoke("explain --effort=measure --shard=0/23 --" + file.path().filename().string(),
               {"--batch=" + file.path().string()});
    EXPECT_EQ(run.exit, 0) << run.errors;
    EXPECT_THAT(run.after("disqualified"), IsEmpty()) << file.path();
    EXPECT_THAT(run.output, HasSubstr("  won")) << file.path();
  }
}

}  // namespace
}  // namespace keirin::cli
