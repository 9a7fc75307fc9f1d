// keirin store: lists, exports, imports and prunes the races in a store.
#include <fmt/chrono.h>

#include <filesystem>

#include "cli/batch/reader.hpp"
#include "cli/commands.hpp"
#include "cli/report/races.hpp"
#include "cli/report/table.hpp"
#include "cli/session.hpp"

namespace keirin::cli {
namespace {

constexpr std::int64_t seconds_per_day = 86400;
/// Some 30,000 races.
constexpr std::size_t max_import_bytes = std::size_t{64} << 20;

Words row_of(const Race& race) {
  const auto winner = std::ranges::find(race.measurements, Verdict::won, &Measurement::verdict);
  const bool has_winner = winner != race.measurements.end();
  const std::time_t time = race.time;
  std::tm date{};
  gmtime_r(&time, &date);
  return {fmt::format("{:%F}", date),
          race.device + (race.cold_cache ? ", cold" : ""),
          fmt::to_string(race.threads),
          fmt::to_string(race.measurements.size()),
          has_winner ? fmt::format("{:.4f}", 1e3 * winner->seconds) : "-",
          has_winner ? winner->tag : "-",
          race.problem};
}

std::string listing_of(const Store& store) {
  std::vector<Words> rows = {{"date", "device", "threads", "entrants", "ms", "winner", "problem"}};
  for (const Race& race : store.races()) rows.push_back(row_of(race));
  return fmt::format("{}\nraces:{}", tabulate(rows, "llrrr"), rows.size() - 1);
}

std::string import_into(Store& store, const Words& files) {
  if (files.empty()) fail("name the files to import");
  std::vector<Race> races;
  for (const std::string& file : files) {
    try {
      std::ranges::move(read_races(read_file(file, max_import_bytes)), std::back_inserter(races));
    } catch (const UsageError& error) {
      fail("{}: {}", file, error.what());
    }
  }
  const std::size_t added = store.merge(races);
  return fmt::format("added:{} known:{}", added, races.size() - added);
}

/// An engine that is not loaded may yet be, so its measurements are not stale.
std::string prune(Store& store, const Case& settings, Console& console) {
  const std::vector<Engine> engines = Session(settings, console).runtime().engines();
  const auto is_stale = [&](const Measurement& measurement) {
    const std::string name = measurement.tag.substr(0, measurement.tag.find('['));
    const auto engine = std::ranges::find(engines, name, &Engine::name);
    return engine != engines.end() && engine->version != measurement.version;
  };
  const auto is_old = [&](const Race& race) {
    return settings.changed("older-than") &&
           race.time <= std::time(nullptr) - settings.integer("older-than") * seconds_per_day;
  };
  return fmt::format("removed:{}", store.prune([&](const Race& race) {
    return is_old(race) || std::ranges::any_of(race.measurements, is_stale);
  }));
}

}  // namespace

Exit manage_store(const Words& arguments, Console& console) {
  Words options;
  Words operands;
  for (const std::string& each : arguments) {
    (each.starts_with("--") ? options : operands).push_back(each);
  }
  if (operands.empty()) fail("name an action: list, export, import or prune");
  const std::string action =
      read_name("action", operands[0], {"list", "export", "import", "prune"});
  operands.erase(operands.begin());
  if (action != "import" && !operands.empty()) {
    fail("store {} takes no file, but got \"{}\"; name the store with --store=PATH", action,
         operands[0]);
  }
  Driver driver = {"store", global_options(), {}, "", nullptr};
  if (action == "prune") {
    driver.options.push_back(
        {"older-than", "", spell_integer, Shown::never, Option::Scope::global});
  }
  const Case settings = read_settings(options, driver);
  const std::string path = store_path(settings, Store::default_path());
  if (path.empty()) fail("there is no store; name one with --store=PATH");
  if (action != "import" && !std::filesystem::exists(path)) {
    console.warn("there is no store at " + path);
  }

  Store store(path);
  if (action == "list") console.print(listing_of(store));
  if (action == "export") console.print(json_of(store.races()));
  if (action == "import") console.print(import_into(store, operands));
  if (action == "prune") console.print(prune(store, settings, console));
  return Exit::success;
}

}  // namespace keirin::cli
