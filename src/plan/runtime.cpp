#include <keirin/runtime.hpp>
#include <sstream>

#include "src/core/caught.hpp"
#include "src/core/fail.hpp"
#include "src/core/threads.hpp"
#include "src/plan/cache.hpp"
#include "src/plan/concats.hpp"
#include "src/plan/expected.hpp"
#include "src/plan/lower.hpp"
#include "src/plan/rewrite.hpp"
#include "src/plan/views.hpp"

namespace keirin {

namespace engines {
std::vector<Engine> built_in();
}

namespace detail {

struct RuntimeData {
  std::shared_ptr<Resources> resources;
  int threads;
  Log log;
  BlueprintCache cache;
  Archive archive;
  Registry registry = {};

  const DeviceFacts& facts() const { return resources->device->facts(); }
};

namespace {

void check_threads(int threads) {
  if (threads < 0 || threads > max_threads) {
    fail("threads must be from 0 to {}, got {}", max_threads, threads);
  }
}

void check_filter(const Filter& filter) {
  if (filter.skip_first < 0 || filter.limit < 0) {
    fail("a filter's skip_first and limit must not be negative, got {} and {}", filter.skip_first,
         filter.limit);
  }
}

/// The graph with its open layouts taken from their namesakes in another plan.
GraphData with_layouts_of(const PlanData& hint, GraphData graph) {
  std::unordered_map<std::string_view, const TensorSpec*> by_name;
  for (const NamedPort& port : hint.ports) by_name.emplace(port.name, &port.port->spec);
  for (TensorData& tensor : graph.tensors) {
    if (tensor.kind == TensorKind::intermediate || tensor.layout.kind != Layout::Kind::open)
      continue;
    const auto namesake = by_name.find(tensor.name);
    if (namesake == by_name.end() || namesake->second->dims != tensor.dims) continue;
    const TensorSpec& spec = *namesake->second;
    const bool cannot_be_written = tensor.kind == TensorKind::output && has_repeats(spec);
    if (!cannot_be_written && tensor.alias < 0) tensor.layout = strided(spec.strides);
  }
  return graph;
}

/// It depends on no filter and no number of threads, so every caller counts the same pieces.
Program program_of(const GraphData& rewritten, const Numerics& numerics,
                   const RuntimeData& runtime) {
  Program program = lower(rewritten, numerics, runtime.facts());
  write_concats_in_place(program, {*runtime.registry.list(), runtime.facts(), 1, no_filter()});
  return program;
}

/// One call of `plan` or `explain`.
class Planning {
 public:
  Planning(RuntimeData& runtime, const Graph& graph, const PlanOptions& options)
      : runtime_(runtime),
        options_(options),
        hinted_(options.hint ? std::optional(with_layouts_of(PlanData::of(*options.hint),
                                                             GraphData::of(graph)))
                             : std::nullopt),
        graph_(hinted_ ? *hinted_ : GraphData::of(graph)),
        engines_(runtime.registry.list()),
        selection_{
            *engines_, runtime.facts(),
            options.threads == 0 ? runtime.threads : std::min(options.threads, runtime.threads),
            options.filter} {
    check_threads(options.threads);
    check_filter(options.filter);
    if (!(options.tuning.deadline >= 0)) {
      fail("a deadline must not be negative, got {}", options.tuning.deadline);
    }
  }

  Plan plan(const Candidate* pinned) const {
    return make_plan(blueprint(pinned), graph_, runtime_.resources);
  }

  Explanation explain() const {
    Program program = program_of(rewrite(graph_), options_.numerics, runtime_);
    const Log silent;
    std::optional<Tuner> tuner = tuner_for(program);
    return Chooser(selection_, program, silent, overrides(nullptr, tuner)).explain_all();
  }

 private:
  /// None if no race, old or new, can bear on the plan.
  std::optional<Tuner> tuner_for(const Program& program) const {
    if (options_.numerics.deterministic) return std::nullopt;
    if (options_.effort == Effort::heuristic && !runtime_.archive.has_file()) return std::nullopt;
    const Venue venue{*runtime_.resources->device, *runtime_.resources->pool, selection_.threads,
                      *engines_, runtime_.log};
    const auto pieces = std::ranges::count_if(
        program.steps, [&](const Step& step) { return program.is_piece(step); });
    return Tuner(runtime_.archive, venue, options_.effort, options_.tuning,
                 static_cast<int>(pieces));
  }

  Overrides overrides(const Candidate* pinned, std::optional<Tuner>& tuner) const {
    return {pinned, options_.pin, tuner ? &*tuner : nullptr};
  }

  std::shared_ptr<const Blueprint> blueprint(const Candidate* pinned) const {
    if (!runtime_.cache.is_on() || !can_cache(options_)) {
      runtime_.cache.count_miss();
      return new_blueprint(rewrite(graph_), pinned);
    }
    // Rules read scalars, whose values no key holds, so a graph with any is keyed by the outcome.
    std::optional<GraphData> rewritten;
    if (std::ranges::any_of(graph_.tensors, is_scalar)) rewritten = rewrite(graph_);
    bool is_hit = true;
    std::string key = cache_key(rewritten ? *rewritten : graph_, selection_, options_, pinned,
                                runtime_.archive.generation());
    auto found = runtime_.cache.find_or_make(std::move(key), [&] {
      is_hit = false;
      return new_blueprint(rewritten ? std::move(*rewritten) : rewrite(graph_), pinned);
    });
    if (!is_hit) return found;
    for (const Candidate& candidate : found->candidates) {
      runtime_.log.write(LogLevel::info,
                         [&] { return log_line("cache hit:", candidate, found->threads); });
    }
    return found;
  }

