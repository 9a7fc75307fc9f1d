#include "cli/session.hpp"

#include <fmt/format.h>

namespace keirin::cli {
namespace {

/// The options that a runtime is made from.
constexpr std::array runtime_options = {"engine", "threads", "plugin", "versus"};

Runtime make_runtime(const Case& settings) {
  if (settings.field("engine", 0) != "cpu") {
    throw UsageError(fmt::format("--engine={}: the only device is cpu", settings["engine"]));
  }
  Runtime runtime({.threads = static_cast<int>(settings.integer("threads"))});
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

Session::Session(const Case& settings, Console& console)
    : settings_(settings), runtime_(make_runtime(settings)), peer_(settings["versus"]) {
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
      runtime_options, [&](const char* option) { return settings[option] == settings_[option]; });
}

PlanOptions Session::plan_options(const Case& given, const Setup& setup, bool for_peer) const {
  PlanOptions options = {.filter = {.allow = {Note::drops_nan, Note::saturates}},
                         .numerics = setup.numerics,
                         .threads = threads_of(given, "ctx-init")};
  Filter& filter = options.filter;
  if (given["alg"] == "direct") filter.exclude = {Note::winograd};
  if (for_peer) {
    filter.keep = {peer_};
    return options;
  }
  const bool global = given.changed("global-impl") || given.changed("global-skip-impl");
  filter.keep = read_patterns(given[global ? "global-impl" : "impl"]);
  filter.skip = read_patterns(given[global ? "global-skip-impl" : "skip-impl"]);
  if (!peer_.empty()) filter.skip.push_back(peer_);
  return options;
}

std::optional<Plan> Session::hint(const Case& given, const Setup& setup) const {
  if (!setup.forward) return std::nullopt;
  PlanOptions options = plan_options(given, setup);
  options.filter.keep.clear();
  options.filter.skip.clear();
  return runtime_.plan(setup.forward->graph, options);
}

int Session::run_threads(const Case& given) const {
  const int planned = threads_of(given, "ctx-init");
  return std::min(threads_of(given, "ctx-exe"), planned > 0 ? planned : runtime_.threads());
}

}  // namespace keirin::cli
