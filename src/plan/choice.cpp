#include "src/plan/choice.hpp"

#include <deque>

#include "src/core/fail.hpp"
#include "src/core/key.hpp"
#include "src/graph/graph_data.hpp"
#include "src/graph/queries.hpp"
#include "src/plan/entrant.hpp"
#include "src/select/summary.hpp"

namespace keirin::detail {
namespace {

/// A shorter program seldom repeats a problem, and would only pay for the keys.
constexpr std::size_t fewest_steps_that_repeat = 8;

}  // namespace

std::string log_line(std::string_view event, const Candidate& candidate, int threads) {
  return fmt::format("{} {} for {}: {}", event, candidate.tag(), summary_of(candidate.problem()),
                     command_for(candidate, threads));
}

std::vector<BuiltStep> Chooser::choose_all() {
  built_.reserve(program_.steps.size());
  for (const Step& step : program_.steps) {
    const bool is_piece = program_.is_piece(step);
    std::size_t reported = built_.size();
    failed_builds_.clear();
    decision_ = {};
    if (is_piece && pinned_ != nullptr && pinned_->piece() == piece_) {
      choose_pinned(step);
    } else if (!choose_or_share(step)) {
      fail_for(step);
    }
    while (reported < built_.size()) report(built_[reported++]);
    if (is_piece) ++piece_;
  }
  if (pinned_ != nullptr && pinned_->piece() >= piece_) {
    fail("candidate {} is for piece {}, which this graph lacks", pinned_->tag(), pinned_->piece());
  }
  return std::move(built_);
}

Explanation Chooser::explain_all() {
  Explanation explanation;
  for (const Step& step : program_.steps) {
    built_.clear();
    failed_builds_.clear();
    decision_ = {};
    if (!choose(step)) explanation.steps.push_back(account_of(step, nullptr));
    for (const BuiltStep& built : built_) {
      if (program_.is_folded(built.step())) continue;
      const bool is_anchor = built.step().origin == Origin::piece;
      explanation.steps.push_back(account_of(is_anchor ? step : built.step(), &built));
    }
    if (program_.is_piece(step)) ++piece_;
  }
  return explanation;
}

bool Chooser::choose(const Step& step) {
  const Filter& filter = selection_.filter;
  if (!program_.is_piece(step)) return take_first(step, filter) || take_first(step, no_filter());
  if (filter.limit == 0) return false;
  const auto take_pinned = [&](const std::string& tag) { return take_first(step, filter, tag); };
  return std::ranges::any_of(pinned_tags_, take_pinned) || take_winner(step) ||
         take_first(step, filter);
}

/// A network repeats its layers, and one kernel serves all that have the same problem.
bool Chooser::choose_or_share(const Step& step) {
  const bool may_differ_by_piece = selection_.filter.predicate || tuner_ != nullptr;
  if (program_.steps.size() < fewest_steps_that_repeat ||
      (may_differ_by_piece && !program_.is_folded(step))) {
    return choose(step);
  }
  std::string key;
  append_bytes(key, step.origin, program_.is_folded(step));
  append_key(key, step.problem);
  if (const auto found = first_built_.find(key); found != first_built_.end()) {
    BuiltStep again = built_[found->second];
    again.offer.alternative = std::make_shared<Alternative>(make_alternative(program_, step, 0));
    built_.push_back(std::move(again));
    return true;
  }
  const std::size_t position = built_.size();
  if (!choose(step)) return false;
  // Only a step that was taken as it is can be shared, and every change to a piece adds a step.
  if (built_.size() == position + 1) first_built_.emplace(std::move(key), position);
  return true;
}

bool Chooser::take_first(const Step& step, const Filter& filter, std::string_view only) {
  Offers offers(selection_.with(filter), program_, step, piece_);
  while (const std::optional<Offer> offer = offers.next()) {
    if (!only.empty() && offer->candidate.tag() != only) continue;
    if (step.origin == Origin::piece && is_disqualified(offer->candidate)) continue;
    if (build(*offer)) return true;
  }
  return false;
}

bool Chooser::take_winner(const Step& step) {
  if (tuner_ == nullptr || writes_nothing(step.problem)) return false;
  std::deque<Offer> raced;
  decision_ = tuner_->decide(step.problem, piece_, [&] {
    std::vector<Entrant> entrants;
    Offers offers(selection_, program_, step, piece_);
    while (std::ssize(raced) < selection_.filter.limit) {
      std::optional<Offer> offer = offers.next();
      if (!offer) break;
      if (contains(offer->candidate.notes(), Note::reference)) continue;
      entrants.push_back(make_entrant(selection_, step, raced.emplace_back(std::move(*offer))));
    }
    return entrants;
  });
  if (decision_.best < 0) return false;
  const Measurement& best = decision_.race->measurements[decision_.best];
  const auto tag_of = [](const Offer& offer) { return offer.candidate.tag(); };
  return build(*std::ranges::find(raced, best.tag, tag_of), best.threads);
}

bool Chooser::is_disqualified(const Candidate& candidate) const {
  return std::ranges::count(decision_.disqualified, candidate.tag(), &Refusal::engine) != 0;
}

bool Chooser::build(const Offer& offer, int threads) {
  const Candidate& candidate = offer.candidate;
  Result<Kernel> kernel = build_kernel(candidate, selection_.device, selection_.threads);
  if (!kernel) {
    const std::string_view cause = kernel.error().what();
    failed_builds_.push_back({candidate.tag(), fmt::format("failed to build: {}", cause)});
    log_.write(LogLevel::warning, [&] {
      return log_line(fmt::format("\"{}\" while building", cause), candidate, selection_.threads);
    });
    return false;
  }
  const auto before = std::ssize(built_);
  for (const Step& step : offer.alternative->steps) {
    if (&step == &offer.alternative->anchor_step()) {
      built_.push_back({offer, std::move(*kernel), threads});
    } else if (choose(step)) {
      built_.back().threads = threads;
    } else {
      built_.erase(built_.begin() + before, built_.end());
      return false;
    }
  }
  return true;
}

void Chooser::choose_pinned(const Step& step) {
  Step as_listed = step;
  as_listed.problem.numerics = pinned_->problem().numerics;
  const Filter filter{.keep = {pinned_->tag()}, .allow = pinned_->notes()};
  if (take_first(as_listed, filter, pinned_->tag())) return;
  if (failed_builds_.empty()) {
    fail("candidate {} is not one for piece {} of this graph, which is {}", pinned_->tag(), piece_,
         summary_of(step.problem));
  }
  const Refusal& failure = failed_builds_.front();
  throw Error(ErrorCode::unsupported, failure.engine + " " + failure.reason, failed_builds_);
}

void Chooser::report(const BuiltStep& built) const {
  const Candidate& candidate = built.offer.candidate;
  const bool was_asked_for = contains(pinned_tags_, candidate.tag()) ||
                             mentions_any(candidate.tag(), selection_.filter.keep) ||
                             (pinned_ != nullptr && pinned_->tag() == candidate.tag());
  const bool fell_back = contains(candidate.notes(), Note::reference) && !was_asked_for;
  log_.write(fell_back ? LogLevel::warning : LogLevel::info, [&] {
    return log_line(fell_back ? "fell back to the slow" : "selected", candidate,
                    selection_.threads);
  });
}

Explanation::Step Chooser::account_of(const Step& step, const BuiltStep* built) {
  const Candidate* const chosen = built != nullptr ? &built->offer.candidate : nullptr;
  Explanation::Step account{chosen != nullptr ? chosen->problem() : step.problem,
                            step.origin == Origin::layout_copy};
  if (built != nullptr) account.threads = std::min(built->threads, selection_.threads);
  std::vector<Refusal> failures = failed_builds_;
  if (step.origin == Origin::piece) {
    account.race = decision_.race;
    account.race_is_stored = decision_.race && decision_.is_stored;
    std::ranges::copy(decision_.disqualified, std::back_inserter(failures));
  }
  const auto rank = [&](const Candidate& candidate) {
    account.ranking.push_back({candidate, CandidateData::of(candidate).rule->when,
                               chosen != nullptr && chosen->tag() == candidate.tag()});
  };
  Reasons reasons;
  Offers offers(selection_, program_, step, piece_, &reasons);
  while (const std::optional<Offer> offer = offers.next()) {
    const std::string& tag = offer->candidate.tag();
    const auto failure = std::ranges::find(failures, tag, &Refusal::engine);
    if (failure == failures.end()) {
      rank(offer->candidate);
    } else {
      reasons.record(tag, Reasons::Stage::passed_over, failure->reason);
    }
  }
  if (chosen != nullptr && std::ranges::none_of(account.ranking, &Explanation::Ranked::chosen)) {
    rank(*chosen);  // In spite of the filter.
    reasons.record(chosen->tag(), Reasons::Stage::accepted);
  }
  account.refusals = reasons.refusals();
  return account;
}

void Chooser::fail_for(const Step& step) {
  Explanation::Step account = account_of(step, nullptr);
  for (const Explanation::Ranked& ranked : account.ranking) {
    account.refusals.push_back(
        {ranked.candidate.tag(), selection_.filter.limit == 0
                                     ? "over the filter's limit"
                                     : "a step that it needs was not built"});
  }
  std::string message = "no engine is left for " + summary_of(step.problem);
  for (const Refusal& refusal : account.refusals) {
    message += fmt::format("\n  {}: {}", refusal.engine, refusal.reason);
  }
  throw Error(ErrorCode::unsupported, message, std::move(account.refusals));
}

}  // namespace keirin::detail
