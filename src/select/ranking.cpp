#include "src/select/ranking.hpp"

#include <fmt/format.h>

#include "src/core/caught.hpp"

namespace keirin::detail {
namespace {

using Stage = Reasons::Stage;

const PriorityRule& rule_for(const Engine& engine, const Request& request) {
  static const PriorityRule no_rule;
  for (const PriorityRule& rule : engine.priority) {
    if (!rule.holds || rule.holds(request)) return rule;
  }
  return no_rule;
}

Tier tier_of(const Engine& engine, const PriorityRule& rule) {
  if (contains(engine.notes, Note::reference)) return Tier::reference;
  return rule.priority < 0 ? Tier::fallback : Tier::preferred;
}

/// Why a note rules a candidate out, or null.
const char* objection_to(Note note, const Filter& filter, const Numerics& numerics) {
  if (contains(filter.exclude, note)) return "which the filter excludes";
  if (note == Note::nondeterministic && numerics.deterministic) {
    return "but the plan must be deterministic";
  }
  const bool breaks_semantics = note == Note::drops_nan || note == Note::saturates;
  return breaks_semantics && !contains(filter.allow, note) ? "which the filter must allow"
                                                           : nullptr;
}

/// The tests that an engine and its candidates must pass, for one problem.
class Screening {
 public:
  Screening(const Selection& selection, const Problem& problem, Reasons* reasons)
      : selection_(selection), problem_(problem), reasons_(reasons) {}

  bool accepts(const Engine& engine, const Request& request) const {
    if (engine.device != request.device.kind) {
      return refuse(engine.name, Stage::device, [&] {
        return fmt::format("needs a {} device, got {}", engine.device, request.device.kind);
      });
    }
    for (const Operand& operand : request.problem.operands) {
      if (operand.access != Access::overwritten || contains(engine.in_place, operand.role))
        continue;
      return refuse(engine.name, Stage::aliasing, [&] {
        return fmt::format("cannot work in place on {}", name_of(operand.role));
      });
    }
    for (const EpilogueStep& step : request.problem.epilogue) {
      if (engine.typed_steps || !step.is_typed()) continue;
      return refuse(engine.name, Stage::needs, [&] {
        return fmt::format("needs arithmetic in f32 in the epilogue, got {} in {}",
                           name_of(step.formula.function), name_of(step.type));
      });
    }
    for (const Need& need : engine.needs) {
      if (need.holds(request)) continue;
      const auto reason = [&] {
        return "needs " + need.name + (need.found ? ", got " + need.found(request) : "");
      };
      return refuse(engine.name, Stage::needs, reason,
                    static_cast<int>(&need - engine.needs.data()));
    }
    return true;
  }

  std::vector<Config> configs_of(const Engine& engine) const {
    // A vendor's configs are slow to list, so what the filter can tell without them comes first.
    if (!passes(engine.name, engine.notes)) return {};
    if (!engine.configs) return std::vector<Config>(1);
    const auto none = [&](const char* reason) {
      refuse(engine.name, Stage::configs, [&] { return reason; });
      return std::vector<Config>{};
    };
    try {
      auto configs = engine.configs({problem_, selection_.device, selection_.threads});
      if (!configs) return none(configs.error().what());
      return configs->empty() ? none("has no config for this problem") : std::move(*configs);
    } catch (...) {
      return none(caught_refusal().what());
    }
  }

  bool passes(const Candidate& candidate) const {
    const Filter& filter = selection_.filter;
    const std::string& tag = candidate.tag();
    const auto filtered = [&](const char* reason) {
      return refuse(tag, Stage::filter, [&] { return reason; });
    };
    if (!passes(tag, candidate.notes())) return false;
    if (!filter.keep.empty() && !mentions_any(tag, filter.keep)) {
      return filtered("not among those that the filter keeps");
    }
    if (contains(filter.deny, tag)) return filtered("denied by the filter");
    if (candidate.workspace_bytes() > filter.workspace_limit) {
      return refuse(tag, Stage::filter, [&] {
        return fmt::format("needs {} bytes of workspace, over the filter's limit of {}",
                           candidate.workspace_bytes(), filter.workspace_limit);
      });
    }
    return !filter.predicate || filter.predicate(candidate) ||
           filtered("refused by the filter's predicate");
  }

