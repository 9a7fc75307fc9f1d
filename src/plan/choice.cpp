#include "src/plan/choice.hpp"

#include "src/core/fail.hpp"
#include "src/core/key.hpp"
#include "src/graph/graph_data.hpp"
#include "src/graph/queries.hpp"
#include "src/plan/rehearsal.hpp"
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

std::vector<KernelCall> Chooser::choose_all() {
  const Candidate* const pinned = overrides_.pinned;
  calls_.reserve(program_.steps.size());
  for (const Step& step : program_.steps) {
    const bool is_piece = program_.is_piece(step);
    std::size_t reported = calls_.size();
    failed_builds_.clear();
    decision_ = {};
    if (is_piece && pinned != nullptr && pinned->piece() == piece_) {
      choose_pinned(step, *pinned);
    } else if (!choose_or_share(step)) {
      fail_for(step);
    }
    while (reported < calls_.size()) report(calls_[reported++]);
    if (is_piece) ++piece_;
  }
  if (pinned != nullptr && pinned->piece() >= piece_) {
    fail("candidate {} is for piece {}, which this graph lacks", pinned->tag(), pinned->piece());
  }
  return std::move(calls_);
}

Explanation Chooser::explain_all() {
  Explanation explanation;
  for (const Step& step : program_.steps) {
    calls_.clear();
    failed_builds_.clear();
    decision_ = {};
    if (!choose(step)) explanation.steps.push_back(account_of(step, nullptr));
    for (const KernelCall& call : calls_) {
      if (call.is_folded) continue;
      const Step& own =
          call.origin() == Origin::piece ? step : alternative_of(call.candidate).main_step();
      explanation.steps.push_back(account_of(own, &call));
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
  return std::ranges::any_of(overrides_.pinned_tags, take_pinned) || take_winner(step) ||
         take_first(step, filter);
}

/// A network repeats its layers, and one kernel serves all that have the same problem.
bool Chooser::choose_or_share(const Step& step) {
  const bool may_differ_by_piece = selection_.filter.predicate || overrides_.tuner != nullptr;
  if (program_.steps.size() < fewest_steps_that_repeat ||
      (may_differ_by_piece && !program_.is_folded(step))) {
    return choose(step);
  }
  std::string key;
  append_bytes(key, step.origin, program_.is_folded(step));
  append_key(key, step.problem);
  if (const auto found = first_calls_.find(key); found != first_calls_.end()) {
    calls_.push_back(calls_[found->second]);
    calls_.back().places = places_for(step);
    return true;
  }
  const std::size_t position = calls_.size();
  if (!choose(step)) return false;
  // Only a step that was taken as it is can be shared, and every change adds a call.
  if (calls_.size() == position + 1) first_calls_.emplace(std::move(key), position);
  return true;
}

bool Chooser::take_first(const Step& step, const Filter& filter, std::string_view only) {
  CandidateQueue queue(selection_.with(filter), program_, step, piece_);
  while (const std::optional<Candidate> candidate = queue.next()) {
    if (!only.empty() && candidate->tag() != only) continue;
    if (step.origin == Origin::piece && is_disqualified(*candidate)) continue;
    if (build(*candidate)) return true;
  }
  return false;
}

bool Chooser::take_winner(const Step& step) {
  if (overrides_.tuner == nullptr || writes_nothing(step.problem)) return false;
  std::vector<Candidate> entrants;
  const auto list = [&] {
    CandidateQueue queue(selection_, program_, step, piece_);
    while (std::ssize(entrants) < selection_.filter.limit) {
      const std::optional<Candidate> candidate = queue.next();
      if (!candidate) break;
      if (!contains(candidate->notes(), Note::reference)) entrants.push_back(*candidate);
    }
    return entrants;
  };
  const auto prepare = [&](const Candidate& entrant, RaceBuffers& buffers) {
    return rehearse(selection_, step, entrant, buffers);
  };
  decision_ = overrides_.tuner->decide(step.problem, piece_, list, prepare);
  if (decision_.best < 0) return false;
  const Measurement& best = decision_.race->measurements[decision_.best];
  return build(*std::ranges::find(entrants, best.tag, &Candidate::tag), best.threads);
}

bool Chooser::is_disqualified(const Candidate& candidate) const {
  return std::ranges::count(decision_.disqualified, candidate.tag(), &Refusal::engine) != 0;
}

bool Chooser::build(const Candidate& candidate, int threads) {
  Result<Kernel> kernel = build_kernel(candidate, selection_.device, selection_.threads);
  if (!kernel) {
    const std::string_view cause = kernel.error().what();
    failed_builds_.push_back({candidate.tag(), fmt::format("failed to build: {}", cause)});
    log_.write(LogLevel::warning, [&] {
      return log_line(fmt::format("\"{}\" while building", cause), candidate, selection_.threads);
    });
    return false;
  }
  const auto before = std::ssize(calls_);
  const Alternative& alternative = alternative_of(candidate);
  for (const Step& step : alternative.steps) {
    if (&step == &alternative.main_step()) {
      calls_.push_back({candidate, std::make_shared<Kernel>(std::move(*kernel)), places_for(step),
                        program_.is_folded(step), threads});
    } else if (choose(step)) {
      calls_.back().threads = threads;
    } else {
      calls_.erase(calls_.begin() + before, calls_.end());
      return false;
    }
  }
  return true;
}

void Chooser::choose_pinned(const Step& step, const Candidate& pinned) {
  Step as_listed = step;
  as_listed.problem.numerics = pinned.problem().numerics;
  const Filter filter{.keep = {pinned.tag()}, .allow = pinned.notes()};
  if (take_first(as_listed, filter, pinned.tag())) return;
  if (failed_builds_.empty()) {
    fail("candidate {} is not one for piece {} of this graph, which is {}", pinned.tag(), piece_,
         summary_of(step.problem));
  }
  const Refusal& failure = failed_builds_.front();
  throw Error(ErrorCode::unsupported, failure.engine + " " + failure.reason, failed_builds_);
}

void Chooser::report(const KernelCall& call) const {
  const Candidate& candidate = call.candidate;
  const bool was_asked_for =
      contains(overrides_.pinned_tags, candidate.tag()) ||
      mentions_any(candidate.tag(), selection_.filter.keep) ||
      (overrides_.pinned != nullptr && overrides_.pinned->tag() == candidate.tag());
  const bool fell_back = contains(candidate.notes(), Note::reference) && !was_asked_for;
  log_.write(fell_back ? LogLevel::warning : LogLevel::info, [&] {
    return log_line(fell_back ? "fell back to the slow" : "selected", candidate,
                    selection_.threads);
  });
}

Explanation::Step Chooser::account_of(const Step& step, const KernelCall* call) {
  const Candidate* const chosen = call != nullptr ? &call->candidate : nullptr;
  Explanation::Step account{chosen != nullptr ? chosen->problem() : step.problem,
                            step.origin == Origin::layout_copy};
  if (call != nullptr) account.threads = std::min(call->threads, selection_.threads);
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
  CandidateQueue queue(selection_, program_, step, piece_, &reasons);
  while (const std::optional<Candidate> candidate = queue.next()) {
    const std::string& tag = candidate->tag();
    const auto failure = std::ranges::find(failures, tag, &Refusal::engine);
    if (failure == failures.end()) {
      rank(*candidate);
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
