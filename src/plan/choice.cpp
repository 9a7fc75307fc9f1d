#include "src/plan/choice.hpp"

#include "src/core/fail.hpp"
#include "src/plan/rehearsal.hpp"
#include "src/select/summary.hpp"

namespace keirin::detail {

std::string log_line(std::string_view event, const Candidate& candidate, int threads) {
  const std::string& plugin = CandidateData::of(candidate).source->plugin;
  const char* const quote = plugin.find(' ') == std::string::npos ? "" : "'";
  return fmt::format("{} {} for {}: keirin bench {}{}--problem --threads={} --impl='{}' '{}'",
                     event, candidate.tag(), summary_of(candidate.problem()),
                     candidate.engine().device == "cuda" ? "--engine=gpu " : "",
                     plugin.empty() ? "" : fmt::format("--plugin={0}{1}{0} ", quote, plugin),
                     threads, candidate.tag(), candidate.problem().text());
}

Choice Chooser::choose(const Task& task, int piece) {
  start(piece);
  const Candidate* const pinned = overrides_.pinned;
  if (task.is_piece() && pinned != nullptr && pinned->piece() == piece) {
    take_pinned(task, *pinned);
  } else if (!take(task)) {
    fail_for(task);
  }
  for (const KernelCall& call : calls_) report(call);
  return make_choice(*alternative_, std::move(calls_));
}

void Chooser::explain(const Task& task, int piece, Explanation& explanation) {
  start(piece);
  if (!take(task)) explanation.steps.push_back(account_of(task, nullptr));
  for (const KernelCall& call : calls_) {
    if (call.task().is_folded) continue;
    const Task& own = call.task().origin == Origin::piece ? task : call.task();
    explanation.steps.push_back(account_of(own, &call));
  }
}

void Chooser::start(int piece) {
  piece_ = piece;
  calls_.clear();
  failed_builds_.clear();
  decision_ = {};
}

bool Chooser::take(const Task& task) {
  const Filter& filter = selection_.filter;
  if (!task.is_piece()) return take_first(task, filter) || take_first(task, no_filter());
  if (filter.limit == 0) return false;
  const auto take_tag = [&](const std::string& tag) { return take_first(task, filter, tag); };
  return std::ranges::any_of(overrides_.pinned_tags, take_tag) || take_winner(task) ||
         take_first(task, filter);
}

bool Chooser::take_first(const Task& task, const Filter& filter, std::string_view only) {
  CandidateQueue queue(selection_.with(filter), task, piece_);
  while (const std::optional<Candidate> candidate = queue.next()) {
    if (!only.empty() && candidate->tag() != only) continue;
    if (task.origin == Origin::piece && is_disqualified(*candidate)) continue;
    if (build(*candidate)) return true;
  }
  return false;
}

bool Chooser::take_winner(const Task& task) {
  if (overrides_.tuner == nullptr || writes_nothing(task.problem)) return false;
  std::vector<Candidate> entrants;
  const auto list = [&] {
    CandidateQueue queue(selection_, task, piece_);
    while (std::ssize(entrants) < selection_.filter.limit) {
      const std::optional<Candidate> candidate = queue.next();
      if (!candidate) break;
      if (!contains(candidate->notes(), Note::reference)) entrants.push_back(*candidate);
    }
    return entrants;
  };
  const auto prepare = [&](const Candidate& entrant, RaceBuffers& buffers) {
    return rehearse(selection_, entrant, buffers);
  };
  decision_ = overrides_.tuner->decide(task.problem, piece_, list, prepare);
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
  for (const Part& part : alternative.parts) {
    if (&part.task == &alternative.main_task()) {
      calls_.push_back({candidate, std::make_shared<Kernel>(std::move(*kernel))});
    } else if (!take(part.task)) {
      calls_.erase(calls_.begin() + before, calls_.end());
      return false;
    }
    calls_.back().threads = threads;
  }
  alternative_ = &alternative;
  return true;
}

void Chooser::take_pinned(const Task& task, const Candidate& pinned) {
  Task as_listed = task;
  as_listed.problem.numerics = pinned.problem().numerics;
  const Filter filter{.keep = {pinned.tag()}, .allow = pinned.notes()};
  if (take_first(as_listed, filter, pinned.tag())) return;
  if (failed_builds_.empty()) {
    fail("candidate {} is not one for piece {} of this graph, which is {}", pinned.tag(), piece_,
         summary_of(task.problem));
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

Explanation::Step Chooser::account_of(const Task& task, const KernelCall* call) {
  const Candidate* const chosen = call != nullptr ? &call->candidate : nullptr;
  Explanation::Step account{chosen != nullptr ? chosen->problem() : task.problem,
                            task.origin == Origin::layout_copy};
  if (call != nullptr) account.threads = std::min(call->threads, selection_.threads);
  std::vector<Refusal> failures = failed_builds_;
  if (task.origin == Origin::piece) {
    account.race = decision_.race;
    account.race_is_stored = decision_.race && decision_.is_stored;
    std::ranges::copy(decision_.disqualified, std::back_inserter(failures));
  }
  const auto rank = [&](const Candidate& candidate) {
    account.ranking.push_back({candidate, CandidateData::of(candidate).rule->when,
                               chosen != nullptr && chosen->tag() == candidate.tag()});
  };
  Reasons reasons;
  CandidateQueue queue(selection_, task, piece_, &reasons);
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

void Chooser::fail_for(const Task& task) {
  Explanation::Step account = account_of(task, nullptr);
  for (const Explanation::Ranked& ranked : account.ranking) {
    account.refusals.push_back(
        {ranked.candidate.tag(), selection_.filter.limit == 0
                                     ? "over the filter's limit"
                                     : "a step that it needs was not built"});
  }
  std::string message = "no engine is left for " + summary_of(task.problem);
  for (const Refusal& refusal : account.refusals) {
    message += fmt::format("\n  {}: {}", refusal.engine, refusal.reason);
  }
  throw Error(ErrorCode::unsupported, message, std::move(account.refusals));
}

}  // namespace keirin::detail
