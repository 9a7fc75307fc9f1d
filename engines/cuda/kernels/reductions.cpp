// Reductions, softmax and the norms. Their gradients are put together from sums and maps.
#include "engines/cuda/kernels/device/rows.hpp"
#include "engines/cuda/kernels/expression.hpp"

namespace keirin::cuda_plugin::kernels {
namespace {

/// Enough to fill the largest GPUs. It is not read from the device, so that the order of a sum
/// depends on shapes alone.
constexpr std::int64_t busy_threads = 1 << 18;
/// With fewer, a thread spends longer on combining its state than on reading.
constexpr std::int64_t least_runs_per_thread = 6;

/// A tensor cut into sets.
struct Sets {
  Dims dims;
  Dims folded;
  /// So many neighbours along axis 1, which is not folded, pool their sets.
  std::int64_t group = 1;

  /// The axes that number the sets. A group's sets are neighbours.
  Dims kept(const Strided& x) const {
    const Dims axes = except(memory_order(dims, x), folded);
    return group == 1 ? axes : joined(except(axes, {1}), {1});
  }
  Dims kept_dims() const {
    Dims extents = dims;
    for (const std::int64_t axis : folded) extents[axis] = 1;
    return extents;
  }
  std::int64_t members() const { return extent_of(dims, folded) * group; }
};

Sets sets_of(const Norm& norm, const Dims& dims) {
  if (norm.groups == 1) return {dims, norm.axes};
  return {dims, except(norm.axes, {1}), std::max<std::int64_t>(dims[1] / norm.groups, 1)};
}

/// The order of `Accumulate`, with runs along the innermost line of the first tensor.
struct Folding {
  Space space;
  Space sets;  ///< It has a line if each lane has a set of its own.
  std::int64_t lines;
  std::int64_t depth;

  bool set_per_lane() const { return !sets.line.empty(); }
};

Folding folding_of(const Sets& sets, const Tensors& tensors) {
  const Dims& dims = sets.dims;
  const Dims order = memory_order(dims, tensors.front());
  const Dims kept = sets.kept(tensors.front());
  const Dims folded = except(order, kept);
  if (!order.empty() && kept.contains(order.back())) {
    const Dims line = even_tail(dims, kept, tensors);
    const Dims outer = except(kept, line);
    return {{dims, joined(joined(outer, folded), line), line},
            {dims, kept, line},
            extent_of(dims, outer),
            extent_of(dims, folded)};
  }
  const Dims line = even_tail(dims, folded, tensors);
  return {{dims, joined(kept, folded), line},
          {dims, kept},
          extent_of(dims, kept),
          extent_of(dims, except(folded, line)) * ceil_div(extent_of(dims, line), lanes)};
}

template <class Fold, class Sink>
void schedule_fold(Schedule& schedule, const Folding& folding, std::int64_t group, const Strided& x,
                   const Fold& fold, const Sink& sink) {
  const std::int64_t sets = folding.sets.elements();
  if (sets == 0) return;
  const Runs set_runs = folding.sets.runs();
  const std::int64_t columns = set_runs.per_line.size;
  const int spacing = team_size(columns, warp_threads);
  // A whole warp reads neighbouring runs, and more threads share a column if the GPU has room.
  const std::int64_t sharers =
      std::min(std::max<std::int64_t>(busy_threads / set_runs.count, warp_threads / spacing),
               ceil_div(folding.depth, least_runs_per_thread));
  const Team team{team_size(sharers, block_threads / spacing), spacing};
  const std::int64_t parts = std::max<std::int64_t>(ceil_div(sharers, team.size), 1);
  const std::int64_t column_tiles = ceil_div(columns, spacing);

  constexpr std::int64_t state_bytes = sizeof(typename Fold::State);
  constexpr std::int64_t floats = state_bytes / sizeof(float);
  View states = Space{}.view(schedule.reserve({sets * parts * floats}, {0}));
  states.lane_stride = set_runs.interleaved ? columns : 1;
  schedule.add_threads(Accumulate<Fold>{folding.space.runs(),
                                        folding.lines,
                                        folding.depth,
                                        columns,
                                        folding.set_per_lane(),
                                        set_runs,
                                        team,
                                        {parts},
                                        {column_tiles},
                                        folding.space.view(x),
                                        fold,
                                        states},
                       folding.lines * parts * column_tiles * team.span());
  const Team mergers{team_size(group * parts)};
  schedule.add_threads(Merge<Fold, Sink>{sets, {group}, group * parts, mergers, states, fold, sink},
                       sets * mergers.size);
}

/// What becomes of each set's terms.
struct Outcome {
  Strided result;
  std::int64_t divisor = 1;
  Function function = Function::add;
  Expression epilogue = {};
};

void schedule_total(Schedule& schedule, const Sets& sets, const Expression& terms,
                    const Outcome& outcome) {
  const Folding folding = folding_of(sets, terms.tensors_after({terms.x}));
  const Space each_set{sets.dims, folding.sets.order};
  const Quotient sink{outcome.divisor, outcome.epilogue.output(each_set, outcome.result)};
  // A product's terms are x as it is.
  if (outcome.function == Function::mul)
    return schedule_fold(schedule, folding, sets.group, terms.x, WideProduct(), sink);
  schedule_fold(schedule, folding, sets.group, terms.x,
                Total{outcome.function, terms.vector_chain(folding.space)}, sink);
}

/// Each set's sum over `divisor`, in the workspace.
Strided sums_of(Schedule& schedule, const Sets& sets, const Expression& terms,
                std::int64_t divisor = 1) {
  const Strided sums = schedule.reserve(sets.dims, sets.kept(terms.x));
  schedule_total(schedule, sets, terms, {sums, divisor});
  return sums;
}

/// A softmax or a norm. `rule_in(space of elements, space of sets)` makes its rule.
template <class Rule>
class Rescaling {
 public:
  using MakeRule = std::function<Rule(const Space&, const Space&)>;

