#include "engines/cpu/matmul/matrices.hpp"

#include "engines/cpu/gemm/quantization.hpp"

namespace keirin::engines {

Matrices::Matrices(const Problem& matmul) : problem(matmul) {
  const Dims dims = problem[Role::result].dims;
  const int row_axis = dims.size() - 2;
  const int column_axis = dims.size() - 1;
  TensorSpec& x = problem.operands[problem.slot(Role::x)].spec;
  Dims batch_axes;
  for (int axis = 0; axis < row_axis; ++axis) {
    if (x.dims[axis] != dims[axis]) x.strides[axis] = 0;
    x.dims[axis] = dims[axis];
    (problem[Role::w].dims[axis] == 1 ? result_axes.rows : result_axes.batch).push_back(axis);
    batch_axes.push_back(axis);
  }
  result_axes.rows.push_back(row_axis);
  result_axes.columns = {column_axis};
  x_axes = result_axes;
  w_axes = {result_axes.batch, {row_axis}, {column_axis}};
  batches = extent_of(dims, result_axes.batch);
  rows = extent_of(dims, result_axes.rows);
  depth = x.dims.back();
  columns = dims.back();

  const auto after_batch = [&](std::int64_t first, std::int64_t second) {
    Dims axes = batch_axes;
    axes.push_back(first);
    axes.push_back(second);
    return axes;
  };
  hoist_scale(problem, Role::x_scale, after_batch(row_axis, summed));
  hoist_scale(problem, Role::w_scale, after_batch(summed, column_axis));
}

bool Matrices::has_constant_weights() const {
  const std::vector<Role> roles = weight_roles(problem);
  return std::all_of(roles.begin(), roles.end(), [&](Role role) {
    return problem.operands[problem.slot(role)].access == Access::constant;
  });
}

ProductShape Matrices::shape_for(const TileKernels& kernels) const {
  return {.batches = batches,
          .rows = rows,
          .columns = columns,
          .segment_steps = ceil_div(depth, kernels.step_depth)};
}

}  // namespace keirin::engines
