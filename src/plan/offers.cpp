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
               Verdicts* verdicts)
    : selection_(selection),
      program_(program),
      step_(step),
      piece_(piece),
      verdicts_(verdicts),
      left_to_skip_(program.is_piece(step) ? selection.filter.skip_first : 0) {}

std::optional<Offer> Offers::next() {
  while (true) {
    if (current_ == opened_.size() && !open_another()) {
      if (tier_ == Tier::reference) return std::nullopt;
      tier_ = tier_ == Tier::preferred ? Tier::fallback : Tier::reference;
      current_ = 0;
    }
    Opened& opened = opened_[current_];
    std::optional<Candidate> candidate = opened.ranking.next(tier_);
    if (!candidate) {
      ++current_;
    } else if (is_wanted(*candidate)) {
      return Offer{std::move(*candidate), opened.alternative};
    }
  }
}

bool Offers::open_another() {
  const Changes possible = next_changes_ == 0 ? 0 : possible_changes(step_);
  while (next_changes_ <= possible) {
    const Changes changes = next_changes_++;
    if ((changes & ~possible) != 0) continue;
    auto alternative =
        std::make_shared<const Alternative>(make_alternative(program_, step_, changes));
    if (!has_engines_for_other_steps(*alternative)) continue;
    Question question{problem_of(alternative), piece_, changes_text(changes),
                      alternative->temporary_bytes};
    opened_.push_back(
        {std::move(alternative), Ranking(selection_, std::move(question), verdicts_)});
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

bool Offers::is_wanted(const Candidate& candidate) {
  if (std::ranges::count(seen_, candidate.tag(), &Candidate::tag) != 0) return false;
  seen_.push_back(candidate);
  if (left_to_skip_ == 0) return true;
  --left_to_skip_;
  if (verdicts_ != nullptr) {
    verdicts_->record(candidate.tag(), Verdicts::Stage::passed_over, "passed over by the filter");
  }
  return false;
}

}  // namespace keirin::detail
