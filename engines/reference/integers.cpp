// The operations on integers whose results, or the terms of whose sums, a double cannot hold.
#include "engines/reference/definitions.hpp"
#include "engines/reference/formula.hpp"

namespace keirin::engines::definitions {
namespace {

/// Folds the terms that `for_each_term(index, take)` passes to `take`, starting from `identity`.
Element folded(Function function, Type type, std::int64_t identity, auto for_each_term) {
  return [=](const Dims& index) {
    std::int64_t total = identity;
    for_each_term(index, [&](std::int64_t term) {
      total = evaluate_integers(function, type, total, term, 0);
    });
    return Number::of_type(type, total);
  };
}

std::int64_t product(const Number& a, const Number& b) {
  return evaluate_integers(Function::mul, s64, a.bits(), b.bits(), 0);
}

/// Calls `visit(at)` with `at` changed to the place in x of each tap that lies inside it, and the
/// tap. A transposed convolution's x is the output of its window.
void for_each_tap(const Window& window, const Dims& x, const Dims& index, bool is_transposed,
                  const auto& visit) {
  whole_of(window.size).for_each([&](const Dims& tap) {
    Dims at = index;
    for (int axis = 0; axis < tap.size(); ++axis) {
      const std::int64_t offset = tap[axis] * window.dilation[axis] - window.padding[axis];
      const std::int64_t stride = window.stride[axis];
      std::int64_t& place = at[axis + 2];
      if (is_transposed && (place - offset) % stride != 0) return;
      place = is_transposed ? (place - offset) / stride : place * stride + offset;
      if (place < 0 || place >= x[axis + 2]) return;
    }
    visit(at, tap);
  });
}

Element convolution(const Inputs& inputs, const Window& window, bool is_transposed) {
  const Stored x = inputs(Role::x);
  const Stored w = inputs(Role::w);
  const int summed_axis = is_transposed ? 1 : 2;
  const std::int64_t summed = w.dims()[summed_axis];
  const std::int64_t kept = w.dims()[3 - summed_axis];
  const auto terms = [=](const Dims& index, const auto& take) {
    const std::int64_t group = index[1] / kept;
    for_each_tap(window, x.dims(), index, is_transposed, [&](const Dims& at, const Dims& tap) {
      Dims weight = {group, index[1] % kept, index[1] % kept};
      for (const std::int64_t place : tap) weight.push_back(place);
      for (std::int64_t channel = 0; channel < summed; ++channel) {
        take(product(x.number(with(at, 1, group * summed + channel)),
                     w.number(with(weight, summed_axis, channel))));
      }
    });
  };
  return folded(Function::add, inputs.problem.anchor_type(), 0, terms);
}

Element matmul(const Inputs& inputs) {
  const auto terms = [x = inputs(Role::x), w = inputs(Role::w)](const Dims& index,
                                                                const auto& take) {
    const int rank = index.size();
    for (std::int64_t term = 0; term < x.dims().back(); ++term) {
      take(product(x.number(with(index, rank - 1, term)), w.number(with(index, rank - 2, term))));
    }
  };
  return folded(Function::add, inputs.problem.anchor_type(), 0, terms);
}

Element extreme(Function function, Type type, const auto& terms) {
  const std::int64_t highest =
      lowest_of(type) == 0 ? wrapped(UINT64_MAX, type) : INT64_MAX >> (64 - bits_of(type));
  const auto lowest = static_cast<std::int64_t>(lowest_of(type));
  return folded(function, type, function == Function::min ? highest : lowest, terms);
}

Element reduction(const Inputs& inputs, const Reduce& reduce) {
  const auto terms = [x = inputs(Role::x), axes = reduce.axes](const Dims& index,
                                                               const auto& take) {
    Box box{index, index};
    for (int axis = 0; axis < index.size(); ++axis) {
      box.end[axis] = axes.contains(axis) ? x.dims()[axis] : index[axis] + 1;
    }
    box.for_each([&](const Dims& at) { take(x.number(at).bits()); });
  };
  const Type total = inputs.problem.anchor_type();
  if (reduce.mode == ReduceMode::sum) return folded(Function::add, total, 0, terms);
  if (reduce.mode == ReduceMode::product) return folded(Function::mul, total, 1, terms);
  return extreme(reduce.mode == ReduceMode::min ? Function::min : Function::max,
                 inputs.problem[Role::x].type, terms);
}

Element max_pool(const Inputs& inputs, const Window& window) {
  return extreme(Function::max, inputs.problem[Role::x].type,
                 [=, x = inputs(Role::x)](const Dims& index, const auto& take) {
                   for_each_tap(
                       window, x.dims(), index, false,
                       [&](const Dims& at, const Dims& /*tap*/) { take(x.number(at).bits()); });
                 });
}

}  // namespace

Element define_in_integers(const Inputs& inputs) {
  const Problem& problem = inputs.problem;
  const OpKind kind = problem.kind();
  if (!is_integer(problem.anchor_type())) return {};
  if (kind == OpKind::reduce) return reduction(inputs, problem.as<Reduce>());
  if (kind == OpKind::pool && bits_of(problem[Role::x].type) == 64) {
    return max_pool(inputs, problem.as<Pool>().window);
  }
  const auto is_wide = [&](Role role) { return bits_of(problem[role].type) > 8; };
  if (!problem.has(Role::w) || (!is_wide(Role::x) && !is_wide(Role::w))) return {};
  if (kind == OpKind::matmul) return matmul(inputs);
  return kind == OpKind::conv ? convolution(inputs, problem.as<Conv>().window, false)
                              : convolution(inputs, problem.as<ConvDataGradient>().window, true);
}

}  // namespace keirin::engines::definitions
