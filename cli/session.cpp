#include "cli/session.hpp"

#include <fmt/format.h>

namespace keirin::cli {
namespace {

/// The options that a session is made from.
constexpr std::array session_options = {"engine", "device-profile", "threads", "plugin",
                                        "versus", "effort",         "store"};

std::shared_ptr<Device> device_of(const Case& settings) {
  const bool is_gpu = settings.field("engine", 0) == "gpu";
  if (settings.changed("device-profile")) {
    if (!is_gpu) fail("--device-profile describes a GPU, and needs --engine=gpu");
    return cuda_profile(settings["device-profile"]);
  }
  const std::string index = settings.field("engine", 1);
  return is_gpu ? cuda(index.empty() ? 0 : std::stoi(index)) : cpu();
}

Runtime make_runtime(const Case& settings, const std::string& usual_store) {
  Runtime runtime({.device = device_of(settings),
                   .threads = static_cast<int>(settings.integer("threads")),
                   .store = store_path(settings, usual_store)});
  for (const std::string& plugin : split(settings["plugin"], ',')) {
    if (!plugin.empty()) runtime.load_plugin(plugin);
  }
  return runtime;
}

/// The first field of --ctx-init or --ctx-exe. 0 stands for all.
int threads_of(const Case& given, std::string_view option) {
  const std::string count = given.field(option, 0);
  return count == "auto" ? 0 : std::stoi(count);
}

}  // namespace

std::string store_path(const Case& settings, const std::string& usual) {
  if (!settings.changed("store")) return usual;
  return settings["store"] == "none" ? "" : settings["store"];
}

Session::Session(const Case& settings, Console& console, const Defaults& defaults)
    : settings_(settings),
      runtime_(make_runtime(settings, defaults.store)),
      peer_(settings["versus"]),
      effort_(detail::listed_value<Effort>(settings["effort"]).value_or(defaults.effort)) {
  const auto is_peer = [&](const Engine& engine) {
    return peer_.starts_with(engine.name) || engine.name.starts_with(peer_);
  };
  if (peer_.empty() || std::ranges::any_of(runtime_.engines(), is_peer)) return;
  try {
    runtime_.load_plugin(peer_);
  } catch (const Error& error) {
    console.warn(
        fmt::format("timing our side alone, since {} is not to be had: {}", peer_, error.what()));
    peer_.clear();
  }
}

bool Session::serves(const Case& settings) const {
  return std::ranges::all_of(
      session_options, [&](const char* option) { return settings[option] == settings_[option]; });
}

PlanOptions Session::plan_options(const Case& given, const Setup& setup, bool for_peer) const {
  PlanOptions options = {.filter = {.allow = {Note::drops_nan, Note::saturates}},
                         .numerics = setup.numerics,
                         .threads = threads_of(given, "ctx-init")};
  options.tuning.cold_cache = given.changed("cold-cache");
  if (given.changed("deadline")) options.tuning.deadline = given.real("deadline");
  Filter& filter = options.filter;
  if (given["alg"] == "direct") filter.exclude = {Note::winograd};
  if (for_peer) {
    filter.keep = {peer_};
    filter.limit = 1;  // Its own first choice, whatever the store knows.
    return options;
  }
  const bool global = given.changed("global-impl") || given.changed("global-skip-impl");
  filter.keep = read_patterns(given[global ? "global-impl" : "impl"]);
  filter.skip = read_patterns(given[global ? "global-skip-impl" : "skip-impl"]);
  options.effort = effort_;
  const bool peer_is_ours =
      std::ranges::count(split(given["plugin"], ','), peer_) > 0 || peer_.starts_with("cuda.");
  const bool peer_races_for_us = effort_ != Effort::heuristic && peer_is_ours;
  if (!peer_.empty() && !peer_races_for_us) filter.skip.push_back(peer_);
  return options;
}

std::optional<Plan> Session::hint(const Case& given, const Setup& setup) const {
  if (!setup.forward) return std::nullopt;
  PlanOptions options = plan_options(given, setup);
  options.filter.keep.clear();
  options.filter.skip.clear();
  options.effort = Effort::heuristic;
  return runtime_.plan(setup.forward->graph, options);
}

Explanation Session::explain(const Case& given, const Setup& setup) const {
  PlanOptions options = plan_options(given, setup);
  options.hint = hint(given, setup);
  return runtime_.explain(setup.graph, options);
}

int Session::run_threads(const Case& given) const {
  const int planned = threads_of(given, "ctx-init");
  return std::min(threads_of(given, "ctx-exe"), planned > 0 ? planned : runtime_.threads());
}

}  // namespace keirin::cli
