// keirin explain and keirin engines: what would run, what else could, and on what.
#include <fmt/ranges.h>

#include <sstream>

#include "cli/batch/reader.hpp"
#include "cli/commands.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"
#include "cli/report/json.hpp"
#include "cli/report/table.hpp"
#include "cli/session.hpp"

namespace keirin::cli {
namespace {

Account explain_case(const Session& session, const Case& given) try {
  return {given, "EXPLAINED", "", session.explain(given, translate(given))};
} catch (const Skip& skip) {
  return {given, "SKIPPED", skip.reason + (skip.detail.empty() ? "" : ": ") + skip.detail};
}

std::string text_of(const Account& account) {
  if (!account.detail.empty()) return account.detail + "\n";
  return (std::ostringstream() << account.explanation).str();
}

template <class Item, class Spelling>
std::string listing(const std::vector<Item>& items, const Spelling& spelling,
                    std::string_view separator) {
  Words words;
  for (const Item& item : items) words.emplace_back(std::invoke(spelling, item));
  return join(words, separator);
}

std::string describe(const Engine& engine) {
  const auto name = [](auto value) { return name_of(value); };
  const auto rule = [](const PriorityRule& each) {
    return each.holds ? fmt::format("{} if {}", each.priority, each.when)
                      : fmt::to_string(each.priority);
  };
  std::vector<Words> rows = {{"  operations", listing(engine.ops, name, ", ")},
                             {"  needs", listing(engine.needs, &Need::name, "; ")},
                             {"  priority", listing(engine.priority, rule, ", else ")},
                             {"  notes", listing(engine.notes, name, ", ")}};
  std::erase_if(rows, [](const Words& row) { return row[1].empty(); });
  return engine.name + "\n" + tabulate(rows);
}

std::string describe(const Runtime& runtime) {
  const DeviceFacts& facts = runtime.device().facts();
  if (!facts.host_memory) {
    return tabulate({{"device", fmt::format("{} ({})", facts.model, facts.kind)},
                     {"architecture", facts.instruction_set},
                     {"multiprocessors", fmt::to_string(facts.cores)},
                     {"cache", fmt::format("{} KiB", facts.l3_bytes >> 10)}});
  }
  return tabulate(
      {{"device", fmt::format("{} ({})", facts.model, facts.kind)},
       {"instruction set", fmt::format("{} (this host can run {})", facts.instruction_set,
                                       fmt::join(cpu_instruction_sets(), ", "))},
       {"threads", fmt::format("{} on {} cores", runtime.threads(), facts.cores)},
       {"caches", fmt::format("L1 {} KiB, L2 {} KiB, L3 {} KiB", facts.l1_bytes >> 10,
                              facts.l2_bytes >> 10, facts.l3_bytes >> 10)}});
}

}  // namespace

Exit explain(const Words& arguments, Console& console) {
  const Batch batch = read_batch(arguments, drivers());
  for (const std::string& warning : batch.warnings) console.warn(warning);
  if (batch.cases.empty()) fail("there is no problem to explain");
  const Session::Defaults defaults{Effort::heuristic, Store::default_path()};
  JsonReport json(batch.last_settings, console);
  std::optional<Session> session;
  for (const Case& given : batch.cases) {
    if (!session || !session->serves(given)) {
      json.describe(session.emplace(given, console, defaults).runtime());
    }
    console.print(given.reproducer());
    const Account account = explain_case(*session, given);
    json.add(account);
    console.print(text_of(account));
  }
  json.finish();
  return Exit::success;
}

Exit list_engines(const Words& arguments, Console& console) {
  const Driver settings_only = {"engines", global_options(), {}, "", nullptr};
  const Session session(read_settings(arguments, settings_only), console);
  console.print(describe(session.runtime()));
  for (const Engine& engine : session.runtime().engines()) console.print("\n" + describe(engine));
  return Exit::success;
}

}  // namespace keirin::cli