  Rescaling(const Problem& problem, const Sets& sets, MakeRule rule_in)
      : sets_(sets),
        rule_in_(std::move(rule_in)),
        x_(operand(problem, Role::x)),
        result_(operand(problem, Role::result)),
        epilogue_(epilogue_of(problem)),
        tensors_(epilogue_.tensors_after(
            {x_, result_, operand(problem, Role::scale), operand(problem, Role::shift)})) {}

  void schedule_whole(Schedule& schedule) const {
    const Folding rows = folding_of(sets_, tensors_);
    if (!rows.set_per_lane() && sets_.group == 1 && rows.depth <= held_runs * block_threads)
      return schedule_rows(schedule, rows);
    const Folding folding = folding_of(sets_, {x_});
    const Space each_set{sets_.dims, folding.sets.order};
    const Strided centres = schedule.reserve(sets_.dims, each_set.order);
    const Strided spreads = schedule.reserve(sets_.dims, each_set.order);
    schedule_fold(schedule, folding, sets_.group, x_, typename Rule::Fold(),
                  Summary<Rule>{rule_in_(folding.space, each_set), each_set.view(centres),
                                each_set.view(spreads)});
    schedule_rescale(schedule, centres, spreads);
  }

  void schedule_rescale(Schedule& schedule, const Strided& centres, const Strided& spreads) const {
    Tensors tensors = tensors_;
    tensors.insert(tensors.end(), {centres, spreads});
    const Space space = streaming_space(sets_.dims, tensors);
    const Rescale<Rule> body{
        space.runs(),        space.view(x_),           space.view(centres),
        space.view(spreads), rule_in_(space, Space{}), epilogue_.output(space, result_)};
    schedule.add_threads(body, ceil_div(body.runs.count, runs_in_flight));
  }

 private:
  void schedule_rows(Schedule& schedule, const Folding& rows) const {
    // When rows are few, each gets more threads than it needs to hold it.
    const std::int64_t spare = busy_threads / std::max<std::int64_t>(rows.lines * held_runs, 1);
    const Team team{
        team_size(std::max(ceil_div(rows.depth, held_runs), std::min(rows.depth, spare)))};
    const Space& space = rows.space;
    schedule.add_threads(
        Rows<Rule>{space.runs(), rows.lines, static_cast<int>(rows.depth), team, space.view(x_),
                   rule_in_(space, rows.sets), epilogue_.output(space, result_)},
        rows.lines * team.size);
  }

