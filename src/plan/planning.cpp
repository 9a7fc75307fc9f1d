#include "src/plan/planning.hpp"

#include "src/core/fail.hpp"
#include "src/core/threads.hpp"
#include "src/graph/strides.hpp"
#include "src/lower/concats.hpp"
#include "src/lower/lower.hpp"
#include "src/lower/ties.hpp"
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

/// The graph with its open layouts taken from their namesakes in the hint, if there is one.
std::optional<GraphData> with_hint(const GraphData& original, const PlanOptions& options) {
  if (!options.hint) return std::nullopt;
  const PlanData& hint = PlanData::of(*options.hint);
  GraphData graph = original;
  std::unordered_map<std::string_view, const TensorSpec*> by_name;
  for (std::size_t port = 0; port < hint.ports->list.size(); ++port) {
    by_name.emplace(hint.ports->list[port].name, &hint.blueprint->ports[port]);
  }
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

const GraphData& fixed_graph(const Graph& graph) {
  if (GraphData::of(graph).symbols) fail("a trace's graph is planned by its model alone");
  return GraphData::of(graph);
}

/// The program depends on no filter and no number of threads, so `plan`, `explain` and `candidates`
/// number its pieces alike.
Program program_of(const GraphData& rewritten, const Numerics& numerics, const DeviceFacts& device,
                   const EngineList& engines) {
  Program program = lower(rewritten, numerics, device);
  const Selection selection{engines, device, 1, no_filter()};
  const FirstEngine first_engine = [&](Problem problem) {
    return first_engine_for(selection, std::move(problem));
  };
  write_concats_in_place(program, first_engine);
  read_tied_weights_in_place(program, rewritten, first_engine);
  return program;
}

/// A model's weights have pushed the planner out of the caches by the time that new sizes come, so
/// choosing waits mostly for memory, and two threads take little more than half as long.
void choose_at_once(std::size_t forms, const Context& context, const auto& choose) {
  std::vector<std::exception_ptr> errors(forms);
  context.parallel_for(std::ssize(errors), [&](std::int64_t form, int /*worker*/) {
    try {
      choose(form);
    } catch (...) {
      errors[form] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// How far `Runtime::candidates` has got. It has its own copy of all that it needs.
class CandidateCursor {
 public:
  CandidateCursor(const RuntimeData& runtime, const GraphData& graph, Filter filter,
                  const Numerics& numerics)
      : facts_(runtime.facts()),
        engines_(runtime.registry.list()),
        filter_(std::move(filter)),
        selection_{*engines_, facts_, runtime.threads, filter_},
        outline_(
            outline_of(program_of(rewrite(graph), numerics, facts_, *engines_), Pieces::apart)) {}

  std::optional<Candidate> next() {
    while (true) {
      if (queue_ && listed_++ < filter_.limit) {
        if (std::optional<Candidate> candidate = queue_->next()) return candidate;
      }
      queue_.reset();
      if (next_form_ == outline_.forms.size()) return std::nullopt;
      const StepForm& form = outline_.forms[next_form_++];
      if (form.task.is_piece()) queue_.emplace(selection_, form.task, form.piece);
      listed_ = 0;
    }
  }

 private:
  const DeviceFacts facts_;
  const std::shared_ptr<const EngineList> engines_;
  const Filter filter_;
  const Selection selection_;
  const Outline outline_;
  std::size_t next_form_ = 0;
  std::optional<CandidateQueue> queue_;
  int listed_ = 0;
};

}  // namespace

void check_threads(int threads) {
  if (threads < 0 || threads > max_threads) {
    fail("threads must be from 0 to {}, got {}", max_threads, threads);
  }
}

void check_options(const PlanOptions& options) {
  check_threads(options.threads);
  check_filter(options.filter);
  if (!(options.tuning.deadline >= 0)) {
    fail("a deadline must not be negative, got {}", options.tuning.deadline);
  }
}

Planner::Planner(RuntimeData& runtime, const PlanOptions& options, const Candidate* pinned)
    : runtime_(runtime),
      options_(options),
      pinned_(pinned),
      engines_(runtime.registry.list()),
      selection_{
          *engines_, runtime.facts(),
          options.threads == 0 ? runtime.threads : std::min(options.threads, runtime.threads),
          options.filter} {
  check_options(options);
}

Plan Planner::plan(const Graph& graph) const {
  const std::optional<GraphData> hinted = with_hint(fixed_graph(graph), options_);
  const GraphData& data = hinted ? *hinted : GraphData::of(graph);
  const std::shared_ptr<const Blueprint> found = cached_blueprint(data);
  return make_plan({found, runtime_.resources, std::make_shared<NamedPorts>(*found->outline, data),
                    bind_constants(*found, data, *runtime_.resources)});
}

Explanation Planner::explain(const Graph& graph) const {
  const std::optional<GraphData> hinted = with_hint(fixed_graph(graph), options_);
  const auto outline = lowered(rewrite(hinted ? *hinted : GraphData::of(graph)), Pieces::apart);
  const Log silent;
  std::optional<Tuner> tuner = tuner_for(*outline);
  Chooser chooser(selection_, silent, {nullptr, options_.pin, tuner ? &*tuner : nullptr});
  Explanation explanation;
  for (const StepForm& form : outline->forms) chooser.explain(form.task, form.piece, explanation);
  return explanation;
}

std::shared_ptr<const Outline> Planner::outline(const GraphData& graph) const {
  const std::optional<GraphData> hinted = with_hint(graph, options_);
  return lowered(rewrite(hinted ? *hinted : graph), sharing());
}

std::shared_ptr<const Blueprint> Planner::blueprint(std::shared_ptr<const Outline> outline,
                                                    const SizeValues& values,
                                                    const Blueprint* sibling) const {
  std::optional<Tuner> tuner = tuner_for(*outline);
  const Overrides overrides{pinned_, options_.pin, tuner ? &*tuner : nullptr};
  Choices choices(outline->forms.size());
  const auto choose = [&](std::size_t index) {
    const StepForm& form = outline->forms[index];
    Chooser chooser(selection_, runtime_.log, overrides);
    if (!form.is_fixed()) {
      choices[index] = std::make_shared<Choice>(chooser.choose(form.at(values), form.piece));
    } else {
      choices[index] = sibling != nullptr
                           ? sibling->choices[index]
                           : std::make_shared<Choice>(chooser.choose(form.task, form.piece));
    }
  };
  if (sibling != nullptr && !tuner && !options_.filter.predicate && !runtime_.calls_back) {
    choose_at_once(choices.size(),
                   {.pool = runtime_.resources->pool.get(), .threads = selection_.threads}, choose);
  } else {
    for (std::size_t index = 0; index < choices.size(); ++index) choose(index);
  }
  if (pinned_ != nullptr && pinned_->piece() >= outline->pieces) {
    fail("candidate {} is for piece {}, which this graph lacks", pinned_->tag(), pinned_->piece());
  }
  return make_blueprint(std::move(outline), std::move(choices), values, selection_.threads,
                        selection_.device.l2_bytes);
}

std::pair<std::uint64_t, int> Planner::generation() const {
  const bool only_reads_races = options_.effort == Effort::heuristic;
  return {engines_->generation, only_reads_races ? runtime_.archive.generation() : 0};
}

std::shared_ptr<const Outline> Planner::lowered(const GraphData& rewritten, Pieces pieces) const {
  return std::make_shared<Outline>(
      outline_of(program_of(rewritten, options_.numerics, runtime_.facts(), *engines_), pieces));
}

/// A predicate, a pinned candidate and the progress of races each tell pieces apart.
Pieces Planner::sharing() const {
  const bool differ =
      options_.filter.predicate || pinned_ != nullptr || options_.effort != Effort::heuristic;
  return differ ? Pieces::apart : Pieces::shared;
}

std::shared_ptr<const Blueprint> Planner::cached_blueprint(const GraphData& graph) const {
  if (!runtime_.cache.is_on() || !can_cache(options_)) {
    runtime_.cache.count_miss();
    return blueprint(lowered(rewrite(graph), sharing()));
  }
  // Rules read scalars, whose values no key holds, so a graph with any is keyed by the outcome.
  std::optional<GraphData> rewritten;
  if (std::ranges::any_of(graph.tensors, is_scalar)) rewritten = rewrite(graph);
  bool is_hit = true;
  std::string key = cache_key(rewritten ? *rewritten : graph, selection_, options_, pinned_,
                              runtime_.archive.generation());
  auto found = runtime_.cache.find_or_make<Blueprint>(std::move(key), [&] {
    is_hit = false;
    if (!rewritten) rewritten = rewrite(graph);
    const auto made = blueprint(lowered(*rewritten, sharing()));
    return PlanCache::Value{made, made->host_bytes() + made->outline->host_bytes()};
  });
  if (!is_hit) return found;
  for (const auto& [call, step, first_address] : found->calls) {
    if (call->packs) continue;
    const Candidate& candidate = call->candidate;
    runtime_.log.write(LogLevel::info,
                       [&] { return log_line("cache hit:", candidate, found->threads); });
  }
  return found;
}

std::optional<Tuner> Planner::tuner_for(const Outline& outline) const {
  if (options_.numerics.deterministic) return std::nullopt;
  if (options_.effort == Effort::heuristic && !runtime_.archive.has_file()) return std::nullopt;
  const Venue venue{*runtime_.resources->device, *runtime_.resources->pool, selection_.threads,
                    *engines_, runtime_.log};
  return Tuner(runtime_.archive, venue, options_.effort, options_.tuning, outline.pieces);
}

Candidates::Next list_candidates(const RuntimeData& runtime, const Graph& graph,
                                 const Filter& filter, const Numerics& numerics) {
  check_filter(filter);
  const auto cursor =
      std::make_shared<CandidateCursor>(runtime, fixed_graph(graph), filter, numerics);
  return [cursor] { return cursor->next(); };
}

}  // namespace keirin::detail
