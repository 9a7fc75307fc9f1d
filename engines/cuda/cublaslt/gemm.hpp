// A matmul problem in cuBLASLt's terms, in which matrices are column-major:
//
//   D = activation(alpha * op(A) * op(B) + C + bias)
#pragma once

#include <keirin/problem.hpp>

namespace keirin::cuda_plugin::cublaslt {

struct Matrix {
  int slot = -1;  ///< Of the problem's operand.
  Type type = f32;
  std::int64_t rows = 1;  ///< As it is stored.
  std::int64_t columns = 1;
  std::int64_t leading = 1;  ///< The stride between columns.
  bool transposed = false;   ///< Whether op transposes it.
  std::int64_t batch_stride = 0;
  /// One element for each call, at the offset where that call's batch starts.
  TensorSpec calls = {};
  int alignment = 0;  ///< In bytes, of the first element of every matrix in every batch.
};

struct Gemm {
  Matrix a;
  Matrix b;
  Matrix d;
  std::optional<Matrix> c = {};
  int bias_slot = -1;  ///< A vector of D's type, with one element for each of its rows.
  double alpha = 1;
  std::optional<Function> activation = {};  ///< relu or gelu_tanh.
  /// The matrices of one call. Batch axes that one stride cannot span take more calls.
  std::int64_t batch = 1;
};

/// Throws, through `refuse`, if cuBLASLt cannot express the problem.
Gemm gemm_of(const Problem& problem);

}  // namespace keirin::cuda_plugin::cublaslt
