#include "engines/onednn/notes.hpp"

namespace keirin::onednn {
namespace {

bool is_winograd(const Implementation& implementation) {
  dnnl_alg_kind_t algorithm = dnnl_alg_kind_undef;
  // A primitive that has no algorithm leaves it undefined.
  dnnl_primitive_desc_query(implementation.get(), dnnl_query_alg_kind, 0, &algorithm);
  return algorithm == dnnl_convolution_winograd;
}

/// oneDNN clamps with the CPU's min and max, before an exponential too, and those lose a NaN. Its
/// `gt` and `ge` are true of one.
bool drops_nan(const EpilogueStep& step) {
  using enum Function;
  constexpr std::array keep_nan = {sqrt, square, abs, linear, round, add,   sub,   mul,
                                   div,  eq,     ne,  lt,     le,    prelu, select};
  return step.formula.form != Form::value ||
         std::ranges::find(keep_nan, step.formula.function) == keep_nan.end();
}

/// At an image's edge, a kernel may skip a tap or multiply it by zero. Only one of those is right
/// for a factor that is not finite.
bool may_mishandle_edges(const Problem& problem) {
  const auto is_padded = [](const Window& window) {
    const auto is_positive = [](std::int64_t padding) { return padding > 0; };
    return std::ranges::any_of(window.padding, is_positive) ||
           std::ranges::any_of(window.padding_end, is_positive);
  };
  if (problem.has(Role::w) && is_integer(problem[Role::w].type)) return false;
  if (const auto* conv = std::get_if<Conv>(&problem.operation)) return is_padded(conv->window);
  if (const auto* gradient = std::get_if<ConvWeightGradient>(&problem.operation)) {
    return is_padded(gradient->window);
  }
  const auto* transposed = std::get_if<ConvDataGradient>(&problem.operation);
  return transposed != nullptr &&
         (transposed->window.size.product() > 1 || transposed->window.stride.product() > 1);
}

bool drops_nan(const Problem& problem) {
  if (may_mishandle_edges(problem)) return true;
  if (std::ranges::any_of(problem.epilogue, [](const auto& step) { return drops_nan(step); })) {
    return true;
  }
  if (problem.has(Role::x) && is_integer(problem[Role::x].type)) return false;
  // A NaN converts to the lowest integer, and a blend multiplies an infinity by a weight of 0.
  if (is_integer(problem[Role::result].type)) return true;
  if (const auto* resample = std::get_if<Resample>(&problem.operation))
    return resample->mode == ResampleMode::linear;
  if (const auto* gradient = std::get_if<ResampleGradient>(&problem.operation))
    return gradient->mode == ResampleMode::linear;
  if (const auto* reduce = std::get_if<Reduce>(&problem.operation)) {
    return reduce->mode == ReduceMode::min || reduce->mode == ReduceMode::max;
  }
  if (const auto* pool = std::get_if<Pool>(&problem.operation)) return pool->mode == PoolMode::max;
  return problem.kind() == OpKind::softmax;
}

/// Without VNNI, x86 kernels add pairs of 8-bit products in 16 bits.
bool saturates(const Problem& problem, const Implementation& implementation) {
  constexpr std::array without_vnni = {dnnl_cpu_isa_sse41, dnnl_cpu_isa_avx, dnnl_cpu_isa_avx2,
                                       dnnl_cpu_isa_avx512_core};
  return problem.has(Role::w) && is_integer(problem[Role::x].type) &&
         !name_of(implementation).starts_with("ref") &&
         std::ranges::find(without_vnni, dnnl_get_effective_cpu_isa()) != without_vnni.end();
}

/// Some kernels take their exact sums through f32 on the way to a result of s32, and an average of
/// integers is a product with a reciprocal.
bool may_round_integers(const Problem& problem) {
  if (!problem.has(Role::x) || !is_integer(problem[Role::x].type)) return false;
  if (const auto* pool = std::get_if<Pool>(&problem.operation)) return pool->mode != PoolMode::max;
  return problem.has(Role::w) && problem.epilogue.empty() && problem[Role::result].type == s32;
}

/// Some kernels start their sums from a sum post-op's operand, so it comes before the products and
/// the bias, and others fuse it with its factor. Norms multiply by a reciprocal, and the gradients
/// of pooling and resampling may add up their terms in a 16-bit result.
bool may_round_floats_otherwise(const Translation& translation) {
  const Problem& problem = translation.problem;
  const OpKind kind = problem.kind();
  const bool scatters = kind == OpKind::pool_gradient || kind == OpKind::resample_gradient;
  return translation.summed_slot >= 0 || kind == OpKind::norm ||
         (scatters && problem[Role::result].type != f32);
}

bool sums_products(const Problem& problem) {
  return problem.has(Role::w) || problem.kind() == OpKind::conv_weight_gradient;
}

/// The instructions that multiply bf16 and round to it take a subnormal number for 0.
bool may_flush_subnormals(const Problem& problem) {
  return problem[Role::result].type == bf16 ||
         (sums_products(problem) && problem[Role::x].type == bf16);
}

/// oneDNN's plain loops take seconds over a large sum of products, so they must not be raced.
bool is_plain_loops(const Problem& problem, const Implementation& implementation) {
  return sums_products(problem) && name_of(implementation).find("ref") != std::string::npos;
}

}  // namespace

std::string name_of(const Implementation& implementation) {
  const char* name = nullptr;
  KEIRIN_DNNL(dnnl_primitive_desc_query(implementation.get(), dnnl_query_impl_info_str, 0,
                                        static_cast<void*>(&name)));
  return name;
}

std::vector<Note> notes_of(const Translation& translation, const Implementation& implementation) {
  const Problem& problem = translation.problem;
  const Numerics& numerics = problem.numerics;
  std::vector<Note> notes;
  if (is_winograd(implementation)) notes.push_back(Note::winograd);
  if (numerics.math == MathMode::tf32) notes.push_back(Note::tf32);
  if (numerics.math != MathMode::strict || numerics.accumulation != Accumulation::strict) {
    notes.push_back(Note::reduced_precision);
  }
  if (is_plain_loops(problem, implementation)) notes.push_back(Note::reference);
  if (drops_nan(problem) || is_winograd(implementation)) notes.push_back(Note::drops_nan);
  if (saturates(problem, implementation) || may_round_integers(problem) ||
      may_round_floats_otherwise(translation) || may_flush_subnormals(problem)) {
    notes.push_back(Note::saturates);
  }
  return notes;
}

}  // namespace keirin::onednn
