#include "cli/trial.hpp"

#include <cmath>
#include <deque>

#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

constexpr double everything = std::numeric_limits<double>::infinity();
/// The reference engine takes about a nanosecond a term, so these are some 30 and 4 ms.
constexpr Coverage usual_coverage = {.whole = 0x1p25, .sampled = 0x1p22};
constexpr Coverage coverage_before_timing = {.whole = 0x1p22, .sampled = 0x1p22};

/// --cold-cache rotates through copies that fill the caches this many times over.
constexpr double cache_fillings = 3;
/// Each copy has a plan, so a tiny problem stops here, and is then cold only in the inner caches.
constexpr double most_cold_copies = 8192;

bool is_wide(const Operand& operand) { return bits_of(operand.spec.type) == 64; }

bool fell_back(const PlanStep& step) {
  return std::ranges::count(step.notes, Note::reference) > 0 &&
         std::ranges::none_of(step.problem.operands, is_wide);
}

/// The first step that does more than a copy, a pointwise function or a bias's sum, if any does.
const PlanStep& principal_step(const Plan& plan) {
  return *std::ranges::min_element(plan.steps(), {}, [](const PlanStep& step) {
    const OpKind kind = step.problem.kind();
    return step.layout_copy ? 3 : kind == OpKind::pointwise ? 2 : kind == OpKind::reduce ? 1 : 0;
  });
}

/// A step that fell back lends the plan its name, so that it shows.
void describe(const Plan& plan, Side& side) {
  side.workspace_bytes = plan.workspace_bytes();
  side.steps.clear();
  for (const PlanStep& step : plan.steps()) side.steps.push_back(step.tag);
  if (side.steps.empty()) return;
  const auto fallback = std::ranges::find_if(plan.steps(), fell_back);
  side.tag = fallback == plan.steps().end() ? principal_step(plan).tag : fallback->tag;
}

/// Runs `work`, and turns whatever it throws into the outcome's status.
void attempt(Outcome& outcome, const std::function<void()>& work) {
  const auto end = [&](Status status, const std::string& reason, const std::string& detail) {
    outcome.status = status;
    outcome.reason = reason;
    outcome.detail = detail;
  };
  const Stopwatch stopwatch(outcome.seconds);
  try {
    work();
  } catch (const Skip& skip) {
    end(Status::skipped, skip.reason, skip.detail);
  } catch (const UsageError& error) {
    end(Status::invalid_arguments, "", error.what());
  } catch (const std::bad_alloc& error) {
    end(Status::skipped, "Not enough RAM", error.what());
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory)
      return end(Status::skipped, "Not enough RAM", error.what());
    if (error.code() == ErrorCode::unsupported) return end(Status::unimplemented, "", error.what());
    const bool invalid = error.code() == ErrorCode::invalid_argument;
    end(invalid ? Status::invalid_arguments : Status::failed, "", error.what());
  } catch (const std::exception& error) {
    end(Status::failed, "", error.what());
  }
}

void judge(Outcome& outcome, Comparison comparison) {
  outcome.comparison = std::move(comparison);
  outcome.status = outcome.comparison.too_many_zeros ? Status::mistrusted : Status::passed;
  if (outcome.comparison.errors > 0) outcome.status = Status::failed;
}

void count_bytes(const Setup& setup, const Plan& plan, Outcome& outcome) {
  outcome.input_bytes = setup.constant_bytes;
  outcome.output_bytes = 0;
  for (const Setup::Input& input : setup.inputs)
    outcome.input_bytes += plan.spec(input.uid).bytes();
  for (const Setup::Output& output : setup.outputs)
    outcome.output_bytes += plan.spec(output.uid).bytes();
}

/// How many copies of its weights, or of everything, a run has to pass through to find them cold.
int cold_copies(const Setup& setup, const Plan& plan, const Outcome& outcome,
                const DeviceFacts& device) {
  const Words parts = split(outcome.given["cold-cache"], '+');
  double bytes =
      parts[0] == "all" ? outcome.input_bytes + outcome.output_bytes : setup.constant_bytes;
  for (const Setup::Input& input : setup.inputs) {
    if (parts[0] == "wei" && input.weights) bytes += plan.spec(input.uid).bytes();
  }
  if (parts[0] == "none" || bytes == 0) return 1;
  double pool = cache_fillings * (device.l3_bytes + device.cores * device.l2_bytes);
  if (parts.size() > 1) {
    const std::string size = parts[1] == "tlb" ? "1G" : parts[1].substr(parts[1].find(':') + 1);
    pool += std::stod(size) * (size.ends_with('G') ? 0x1p30 : 0x1p20);
  }
  require_memory(4 * pool);
  return std::clamp(std::ceil(pool / bytes), 1.0, most_cold_copies);
}

