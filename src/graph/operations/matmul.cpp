// The product of batches of matrices.
#include <utility>

#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs matmul_outputs(Call& call) {
  const Builder& builder = call.builder;
  const Tensor x = call[Role::x];
  const Tensor w = call[Role::w];
  const int rank = x.rank();
  if (rank < 2 || w.rank() != rank) {
    builder.fail("{} and {} must have one rank, of 2 or more", builder.describe(x),
                 builder.describe(w));
  }
  Shape rows = x.shape();
  Shape columns = w.shape();
  if (rows[rank - 1] != columns[rank - 2]) {
    builder.fail("{} has {} columns, but {} has {} rows", builder.describe(x), rows[rank - 1],
                 builder.describe(w), columns[rank - 2]);
  }
  rows[rank - 1] = 1;
  columns[rank - 2] = 1;
  const std::optional<Shape> dims = broadcast_dims(rows, columns);
  if (!dims) {
    builder.fail("the batches of {} and {} do not broadcast", builder.describe(x),
                 builder.describe(w));
  }
  return {{Role::result, product_type(x.type(), w.type()), *dims}};
}

Tensor transposed(const Tensor& matrix) {
  Dims axes;
  for (int axis = 0; axis < matrix.rank() - 2; ++axis) axes.push_back(axis);
  axes.push_back(-1);
  axes.push_back(-2);
  return transpose(matrix, axes);
}

/// The matrices of a batch, one below the other.
Tensor stacked(const Tensor& matrices) {
  Shape dims = matrices.shape();
  const Size columns = std::exchange(dims[dims.size() - 1], 1);
  return reshape(matrices, {dims.product(), columns});
}

void differentiate_matmul(Backward& step) {
  const Tensor x = step[Role::x];
  const Tensor w = step[Role::w];
  step.give(Role::x, [&] { return matmul(step.dy, transposed(w)); });
  step.give(Role::w, [&] {
    const Shape dims = w.shape();
    const bool shared =
        std::all_of(dims.begin(), dims.end() - 2, [](auto size) { return size == 1; });
    if (!shared) return matmul(transposed(x), step.dy);
    // One product sums over the whole batch, with no gradient held for each of its members.
    return reshape(matmul(transposed(stacked(x)), stacked(step.dy)), dims);
  });
}

double multiply_adds(const Problem& problem) {
  return static_cast<double>(problem[Role::result].elements()) * problem[Role::x].dims.back();
}

std::optional<ValidValues> valid_values(const Problem& problem, Role role) {
  return role == Role::w ? valid_weights(problem[role], problem[Role::x].dims.back())
                         : std::nullopt;
}

}  // namespace

const Definition matmul_definition = {.outputs = matmul_outputs,
                                      .differentiate = differentiate_matmul,
                                      .anchor_type = contraction_type,
                                      .sums_integers = true,
                                      .is_contraction = true,
                                      .result_layout = ResultLayout::by_rows,
                                      .keeps_axes = false,
                                      .multiply_adds = multiply_adds,
                                      .valid_values = valid_values};

}  // namespace detail

using detail::Builder;

Tensor matmul(const Tensor& x, const Tensor& w, const Matmul& options) {
  Builder builder("matmul", x);
  const int rank = std::max(x.rank(), w.rank());
  const auto padded = [&](const Tensor& matrix) {
    if (matrix.rank() < 2) builder.fail("{} must have rank 2 or more", builder.describe(matrix));
    return builder.with_rank(matrix, rank);
  };
  return builder.add_operation(options, {{Role::x, padded(x)}, {Role::w, padded(w)}});
}

}  // namespace keirin
