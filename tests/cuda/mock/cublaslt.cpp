// The parts of cuBLASLt that need a GPU. Its descriptors are the real library's.
#include <cublasLt.h>

#include <cmath>
#include <cstring>
#include <keirin/tensor.hpp>

#include "tests/cuda/mock/gpu.hpp"

struct cublasLtContext {
  int gpu;
};

namespace keirin::mock {
namespace {

/// The first of the two algorithms wants this much workspace, and the second none.
constexpr std::size_t first_workspace = 1000;

template <class Value>
Value read(const auto& get, auto descriptor, auto name) {
  Value value{};
  std::size_t written = 0;
  require(get(descriptor, name, static_cast<void*>(&value), sizeof value, &written) ==
              CUBLAS_STATUS_SUCCESS,
          "cuBLASLt cannot read a descriptor");
  return value;
}

/// A batch of column-major matrices.
struct Matrices {
  Matrices(const void* start, cublasLtMatrixLayout_t layout, int operation = CUBLAS_OP_N)
      : data(const_cast<void*>(start)) {
    const auto wide = [&](auto name) {
      return read<std::int64_t>(cublasLtMatrixLayoutGetAttribute, layout, name);
    };
    const auto narrow = [&](auto name) {
      return read<int>(cublasLtMatrixLayoutGetAttribute, layout, name);
    };
    const int type = narrow(CUBLASLT_MATRIX_LAYOUT_TYPE);
    spec = {
        type == CUDA_R_64F   ? f64
        : type == CUDA_R_32F ? f32
        : type == CUDA_R_16F ? f16
                             : bf16,
        {narrow(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT), wide(CUBLASLT_MATRIX_LAYOUT_ROWS),
         wide(CUBLASLT_MATRIX_LAYOUT_COLS)},
        {wide(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1, wide(CUBLASLT_MATRIX_LAYOUT_LD)}};
    require(spec.strides[2] >= spec.dims[1], "a leading dimension is less than the rows");
    if (operation == CUBLAS_OP_N) return;
    std::swap(spec.dims[1], spec.dims[2]);
    std::swap(spec.strides[1], spec.strides[2]);
  }

  double at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return read_element(spec.type, data,
                        batch * spec.strides[0] + row * spec.strides[1] + column * spec.strides[2]);
  }

  void* data;
  TensorSpec spec;
};

/// Its ReLU drops NaN, as the real one may.
double activated(int epilogue, double x) {
  if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) return std::fmax(x, 0);
  return (epilogue & CUBLASLT_EPILOGUE_GELU) != 0 ? tanh_gelu(x) : x;
}

}  // namespace
}  // namespace keirin::mock

using namespace keirin;
using namespace keirin::mock;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's are in camel case.

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext{current_gpu()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

/// An algorithm is its number, and then the alignments that it was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t /*product*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t preference, int most, cublasLtMatmulHeuristicResult_t* results,
    int* count) {
  require(handle->gpu == current_gpu(), "cuBLASLt's handle is for another GPU");
  *count = std::min(most, 2);
  for (int number = 0; number < *count; ++number) {
    results[number] = {};
    results[number].workspaceSize = number == 0 ? first_workspace : 0;
    std::uint64_t* word = results[number].algo.data;
    *word++ = number;
    for (const auto name :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      *word++ = read<std::uint32_t>(cublasLtMatmulPreferenceGetAttribute, preference, name);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t name,
                                                    void* value, std::size_t bytes,
                                                    std::size_t* written) {
  // The real library vouches for the attribute's size.
  static const auto real = real_function<decltype(cublasLtMatmulAlgoConfigGetAttribute)>(__func__);
  const cublasLtMatmulAlgo_t blank = {};
  const cublasStatus_t status = real(&blank, name, value, bytes, written);
  if (name == CUBLASLT_ALGO_CONFIG_ID) std::memcpy(value, algorithm->data, bytes);
  return status;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  require(handle->gpu == current_gpu(), "cuBLASLt's handle is for another GPU");
  const auto setting = [&](auto name) {
    return read<int>(cublasLtMatmulDescGetAttribute, product, name);
  };
  const std::array matrices = {Matrices(a, a_layout, setting(CUBLASLT_MATMUL_DESC_TRANSA)),
                               Matrices(b, b_layout, setting(CUBLASLT_MATMUL_DESC_TRANSB)),
                               Matrices(c, c_layout), Matrices(d, d_layout)};
  const std::uint64_t* alignment = algorithm->data + 1;
  for (const Matrices& each : matrices) require_memory(each.data, each.spec.bytes(), *alignment++);
  require(algorithm->data[0] != 0 || workspace_bytes >= first_workspace, "too little workspace");
  if (workspace_bytes > 0) require_memory(workspace, workspace_bytes, 256);
  const Type scalars = setting(CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_64F ? f64 : f32;
  const int epilogue = setting(CUBLASLT_MATMUL_DESC_EPILOGUE);
  const auto* bias =
      read<const void*>(cublasLtMatmulDescGetAttribute, product, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  submit(stream, [=, factor = read_element(scalars, alpha, 0),
                  addend_factor = read_element(scalars, beta, 0)] {
    const auto& [left, right, addend, result] = matrices;
    const Dims& dims = result.spec.dims;
    const std::int64_t depth = left.spec.dims[2];
    require(left.spec.dims == Dims{dims[0], dims[1], depth} &&
                right.spec.dims == Dims{dims[0], depth, dims[2]} && addend.spec.dims == dims,
            "the matrices do not fit together");
    for (std::int64_t position = 0; position < dims.product(); ++position) {
      const std::int64_t batch = position / dims[2] / dims[1];
      const std::int64_t row = position / dims[2] % dims[1];
      const std::int64_t column = position % dims[2];
      double sum = 0;
      for (std::int64_t k = 0; k < depth; ++k)
        sum += left.at(batch, row, k) * right.at(batch, k, column);
      sum *= factor;
      if (addend_factor != 0) sum += addend_factor * addend.at(batch, row, column);
      if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0)
        sum += read_element(result.spec.type, bias, row);
      write_element(result.spec.type, result.data, result.spec.offset_of(position),
                    activated(epilogue, sum));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
