#include "cli/trial.hpp"

#include "cli/drivers/translator.hpp"
#include "cli/planning.hpp"
#include "cli/time/rotation.hpp"

namespace keirin::cli {
namespace {

constexpr double everything = std::numeric_limits<double>::infinity();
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

void judge(Outcome& outcome, Findings findings) {
  outcome.findings = std::move(findings);
  outcome.status = outcome.findings.too_many_zeros ? Status::mistrusted : Status::passed;
  if (outcome.findings.errors > 0) outcome.status = Status::failed;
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
  const bool saturates = has_note(plan, Note::saturates);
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

Rig Trial::make_rig(const Plan& plan) const {
  return {session_.runtime(), setup_.graph, plan, fills_, {}, session_.run_threads(outcome_.given)};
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
  Rig rig = timed(outcome.phases.fill, [&] {
    fills_ = fills_of(session_.runtime(), setup_, options_.hint);
    return make_rig(plan);
  });
  if (given.mode_is("C") || (given.mode_is("PFS") && given.changed("versus"))) {
    Coverage coverage = given.mode_is("C") ? usual_coverage : coverage_before_timing;
    if (given.flag("check-all")) coverage.whole = everything;
    judge(outcome, check(rig, setup_, coverage, outcome.phases));
  }
  const Stopwatch stopwatch(outcome.phases.execute);
  if (given.mode_is("R")) rig.run();
  if (given.mode_is("B")) judge(outcome, check_repeatable(rig));
  if (given.mode_is("PFS") && !outcome.is_failure()) time(rig, outcome);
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
void Trial::add_cold_copy(std::vector<std::vector<Rig>>& rigs) const {
  const Setup copy = translate(outcome_.given);
  const auto plan_like = [&](const Plan& plan) {
    PlanOptions options = options_;
    options.filter = {.allow = options_.filter.allow};
    for (const PlanStep& step : plan.steps()) options.filter.keep.push_back(step.tag);
    options.hint = plan;
    return session_.runtime().plan(copy.graph, options);
  };
  const bool is_weights_only = outcome_.given["cold-cache"].starts_with("wei");
  std::map<Uid, Fill> weights;
  for (const Setup::Input& input : copy.inputs) {
    if (input.weights) weights[input.uid] = input.fill;
  }
  for (std::vector<Rig>& side : rigs) {
    const Plan plan = plan_like(side[0].plan());
    if (is_weights_only) {
      side.push_back(side[0].with_plan(plan, weights));
    } else if (&side == rigs.data()) {
      side.push_back(make_rig(plan));
    } else {
      side.push_back(rigs[0].back().with_plan(plan));
    }
  }
}

void Trial::time(const Rig& rig, Outcome& outcome) const {
  Device& device = session_.runtime().device();
  const std::vector<Plan> plans = contestants(rig.plan(), outcome);
  std::vector<std::vector<Rig>> rigs = {{rig}};
  if (plans.size() > 1) rigs.push_back({rig.with_plan(plans[1])});

  const std::string& cold = outcome.given["cold-cache"];
  const double bytes = rotation_bytes(cold, device.facts());
  require_memory(4 * bytes);  // On the host, on the device, and packed for each side.
  const double each =
      cold.starts_with("wei") ? outcome.weight_bytes : outcome.input_bytes + outcome.output_bytes;
  for (int copies = copies_for(bytes, each); copies > 1; --copies) add_cold_copy(rigs);

  std::vector<std::function<void()>> sides(rigs.size());
  std::ranges::transform(rigs, sides.begin(), in_rotation);
  const std::vector<Timing> timings = measure(device, sides, time_budget(outcome.given));
  outcome.status = Status::executed;
  outcome.ours.timing = timings[0];
  if (outcome.peer && timings.size() > 1) outcome.peer->timing = timings[1];
}

}  // namespace keirin::cli
