// keirin tune: races each case's candidates into the store, and reports the gain.
#include <fmt/format.h>

#include "cli/batch/reader.hpp"
#include "cli/commands.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"
#include "cli/report/json.hpp"
#include "cli/session.hpp"
#include "cli/time/stopwatch.hpp"

namespace keirin::cli {
namespace {

std::string columns_of(const Gain& gain) {
  const auto [before, after] = gain;
  if (after == 0) return fmt::format("{:>12}  {:>10}  {:>6}", "-", "-", "-");
  return fmt::format("{:12.4f}  {:10.4f}  {:5.2f}x", 1e3 * before, 1e3 * after, before / after);
}

struct Finding {
  Gain gain;
  Words winners;
  bool has_raced = false;
  bool has_failed = false;

  void add(const Explanation::Step& step) {
    const auto chosen = std::ranges::find_if(step.ranking, &Explanation::Ranked::chosen);
    has_failed = has_failed || chosen == step.ranking.end();
    if (!step.race || chosen == step.ranking.end()) return;
    has_raced = has_raced || !step.race_is_stored;
    const std::vector<Measurement>& measurements = step.race->measurements;
    const auto winner = std::ranges::find_if(measurements, [&](const Measurement& each) {
      return each.tag == chosen->candidate.tag() && each.threads == step.threads;
    });
    const auto first = std::ranges::find_if(measurements, [](const Measurement& each) {
      return each.seconds > 0 && each.verdict != Verdict::disqualified;
    });
    if (winner == measurements.end() || first == measurements.end()) return;
    gain.heuristic_seconds += first->seconds;
    gain.tuned_seconds += winner->seconds;
    winners.push_back(winner->tag);
    if (step.threads < step.race->threads) {
      winners.back() += fmt::format(" on {} of {} threads", step.threads, step.race->threads);
    }
  }

  std::string status() const {
    if (has_failed) return "FAILED";
    if (winners.empty()) return "SKIPPED";
    return has_raced ? "RACED" : "KNOWN";
  }

  std::string remark() const {
    if (has_failed) return "no engine is left; see keirin explain";
    if (winners.empty()) return "not raced; see keirin explain";
    return join(winners, " + ") + (has_raced ? "" : " (stored)");
  }
};

/// Planning goes on without a store that it cannot write, but filling it is this command's purpose.
void require_kept(const Race& race, const Store& store) {
  const auto is_as_new = [&](const Race& kept) { return kept.time >= race.time; };
  if (std::ranges::none_of(store.races_with_key_of(race), is_as_new)) {
    throw Error(ErrorCode::store, "the race could not be written to the store");
  }
}

Finding finding_in(const Account& account, const std::optional<Store>& store) {
  const Case& given = account.given;
  Finding finding;
  for (const Explanation::Step& step : account.explanation.steps) {
    finding.add(step);
    // A race that a deadline cuts short is not meant to be kept.
    const bool has_raced = step.race && !step.race_is_stored && !finding.winners.empty();
    if (store && has_raced && !given.changed("deadline")) require_kept(*step.race, *store);
  }
  return finding;
}

class Tally {
 public:
  /// Tunes the case, and gives its line.
  std::string tune(const Session& session, const Case& given, const std::optional<Store>& store,
                   JsonReport& json) {
    const Descriptor descriptor = given.descriptor();
    const std::string name =
        descriptor.name.empty() ? given.spell_problem() : descriptor.bare_name();
    Account account{given};
    Finding finding;
    try {
      account.explanation = session.explain(given, translate(given));
      finding = finding_in(account, store);
      account.detail = finding.remark();
    } catch (const Skip& skip) {
      account.detail = "skipped: " + skip.reason;
    } catch (const std::exception& error) {
      finding.has_failed = true;
      account.detail = error.what();
    }
    account.status = finding.status();
    account.gain = finding.gain;
    json.add(account);
    total_.heuristic_seconds += descriptor.weight() * finding.gain.heuristic_seconds;
    total_.tuned_seconds += descriptor.weight() * finding.gain.tuned_seconds;
    statuses_.insert(account.status);
    return fmt::format("{}  {}: {}", columns_of(finding.gain), name, account.detail);
  }

  std::string summary(double seconds) const {
    return fmt::format("{}  weighted total\nraced:{} known:{} skipped:{} failed:{} in {:.1f} s",
                       columns_of(total_), statuses_.count("RACED"), statuses_.count("KNOWN"),
                       statuses_.count("SKIPPED"), statuses_.count("FAILED"), seconds);
  }

  Exit exit() const { return statuses_.contains("FAILED") ? Exit::failure : Exit::success; }

 private:
  Gain total_;
  std::multiset<std::string> statuses_;
};

/// Makes the file, so that a store that cannot be used ends the command before any race.
std::optional<Store> open_store(const Case& given, const std::string& usual) {
  const std::string path = store_path(given, usual);
  const char* const variable = std::getenv("KEIRIN_STORE");
  const bool is_named = given.changed("store") || (variable != nullptr && *variable != 0);
  if (path.empty() && is_named) return std::nullopt;
  if (path.empty()) {
    fail(
        "there is no store to keep the races in, since neither HOME nor XDG_CACHE_HOME is set; "
        "name one with --store=PATH, or do without by --store=none");
  }
  Store store(path);
  store.merge({});
  return store;
}

}  // namespace

Exit tune(const Words& arguments, Console& console) {
  const Batch batch = read_batch(arguments, drivers());
  for (const std::string& warning : batch.warnings) console.warn(warning);
  // A shard may well be empty when there are more jobs than problems.
  if (batch.cases.empty() && !batch.last_settings.changed("shard")) {
    fail("there is no problem to tune");
  }
  const Session::Defaults defaults{Effort::measure, Store::default_path()};
  std::optional<Session> session;
  std::optional<Store> store;
  JsonReport json(batch.last_settings, console);
  Tally tally;
  double seconds = 0;
  console.print("heuristic ms    tuned ms    gain  problem: winner");
  for (std::size_t done = 0; done < batch.cases.size(); ++done) {
    const Stopwatch stopwatch(seconds);
    const Case& given = batch.cases[done];
    if (!session || !session->serves(given)) {
      store = open_store(given, defaults.store);
      json.describe(session.emplace(given, console, defaults).runtime());
    }
    console.progress(done, batch.cases.size());
    console.print(tally.tune(*session, given, store, json));
  }
  console.print(tally.summary(seconds));
  json.finish();
  return tally.exit();
}

}  // namespace keirin::cli
