#include "cli/commands.hpp"

#include <fmt/format.h>

#include <keirin/runtime.hpp>
#include <map>

namespace keirin::cli {
namespace {

Exit dispatch(const Words& arguments, Console& console) {
  const std::map<std::string, Exit (*)(const Words&, Console&)> commands = {
      {"run", run_model}, {"bench", bench},        {"explain", explain},
      {"tune", tune},     {"store", manage_store}, {"engines", list_engines}};
  if (arguments.empty()) throw UsageError("name a command\n\n" + help({}));
  if (arguments[0] == "help" || arguments[0] == "-h" ||
      std::ranges::count(arguments, "--help") > 0) {
    console.print(help(arguments));
    return Exit::success;
  }
  if (arguments[0] == "--version") {
    console.print(fmt::format("keirin {}", version()));
    return Exit::success;
  }
  Words names = {"--help", "--version"};
  for (const auto& [name, command] : commands) {
    if (name == arguments[0]) return command({arguments.begin() + 1, arguments.end()}, console);
    names.push_back(name);
  }
  reject_name("command", arguments[0], names);
}

}  // namespace

Exit run_command(const Words& arguments, Console& console) {
  try {
    return dispatch(arguments, console);
  } catch (const UsageError& error) {
    console.complain(error.what());
    return error.exit();
  } catch (const std::bad_alloc&) {
    console.complain("out of memory");
    return Exit::failure;
  } catch (const std::exception& error) {
    console.complain(error.what());
    return Exit::failure;
  }
}

}  // namespace keirin::cli
