// Matmul, convolution, attention and their gradients.
#include "engines/cuda/kernels/device/attention.hpp"
#include "engines/cuda/kernels/expression.hpp"

namespace keirin::cuda_plugin::kernels {
namespace {

// The axes of attention's tensors.
constexpr int head_axis = 1;
constexpr int sequence_axis = 2;
constexpr int last_axis = 3;

/// A tensor over the result's axes, and the stride of its terms.
struct Factor {
  Strided tensor;
  std::int64_t stride;

  View view_in(const Space& space) const {
    View view = space.view(tensor);
    view.lane_stride = stride;
    return view;
  }
};

Factor summed_along(const Strided& tensor, int axis) {
  return {tensor.without(axis), tensor.strides[axis]};
}

/// `axes` gives each of the leading axes the stride of one of the tensor's, or none for -1.
Strided rearranged(const Strided& tensor, const Dims& axes) {
  Strided moved = tensor;
  moved.strides = Strided().strides;
  for (int axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] >= 0) moved.strides[axis] = tensor.strides[axes[axis]];
  }
  return moved;
}

/// The same, where one step along `axis` passes a whole group of so many.
Strided by_groups(Strided tensor, int axis, std::int64_t group) {
  tensor.strides[axis] *= group;
  return tensor;
}

struct Product {
  Space space;
  Contraction body;

  Product(const Dims& dims, const Strided& result, const Factor& a, const Factor& b,
          std::int64_t length)
      : space{dims, memory_order(dims, result)},
        body{space.elements(), length, a.view_in(space), b.view_in(space), space.view(result)} {}

  void add_to(Schedule& schedule) const { schedule.add_threads(body, body.elements); }
};

/// Without its spatial sums. The axes are [batch, group, channel, space...].
Product product_with_weights(const Problem& problem, int summed_axis) {
  const int kept_axis = 3 - summed_axis;
  const Dims& weights = problem[Role::w].dims;
  const Dims& dims = problem[Role::result].dims;
  const Strided x = operand(problem, Role::x);
  const Strided w = operand(problem, Role::w);
  const Strided result = rearranged(operand(problem, Role::result), {0, 1, 1, 2, 3, 4});
  return {joined({dims[0], weights[0], weights[kept_axis]}, dims.from(2)),
          by_groups(result, 1, weights[kept_axis]),
          {by_groups(rearranged(x, {0, 1}), 1, weights[summed_axis]), x.strides[1]},
          {rearranged(w, {-1, 0, kept_axis}), w.strides[summed_axis]},
          weights[summed_axis]};
}

Product product_over_batch(const Problem& problem) {
  const Dims& dims = problem[Role::result].dims;
  const Strided x = operand(problem, Role::x);
  const Strided dy = operand(problem, Role::dy);
  return {dims,
          operand(problem, Role::result),
          {by_groups(rearranged(x, {1, -1, 1}), 0, dims[2]), x.strides[0]},
          {by_groups(rearranged(dy, {1, 1}), 0, dims[1]), dy.strides[0]},
          problem[Role::x].dims[0]};
}

/// One of attention's tensors, with the heads of the queries.
struct Heads {
  Dims dims;
  Strided tensor;

  View with_runs_along(int axis) const { return space(axis).view(tensor); }
  Space space(int axis) const { return {dims, {0, 1, 2, 3}, {axis}, true}; }
};

Heads heads_of(const Problem& problem, Role role) {
  if (!problem.has(role)) return {{1, 1, 1, 1}, {}};
  Dims dims = problem[role].dims;
  dims[head_axis] = problem[Role::query].dims[head_axis];
  return {dims, operand_over(problem, role, dims)};
}

/// Without the views of the queries, the keys and the mask.
Scoring scoring_of(const Problem& problem, const Attention& attention) {
  const Dims& dims = problem[Role::query].dims;
  return {
      dims[sequence_axis], problem[Role::key].dims[sequence_axis],
      dims[last_axis],     static_cast<float>(attention.scale),
      attention.causal,    Space{dims, {0, head_axis}}.view(operand(problem, Role::key_length))};
}

void set_mask(Scoring& scoring, const View& mask) {
  scoring.mask = mask;
  scoring.mask_is_boolean = mask.type == boolean;
  if (scoring.mask_is_boolean) scoring.mask.type = u8;
}

}  // namespace

void schedule_matmul(Schedule& schedule, const Problem& problem) {
  const Dims& dims = problem[Role::result].dims;
  const int last = dims.size() - 1;
  Product product(dims, operand(problem, Role::result),
                  summed_along(operand(problem, Role::x), last),
                  summed_along(operand(problem, Role::w), last - 1), problem[Role::x].dims[last]);
  product.body.wraps = problem.anchor_type() == s32;
  product.add_to(schedule);
}

