#include "engines/cuda/cublaslt/gemm.hpp"

#include <fmt/format.h>

#include <numeric>

#include "engines/cuda/status.hpp"
#include "engines/cuda/vendor.hpp"

namespace keirin::cuda_plugin::cublaslt {
namespace {

struct Axis {
  std::int64_t size = 1;
  std::int64_t stride = 0;
};

/// An operand as matrices, with its batch axes outermost first and stride 0 where it is broadcast.
struct Stack {
  int slot;
  Axis rows;
  Axis columns;
  std::vector<Axis> batch = {};
};

/// Leaves out the batch axes along which the result has one element.
Stack stack_of(const Problem& problem, int slot) {
  const TensorSpec& spec = problem.operands[slot].spec;
  const auto stride = [&](int axis) { return spec.dims[axis] == 1 ? 0 : spec.strides[axis]; };
  const int rows = spec.rank() - 2;
  Stack stack = {slot, {spec.dims[rows], stride(rows)}, {spec.dims[rows + 1], stride(rows + 1)}};
  for (int axis = 0; axis < rows; ++axis) {
    const std::int64_t size = problem[Role::result].dims[axis];
    if (size > 1) stack.batch.push_back({size, stride(axis)});
  }
  return stack;
}

/// Whether the innermost batch axis that is left carries on where `inner` ends.
bool continues(const Stack& stack, const Axis& inner) {
  return inner.size == 1 || stack.batch.back().stride == inner.size * inner.stride;
}

void absorb_batch_axis(Stack& stack, Axis& inner) {
  if (inner.size == 1) inner.stride = stack.batch.back().stride;
  inner.size *= stack.batch.back().size;
  stack.batch.pop_back();
}

/// Matrices that share their weights are one tall matrix, which makes better tiles.
void fold_batch_into_rows(Stack& weights, std::span<Stack> others) {
  const auto can_fold = [](const Stack& stack) {
    return continues(stack, stack.rows) && stack.columns.stride <= 1 &&
           stack.batch.back().stride >= stack.columns.size;
  };
  while (!weights.batch.empty() && weights.batch.back().stride == 0 &&
         std::ranges::all_of(others, can_fold)) {
    weights.batch.pop_back();
    for (Stack& stack : others) absorb_batch_axis(stack, stack.rows);
  }
}

/// Takes from each stack the innermost batch axes that one stride spans in all of them.
std::vector<Axis> take_even_batch(std::span<Stack> stacks) {
  std::vector<Axis> even(stacks.size());
  const auto carries_on = [&](const Stack& stack) {
    return !stack.batch.empty() && continues(stack, even[&stack - stacks.data()]);
  };
  while (std::ranges::all_of(stacks, carries_on)) {
    for (std::size_t index = 0; index < stacks.size(); ++index) {
      absorb_batch_axis(stacks[index], even[index]);
    }
  }
  return even;
}

bool is_column_major(const Axis& rows, const Axis& columns) {
  return (rows.size == 1 || rows.stride == 1) && (columns.size == 1 || columns.stride >= rows.size);
}

Matrix matrix_of(const Problem& problem, const Stack& stack, const Axis& batch,
                 bool may_transpose) {
  const auto& [role, spec, access] = problem.operands[stack.slot];
  const bool transposed = !is_column_major(stack.rows, stack.columns);
  const Axis& rows = transposed ? stack.columns : stack.rows;
  const Axis& columns = transposed ? stack.rows : stack.columns;
  if (!is_column_major(rows, columns) || (transposed && !may_transpose)) {
    refuse(fmt::format("cannot take {} with strides {}", name_of(role), to_string(spec.strides)));
  }
  Matrix matrix = {stack.slot,
                   spec.type,
                   rows.size,
                   columns.size,
                   columns.size == 1 ? rows.size : columns.stride,
                   transposed,
                   batch.stride};
  std::int64_t step = batch.stride;
  for (const Axis& axis : stack.batch) {
    matrix.calls.dims.push_back(axis.size);
    matrix.calls.strides.push_back(axis.stride);
    step = std::gcd(step, axis.stride);
  }
  matrix.alignment = static_cast<int>(std::gcd(alignment_of(spec), step * bits_of(spec.type) / 8));
  return matrix;
}

/// Reads the epilogue as a scaling, additions and an activation, in that order. Gives the slots of
/// the operands that it adds.
std::vector<int> read_epilogue(const Problem& problem, Gemm& gemm) {
  std::vector<int> addends;
  Value chain = {Value::Source::anchor};
  for (const auto& [formula, arguments, type] : problem.epilogue) {
    const auto& [function, alpha, beta, form] = formula;
    const bool is_swapped = function == Function::add && arguments[1] == chain;
    const Value& other = arguments[is_swapped ? 0 : 1];
    const bool follows = (is_swapped || arguments[0] == chain) && form == Form::value &&
                         type == problem.anchor_type() && !gemm.activation;
    const bool is_first = chain.source == Value::Source::anchor;
    if (follows && function == Function::linear && beta == 0 && alpha != 0 && is_first) {
      gemm.alpha = alpha;
    } else if (follows && function == Function::add && other.source == Value::Source::operand) {
      addends.push_back(other.index);
    } else if (follows &&
               (function == Function::gelu_tanh || (function == Function::relu && alpha == 0))) {
      gemm.activation = function;
    } else {
      refuse(fmt::format("cannot fuse {} there", name_of(function)));
    }
    chain = {Value::Source::step, chain.source == Value::Source::anchor ? 0 : chain.index + 1};
  }
  return addends;
}

/// Whether it has one element for each column of the result, and is the same for all else.
bool is_bias(const Problem& problem, const Stack& stack) {
  return problem.operands[stack.slot].access != Access::overwritten && stack.rows.stride == 0 &&
         (stack.columns.size == 1 || stack.columns.stride == 1) &&
         std::ranges::all_of(stack.batch, [](const Axis& axis) { return axis.stride == 0; });
}

void check_types(const Problem& problem) {
  const Type factor = problem[Role::x].type;
  const Type result = problem[Role::result].type;
  if (problem[Role::w].type != factor || (result != factor && (result != f32 || factor == f64))) {
    refuse(fmt::format("cannot multiply {} by {} into {}", name_of(factor),
                       name_of(problem[Role::w].type), name_of(result)));
  }
  for (const Operand& operand : problem.operands) {
    if (operand.role != Role::extra || operand.spec.type == result) continue;
    refuse(fmt::format("cannot add {} to {}", name_of(operand.spec.type), name_of(result)));
  }
}

}  // namespace

Gemm gemm_of(const Problem& problem) {
  enum Position : std::uint8_t { w, x, result, addend };
  check_types(problem);
  Gemm gemm;
  std::vector<Stack> stacks;
  for (const Role role : {Role::w, Role::x, Role::result}) {
    stacks.push_back(stack_of(problem, problem.slot(role)));
  }
  // A row-major result is the column-major product of the transposes, taken in reverse order.
  const bool is_reversed = is_column_major(stacks[result].columns, stacks[result].rows);
  for (const int slot : read_epilogue(problem, gemm)) {
    const Stack stack = stack_of(problem, slot);
    if (is_reversed && gemm.bias_slot < 0 && is_bias(problem, stack)) {
      gemm.bias_slot = slot;
    } else {
      stacks.push_back(stack);
    }
  }
  if (stacks.size() > addend + 1) refuse("cannot add more than a bias and one matrix");
  if (is_reversed) {
    fold_batch_into_rows(stacks[w], std::span(stacks).subspan(x));
    for (Stack& stack : stacks) std::swap(stack.rows, stack.columns);
  }
  const std::vector<Axis> batch = take_even_batch(stacks);
  const auto matrix = [&](Position at) {
    return matrix_of(problem, stacks[at], batch[at], at < result);
  };
  gemm.a = matrix(is_reversed ? w : x);
  gemm.b = matrix(is_reversed ? x : w);
  gemm.d = matrix(result);
  if (stacks.size() > addend) gemm.c = matrix(addend);
  gemm.batch = batch[result].size;
  if (gemm.batch > std::numeric_limits<std::int32_t>::max())
    refuse("cannot count so large a batch");
  return gemm;
}

}  // namespace keirin::cuda_plugin::cublaslt
