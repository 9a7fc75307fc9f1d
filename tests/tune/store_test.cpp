#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "tests/process/child.hpp"
#include "tests/tune/track.hpp"

namespace keirin::test {
namespace {

using enum Effort;
namespace fs = std::filesystem;

class Storing : public OnATrack {
 protected:
  Storing() {
    EXPECT_NE(mkdtemp(folder.data()), nullptr);
    path = folder + "/it's new/store.sqlite";
  }
  ~Storing() override { fs::remove_all(folder); }

  /// Shares nothing with earlier runtimes but the file, as in another process.
  Runtime fresh() { return fresh({first, fast, middle}); }
  Runtime fresh(const std::vector<Engine>& engines) {
    runs.clear();
    return runtime_of(engines, {.store = path});
  }

  std::string contents() const {
    return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  }

  /// The connection, with any lock that the statements took.
  std::shared_ptr<sqlite3> tamper(const char* sql) const {
    sqlite3* connection = nullptr;
    sqlite3_open(path.c_str(), &connection);
    EXPECT_EQ(sqlite3_exec(connection, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    return {connection, sqlite3_close};
  }

  void expect_one_warning_and_no_write(const std::string& cause) {
    const std::string before = contents();
    warnings.clear();
    const Runtime runtime = fresh();
    EXPECT_EQ(chosen(runtime, heuristic), "test.first");
    for (const int length : {4, 5, 6}) EXPECT_EQ(chosen(runtime, measure, length), "test.fast");
    EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr(path), HasSubstr(cause))));
    EXPECT_TRUE(contents() == before);
  }

  /// A process that tunes these lengths, and writes a byte to `report` after each.
  pid_t spawn_tuner(int begin, int end, int report = -1) {
    const pid_t child = fork();
    if (child != 0) return child;
    const Runtime runtime = fresh();
    for (int length = begin; length < end && warnings.empty(); ++length) {
      if (!runtime.try_plan(softmax_graph(length), at(measure))) _exit(3);
      if (report >= 0 && write(report, ".", 1) != 1) _exit(2);
    }
    _exit(warnings.empty() ? 0 : 1);
  }