void schedule_conv(Schedule& schedule, const Problem& problem) {
  const bool for_weights = problem.kind() == OpKind::conv_weight_gradient;
  const bool is_forward = problem.kind() == OpKind::conv;
  Product product =
      for_weights ? product_over_batch(problem) : product_with_weights(problem, is_forward ? 2 : 1);
  const Window& window = *problem.window();
  const TensorSpec& a = problem[Role::x];
  const TensorSpec& b = problem[for_weights ? Role::dy : Role::w];
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const int in_b = b.rank() - window.size.size() + axis;
    // The input is at output * stride + tap * dilation - padding, whichever two are known.
    SummedAxis sum{.coordinate = product.space.coordinate(3 + axis),
                   .terms = b.dims[in_b],
                   .own_step = window.stride[axis],
                   .term_step = window.dilation[axis],
                   .shift = -window.padding[axis],
                   .a_extent = a.dims[2 + axis],
                   .a_stride = a.strides[2 + axis],
                   .b_stride = b.strides[in_b],
                   .is_padded = is_forward || for_weights};
    if (for_weights) {
      std::swap(sum.own_step, sum.term_step);
    } else if (!is_forward) {
      sum.divisor = {sum.own_step};
      sum.own_step = 1;
      sum.term_step = -sum.term_step;
      sum.shift = -sum.shift;
    }
    product.body.axes[axis] = sum;
  }
  product.body.wraps = problem.anchor_type() == s32;
  product.add_to(schedule);
}

void schedule_attention(Schedule& schedule, const Problem& problem) {
  const auto along_sequence = [&](Role role) {
    return heads_of(problem, role).with_runs_along(sequence_axis);
  };
  Scoring scoring = scoring_of(problem, problem.as<Attention>());
  scoring.query = along_sequence(Role::query);
  scoring.key = heads_of(problem, Role::key).with_runs_along(last_axis);
  set_mask(scoring, along_sequence(Role::mask));
  const Heads result = heads_of(problem, Role::result);
  const std::int64_t columns = result.dims[last_axis];
  const int width = team_size(columns);
  Attend body{scoring,
              columns,
              {block_threads / width, width},
              {std::max<std::int64_t>(ceil_div(columns, width), 1)},
              {ceil_div(scoring.queries, lanes)},
              along_sequence(Role::value),
              along_sequence(Role::log_sum_exp),
              epilogue_of(problem).output(result.space(sequence_axis), result.tensor),
              problem.as<Attention>().undefined};
  body.value.packed = false;  // A run stops at the last valid key.
  schedule.add(body, extent_of(result.dims, {0, head_axis}) * body.query_tiles.size *
                         body.column_tiles.size);
}

void schedule_attention_gradient(Schedule& schedule, const Problem& problem) {
  Scoring scoring = scoring_of(problem, problem.as<AttentionGradient>().forward);
  const Dims& dims = problem[Role::query].dims;
  const Space pairs{{dims[0], dims[head_axis], scoring.queries, scoring.keys}, {0, 1, 2, 3}};
  const auto of_query = [&](Role role) {
    return summed_along(operand(problem, role), last_axis).view_in(pairs);
  };
  const auto of_key = [&](Role role) {
    const Strided rows = heads_of(problem, role).tensor;
    return Factor{rearranged(rows, {0, 1, -1, 2}), rows.strides[last_axis]}.view_in(pairs);
  };
  scoring.query = of_query(Role::query);
  scoring.key = of_key(Role::key);
  set_mask(scoring, pairs.view(operand(problem, Role::mask)));
  const Strided probabilities = schedule.reserve(pairs.dims, pairs.order);
  const Strided gradients = schedule.reserve(pairs.dims, pairs.order);
  schedule.add_threads(ScoreGradients{pairs.elements(),
                                      problem[Role::dy].dims[last_axis],
                                      {scoring.keys},
                                      {scoring.queries},
                                      scoring,
                                      of_key(Role::value),
                                      of_query(Role::y),
                                      of_query(Role::dy),
                                      of_query(Role::log_sum_exp),
                                      pairs.view(probabilities),
                                      pairs.view(gradients)},
                       pairs.elements());

  Product dquery(dims, operand(problem, Role::result), summed_along(gradients, last_axis),
                 summed_along(heads_of(problem, Role::key).tensor, sequence_axis), scoring.keys);
  dquery.body.skips_zeros = true;  // A hidden key may hold anything.
  dquery.add_to(schedule);
  const auto sum_over_queries = [&](Role output, const Strided& weights, Role rows) {
    if (!problem.has(output) || problem[output].elements() == 0) return;
    const std::int64_t group = dims[head_axis] / problem[output].dims[head_axis];
    const Strided b = operand(problem, rows);
    Product product(problem[output].dims, operand(problem, output),
                    {by_groups(rearranged(weights, {0, 1, 3}), head_axis, group),
                     weights.strides[sequence_axis]},
                    summed_along(by_groups(b, head_axis, group), sequence_axis), scoring.queries);
    product.body.axes[0] = {.terms = group,
                            .a_extent = group,
                            .a_stride = weights.strides[head_axis],
                            .b_stride = b.strides[head_axis]};
    product.body.skips_zeros = true;
    product.add_to(schedule);
  };
  sum_over_queries(Role::dkey, gradients, Role::query);
  sum_over_queries(Role::dvalue, probabilities, Role::dy);
}

}  // namespace keirin::cuda_plugin::kernels
