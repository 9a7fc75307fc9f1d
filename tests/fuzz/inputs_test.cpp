// The inputs that `make fuzz` starts from, and those with which it has found a fault. Those whose
// names start with "bad" must be refused, and the others read.
#include <gtest/gtest.h>

#include <filesystem>

#include "cli/batch/words.hpp"
#include "tests/fuzz/parsers.hpp"

namespace keirin::test {
namespace {

TEST(FuzzInputs, AreRefusedOrReadBackTheSame) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(FUZZ_INPUTS)) {
    if (entry.is_directory()) continue;
    const std::filesystem::path& path = entry.path();
    SCOPED_TRACE(path);
    EXPECT_EQ(check_parser(path.parent_path().filename().string(), cli::read_file(path, 4096)),
              !path.filename().string().starts_with("bad"));
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace keirin::test
