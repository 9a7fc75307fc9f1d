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

bool drops_nan(const Problem& problem) {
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

/// oneDNN's plain loops take seconds over a large sum of products, so they must not be raced.
bool is_plain_loops(const Problem& problem, const Implementation& implementation) {
  const bool sums_products = problem.has(Role::w) || problem.kind() == OpKind::conv_weight_gradient;
  return sums_products && name_of(implementation).find("ref") != std::string::npos;
}

}  // namespace

std::string name_of(const Implementation& implementation) {
  const char* name = nullptr;
  KEIRIN_DNNL(dnnl_primitive_desc_query(implementation.get(), dnnl_query_impl_info_str, 0,
                                        static_cast<void*>(&name)));
  return name;
}

std::vector<Note> notes_of(const Problem& problem, const Implementation& implementation) {
  const Numerics& numerics = problem.numerics;
  std::vector<Note> notes;
  if (is_winograd(implementation)) notes.push_back(Note::winograd);
  if (numerics.math == MathMode::tf32) notes.push_back(Note::tf32);
  if (numerics.math != MathMode::strict || numerics.accumulation != Accumulation::strict) {
    notes.push_back(Note::reduced_precision);
  }
  if (is_plain_loops(problem, implementation)) notes.push_back(Note::reference);
  if (drops_nan(problem)) notes.push_back(Note::drops_nan);
  if (saturates(problem, implementation) || may_round_integers(problem)) {
    notes.push_back(Note::saturates);
  }
  return notes;
}

}  // namespace keirin::onednn