  Sets sets_;
  MakeRule rule_in_;
  Strided x_;
  Strided result_;
  Expression epilogue_;
  Tensors tensors_;
};

/// A given statistic, with an element for each set, which vectors can read.
Strided statistic_of_each_set(Schedule& schedule, const Problem& problem, Role role,
                              const Sets& sets) {
  const Strided given = operand_over(problem, role, sets.kept_dims());
  if (!given.is_grouped()) return given;
  const Strided spread_out = schedule.reserve(sets.dims, sets.kept(operand(problem, Role::x)));
  schedule_map(schedule, sets.kept_dims(), {given}, spread_out);
  return spread_out;
}

Expression times(Expression value, const Strided& factor) {
  return value.then_with(Function::mul, factor);
}

}  // namespace

void schedule_reduce(Schedule& schedule, const Problem& problem) {
  const auto& [mode, axes, power] = problem.as<Reduce>();
  const Sets sets{problem[Role::x].dims, axes};
  Expression terms{operand(problem, Role::x)};
  if (mode == ReduceMode::power_sum && power == 2) terms.then({Function::mul}, {});
  if (mode == ReduceMode::power_sum && power != 2)
    terms.then({Function::abs}).then({Function::pow, 1, power});
  const Function function = mode == ReduceMode::product ? Function::mul
                            : mode == ReduceMode::min   ? Function::min
                            : mode == ReduceMode::max   ? Function::max
                                                        : Function::add;
  schedule_total(schedule, sets, terms,
                 {operand(problem, Role::result), mode == ReduceMode::mean ? sets.members() : 1,
                  function, epilogue_of(problem)});
}

void schedule_softmax(Schedule& schedule, const Problem& problem) {
  const Softmax& softmax = problem.as<Softmax>();
  const auto rule_in = [&](const Space&, const Space&) { return SoftmaxRule{softmax.form}; };
  Rescaling<SoftmaxRule>(problem, {problem[Role::x].dims, {softmax.axis}}, rule_in)
      .schedule_whole(schedule);
}

void schedule_norm(Schedule& schedule, const Problem& problem) {
  const Norm& norm = problem.as<Norm>();
  const Sets sets = sets_of(norm, problem[Role::x].dims);
  const auto rule_in = [&](const Space& space, const Space& each_set) {
    return NormRule{norm.centred,
                    sets.members(),
                    static_cast<float>(norm.epsilon),
                    space.view(operand(problem, Role::scale)),
                    space.view(operand(problem, Role::shift)),
                    each_set.view(operand_over(problem, Role::mean, sets.kept_dims())),
                    each_set.view(operand_over(problem, Role::variance, sets.kept_dims()))};
  };
  const Rescaling<NormRule> rescaling(problem, sets, rule_in);
  if (norm.given_statistics) {
    const Strided mean = statistic_of_each_set(schedule, problem, Role::mean, sets);
    return rescaling.schedule_rescale(
        schedule, mean, statistic_of_each_set(schedule, problem, Role::variance, sets));
  }
  if (sets.dims.product() > 0) return rescaling.schedule_whole(schedule);
  for (const Role role : {Role::mean, Role::variance}) {
    if (!problem.has(role)) continue;
    schedule_map(schedule, problem[role].dims, Expression().then({Function::linear, 0, NAN}),
                 operand(problem, role));
  }
}

void schedule_softmax_gradient(Schedule& schedule, const Problem& problem) {
  const Softmax& softmax = problem.as<SoftmaxGradient>().forward;
  const Sets sets{problem[Role::result].dims, {softmax.axis}};
  const Strided y = operand(problem, Role::y);
  const Strided dy = operand(problem, Role::dy);
  Expression dx{dy};
  if (softmax.form == SoftmaxForm::log) {
    dx = times(Expression{y}.then({Function::exp}), sums_of(schedule, sets, {dy}));
    dx.then({Function::sub}, {dx.input(dy), dx.last()});
  } else {
    dx.then_with(Function::sub, sums_of(schedule, sets, times({dy}, y)))
        .then_with(Function::mul, y);
  }
  schedule_map(schedule, sets.dims, dx.then_epilogue(problem), operand(problem, Role::result));
}

void schedule_norm_gradient(Schedule& schedule, const Problem& problem) {
  const auto& [norm, parameter_dims] = problem.as<NormGradient>();
  const Sets sets = sets_of(norm, problem[Role::x].dims);
  const Strided dy = operand(problem, Role::dy);
  const Strided scale = operand(problem, Role::scale);
  Expression standardized{operand(problem, Role::x)};

  const Strided inverse = schedule.reserve(sets.dims, sets.kept(standardized.x));
  Expression root{operand_over(problem, Role::variance, sets.kept_dims())};
  root.then({Function::linear, 1, norm.epsilon}).then({Function::pow, 1, -0.5});
  schedule_map(schedule, sets.kept_dims(), root, inverse);
  standardized.then_with(Function::sub, statistic_of_each_set(schedule, problem, Role::mean, sets));
  const Value inverse_value = standardized.input(inverse);
  standardized.then({Function::mul}, {standardized.last(), inverse_value});

  // These come first, since the result may take the place of x or dy.
  Sets parameters{sets.dims, {}};
  for (int axis = 0; axis < parameter_dims.size(); ++axis) {
    if (parameter_dims[axis] == 1) parameters.folded.push_back(axis);
  }
  if (problem.has(Role::dscale))
    schedule_total(schedule, parameters, times(standardized, dy), {operand(problem, Role::dscale)});
  if (problem.has(Role::dshift))
    schedule_total(schedule, parameters, {dy}, {operand(problem, Role::dshift)});

  Expression dx = times(times({dy}, scale), inverse);
  if (!norm.given_statistics) {
    const auto mean_of = [&](const Expression& terms) {
      return sums_of(schedule, sets, times(terms, scale), sets.members());
    };
    dx = times(standardized, mean_of(times(standardized, dy)));
    if (norm.centred) dx.then_with(Function::add, mean_of({dy}));
    const Value paths = dx.last();
    Value scaled = dx.input(dy);
    if (scale.present()) scaled = dx.then({Function::mul}, {scaled, dx.input(scale)}).last();
    dx.then({Function::sub}, {scaled, paths});
    dx.then({Function::mul}, {dx.last(), inverse_value});
  }
  schedule_map(schedule, sets.dims, dx.then_epilogue(problem), operand(problem, Role::result));
}

}  // namespace keirin::cuda_plugin::kernels
