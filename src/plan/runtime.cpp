#include <keirin/runtime.hpp>
#include <sstream>

#include "src/core/caught.hpp"
#include "src/core/threads.hpp"
#include "src/plan/planning.hpp"

namespace keirin {

namespace engines {
std::vector<Engine> built_in();
int usable_processors(const std::string& root);
void unbind(std::thread& thread);
}  // namespace engines

namespace {

/// Calls `work`, and lets only an Error out.
template <class Work>
auto guarded(const Work& work) {
  try {
    return work();
  } catch (...) {
    throw detail::caught_error(ErrorCode::invalid_argument);
  }
}

}  // namespace

std::vector<Engine> Device::engines() const { return {}; }

Runtime::Runtime(RuntimeOptions options) try {
  detail::check_threads(options.threads);
  if (!options.device) options.device = cpu();
  if (!options.pool) {
    const bool is_host = options.device->facts().kind == "cpu";
    const int cores = std::max(1, (is_host ? options.device : cpu())->facts().cores);
    const int threads = options.threads == 0 ? cores : options.threads;
    const bool spins = threads <= cores || threads <= engines::usable_processors("");
    options.pool = detail::make_thread_pool(threads, spins, engines::unbind);
  }
  const int available = std::max(1, options.pool->threads());
  const int threads = options.threads == 0 ? available : std::min(options.threads, available);
  const std::shared_ptr<detail::Resources> resources(
      new detail::Resources{options.device, options.pool});
  const bool has_sink = static_cast<bool>(options.log);
  const detail::Log log(std::move(options.log));
  data_.reset(new detail::RuntimeData{resources, threads, log,
                                      detail::PlanCache(options.cache_bytes),
                                      detail::Archive(options.store, options.shipped_stores, log)});
  data_->calls_back = has_sink;
  data_->registry.add(engines::built_in());
  data_->registry.add(options.device->engines());
  const char* const plugins = std::getenv("KEIRIN_PLUGINS");
  std::istringstream names(plugins != nullptr ? plugins : "");
  for (std::string name; std::getline(names, name, ':');) {
    if (!name.empty()) load_plugin(name);
  }
} catch (...) {
  throw detail::caught_error(ErrorCode::device);
}

Plan Runtime::plan(const Graph& graph, const PlanOptions& options) const {
  return guarded([&] { return detail::Planner(*data_, options).plan(graph); });
}

Result<Plan> Runtime::try_plan(const Graph& graph, const PlanOptions& options) const noexcept {
  try {
    return plan(graph, options);
  } catch (...) {
    return detail::caught_error(ErrorCode::invalid_argument);
  }
}

Plan Runtime::plan(const Graph& graph, const Candidate& candidate,
                   const PlanOptions& options) const {
  return guarded([&] { return detail::Planner(*data_, options, &candidate).plan(graph); });
}

Candidates Runtime::candidates(const Graph& graph, const Filter& filter,
                               const Numerics& numerics) const {
  const Candidates::Next next =
      guarded([&] { return detail::list_candidates(*data_, graph, filter, numerics); });
  return Candidates([next] { return guarded(next); });
}

Explanation Runtime::explain(const Graph& graph, const PlanOptions& options) const {
  return guarded([&] { return detail::Planner(*data_, options).explain(graph); });
}

void Runtime::add_engine(Engine engine) {
  data_->calls_back = true;
  data_->registry.add({std::move(engine)});
  data_->cache.forget();
}

void Runtime::add_priority_rule(const std::string& engine, PriorityRule rule) {
  data_->calls_back = true;
  data_->registry.add_priority_rule(engine, std::move(rule));
  data_->cache.forget();
}

void Runtime::load_plugin(const std::string& name) {
  if (data_->registry.load_plugin(name)) data_->cache.forget();
}

std::vector<Engine> Runtime::engines() const {
  const std::shared_ptr<const detail::EngineList> list = data_->registry.list();
  std::vector<Engine> engines;
  engines.reserve(list->entries.size());
  for (const auto& entry : list->entries) engines.push_back(entry->engine);
  return engines;
}

Device& Runtime::device() const { return *data_->resources->device; }

int Runtime::threads() const { return data_->threads; }

CacheStatistics Runtime::cache_statistics() const {
  CacheStatistics statistics = data_->cache.statistics();
  statistics.packed_bytes = data_->resources->derivations->bytes();
  return statistics;
}

std::string_view version() { return KEIRIN_VERSION; }

}  // namespace keirin