  std::string folder = testing::TempDir() + "keirin_XXXXXX";
  std::string path;
  Engine first = runner("first", 30);
  Engine fast = runner("fast", 10);
  Engine middle = runner("middle", 20);
};

TEST_F(Storing, TheHeuristicMakesNoFileAndTakesTheStoredWinnerOnceThereIsOne) {
  const Runtime runtime = fresh();
  EXPECT_EQ(chosen(runtime, heuristic), "test.first");
  EXPECT_TRUE(fs::is_empty(folder));
  EXPECT_EQ(chosen(runtime, measure), "test.fast");
  EXPECT_EQ(chosen(runtime, heuristic), "test.fast");
  PlanOptions options = at(heuristic);
  options.numerics.deterministic = true;
  EXPECT_EQ(runtime.plan(softmax_graph(), options).steps()[0].tag, "test.first");
}

TEST_F(Storing, AnotherProcessPlansWithNoTimingAtAll) {
  int status = -1;
  waitpid(spawn_tuner(4, 5), &status, 0);
  ASSERT_EQ(status, 0);
  for (const Effort effort : {heuristic, measure, exhaustive}) {
    EXPECT_EQ(chosen(fresh(), effort), "test.fast");
    EXPECT_THAT(runs, IsEmpty());
  }
  EXPECT_TRUE(fresh().explain(softmax_graph(), at(measure)).steps[0].race_is_stored);
}

TEST_F(Storing, AWinnerHoldsOnlyForItsProblemDeviceThreadsAndVersion) {
  chosen(fresh(), measure);
  EXPECT_EQ(chosen(fresh(), heuristic, 5), "test.first");
  EXPECT_EQ(chosen(runtime_of({first, fast}, {.threads = 2, .store = path}), heuristic),
            "test.first");
  track->told.instruction_set = "another";
  EXPECT_EQ(chosen(fresh(), heuristic), "test.first");
  track->told.instruction_set = "";
  fast.version = "2";
  EXPECT_EQ(chosen(fresh(), heuristic), "test.middle");
  first.version = "2";
  EXPECT_EQ(chosen(fresh(), heuristic), "test.first");
  EXPECT_EQ(chosen(fresh(), measure), "test.fast");
  EXPECT_EQ(Store(path).races().size(), 1);
}

TEST_F(Storing, AnAbsentWinnerGivesWayToTheNextAndComesBack) {
  chosen(fresh(), measure);
  EXPECT_EQ(chosen(fresh({first, middle}), heuristic), "test.middle");
  EXPECT_EQ(chosen(fresh({first, middle}), measure), "test.middle");
  EXPECT_EQ(chosen(fresh({first, middle}), measure), "test.middle");
  EXPECT_THAT(runs, IsEmpty());
  EXPECT_EQ(chosen(fresh(), measure), "test.fast");
  EXPECT_THAT(runs, IsEmpty());
}

TEST_F(Storing, ARaceUnderAFilterDoesNotMisleadAPlanWithoutIt) {
  const Engine slow = runner("slow", 90);
  fresh({first, slow}).plan(softmax_graph(), at(measure, {"slow"}));
  EXPECT_EQ(chosen(fresh({first, slow}), heuristic), "test.first");
  fresh().plan(softmax_graph(), at(measure, {"first", "middle"}));
  EXPECT_EQ(chosen(fresh(), measure), "test.fast");
}

TEST_F(Storing, ADisqualificationIsRememberedButARaceCutShortIsNot) {
  PlanOptions hurried = at(measure);
  hurried.tuning.deadline = 0.035;
  fresh().plan(softmax_graph(), hurried);
  EXPECT_THAT(Store(path).races(), IsEmpty());
  const Engine faulty = runner("faulty", 1, [](auto&) { throw std::runtime_error("'); --"); });
  const Engine last = runner("last", 50);
  EXPECT_FALSE(fresh({faulty}).try_plan(softmax_graph(), at(measure)));
  EXPECT_EQ(chosen(fresh({faulty, last}), heuristic), "test.last");
  EXPECT_EQ(Store(path).races().at(0).measurements.at(0).reason, "threw: '); --");
}

TEST_F(Storing, AShippedStoreIsReadUnderTheUsersOwnAndNeverWritten) {
  chosen(fresh(), measure);
  const std::string before = contents();
  const std::string own = folder + "/own";
  const Runtime runtime =
      runtime_of({first, fast, middle}, {.store = own, .shipped_stores = {path}});
  EXPECT_EQ(chosen(runtime, heuristic), "test.fast");
  EXPECT_EQ(chosen(runtime, measure, 5), "test.fast");
  EXPECT_EQ(Store(own).races().size(), 1);
  EXPECT_TRUE(contents() == before);

  std::vector<Race> races = Store(path).races();
  races[0].measurements[2].seconds = 0.001;
  Store(own).merge(races);
  EXPECT_EQ(runtime.explain(softmax_graph(), at(heuristic)).steps[0].race->measurements[2].seconds,
            0.001);
  EXPECT_EQ(error_of([&] { Store(path, true).merge(races); }).code(), ErrorCode::store);
}

TEST_F(Storing, FourProcessesWriteAtOnceAndLoseNothing) {
  constexpr int each = 10;
  std::array<pid_t, 4> children{};
  for (int child = 0; child < std::ssize(children); ++child) {
    children[child] = spawn_tuner(1 + child * each, 1 + (child + 1) * each);
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  const Runtime runtime = fresh();
  for (int length = 1; length <= 4 * each; ++length) {
    EXPECT_EQ(chosen(runtime, heuristic, length), "test.fast");
  }
}

TEST_F(Storing, AProcessKilledAtAnyMomentLosesNothingThatItHadFinished) {
  std::mt19937 random(1);
  int finished = 0;
  for (int attempt = 0; attempt < 40; ++attempt) {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const pid_t child = spawn_tuner(finished + 1, 10'000, ends[1]);
    close(ends[1]);
    char byte = 0;
    // The first few die while they create the file, and the others among later writes.
    if (attempt >= 8) finished += static_cast<int>(read(ends[0], &byte, 1));
    usleep(random() % 30'000);  // A commit that waits for a disk takes about that long.
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status)) << "it met trouble that an earlier one left";
    while (read(ends[0], &byte, 1) == 1) ++finished;
    close(ends[0]);
    const std::vector<Race> races = Store(path).races();
    ASSERT_GE(std::ssize(races), finished);
    for (const Race& race : races) ASSERT_EQ(race.measurements.size(), 3);
  }
  EXPECT_GE(finished, 32);
}

TEST_F(Storing, ADamagedFileIsAMissAndStaysAsItIs) {
  chosen(fresh(), measure);
  const std::string sound = contents();
  const std::string scribbled = sound.substr(0, 4096) + std::string(sound.size() - 4096, 'x');
  for (const std::string& damaged :
       {sound.substr(0, sound.size() / 2), sound.substr(0, 1), sound.substr(0, sound.size() - 9),
        sound + "junk", scribbled, std::string("Dear diary, this is no database.")}) {
    std::ofstream(path) << damaged;
    expect_one_warning_and_no_write("damaged");
    EXPECT_EQ(error_of([&] { Store(path).races(); }).code(), ErrorCode::store);
  }
}

TEST_F(Storing, ANewerFormatOrAnotherProgramsDatabaseIsLeftAlone) {
  chosen(fresh(), measure);
  tamper("PRAGMA user_version = 2");
  expect_one_warning_and_no_write("format 2");
  tamper("PRAGMA user_version = 0; PRAGMA application_id = 0");
  expect_one_warning_and_no_write("another program's");
}

TEST_F(Storing, ALockedStoreIsUsedAgainOnceItIsFree) {
  chosen(fresh(), measure);
  std::shared_ptr<sqlite3> lock = tamper("BEGIN EXCLUSIVE");
  const Runtime runtime = fresh();
  for (const int length : {5, 6}) EXPECT_EQ(chosen(runtime, measure, length), "test.fast");
  lock.reset();
  EXPECT_EQ(chosen(runtime, measure, 7), "test.fast");
  EXPECT_EQ(Store(path).races().size(), 2);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("locked")));
}

