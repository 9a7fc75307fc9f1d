#include "cli/trial.hpp"

#include "cli/drivers/translator.hpp"
#include "cli/planning.hpp"
#include "cli/time/rotation.hpp"

namespace keirin::cli {
namespace {

constexpr double everything = std::numeric_limits<double>::infinity();
/// The reference engine does a multiply-add in under half a nanosecond, so these take some 15 ms
/// and 2 ms.
constexpr Coverage usual_coverage = {.whole = 0x1p25, .sampled = 0x1p22};
constexpr Coverage coverage_before_timing = {.whole = 0x1p22, .sampled = 0x1p22};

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
    if (error.code() == ErrorCode::out_of_memory) {
      return end(Status::skipped, "Not enough RAM", error.what());
    }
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
  outcome.input_bytes = outcome.weight_bytes = setup.constant_bytes;
  for (const Setup::Input& input : setup.inputs) {
    outcome.input_bytes += plan.spec(input.uid).bytes();
    if (input.weights) outcome.weight_bytes += plan.spec(input.uid).bytes();
  }
  for (const Setup::Output& output : setup.outputs) {
    outcome.output_bytes += plan.spec(output.uid).bytes();
  }
}

TimeBudget time_budget(const Case& given) {
  if (given.mode_is("S")) return {.runs = 1, .warm_up = false};
  constexpr double fast_mode_ms = 10;  // As in benchdnn.
  return {1e-3 * (given.mode_is("F") ? fast_mode_ms : given.real("max-ms-per-prb")),
          given.integer("fix-times-per-prb")};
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
  do {
    plan_ = plan_principal(session_.runtime(), setup_.graph, options_, outcome_.ours);
  } while (!setup_.for_saturating_kernels && refill_for(*plan_));
}

/// Gives easier fills to a plan that may saturate, and to no other. Constants are among them, so if
/// this returns true, the graph must be planned again.
bool Trial::refill_for(const Plan& plan) {
  const bool saturates = std::ranges::any_of(plan.steps(), [](const PlanStep& step) {
    return std::ranges::count(step.notes, Note::saturates) > 0;
  });
  if (saturates == setup_.for_saturating_kernels) return false;
  setup_ = translate(outcome_.given, saturates);
  return true;
}

void Trial::run(const std::function<void(const Outcome&)>& report) {
  std::vector<Candidate> candidates;
  if (plan_ && outcome_.given.flag("all-candidates")) {
    for (const Candidate& candidate :
         session_.runtime().candidates(setup_.graph, options_.filter, options_.numerics)) {
      if (std::ranges::count(candidate.notes(), Note::reference) == 0) {
        candidates.push_back(candidate);
      }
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
  const auto make_plan = [&] { return session_.runtime().plan(setup_.graph, candidate, options); };
  Plan plan = timed(outcome.ours.plan_seconds, make_plan);
  if (refill_for(plan)) plan = make_plan();
  outcome.phases.plan = outcome.ours.plan_seconds;
  describe(plan, outcome.ours);
  execute(plan, outcome);
}

Rig Trial::make_rig(const Setup& setup, const Plan& plan) {
  Device& device = session_.runtime().device();
  if (!forward_ && options_.hint && std::ranges::any_of(setup.inputs, &Setup::Input::is_saved)) {
    forward_.emplace(device, *setup_.forward, *options_.hint, 0).run();
  }
  return {device, setup, plan, session_.run_threads(outcome_.given),
          forward_ ? &*forward_ : nullptr};
}

void Trial::execute(const Plan& plan, Outcome& outcome) {
  const Case& given = outcome.given;
  count_bytes(setup_, plan, outcome);
  outcome.fell_back = fell_back(plan);
  if (outcome.fell_back && given.flag("check-ref-impl")) {
    outcome.status = Status::failed;
    outcome.reason = "Ref Impl Not Expected";
    return;
  }
  outcome.status = given.mode_is("I") ? Status::initialized : Status::executed;
  if (given.mode_is("I")) return;
  // A rig has each buffer on the host too.
  if (given.flag("mem-check")) {
    require_memory(2 * (outcome.input_bytes + outcome.output_bytes + plan.workspace_bytes()));
  }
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
std::vector<Plan> Trial::contestants(const Plan& ours, Outcome& outcome) const {
  if (session_.peer().empty()) return {ours};
  PlanOptions options = session_.plan_options(outcome.given, setup_, true);
  options.hint = ours;
  const Result<Plan> peer =
      plan_twice(session_.runtime(), setup_.graph, options, outcome.peer.emplace());
  if (!peer) outcome.detail = peer.error().what();
  outcome.peer->obstacle =
      peer ? obstacle_of(*peer, ours, ours.spec(setup_.inputs[0].uid).type) : cannot_run;
  if (!outcome.peer->obstacle.empty()) return {ours};
  return {ours, *peer};
}

/// A copy has constants of its own, and so packed weights of its own, on the same candidates.
void Trial::add_cold_copy(const std::vector<Plan>& plans, std::vector<std::vector<Rig>>& rigs) {
  const Setup& copy = copies_.emplace_back(translate(outcome_.given));
  for (std::size_t side = 0; side < plans.size(); ++side) {
    PlanOptions options = options_;
    options.filter = {.allow = options_.filter.allow};
    for (const PlanStep& step : plans[side].steps()) options.filter.keep.push_back(step.tag);
    options.hint = plans[side];
    const Plan plan = session_.runtime().plan(copy.graph, options);
    rigs[side].push_back(side == 0 ? make_rig(copy, plan) : rigs[0].back().with_plan(plan));
    if (outcome_.given["cold-cache"].starts_with("wei")) {
      rigs[side].back().share_activations(rigs[side][0]);
    }
  }
}

void Trial::time(const Rig& rig, const Plan& plan, Outcome& outcome) {
  Device& device = session_.runtime().device();
  const std::vector<Plan> plans = contestants(plan, outcome);
  std::vector<std::vector<Rig>> rigs = {{rig}};
  if (plans.size() > 1) rigs.push_back({rig.with_plan(plans[1])});

  const std::string& cold = outcome.given["cold-cache"];
  const double bytes = rotation_bytes(cold, device.facts());
  require_memory(4 * bytes);  // On the host, on the device, and packed for each side.
  const double each =
      cold.starts_with("wei") ? outcome.weight_bytes : outcome.input_bytes + outcome.output_bytes;
  for (int copies = copies_for(bytes, each); copies > 1; --copies) add_cold_copy(plans, rigs);

  std::vector<std::function<void()>> sides(rigs.size());
  std::ranges::transform(rigs, sides.begin(), in_rotation);
  const std::vector<Timing> timings = measure(device, sides, time_budget(outcome.given));
  outcome.status = Status::executed;
  outcome.ours.timing = timings[0];
  if (outcome.peer && timings.size() > 1) outcome.peer->timing = timings[1];
  rigs.clear();
  copies_.clear();
}

}  // namespace keirin::cli
