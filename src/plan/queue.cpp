#include "src/plan/queue.hpp"

namespace keirin::detail {
namespace {

bool widens(const Alternative& alternative) { return (alternative.changes & widen_operands) != 0; }

bool has_engines_for_other_parts(const Selection& selection, const Alternative& alternative) {
  return std::ranges::all_of(alternative.parts, [&](const Part& part) {
    return &part.task == &alternative.main_task() ||
           !rank_engines(selection, part.task.problem).empty();
  });
}

}  // namespace

CandidateQueue::CandidateQueue(const Selection& selection, const Task& task, int piece,
                               Reasons* reasons)
    : selection_(selection),
      task_(task),
      piece_(piece),
      reasons_(reasons),
      skipped_(task.is_piece() ? selection.filter.skip_first : 0) {
  list(0);
}

std::optional<Candidate> CandidateQueue::next() {
  while (next_candidate_ < candidates_.size() || ask_next_engine()) {
    if (next_candidate_ == candidates_.size()) continue;
    const Candidate& candidate = candidates_[next_candidate_++];
    if (next_candidate_ > skipped_) return candidate;
    if (reasons_ == nullptr) continue;
    reasons_->record(candidate.tag(), Reasons::Stage::passed_over, "passed over by the filter");
  }
  return std::nullopt;
}

bool CandidateQueue::copies_could_come_first() const {
  if (next_entry_ > 0 || entries_.empty() || entries_[0].tier != Tier::preferred) return true;
  const auto reaches_the_first = [&](const PriorityRule& rule) {
    return rule.priority >= entries_[0].ranked.rule->priority;
  };
  return reaches_the_first({}) ||
         std::ranges::any_of(selection_.engines.entries, [&](const auto& source) {
           const auto is_its = [&](const Entry& entry) { return entry.ranked.source == &source; };
           return contains(source->engine.ops, task_.problem.kind()) &&
                  std::ranges::any_of(source->engine.priority, reaches_the_first) &&
                  std::ranges::none_of(entries_, is_its);
         });
}

void CandidateQueue::list(Changes last) {
  if (unlisted_ > last) return;
  const Changes possible = last == 0 ? 0 : possible_changes(task_);
  while (unlisted_ <= last) {
    const Changes changes = unlisted_++;
    if ((changes & ~possible) != 0) continue;
    const auto alternative = std::make_shared<const Alternative>(
        make_alternative(task_, changes, selection_.device.default_alignment));
    if (has_engines_for_other_parts(selection_, *alternative)) add_entries(alternative);
  }
  // Ties stay as they were listed: by the cost of the alternative, and then by name.
  std::ranges::stable_sort(std::span(entries_).subspan(next_entry_),
                           [](const Entry& a, const Entry& b) {
                             return std::tie(a.tier, a.detour, b.ranked.rule->priority) <
                                    std::tie(b.tier, b.detour, a.ranked.rule->priority);
                           });
}

void CandidateQueue::add_entries(const std::shared_ptr<const Alternative>& alternative) {
  const Changes changes = alternative->changes;
  const Tier earliest = loses_exactness(task_.problem, changes) ? Tier::inexact : Tier::preferred;
  for (const RankedEngine& ranked :
       rank_engines(selection_, alternative->main_task().problem, reasons_)) {
    const bool takes_it_as_it_is = std::ranges::any_of(entries_, [&](const Entry& entry) {
      return entry.ranked.source == ranked.source && entry.alternative->changes == 0;
    });
    entries_.push_back({.alternative = alternative,
                        .ranked = ranked,
                        .tier = std::max(ranked.tier, earliest),
                        .detour = takes_it_as_it_is || changes >= split_epilogue ? changes : 0});
  }
}

bool CandidateQueue::ask_next_engine() {
  const auto is_used_up = [&] { return next_entry_ == entries_.size(); };
  if (copies_could_come_first()) list(copy_inputs | copy_outputs);
  if (is_used_up() || entries_[next_entry_].tier != Tier::preferred) list(all_changes);
  if (is_used_up()) return false;
  const Entry& entry = entries_[next_entry_++];
  if (widens_needlessly(entry)) return true;

  for (Candidate& candidate :
       candidates_of(selection_, entry.alternative, piece_, entry.ranked, reasons_)) {
    if (std::ranges::count(candidates_, candidate.tag(), &Candidate::tag) > 0) continue;
    candidates_.push_back(std::move(candidate));
  }
  return true;
}

/// Widening is a last resort: for an engine that takes the operands in no other way, and where it
/// loses exactness, only if no engine does.
bool CandidateQueue::widens_needlessly(const Entry& entry) const {
  const bool is_inexact = loses_exactness(task_.problem, entry.alternative->changes);
  return widens(*entry.alternative) &&
         std::ranges::any_of(candidates_, [&](const Candidate& earlier) {
           return !widens(alternative_of(earlier)) &&
                  (is_inexact || &earlier.engine() == &entry.ranked.engine());
         });
}

}  // namespace keirin::detail