TEST_F(Storing, AFileThatIsDeletedUnderARuntimeIsMadeAgain) {
  const Runtime runtime = fresh();
  chosen(runtime, measure);
  fs::remove_all(fs::path(path).parent_path());
  chosen(runtime, measure, 5);
  EXPECT_EQ(Store(path).races().size(), 1);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Storing, ALinkThatLeadsElsewhereNowIsFollowed) {
  const Race race{.problem = "any", .device = "any", .measurements = {{"tag"}}};
  const std::string link = folder + "/link";
  for (const char* name : {"/first", "/second"}) Store(folder + name).merge({});
  fs::create_symlink("first", link);
  Store store(link);
  store.merge({});
  fs::remove(link);
  fs::create_symlink("second", link);
  store.merge({&race, 1});
  EXPECT_EQ(Store(folder + "/second").races().size(), 1);
}

TEST_F(Storing, AFileThatTakesThePlaceOfAnotherIsJudgedAfresh) {
  const Race race{.problem = "any", .device = "any", .measurements = {{"tag"}}};
  const std::string other = folder + "/other";
  Store store(path);
  store.merge({&race, 1});
  std::ofstream(other) << "Dear diary, this is no database.";
  fs::rename(other, path);
  EXPECT_REFUSED("damaged", store.merge({&race, 1}));
  Store(other).merge({});
  fs::rename(other, path);
  EXPECT_THAT(store.races(), IsEmpty());
  EXPECT_EQ(store.merge({&race, 1}), 1);
}

TEST_F(Storing, AForkedChildNeitherUsesNorClosesItsParentsConnection) {
  const auto connections = [&] {
    return std::ranges::count_if(fs::directory_iterator("/proc/self/fd"), [&](const auto& entry) {
      std::error_code gone;
      return fs::equivalent(entry, path, gone);
    });
  };
  std::optional<Store> store(path);
  store->merge({});
  ASSERT_EQ(connections(), 1);
  for (const bool reads : {false, true}) {
    EXPECT_TRUE(in_child([&] {
      if (reads) store->races();
      EXPECT_EQ(connections(), reads ? 2 : 1);
      store.reset();
      EXPECT_EQ(connections(), 1);
    }));
  }
  store.reset();
  EXPECT_EQ(connections(), 0);
}

TEST_F(Storing, AReadOnlyStoreIsStillRead) {
  chosen(fresh(), measure);
  // Permissions do not bind the superuser. SQLite also only reads a file with a later write
  // version.
  std::fstream(path).seekp(18).put(3);
  fs::permissions(path, fs::perms::owner_read);
  const Runtime runtime = fresh();
  EXPECT_EQ(chosen(runtime, heuristic), "test.fast");
  for (const int length : {5, 6}) EXPECT_EQ(chosen(runtime, measure, length), "test.fast");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("readonly")));
}

TEST_F(Storing, AFolderThatCannotBeMadeGivesOneWarning) {
  std::ofstream(fs::path(path).parent_path()) << "a file";
  expect_one_warning_and_no_write("unable to open");
}

TEST(Store, LiesInTheUsersCacheFolderUnlessTheEnvironmentNamesAnother) {
  EXPECT_EQ(Store::default_path(), "");  // As in every test.
  unsetenv("KEIRIN_STORE");
  unsetenv("XDG_CACHE_HOME");
  setenv("HOME", "/nowhere", 1);
  EXPECT_EQ(Store::default_path(), "/nowhere/.cache/keirin/store.sqlite");
  setenv("XDG_CACHE_HOME", "/elsewhere", 1);
  EXPECT_EQ(Store::default_path(), "/elsewhere/keirin/store.sqlite");
  setenv("KEIRIN_STORE", "mine", 1);
  EXPECT_EQ(Store::default_path(), "mine");
  setenv("KEIRIN_STORE", "none", 1);
}

}  // namespace
}  // namespace keirin::test
