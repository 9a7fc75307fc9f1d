// Runs the command line in this process, and gives tests a folder for their files.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

#include "cli/commands.hpp"
#include "tests/support/assertions.hpp"

namespace keirin::cli {

struct Invocation {
  int exit;
  std::string output;
  std::string errors;

  /// What follows `marker` in each line of the output that has it.
  Words after(std::string_view marker) const {
    Words rests;
    for (const std::string& line : split(output, '\n')) {
      const std::size_t at = line.find(marker);
      if (at != std::string::npos) rests.push_back(line.substr(at + marker.size()));
    }
    return rests;
  }
};

/// `line` is split at its spaces. `last` may hold paths, which may have spaces of their own.
inline Invocation invoke(const std::string& line, const Words& last = {}, bool terminal = false) {
  Words arguments = split(line, ' ');
  arguments.insert(arguments.end(), last.begin(), last.end());
  std::erase(arguments, "");
  std::ostringstream output;
  std::ostringstream errors;
  Console console(output, errors, terminal);
  const Exit exit = run_command(arguments, console);
  return {static_cast<int>(exit), output.str(), errors.str()};
}

class WithFiles : public testing::Test {
 protected:
  WithFiles() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  ~WithFiles() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  /// Writes the file, and gives the option that includes it.
  std::string batch(const std::string& name, const std::string& text) const {
    std::ofstream(path(name), std::ios::binary) << text;
    return "--batch=" + path(name);
  }

 private:
  std::string folder_ = testing::TempDir() + "keirin_XXXXXX";
};

}  // namespace keirin::cli
