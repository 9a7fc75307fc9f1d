#include "src/plan/planning.hpp"

#include "src/core/fail.hpp"
#include "src/core/threads.hpp"
#include "src/graph/strides.hpp"
#include "src/lower/concats.hpp"
#include "src/lower/lower.hpp"
#include "src/plan/choice.hpp"
#include "src/rewrite/rewrite.hpp"

namespace keirin::detail {
namespace {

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
    if (tensor.kind == TensorKind::intermediate || tensor.layout.kind != Layout::Kind::open) {
      continue;
    }
    const auto namesake = by_name.find(tensor.name);
    if (namesake == by_name.end() || namesake->second->dims != tensor.dims) continue;
    const TensorSpec& spec = *namesake->second;
    const bool cannot_be_written = tensor.kind == TensorKind::output && has_repeats(spec);
    if (!cannot_be_written && tensor.alias < 0) tensor.layout = strided(spec.strides);
  }
  return graph;
}

/// The program depends on no filter and no number of threads, so `plan`, `explain` and `candidates`
/// number its pieces alike.
Program program_of(const GraphData& rewritten, const Numerics& numerics,
                   const RuntimeData& runtime) {
  Program program = lower(rewritten, numerics, runtime.facts());
  const std::shared_ptr<const EngineList> engines = runtime.registry.list();
  const Selection selection{*engines, runtime.facts(), 1, no_filter()};
  write_concats_in_place(
      program, [&](Problem problem) { return first_engine_for(selection, std::move(problem)); });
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
      if (!rewritten) rewritten = rewrite(graph_);
      return new_blueprint(*rewritten, pinned);
    });
    if (!is_hit) return found;
    for (const KernelCall& call : found->calls) {
      if (call.packs) continue;
      runtime_.log.write(LogLevel::info,
                         [&] { return log_line("cache hit:", call.candidate, found->threads); });
    }
    return found;
  }

  std::shared_ptr<const Blueprint> new_blueprint(const GraphData& rewritten,
                                                 const Candidate* pinned) const {
    Program program = program_of(rewritten, options_.numerics, runtime_);
    std::optional<Tuner> tuner = tuner_for(program);
    std::vector<KernelCall> calls =
        Chooser(selection_, program, runtime_.log, overrides(pinned, tuner)).choose_all();
    return std::make_shared<Blueprint>(
        make_blueprint(std::move(program), std::move(calls), selection_.threads));
  }

  RuntimeData& runtime_;
  const PlanOptions& options_;
  const std::optional<GraphData> hinted_;
  const GraphData& graph_;
  const std::shared_ptr<const EngineList> engines_;
  const Selection selection_;
};

/// How far `Runtime::candidates` has got. It has its own copy of all that it needs.
class CandidateCursor {
 public:
  CandidateCursor(const RuntimeData& runtime, Program program, Filter filter)
      : facts_(runtime.facts()),
        engines_(runtime.registry.list()),
        filter_(std::move(filter)),
        selection_{*engines_, facts_, runtime.threads, filter_},
        program_(std::move(program)) {}

  std::optional<Candidate> next() {
    while (true) {
      if (queue_ && listed_++ < filter_.limit) {
        if (std::optional<Candidate> candidate = queue_->next()) return candidate;
      }
      queue_.reset();
      if (next_step_ == program_.steps.size()) return std::nullopt;
      const Step& step = program_.steps[next_step_++];
      if (program_.is_piece(step)) queue_.emplace(selection_, program_, step, next_piece_++);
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
  std::optional<CandidateQueue> queue_;
  int listed_ = 0;
};

}  // namespace

void check_threads(int threads) {
  if (threads < 0 || threads > max_threads) {
    fail("threads must be from 0 to {}, got {}", max_threads, threads);
  }
}

Plan plan_graph(RuntimeData& runtime, const Graph& graph, const PlanOptions& options,
                const Candidate* pinned) {
  return Planning(runtime, graph, options).plan(pinned);
}

Explanation explain_graph(RuntimeData& runtime, const Graph& graph, const PlanOptions& options) {
  return Planning(runtime, graph, options).explain();
}

Candidates::Next list_candidates(const RuntimeData& runtime, const Graph& graph,
                                 const Filter& filter, const Numerics& numerics) {
  check_filter(filter);
  Program program = program_of(rewrite(GraphData::of(graph)), numerics, runtime);
  const auto cursor = std::make_shared<CandidateCursor>(runtime, std::move(program), filter);
  return [cursor] { return cursor->next(); };
}

}  // namespace keirin::detail
