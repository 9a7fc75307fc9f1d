#include "src/plan/offers.hpp"

namespace keirin::detail {
namespace {

std::shared_ptr<const Problem> problem_of(const std::shared_ptr<const Alternative>& alternative) {
  return {alternative, &alternative->steps[alternative->anchor].problem};
}

}  // namespace

const Filter& no_filter() {
  static const Filter filter;
  return filter;
}

Offers::Offers(const Selection& selection, Program& program, const Step& step, int piece,
               Reasons* reasons)
    : selection_(selection),
      program_(program),
      step_(step),
      piece_(piece),
      reasons_(reasons),
      left_to_skip_(program.is_piece(step) ? selection.filter.skip_first : 0) {}

std::optional<Offer> Offers::next() {
  while (true) {
    Opened* const best = best_opened();
    if (best == nullptr) {
      if (open_another(all_changes + 1)) continue;
      if (tier_ == Tier::reference) return std::nullopt;
      tier_ = static_cast<Tier>(static_cast<int>(tier_) + 1);
      continue;
    }
    if (copies_could_beat(best->ranking.front()->rule->priority) && open_another(split_epilogue)) {
      continue;
    }
    if (is_needless(*best)) {
      best->ranking.pass_over();
    } else if (std::optional<Candidate> candidate = best->ranking.next()) {
      Offer offer{std::move(*candidate), best->alternative};
      if (is_wanted(offer)) return offer;
    }
  }
}

Offers::Opened* Offers::best_opened() {
  Opened* best = nullptr;
  for (Opened& opened : opened_) {
    const Ranking::RankedEngine* const front = opened.ranking.front();
    if (front == nullptr || std::max(front->tier, opened.earliest) > tier_) continue;
    if (best != nullptr && opened.alternative->changes >= split_epilogue) break;
    if (best == nullptr || front->rule->priority > best->ranking.front()->rule->priority) {
      best = &opened;
    }
  }
  return best;
}

/// The cheapest tests come first, since the usual plan gets here.
bool Offers::copies_could_beat(int priority) {
  if (next_changes_ >= split_epilogue || opened_[0].ranking.highest_refused() <= priority) {
    return false;
  }
  if (!priority_with_copies_) {
    priority_with_copies_ = std::numeric_limits<int>::min();
    if ((possible_changes(step_) & (copy_inputs | copy_outputs)) == 0) return false;
    Ranking ranking(selection_, {std::make_shared<Problem>(with_canonical_layouts(step_.problem))});
    // An engine that takes the piece as it is has priced its layouts already.
    while (ranking.front() != nullptr && opened_[0].ranking.has(*ranking.front())) {
      ranking.pass_over();
    }
    if (ranking.front() != nullptr) priority_with_copies_ = ranking.front()->rule->priority;
  }
  return *priority_with_copies_ > priority;
}

/// Widening is a last resort: for an engine that takes the operands in no other way, and where it
/// loses exactness, only if no engine does.
bool Offers::is_needless(const Opened& opened) const {
  const auto widens = [](const Alternative& it) { return (it.changes & widen_operands) != 0; };
  return widens(*opened.alternative) && std::ranges::any_of(seen_, [&](const Offer& earlier) {
           const Engine& engine = (*opened.ranking.front()->source)->engine;
           return !widens(*earlier.alternative) &&
                  (opened.earliest == Tier::inexact || &earlier.candidate.engine() == &engine);
         });
}

bool Offers::open_another(Changes end) {
  if (next_changes_ >= end) return false;
  const Changes possible = next_changes_ == 0 ? 0 : possible_changes(step_);
  while (next_changes_ < end) {
    const Changes changes = next_changes_++;
    if ((changes & ~possible) != 0) continue;
    auto alternative =
        std::make_shared<const Alternative>(make_alternative(program_, step_, changes));
    if (!has_engines_for_other_steps(*alternative)) continue;
    Question question{problem_of(alternative), piece_, changes_text(changes),
                      alternative->temporary_bytes};
    opened_.push_back({std::move(alternative), Ranking(selection_, std::move(question), reasons_),
                       loses_exactness(step_.problem, changes) ? Tier::inexact : Tier::preferred});
    return true;
  }
  return false;
}

bool Offers::has_engines_for_other_steps(const Alternative& alternative) const {
  return std::ranges::all_of(alternative.steps, [&](const Step& step) {
    return &step == &alternative.steps[alternative.anchor] ||
           !Ranking(selection_, {std::make_shared<Problem>(step.problem)}).empty();
  });
}

bool Offers::is_wanted(const Offer& offer) {
  const Candidate& candidate = offer.candidate;
  const auto has_its_tag = [&](const Offer& it) { return it.candidate.tag() == candidate.tag(); };
  if (std::ranges::any_of(seen_, has_its_tag)) return false;
  seen_.push_back(offer);
  if (left_to_skip_ == 0) return true;
  --left_to_skip_;
  if (reasons_ != nullptr) {
    reasons_->record(candidate.tag(), Reasons::Stage::passed_over, "passed over by the filter");
  }
  return false;
}

}  // namespace keirin::detail
