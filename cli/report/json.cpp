#include "cli/report/json.hpp"

#include <nlohmann/json.hpp>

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

Json json_of(const Outcome& outcome) {
  const Descriptor descriptor = outcome.given.descriptor();
  Json json;
  json["number"] = outcome.given.number();
  json["name"] = descriptor.bare_name();
  json["weight"] = descriptor.weight();
  json["reproducer"] = outcome.given.reproducer();
  json["status"] = name_of(outcome.status);
  json["reason"] = outcome.reason;
  json["detail"] = outcome.detail;
  json["errors"] = outcome.comparison.errors;
  json["compared"] = outcome.comparison.total;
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

}  // namespace

std::string json_report(const std::vector<Outcome>& outcomes, const Runtime& runtime) {
  Json json;
  json["version"] = version();
  json["device"] = runtime.device().facts().model;
  json["instruction_set"] = runtime.device().facts().instruction_set;
  json["threads"] = runtime.threads();
  json["problems"] = Json::array();
  for (const Outcome& outcome : outcomes) json["problems"].push_back(json_of(outcome));
  const VersusTotals totals = versus_totals(outcomes);
  if (totals.worst) {
    Json& versus = json["versus"];
    versus["peer"] = totals.worst->given["versus"];
    versus["problems"] = totals.problems;
    versus["ours_ms"] = 1e3 * totals.our_seconds;
    versus["peer_ms"] = 1e3 * totals.peer_seconds;
    versus["ratio"] = totals.ratio();
    versus["geometric_mean"] = totals.geometric_mean;
    versus["worst_ratio"] = totals.worst->ratio().value_or(0);
    versus["worst"] = totals.worst->given.number();
  }
  return json.dump(1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace keirin::cli