TimeBudget time_budget(const Case& given) {
  if (given.mode_is("S")) return {.runs = 1, .warm_up = false};
  return {1e-3 * (given.mode_is("F") ? 10 : given.real("max-ms-per-prb")),
          given.integer("fix-times-per-prb")};
}

std::function<void()> in_rotation(const std::vector<Rig>& rigs) {
  return [&rigs, next = std::size_t{0}]() mutable {
    rigs[next].run();
    if (++next == rigs.size()) next = 0;
  };
}

}  // namespace

Trial::Trial(const Session& session, const Case& given) : session_(session), outcome_{given} {
  attempt(outcome_, [&] { prepare(); });
}

void Trial::prepare() {
  const Case& given = outcome_.given;
  if (std::cmp_less(given.number(), given.integer("start"))) throw Skip{"Skip-start option hit"};
  if (given.mode_is("L")) return;
  Phases& phases = outcome_.phases;
  setup_ = timed(phases.graph, [&] { return translate(given); });
  phases.graph -= setup_.fill_seconds;
  phases.fill += setup_.fill_seconds;
  outcome_.operations = setup_.operations;

  const Stopwatch stopwatch(phases.plan);
  options_ = session_.plan_options(given, setup_);
  options_.hint = session_.hint(given, setup_);
  plan_ = plan_ours();
}

Plan Trial::plan_twice(const PlanOptions& options, Side& side) const {
  const Runtime& runtime = session_.runtime();
  const auto plan = [&] { return runtime.plan(setup_.graph, options); };
  side = {};
  const Plan first = timed(side.plan_seconds, plan);
  const std::uint64_t hits = runtime.cache_statistics().hits;
  Plan second = timed(side.cached_plan_seconds, plan);
  if (runtime.cache_statistics().hits == hits) {
    throw std::runtime_error("the second plan of the same graph missed the plan cache");
  }
  return second;
}

/// --impl is about the principal step, so any other keeps the candidate that it would have had.
Plan Trial::plan_ours() {
  const auto plan_if_possible = [&]() -> std::optional<Plan> {
    try {
      return plan_twice(options_, outcome_.ours);
    } catch (const Error& error) {
      const bool filtered = !options_.filter.keep.empty() || !options_.filter.skip.empty();
      if (error.code() != ErrorCode::unsupported || !filtered) throw;
      outcome_.detail = error.what();
      return std::nullopt;
    }
  };
  std::optional<Plan> plan = plan_if_possible();
  if (!plan && !options_.filter.keep.empty()) {
    PlanOptions open = options_;
    open.filter.keep.clear();
    const Plan usual = session_.runtime().plan(setup_.graph, open);
    const PlanStep& principal = principal_step(usual);
    for (const PlanStep& step : usual.steps()) {
      const bool other =
          step.problem.kind() != principal.problem.kind() && step.tag != principal.tag;
      if (other) options_.filter.keep.push_back(step.tag);
    }
    plan = plan_if_possible();
  }
  if (!plan) throw Skip{"Skip-impl option hit", outcome_.detail};
  outcome_.detail.clear();
  return *plan;
}

void Trial::run(const std::function<void(const Outcome&)>& report) {
  std::vector<Candidate> candidates;
  if (plan_ && outcome_.given.flag("all-candidates")) {
    for (const Candidate& candidate :
         session_.runtime().candidates(setup_.graph, options_.filter, options_.numerics)) {
      if (std::ranges::count(candidate.notes(), Note::reference) == 0)
        candidates.push_back(candidate);
    }
  }
  if (candidates.empty()) {
    if (plan_) attempt(outcome_, [&] { execute(*plan_, outcome_); });
    return report(outcome_);
  }
  for (const Candidate& candidate : candidates) {
    Outcome outcome = {.given = outcome_.given, .operations = outcome_.operations};
    attempt(outcome, [&] { run_candidate(candidate, outcome); });
    outcome.ours.tag = candidate.tag();
    report(outcome);
  }
}

/// Candidates are listed without a hint, so they are built without one. The filter by name has
/// chosen them, and has no say in the other pieces.
void Trial::run_candidate(const Candidate& candidate, Outcome& outcome) {
  PlanOptions options = options_;
  options.hint.reset();
  options.filter.keep.clear();
  const Plan plan = timed(outcome.ours.plan_seconds, [&] {
    return session_.runtime().plan(setup_.graph, candidate, options);
  });
  outcome.phases.plan = outcome.ours.plan_seconds;
  execute(plan, outcome);
}

