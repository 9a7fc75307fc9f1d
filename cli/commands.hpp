// The program, apart from its streams.
#pragma once

#include "cli/batch/words.hpp"
#include "cli/console.hpp"

namespace keirin::cli {

/// `arguments` start with the command's name. Errors go to the console and into the result.
Exit run_command(const Words& arguments, Console& console);

// The commands, which take the arguments after their name and may throw.
Exit run_model(const Words& arguments, Console& console);
Exit bench(const Words& arguments, Console& console);
Exit explain(const Words& arguments, Console& console);
Exit tune(const Words& arguments, Console& console);
Exit manage_store(const Words& arguments, Console& console);
Exit list_engines(const Words& arguments, Console& console);

/// What --help prints: with a driver among the arguments, that driver's options.
std::string help(const Words& arguments);

}  // namespace keirin::cli
