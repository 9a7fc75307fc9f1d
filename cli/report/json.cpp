#include "cli/report/json.hpp"

#include <filesystem>

#include "cli/report/output_file.hpp"
#include "cli/report/races.hpp"
#include "cli/report/versus.hpp"

namespace keirin::cli {
namespace {

using Json = nlohmann::json;

Json json_of(const Side& side) {
  if (side.tag.empty()) return nullptr;
  Json json;
  json["tag"] = side.tag;
  json["steps"] = side.steps;
  json["workspace_bytes"] = side.workspace_bytes;
  json["create_ms"] = 1e3 * side.plan_seconds;
  json["cached_create_ms"] = 1e3 * side.cached_plan_seconds;
  if (side.timing.runs == 0) return json;
  json["min_ms"] = 1e3 * side.timing.fastest;
  json["avg_ms"] = 1e3 * side.timing.mean();
  json["max_ms"] = 1e3 * side.timing.slowest;
  json["runs"] = side.timing.runs;
  return json;
}

Json json_of(const Case& given) {
  const Descriptor descriptor = given.descriptor();
  Json json;
  json["number"] = given.number();
  json["name"] = descriptor.bare_name();
  json["weight"] = descriptor.weight();
  json["reproducer"] = given.reproducer();
  return json;
}

Json json_of(const Outcome& outcome) {
  Json json = json_of(outcome.given);
  json["status"] = name_of(outcome.status);
  json["reason"] = outcome.reason;
  json["detail"] = outcome.detail;
  json["errors"] = outcome.findings.errors;
  json["compared"] = outcome.findings.compared;
  json["operations"] = outcome.operations;
  json["bytes"] = outcome.input_bytes + outcome.output_bytes;
  json["ours"] = json_of(outcome.ours);
  if (outcome.peer) {
    json["peer"] = outcome.peer->obstacle.empty() ? json_of(*outcome.peer) : nullptr;
    json["peer_obstacle"] = outcome.peer->obstacle;
  }
  if (const std::optional<double> ratio = outcome.ratio()) json["ratio"] = *ratio;
  return json;
}

Json json_of(const Explanation::Ranked& ranked) {
  Json json;
  json["tag"] = ranked.candidate.tag();
  json["priority"] = ranked.candidate.priority();
  json["rule"] = ranked.rule;
  json["workspace_bytes"] = ranked.candidate.workspace_bytes();
  json["notes"] = Json::array();
  for (const Note note : ranked.candidate.notes()) json["notes"].push_back(name_of(note));
  return json;
}

Json json_of(const Explanation::Step& step) {
  Json json;
  json["problem"] = step.problem.text();
  json["layout_copy"] = step.layout_copy;
  json["tag"] = nullptr;
  json["threads"] = step.threads;
  json["ranking"] = json["refusals"] = Json::array();
  for (const Explanation::Ranked& ranked : step.ranking) {
    json["ranking"].push_back(json_of(ranked));
    if (ranked.chosen) json["tag"] = ranked.candidate.tag();
  }
  for (const auto& [engine, reason] : step.refusals) {
    json["refusals"].push_back({{"engine", engine}, {"reason", reason}});
  }
  json["race"] = step.race ? Json(cli::json_of(*step.race)) : Json();
  json["race_is_stored"] = step.race_is_stored;
  return json;
}

Json json_of(const Account& account) {
  Json json = json_of(account.given);
  json["status"] = account.status;
  json["detail"] = account.detail;
  json["steps"] = Json::array();
  for (const Explanation::Step& step : account.explanation.steps) {
    json["steps"].push_back(json_of(step));
  }
  if (account.gain.tuned_seconds == 0) return json;
  json["heuristic_ms"] = 1e3 * account.gain.heuristic_seconds;
  json["tuned_ms"] = 1e3 * account.gain.tuned_seconds;
  return json;
}

Json json_of(const VersusTotals& totals) {
  Json json;
  json["peer"] = totals.worst->given["versus"];
  json["problems"] = totals.problems;
  json["ours_ms"] = 1e3 * totals.our_seconds;
  json["peer_ms"] = 1e3 * totals.peer_seconds;
  json["ratio"] = totals.ratio();
  json["geometric_mean"] = totals.geometric_mean;
  json["worst_ratio"] = totals.worst->ratio().value_or(0);
  json["worst"] = totals.worst->given.number();
  return json;
}

}  // namespace

JsonReport::JsonReport(const Case& settings, Console& console)
    : path_(settings["json"]), console_(console) {
  if (path_.empty()) return;
  require_writable(path_);
  on_interruption_.emplace([this] { abandon(); });
}

void JsonReport::describe(const Runtime& runtime) {
  const std::scoped_lock lock(mutex_);
  json_["device"] = runtime.device().facts().model;
  json_["instruction_set"] = runtime.device().facts().instruction_set;
  json_["threads"] = runtime.threads();
}

void JsonReport::add(const Outcome& outcome) {
  if (path_.empty()) return;
  const std::scoped_lock lock(mutex_);
  json_["problems"].push_back(json_of(outcome));
  if (outcome.peer) compared_.push_back(outcome);
}

void JsonReport::add(const Account& account) {
  if (path_.empty()) return;
  const std::scoped_lock lock(mutex_);
  json_["problems"].push_back(json_of(account));
}

void JsonReport::finish() {
  const std::scoped_lock lock(mutex_);
  if (!path_.empty() && !std::exchange(is_saved_, true)) save(path_, true);
}

/// Saves the results so far. If the file exists they go to FILE.partial, which keeps an earlier
/// report.
void JsonReport::abandon() noexcept try {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_saved_, true) || json_["problems"].empty()) return;
  const bool would_replace = !is_stream(path_) && std::filesystem::exists(path_);
  const std::string path = would_replace ? path_ + ".partial" : path_;
  save(path, false);
  console_.complain("the results so far are in " + path);
} catch (const std::exception& error) {
  console_.complain(error.what());
}

void JsonReport::save(const std::string& path, bool is_complete) {
  json_["complete"] = is_complete;
  if (const VersusTotals totals = versus_totals(compared_); totals.worst) {
    json_["versus"] = json_of(totals);
  }
  write_whole_file(path, json_.dump(1, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace keirin::cli