Rig Trial::make_rig(const Setup& setup, const Plan& plan) {
  Device& device = session_.runtime().device();
  const auto is_saved = [](const Setup::Input& input) {
    return !input.fill.draw && !input.fill.at;
  };
  if (!forward_ && options_.hint && std::ranges::any_of(setup.inputs, is_saved)) {
    forward_.emplace(device, *setup_.forward, *options_.hint, 0).run();
  }
  return {device, setup, plan, session_.run_threads(outcome_.given),
          forward_ ? &*forward_ : nullptr};
}

void Trial::execute(const Plan& plan, Outcome& outcome) {
  const Case& given = outcome.given;
  describe(plan, outcome.ours);
  count_bytes(setup_, plan, outcome);
  outcome.fell_back = std::ranges::any_of(plan.steps(), fell_back);
  if (outcome.fell_back && given.flag("check-ref-impl")) {
    outcome.status = Status::failed;
    outcome.reason = "Ref Impl Not Expected";
    return;
  }
  outcome.status = given.mode_is("I") ? Status::initialized : Status::executed;
  if (given.mode_is("I")) return;
  // A rig has each buffer on the host too.
  if (given.flag("mem-check"))
    require_memory(2 * (outcome.input_bytes + outcome.output_bytes + plan.workspace_bytes()));
  Rig rig = timed(outcome.phases.fill, [&] { return make_rig(setup_, plan); });
  if (given.mode_is("C") || (given.mode_is("PFS") && given.changed("versus"))) {
    Coverage coverage = given.mode_is("C") ? usual_coverage : coverage_before_timing;
    if (given.flag("check-all")) coverage.whole = everything;
    judge(outcome, rig.check(session_.runtime(), coverage, outcome.phases));
  }
  const Stopwatch stopwatch(outcome.phases.execute);
  if (given.mode_is("R")) rig.run();
  if (given.mode_is("B")) judge(outcome, rig.check_repeatable());
  if (given.mode_is("PFS") && !outcome.is_failure()) time(rig, plan, outcome);
}

/// Our plan is the peer's hint, so that open layouts come out the same on both sides.
std::optional<Plan> Trial::plan_peer(const Plan& ours, Outcome& outcome) const {
  if (session_.peer().empty()) return std::nullopt;
  PlanOptions options = session_.plan_options(outcome.given, setup_, true);
  options.hint = ours;
  Side& side = outcome.peer.emplace();
  try {
    Plan plan = plan_twice(options, side);
    describe(plan, side);
    return plan;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    outcome.detail = error.what();
    return std::nullopt;
  }
}

void Trial::time(Rig& rig, const Plan& plan, Outcome& outcome) {
  const Case& given = outcome.given;
  const Runtime& runtime = session_.runtime();
  const std::optional<Plan> peer_plan = plan_peer(plan, outcome);
  std::vector<Rig> ours = {rig};
  std::vector<Rig> peers;
  if (peer_plan) peers.push_back(rig.with_plan(*peer_plan));

  // A copy has constants of its own, and so packed weights of its own, on the same candidates.
  std::deque<Setup> copies;
  const auto replan = [&](const Plan& model, const Side& side) {
    PlanOptions options = options_;
    options.filter.keep = side.steps;
    options.filter.skip.clear();
    options.hint = model;
    return runtime.plan(copies.back().graph, options);
  };
  for (int copy = cold_copies(setup_, plan, outcome, runtime.device().facts()); copy > 1; --copy) {
    copies.push_back(translate(given));
    ours.push_back(make_rig(copies.back(), replan(plan, outcome.ours)));
    if (peer_plan && outcome.peer)
      peers.push_back(ours.back().with_plan(replan(*peer_plan, *outcome.peer)));
    if (!given["cold-cache"].starts_with("wei")) continue;
    ours.back().share_activations(ours[0]);
    if (peer_plan) peers.back().share_activations(peers[0]);
  }

  std::vector sides = {in_rotation(ours)};
  if (peer_plan) sides.push_back(in_rotation(peers));
  const std::vector<Timing> timings = measure(runtime.device(), sides, time_budget(given));
  outcome.status = Status::executed;
  outcome.ours.timing = timings[0];
  if (peer_plan && outcome.peer) outcome.peer->timing = timings[1];
}

}  // namespace keirin::cli