  std::shared_ptr<const Blueprint> new_blueprint(const GraphData& rewritten,
                                                 const Candidate* pinned) const {
    Program program = program_of(rewritten, options_.numerics, runtime_);
    std::optional<Tuner> tuner = tuner_for(program);
    std::vector<BuiltStep> built =
        Chooser(selection_, program, runtime_.log, overrides(pinned, tuner)).choose_all();
    return std::make_shared<Blueprint>(
        make_blueprint(std::move(program), std::move(built), selection_.threads));
  }

  RuntimeData& runtime_;
  const PlanOptions& options_;
  const std::optional<GraphData> hinted_;
  const GraphData& graph_;
  const std::shared_ptr<const EngineList> engines_;
  const Selection selection_;
};

/// The state of `Runtime::candidates`, which may outlive the runtime, the graph and the filter.
class Listing {
 public:
  Listing(const RuntimeData& runtime, Program program, Filter filter)
      : facts_(runtime.facts()),
        engines_(runtime.registry.list()),
        filter_(std::move(filter)),
        selection_{*engines_, facts_, runtime.threads, filter_},
        program_(std::move(program)) {}

  std::optional<Candidate> next() {
    while (true) {
      if (offers_ && listed_++ < filter_.limit) {
        if (std::optional<Offer> offer = offers_->next()) return offer->candidate;
      }
      offers_.reset();
      if (next_step_ == program_.steps.size()) return std::nullopt;
      const Step& step = program_.steps[next_step_++];
      if (program_.is_piece(step)) offers_.emplace(selection_, program_, step, next_piece_++);
      listed_ = 0;
    }
  }

 private:
  const DeviceFacts facts_;
  const std::shared_ptr<const EngineList> engines_;
  const Filter filter_;
  const Selection selection_;
  Program program_;
  std::size_t next_step_ = 0;
  int next_piece_ = 0;
  std::optional<Offers> offers_;
  int listed_ = 0;
};

/// Calls `work`, and lets only an Error out.
template <class Work>
auto guarded(const Work& work) {
  try {
    return work();
  } catch (...) {
    throw caught_error(ErrorCode::invalid_argument);
  }
}

}  // namespace
}  // namespace detail

using detail::guarded;
using detail::Planning;

std::vector<Engine> Device::engines() const { return {}; }

Runtime::Runtime(RuntimeOptions options) try {
  detail::check_threads(options.threads);
  if (!options.device) options.device = cpu();
  if (!options.pool) {
    const bool is_host = options.device->facts().kind == "cpu";
    const int cores = std::max(1, (is_host ? options.device : cpu())->facts().cores);
    options.pool = detail::make_thread_pool(options.threads == 0 ? cores : options.threads, cores);
  }
  const int available = std::max(1, options.pool->threads());
  const int threads = options.threads == 0 ? available : std::min(options.threads, available);
  const std::shared_ptr<detail::Resources> resources(
      new detail::Resources{options.device, options.pool});
  const detail::Log log(std::move(options.log));
  data_.reset(new detail::RuntimeData{resources, threads, log,
                                      detail::BlueprintCache(options.cache_bytes),
                                      detail::Archive(options.store, options.shipped_stores, log)});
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
  return guarded([&] { return Planning(*data_, graph, options).plan(nullptr); });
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
  return guarded([&] { return Planning(*data_, graph, options).plan(&candidate); });
}

Candidates Runtime::candidates(const Graph& graph, const Filter& filter,
                               const Numerics& numerics) const {
  detail::check_filter(filter);
  const auto listing = guarded([&] {
    return std::make_shared<detail::Listing>(
        *data_, detail::program_of(detail::rewrite(detail::GraphData::of(graph)), numerics, *data_),
        filter);
  });
  return Candidates([listing] { return guarded([&] { return listing->next(); }); });
}

Explanation Runtime::explain(const Graph& graph, const PlanOptions& options) const {
  return guarded([&] { return Planning(*data_, graph, options).explain(); });
}

std::vector<Expected> Runtime::reference(const Graph& graph, const Plan& plan,
                                         std::span<const Binding> inputs, Uid output,
                                         std::span<const std::int64_t> positions) const {
  return guarded([&] {
    return detail::expected_values(*data_->registry.list(), detail::GraphData::of(graph),
                                   detail::PlanData::of(plan), inputs, output, positions);
  });
}

void Runtime::add_engine(Engine engine) {
  data_->registry.add({std::move(engine)});
  data_->cache.clear();
}

void Runtime::add_priority_rule(const std::string& engine, PriorityRule rule) {
  data_->registry.add_priority_rule(engine, std::move(rule));
  data_->cache.clear();
}

void Runtime::load_plugin(const std::string& name) {
  if (data_->registry.load_plugin(name)) data_->cache.clear();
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