 private:
  bool passes(const std::string& name, const std::vector<Note>& notes) const {
    if (mentions_any(name, selection_.filter.skip)) {
      return refuse(name, Stage::filter, [] { return "skipped by the filter"; });
    }
    for (const Note note : notes) {
      const char* objection = objection_to(note, selection_.filter, problem_.numerics);
      if (objection == nullptr) continue;
      return refuse(name, Stage::filter,
                    [&] { return fmt::format("has the note {}, {}", name_of(note), objection); });
    }
    return true;
  }

  /// Always false.
  template <class MakeReason>
  bool refuse(const std::string& name, Stage stage, const MakeReason& make_reason,
              int need = 0) const {
    if (reasons_ != nullptr) reasons_->record(name, stage, make_reason(), need);
    return false;
  }

  const Selection& selection_;
  const Problem& problem_;
  Reasons* reasons_;
};

}  // namespace

const Filter& no_filter() {
  static const Filter filter;
  return filter;
}

bool mentions_any(const std::string& tag, const std::vector<std::string>& parts) {
  return std::ranges::any_of(
      parts, [&](const std::string& part) { return tag.find(part) != std::string::npos; });
}

void Reasons::record(const std::string& name, Stage stage, std::string reason, int need) {
  Entry entry{{name, std::move(reason)}, {stage, need}};
  const auto known = std::ranges::find_if(
      entries_, [&](const Entry& other) { return other.refusal.engine == name; });
  if (known == entries_.end()) {
    entries_.push_back(std::move(entry));
  } else if (known->progress < entry.progress) {
    *known = std::move(entry);
  }
}

std::vector<Refusal> Reasons::refusals() const {
  std::vector<Refusal> refusals;
  for (const Entry& entry : entries_) {
    if (!entry.refusal.reason.empty()) refusals.push_back(entry.refusal);
  }
  std::ranges::sort(refusals, {}, &Refusal::engine);
  return refusals;
}

std::vector<RankedEngine> rank_engines(const Selection& selection, const Problem& problem,
                                       Reasons* reasons) {
  const Screening screening(selection, problem, reasons);
  // A deterministic problem gets the same engine at every thread count.
  const Request request{problem, selection.device,
                        problem.numerics.deterministic ? 1 : selection.threads};
  std::vector<RankedEngine> ranking;
  for (const auto& source : selection.engines.entries) {
    const Engine& engine = source->engine;
    if (!contains(engine.ops, problem.kind()) || !screening.accepts(engine, request)) continue;
    const PriorityRule& rule = rule_for(engine, request);
    ranking.push_back({&source, &rule, tier_of(engine, rule)});
  }
  // The engines come by name, which therefore settles ties.
  std::ranges::stable_sort(ranking, [](const RankedEngine& a, const RankedEngine& b) {
    return std::tie(a.tier, b.rule->priority) < std::tie(b.tier, a.rule->priority);
  });
  return ranking;
}

std::vector<Candidate> candidates_of(const Selection& selection,
                                     const std::shared_ptr<const Alternative>& alternative,
                                     int piece, const RankedEngine& ranked, Reasons* reasons) {
  const Screening screening(selection, alternative->main_task().problem, reasons);
  std::vector<Candidate> candidates;
  for (Config& config : screening.configs_of(ranked.engine())) {
    Candidate candidate =
        make_candidate(alternative, piece, *ranked.source, *ranked.rule, std::move(config));
    if (reasons != nullptr && candidate.tag() != candidate.engine().name) {
      reasons->record(candidate.engine().name, Stage::accepted);
    }
    if (!screening.passes(candidate)) continue;
    if (reasons != nullptr) reasons->record(candidate.tag(), Stage::accepted);
    candidates.push_back(std::move(candidate));
  }
  return candidates;
}

const Engine* first_engine_for(const Selection& selection, Problem problem) {
  const auto as_it_is = std::make_shared<Alternative>();
  as_it_is->parts.push_back({{std::move(problem)}});
  for (const RankedEngine& ranked : rank_engines(selection, as_it_is->main_task().problem)) {
    if (!candidates_of(selection, as_it_is, 0, ranked).empty()) return &ranked.engine();
  }
  return nullptr;
}

}  // namespace keirin::detail
