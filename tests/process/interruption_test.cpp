// What a command leaves of its --json file when a signal ends it, or the disk is full.
#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/cli/invoke.hpp"
#include "tests/process/child.hpp"

namespace keirin::test {
namespace {

using Json = nlohmann::json;

/// An output that sends the process a signal when the second problem is mentioned.
class Interrupter : public std::stringbuf {
 public:
  explicit Interrupter(int signal) : signal_(signal) {}

 private:
  int sync() override {
    if (view().find("_nsecond") == std::string_view::npos &&
        view().find(" second: ") == std::string_view::npos) {
      return 0;
    }
    kill(getpid(), signal_);
    while (true) pause();
  }

  int signal_;
};

class JsonFile : public cli::WithFiles {
 protected:
  void interrupt(const std::string& command, int signal) const {
    const testing::AssertionResult ending = in_child([&] {
      std::signal(signal, SIG_DFL);
      Interrupter interrupter(signal);
      std::ostream output(&interrupter);
      std::ostringstream errors;
      cli::Console console(output, errors, false);
      cli::run_command(
          {command, "--json=" + path(command), "--softmax", "4x9nfirst", "5x9nsecond", "6x9nthird"},
          console);
    });
    EXPECT_THAT(ending.message(), HasSubstr(strsignal(signal)));
  }

  void expect_unfinished(const std::string& name) const {
    const Json json = Json::parse(std::ifstream(path(name)));
    EXPECT_EQ(json["complete"], false) << name;
    EXPECT_EQ(json["problems"].at(0)["name"], "first") << name;
    EXPECT_LT(json["problems"].size(), 3) << name;
  }
};

TEST_F(JsonFile, HasWhatWasDoneBeforeASignalAndSparesAnEarlierFile) {
  for (const std::string command : {"bench", "explain", "tune"}) {
    interrupt(command, SIGINT);
    expect_unfinished(command);
    batch(command, "earlier");
    interrupt(command, SIGTERM);
    EXPECT_EQ(cli::read_file(path(command), 100), "earlier");
    expect_unfinished(command + ".partial");
  }
}

TEST_F(JsonFile, ThatDoesNotFitSparesAnEarlierFile) {
  batch("out", "earlier");
  EXPECT_TRUE(in_child([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    set_soft_limit(RLIMIT_FSIZE, 100);
    const int exit = cli::invoke("bench --softmax 4x9", {"--json=" + path("out")}).exit;
    set_soft_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    EXPECT_EQ(exit, 1);
  }));
  EXPECT_EQ(cli::read_file(path("out"), 1000), "earlier");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(path(""))), 1);
}

}  // namespace
}  // namespace keirin::test
