// Pointwise problems, concat and gather.
#include "engines/cuda/kernels/expression.hpp"

namespace keirin::cuda_plugin::kernels {
namespace {

/// A tile with a shorter side leaves most of its threads idle.
constexpr std::int64_t least_transposed_side = 16;

/// A type of the same size whose bits pass through a kernel's registers unchanged.
Type carrier_of(Type type) {
  const int bits = bits_of(type);
  return bits == 64 ? f64 : bits == 32 ? f32 : bits == 16 ? bf16 : bits == 8 ? u8 : type;
}

Source source_of(const Space& space, const Strided& x, const Lookup& lookup) {
  if (lookup.axis < 0) return {space.view(x)};
  return {space.view(x.without(lookup.axis)), space.view(lookup.indices), lookup.extent,
          x.strides[lookup.axis], lookup.bad_index};
}

/// The line along which x is contiguous, if that is worth a transposition to `across`.
Dims line_to_transpose(const Space& across, const Strided& x, const Tensors& tensors) {
  const Dims others = except(memory_order(across.dims, x), across.line);
  if (others.empty() || x.strides[others.back()] != 1) return {};
  const Dims down = even_tail(across.dims, others, tensors);
  const std::int64_t side =
      std::min(extent_of(across.dims, down), extent_of(across.dims, across.line));
  return side >= least_transposed_side ? down : Dims{};
}

}  // namespace

void schedule_map(Schedule& schedule, const Dims& dims, Expression expression, Strided result,
                  const Lookup& lookup) {
  Strided& x = expression.x;
  const bool is_copy = expression.steps.empty() && x.type == result.type;
  if (is_copy) x.type = result.type = carrier_of(x.type);
  Tensors tensors = expression.tensors_after({result});
  const bool in_vectors =
      std::ranges::all_of(tensors, &Strided::suits_vectors) && expression.fits_vectors();
  tensors.push_back(lookup.indices);
  const Space space = streaming_space(dims, tensors, lookup.axis);
  const auto output_in = [&](const Space& own) {
    Output output = expression.output(own, result);
    output.result.verbatim = is_copy && result.type == bf16;
    return output;
  };

  if (!in_vectors) {
    ScalarMap body{space.elements(), source_of(space, x, lookup), expression.scalar_chain(space),
                   space.view(result)};
    if (bits_of(result.type) < 8) {
      body.parity = 0;
      schedule.add_threads(body, body.elements);
      body.parity = 1;
    }
    return schedule.add_threads(body, body.elements);
  }
  const Dims down = lookup.axis < 0 ? line_to_transpose(space, x, tensors) : Dims{};
  if (down.empty()) {
    const VectorMap body{space.runs(), source_of(space, x, lookup), output_in(space)};
    return schedule.add_threads(body, ceil_div(body.runs.count, runs_in_flight));
  }
  const Dims& across = space.line;
  const Dims planes = except(except(space.order, across), down);
  const Transposition body{extent_of(dims, down),
                           extent_of(dims, across),
                           {ceil_div(extent_of(dims, down), Transposition::side)},
                           {ceil_div(extent_of(dims, across), Transposition::side)},
                           Space{dims, joined(joined(planes, across), down), down, true}.view(x),
                           output_in({dims, joined(joined(planes, down), across), across, true})};
  schedule.add(body, extent_of(dims, planes) * body.tiles_down.size * body.tiles_across.size);
}

void schedule_pointwise(Schedule& schedule, const Problem& problem) {
  const Dims& dims = problem[Role::result].dims;
  Expression value{operand(problem, Role::x)};
  value.then_with(Function::sub, operand_over(problem, Role::x_zero_point, dims));
  value.then_with(Function::mul, operand_over(problem, Role::x_scale, dims));
  for (EpilogueStep& step : value.steps) step.type = problem.anchor_type();
  schedule_map(schedule, dims, value.then_epilogue(problem), operand(problem, Role::result));
}

void schedule_concat(Schedule& schedule, const Problem& problem) {
  const int axis = problem.as<Concat>().axis;
  Expression value = epilogue_of(problem);
  Strided result = operand(problem, Role::result);
  for (int slot = 0; slot < std::ssize(problem.operands); ++slot) {
    if (problem.operands[slot].role != Role::x) continue;
    const Dims& dims = problem.operands[slot].spec.dims;
    value.x = operand_in(problem, slot);
    schedule_map(schedule, dims, value, result);
    result.start += dims[axis] * result.strides[axis];
    for (Strided& extra : value.operands) extra.start += dims[axis] * extra.strides[axis];
  }
}

void schedule_gather(Schedule& schedule, const Problem& problem) {
  const int axis = problem.as<Gather>().axis;
  Lookup lookup{operand(problem, Role::indices), axis, problem[Role::x].dims[axis],
                schedule.bad_index_word()};
  std::swap(lookup.indices.strides[0], lookup.indices.strides[axis]);
  schedule_map(schedule, problem[Role::result].dims,
               Expression{operand(problem, Role::x)}.then_epilogue(problem),
               operand(problem, Role::result), lookup);
}

}  // namespace keirin::cuda_plugin::kernels
