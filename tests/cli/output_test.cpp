// What the commands write, and what they do when they cannot or are cut short.
#include "tests/cli/invoke.hpp"

namespace keirin::cli {
namespace {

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

}  // namespace
}  // namespace keirin::cli
