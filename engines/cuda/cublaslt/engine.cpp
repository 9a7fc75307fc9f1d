// The `cuda.cublaslt` engine: each algorithm that cuBLASLt's heuristics give is a config.
#include "engines/cuda/cublaslt/engine.hpp"

#include <cublasLt.h>
#include <fmt/format.h>

#include <keirin/needs.hpp>

#include "engines/cuda/cublaslt/gemm.hpp"
#include "engines/cuda/vendor.hpp"

/// Calls one of cuBLASLt's functions, and throws unless it succeeds.
#define KEIRIN_CUBLASLT(function, ...)                   \
  check(KEIRIN_IMPORT(library(), function)(__VA_ARGS__), \
        {#function "(" #__VA_ARGS__ ")", __FILE__, __LINE__})

namespace keirin::cuda_plugin::cublaslt {
namespace {

using Handle = std::shared_ptr<cublasLtContext>;

/// What NVIDIA recommends for Hopper. An algorithm takes only what it needs of it.
constexpr std::uint64_t most_workspace = std::uint64_t{32} << 20;
constexpr int most_algorithms = 16;

const Library& library() {
  static const Library cublaslt("cuBLASLt", fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR),
                                "KEIRIN_CUBLASLT_LIBRARY");
  return cublaslt;
}

void check(cublasStatus_t status, const CallSite& site) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw failure(site, status, KEIRIN_IMPORT(library(), cublasLtGetStatusName)(status),
                KEIRIN_IMPORT(library(), cublasLtGetStatusString)(status),
                status == CUBLAS_STATUS_NOT_SUPPORTED ? ErrorCode::unsupported : ErrorCode::device);
}

cudaDataType_t data_type_of(Type type) {
  return type == f64   ? CUDA_R_64F
         : type == f32 ? CUDA_R_32F
         : type == f16 ? CUDA_R_16F
                       : CUDA_R_16BF;
}

cublasLtEpilogue_t epilogue_of(const Gemm& gemm) {
  const bool has_bias = gemm.bias_slot >= 0;
  if (!gemm.activation) return has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (gemm.activation == Function::relu)
    return has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  return has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
}

bool uses_tf32(const Problem& problem) {
  return problem[Role::x].type == f32 && allows_tf32(problem);
}

// Descriptors live in memory of ours, so that a run can make one without allocating.

cublasLtMatmulDescOpaque_t describe_product(const Gemm& gemm, bool tf32, const void* bias) {
  const bool is_double = gemm.d.type == f64;
  const cublasComputeType_t arithmetic = is_double ? CUBLAS_COMPUTE_64F
                                         : tf32    ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                   : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDescOpaque_t product{};
  KEIRIN_CUBLASLT(cublasLtMatmulDescInit_internal, &product, sizeof product, arithmetic,
                  is_double ? CUDA_R_64F : CUDA_R_32F);
  const auto set = [&](cublasLtMatmulDescAttributes_t name, const auto& value) {
    KEIRIN_CUBLASLT(cublasLtMatmulDescSetAttribute, &product, name,
                    static_cast<const void*>(&value), sizeof value);
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, gemm.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, gemm.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(gemm));
  if (gemm.bias_slot >= 0) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  return product;
}

/// In the order of cuBLASLt's arguments. Without C, D stands in for it and is not read.
std::array<const Matrix*, 4> matrices_of(const Gemm& gemm) {
  return {&gemm.a, &gemm.b, gemm.c ? &*gemm.c : &gemm.d, &gemm.d};
}

struct Layouts {
  explicit Layouts(const Gemm& gemm) {
    cublasLtMatrixLayoutOpaque_t* layout = of.data();
    const auto batch = static_cast<std::int32_t>(gemm.batch);
    for (const Matrix* matrix : matrices_of(gemm)) {
      KEIRIN_CUBLASLT(cublasLtMatrixLayoutInit_internal, layout, sizeof *layout,
                      data_type_of(matrix->type), matrix->rows, matrix->columns, matrix->leading);
      KEIRIN_CUBLASLT(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                      &batch, sizeof batch);
      KEIRIN_CUBLASLT(cublasLtMatrixLayoutSetAttribute, layout,
                      CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix->batch_stride,
                      sizeof matrix->batch_stride);
      ++layout;
    }
  }

  std::array<cublasLtMatrixLayoutOpaque_t, 4> of = {};
};

cublasLtMatmulPreferenceOpaque_t describe_preference(const Gemm& gemm) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  KEIRIN_CUBLASLT(cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
    KEIRIN_CUBLASLT(cublasLtMatmulPreferenceSetAttribute, &preference, name, &value, sizeof value);
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace);
  // The other schemes hold partial sums in the result's type.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  constexpr std::array names = {
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
  for (std::size_t index = 0; index < names.size(); ++index) {
    set(names[index],
        std::min<std::uint32_t>(matrices_of(gemm)[index]->alignment, Device::allocation_alignment));
  }
  return preference;
}

/// All that tells one algorithm from another. Knobs that are 0 are left out, but for the first.
std::vector<Knob> knobs_of(const cublasLtMatmulAlgo_t& algorithm) {
  struct Field {
    const char* name;
    cublasLtMatmulAlgoConfigAttributes_t attribute;
    std::size_t bytes = sizeof(std::uint32_t);
  };
  constexpr Field fields[] = {
      {"algorithm", CUBLASLT_ALGO_CONFIG_ID},
      {"tile", CUBLASLT_ALGO_CONFIG_TILE_ID},
      {"stages", CUBLASLT_ALGO_CONFIG_STAGES_ID},
      {"splits", CUBLASLT_ALGO_CONFIG_SPLITK_NUM},
      {"swizzle", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING},
      {"option", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION},
      {"inner", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, sizeof(std::uint16_t)},
      {"cluster", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, sizeof(std::uint16_t)}};
  std::vector<Knob> knobs;
  for (const Field& field : fields) {
    std::int32_t value = 0;
    std::size_t written = 0;
    KEIRIN_CUBLASLT(cublasLtMatmulAlgoConfigGetAttribute, &algorithm, field.attribute, &value,
                    field.bytes, &written);
    if (value != 0 || knobs.empty()) knobs.push_back({field.name, std::to_string(value)});
  }
  return knobs;
}

std::vector<Config> configs(const Problem& problem, const Handle& handle) {
  const Gemm gemm = gemm_of(problem);
  std::vector<Note> notes;
  if (uses_tf32(problem)) notes.push_back(Note::tf32);
  // It adds the matrix before the bias, and in one rounding with the factor.
  if (gemm.c && (gemm.bias_slot >= 0 || gemm.alpha != 1)) notes.push_back(Note::saturates);
  // The heuristics take no profile, so without a GPU one config stands for all that they might
  // give.
  if (!handle) return {{.workspace = most_workspace, .notes = notes}};

  // They go by the bias's address for its alignment, and do not read it.
  alignas(Device::allocation_alignment) static const std::byte
      somewhere[2 * Device::allocation_alignment] = {};
  const std::size_t skew =
      gemm.bias_slot < 0 ? 0 : alignment_of(problem.operands[gemm.bias_slot].spec);
  auto product =
      describe_product(gemm, uses_tf32(problem), somewhere + skew % Device::allocation_alignment);
  auto [a, b, c, d] = Layouts(gemm).of;
  auto preference = describe_preference(gemm);
  std::array<cublasLtMatmulHeuristicResult_t, most_algorithms> results = {};
  int count = 0;
  KEIRIN_CUBLASLT(cublasLtMatmulAlgoGetHeuristic, handle.get(), &product, &a, &b, &c, &d,
                  &preference, most_algorithms, results.data(), &count);
  std::vector<Config> configs;
  for (const cublasLtMatmulHeuristicResult_t& result : std::span(results).first(count)) {
    if (result.state != CUBLAS_STATUS_SUCCESS) continue;
    configs.push_back({knobs_of(result.algo), result.workspaceSize, {}, notes, result.algo});
  }
  return configs;
}

class Multiplication {
 public:
  Multiplication(const Problem& problem, const Config& config, Handle handle)
      : gemm_(gemm_of(problem)),
        layouts_(gemm_),
        tf32_(uses_tf32(problem)),
        algorithm_(std::any_cast<cublasLtMatmulAlgo_t>(config.detail)),
        workspace_bytes_(config.workspace),
        handle_(std::move(handle)) {}

  void operator()(const Context& context) const {
    const std::span<void* const> buffers = context.arguments.buffers;
    auto product =
        describe_product(gemm_, tf32_, gemm_.bias_slot < 0 ? nullptr : buffers[gemm_.bias_slot]);
    auto [a, b, c, d] = layouts_.of;
    // These are in the type of the arithmetic.
    std::uint64_t alpha = 0;
    std::uint64_t beta = 0;
    write_element(gemm_.d.type == f64 ? f64 : f32, &alpha, 0, gemm_.alpha);
    write_element(gemm_.d.type == f64 ? f64 : f32, &beta, 0, gemm_.c ? 1 : 0);
    for (std::int64_t call = 0; call < gemm_.d.calls.elements(); ++call) {
      const auto data = [&](const Matrix& matrix) {
        return static_cast<std::byte*>(buffers[matrix.slot]) +
               matrix.calls.offset_of(call) * bits_of(matrix.type) / 8;
      };
      KEIRIN_CUBLASLT(cublasLtMatmul, handle_.get(), &product, &alpha, data(gemm_.a), &a,
                      data(gemm_.b), &b, &beta, data(gemm_.c ? *gemm_.c : gemm_.d), &c,
                      data(gemm_.d), &d, &algorithm_, context.workspace, workspace_bytes_,
                      static_cast<cudaStream_t>(context.stream));
    }
  }

 private:
  Gemm gemm_;
  Layouts layouts_;
  bool tf32_;
  cublasLtMatmulAlgo_t algorithm_;
  std::size_t workspace_bytes_;
  Handle handle_;  ///< Threads may share it.
};

Handle new_handle() {
  const auto destroy = KEIRIN_IMPORT(library(), cublasLtDestroy);
  cublasLtHandle_t handle = nullptr;
  KEIRIN_CUBLASLT(cublasLtCreate, &handle);
  return {handle, destroy};
}

}  // namespace

Engine engine(const DeviceProfile& gpu) {
  const Handle handle = gpu.index ? new_handle() : nullptr;
  return with_honest_clamps({
      .name = "cuda.cublaslt",
      .version = handle ? std::to_string(KEIRIN_IMPORT(library(), cublasLtGetVersion)()) : "0",
      .device = "cuda",
      .ops = {OpKind::matmul},
      .in_place = {Role::extra},
      .typed_steps = true,
      .needs = {no_empty_tensor(), needs::unquantized(), needs::types({f16, bf16, f32, f64})},
      .priority = {{.priority = contraction_priority}},
      .configs = [handle](const Request& request) { return configs(request.problem, handle); },
      .build = [handle](const Request& request, const Config& config) -> Kernel {
        if (!handle) return {[](const Context& /*context*/) {}};  // A profile runs nothing.
        return {Multiplication(request.problem, config, handle)};
      },
  });
}

}  // namespace keirin::cuda_plugin::cublaslt
