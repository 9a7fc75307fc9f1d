#include <unistd.h>

#include <iostream>

#include "cli/commands.hpp"

int main(int count, char** arguments) {
  std::cerr.tie(nullptr);  // Or a complaint would wait for an output that nobody reads.
  keirin::cli::Console console(std::cout, std::cerr, isatty(STDERR_FILENO) != 0);
  return static_cast<int>(keirin::cli::run_command({arguments + 1, arguments + count}, console));
}
