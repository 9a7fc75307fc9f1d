// What the commands write, and what they do when they cannot or are cut short.
#include "tests/cli/invoke.hpp"

namespace keirin::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Output = WithFiles;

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
