// keirin bench: checks or times each case, and reports as benchdnn does.
#include <fmt/format.h>

#include <future>

#include "cli/batch/reader.hpp"
#include "cli/commands.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/report/json.hpp"
#include "cli/report/report.hpp"
#include "cli/trial.hpp"

namespace keirin::cli {
namespace {

/// Only plain checks and timings gain: under --versus, creation times are compared too.
bool plans_in_parallel(const Case& given) {
  const bool asked = given.mode_is("F") || given["mode-modifier"].starts_with('P');
  return asked && !given.changed("versus") && !given.changed("effort") && !given.mode_is("L");
}

void warn_of_idle_options(const Case& given, Console& console) {
  if (given.changed("versus") && !given.mode_is("PFSL")) {
    console.warn("--versus compares times, so it needs --mode=P");
  }
  if (given.changed("bia-dt") && (given["dir"] == "FWD_B" || given["dir"] == "BWD_WB")) {
    console.warn(
        fmt::format("--dir={} has a bias of its own type, and overrides --bia-dt", given["dir"]));
  }
}

/// Plans the first of `cases`, and under modifier P as many as there are threads at once.
std::vector<Trial> prepare_trials(const Session& session, std::span<const Case> cases,
                                  Console& console) {
  const auto prepare = [&](const Case& given) {
    warn_of_idle_options(given, console);
    if (given.integer("verbose") >= 1) console.print("create: " + given.reproducer());
    return Trial(session, given);
  };
  std::vector<std::future<Trial>> futures;
  for (const Case& given :
       cases.first(std::min<std::size_t>(cases.size(), session.runtime().threads()))) {
    if (!futures.empty() && !(plans_in_parallel(cases[0]) && session.serves(given))) break;
    // With both policies, a case for which no thread is to be had is planned on this one.
    using enum std::launch;
    futures.push_back(std::async(futures.empty() ? deferred : async | deferred, prepare, given));
  }
  std::vector<Trial> trials;
  trials.reserve(futures.size());
  for (std::future<Trial>& future : futures) trials.push_back(future.get());
  return trials;
}

void run_cases(std::span<const Case> cases, Console& console, Report& report, JsonReport& json) {
  std::optional<Session> session;
  for (std::size_t done = 0; done < cases.size();) {
    if (!session || !session->serves(cases[done])) {
      json.describe(session.emplace(cases[done], console).runtime());
    }
    for (Trial& trial : prepare_trials(*session, cases.subspan(done), console)) {
      if (cases[done].integer("verbose") >= 1) console.print("run: " + cases[done].reproducer());
      console.progress(done++, cases.size());
      trial.run([&](const Outcome& outcome) {
        json.add(outcome);
        report.add(outcome);
      });
    }
  }
}

}  // namespace

Exit bench(const Words& arguments, Console& console) {
  const Batch batch = read_batch(arguments, drivers());
  for (const std::string& warning : batch.warnings) console.warn(warning);
  JsonReport json(batch.last_settings, console);
  Report report(console);
  double seconds = 0;
  timed(seconds, [&] { run_cases(batch.cases, console, report, json); });
  report.summarize(batch.last_settings, seconds);
  json.finish();
  return report.failures() > 0 ? Exit::failure : Exit::success;
}

}  // namespace keirin::cli
