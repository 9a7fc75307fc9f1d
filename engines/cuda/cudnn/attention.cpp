// Attention and its gradient, spelt out in matmuls, reductions and pointwise operations. cuDNN
// recognises these very graphs, and runs each as one fused kernel.
#include <fmt/format.h>

#include <cmath>

#include "engines/cuda/cudnn/lowering.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

using Id = Lowering::Id;

constexpr int rank = 4;
constexpr int heads = 1;
constexpr int rows = 2;
constexpr int columns = 3;
/// cuDNN's kernels load this many 16-bit elements at a time, and do not check that they may.
constexpr std::int64_t vector_elements = 8;
constexpr int vector_bytes = 16;

TensorSpec transposed(TensorSpec spec) {
  std::swap(spec.dims[rows], spec.dims[columns]);
  std::swap(spec.strides[rows], spec.strides[columns]);
  return spec;
}

/// The tensors of one attention problem, and the operations between them.
class Attending {
 public:
  Attending(Lowering& graph, const Attention& attention)
      : graph_(graph),
        problem_(graph.problem),
        attention_(attention),
        type_(problem_[Role::query].type) {
    if (type_ != f16 && type_ != bf16)
      refuse(fmt::format("needs f16 or bf16, got {}", name_of(type_)));
    if (problem_.has(Role::key_length)) refuse("cannot limit the keys by key_length");
    if (attention.undefined == UndefinedSoftmax::zero ||
        (attention.undefined == UndefinedSoftmax::nan && problem_.has(Role::mask))) {
      refuse("cannot choose what a query gives whose softmax is not defined");
    }
    // Its kernels may find a row's maximum before they scale, and hide a key before that too.
    if (!std::isnormal(static_cast<float>(attention.scale)) || attention.scale < 0) {
      refuse(fmt::format("needs a positive scale, got {}", attention.scale));
    }
    scale_ = graph.scalar(attention.scale, rank);
  }

  void forward() {
    const Id scores = masked_scores();
    const Id largest = reduce(CUDNN_REDUCE_TENSOR_MAX, scores, columns);
    const Id powers = apply(CUDNN_POINTWISE_EXP, {apply(CUDNN_POINTWISE_SUB, {scores, largest})});
    const Id sum = reduce(CUDNN_REDUCE_TENSOR_ADD, powers, columns);
    // The pattern has these even if nothing reads them.
    const Id statistics = apply(CUDNN_POINTWISE_ADD, {largest, apply(CUDNN_POINTWISE_LOG, {sum})});
    if (problem_.has(Role::log_sum_exp)) graph_.store(statistics, log_sum_exp());
    const Id probabilities = narrowed(apply(CUDNN_POINTWISE_DIV, {powers, sum}));
    graph_.store(matmul(probabilities, matrices(Role::value)), matrices(Role::result));
  }

  /// The multiplications by one stand where cuDNN's pattern has dropout. If delta and the sums of
  /// dquery are stored, its kernel adds to those sums atomically. Otherwise it keeps the gradient
  /// of every score, in a workspace that grows with the square of the length.
  void backward() {
    const Id dy = matrices(Role::dy);
    const Id one = graph_.scalar(1, rank);
    const Id products = apply(CUDNN_POINTWISE_MUL, {dy, matrices(Role::y)});
    Id delta =
        apply(CUDNN_POINTWISE_MUL, {reduce(CUDNN_REDUCE_TENSOR_ADD, products, columns), one});
    if (graph_.adds_atomically) delta = stored(delta);
    const Id probabilities =
        apply(CUDNN_POINTWISE_EXP, {apply(CUDNN_POINTWISE_SUB, {masked_scores(), log_sum_exp()})});
    sum_over_heads(matmul(transpose(probabilities), dy), Role::dvalue, Role::value);

    Id gradient = apply(CUDNN_POINTWISE_MUL, {matmul(dy, matrices(Role::value, true)), one});
    gradient = apply(CUDNN_POINTWISE_SUB, {gradient, delta});
    gradient = apply(CUDNN_POINTWISE_MUL, {gradient, probabilities});
    gradient = apply(CUDNN_POINTWISE_MUL, {gradient, scale_});
    sum_over_heads(matmul(transpose(gradient), matrices(Role::query)), Role::dkey, Role::key);
    Id dquery = matmul(gradient, transpose(matrices(Role::key, true)));
    if (graph_.adds_atomically) dquery = apply(CUDNN_POINTWISE_IDENTITY, {stored(dquery)});
    graph_.store(dquery, matrices(Role::result));
  }

 private:
  Id matrices(Role role, bool is_transposed = false) {
    const TensorSpec& spec = problem_[role];
    bool fits = spec.type == type_ && spec.alignment >= vector_bytes &&
                spec.strides[columns] == 1 && spec.dims[columns] % vector_elements == 0;
    for (int axis = 0; axis < columns; ++axis) {
      fits = fits && spec.strides[axis] > 0 && spec.strides[axis] % vector_elements == 0;
    }
    if (!fits) {
      refuse(fmt::format("needs {} in aligned rows of a multiple of {} {} elements", name_of(role),
                         vector_elements, name_of(type_)));
    }
    return graph_.operand(problem_.slot(role), is_transposed ? transposed(spec) : spec);
  }

  Id row_major_operand(Role role) {
    const TensorSpec spec = without_broadcast(problem_[role]);
    if (!spec.has_layout(row_major) || (role != Role::mask && spec.dims != problem_[role].dims)) {
      refuse(fmt::format("needs a row-major {}", name_of(role)));
    }
    return graph_.operand(problem_.slot(role), dense(spec, spec.dims));
  }
  Id log_sum_exp() {
    if (problem_[Role::log_sum_exp].type != f32) refuse("needs log_sum_exp in f32");
    return row_major_operand(Role::log_sum_exp);
  }

  Id masked_scores() {
    Id scores = apply(CUDNN_POINTWISE_MUL,
                      {matmul(matrices(Role::query), matrices(Role::key, true)), scale_});
    const Dims dims = graph_.spec(scores).dims;
    if (problem_.has(Role::mask)) {
      const Id mask = row_major_operand(Role::mask);
      if (graph_.spec(mask).dims[columns] != dims[columns]) refuse("needs a mask for each key");
      scores = apply(CUDNN_POINTWISE_ADD, {scores, mask});
    }
    const bool from_end = attention_.causal == Causal::bottom_right && dims[rows] != dims[columns];
    if (attention_.causal == Causal::none || (from_end && dims[rows] == 1)) return scores;
    Id last_seen = index_along(scores, rows);
    if (from_end) {
      if (problem_.has(Role::mask)) refuse("cannot add a mask to a bottom-right causal one");
      if (dims[rows] > dims[columns]) refuse("needs every query to see a key");
      last_seen = graph_.pointwise(CUDNN_POINTWISE_ADD,
                                   {last_seen, graph_.scalar(dims[columns], rank, s32)}, {}, s32);
      last_seen = graph_.pointwise(CUDNN_POINTWISE_SUB,
                                   {last_seen, graph_.scalar(dims[rows], rank, s32)}, {}, s32);
    }
    const Id is_seen = graph_.pointwise(CUDNN_POINTWISE_CMP_GE,
                                        {last_seen, index_along(scores, columns)}, {}, boolean);
    constexpr int first_with_infinite_fill = 91000;
    const double fill = version() >= first_with_infinite_fill ? -HUGE_VAL : lowest_of(f32);
    return apply(CUDNN_POINTWISE_BINARY_SELECT, {scores, graph_.scalar(fill, rank), is_seen});
  }

  /// Adds up the gradients of the query heads that share a head of `forward`.
  void sum_over_heads(Id gradient, Role role, Role forward) {
    const Dims& dims = problem_[forward].dims;
    if (graph_.spec(gradient).dims != dims) {
      gradient = reduce(CUDNN_REDUCE_TENSOR_ADD, narrowed(gradient), heads, dims[heads]);
    }
    graph_.store(gradient,
                 problem_.has(role) ? matrices(role) : graph_.unwanted(dense({type_}, dims)));
  }

  Id apply(cudnnPointwiseMode_t mode, const std::vector<Id>& arguments) {
    return graph_.pointwise(mode, arguments);
  }
  Id index_along(Id tensor, int axis) {
    return graph_.pointwise(CUDNN_POINTWISE_GEN_INDEX, {tensor},
                            {{CUDNN_ATTR_POINTWISE_AXIS, axis}}, s32);
  }
  Id stored(Id tensor) {
    const Id real = graph_.unwanted(dense({f32}, graph_.spec(tensor).dims));
    graph_.store(tensor, real);
    return real;
  }
  Id narrowed(Id tensor) {
    graph_.tensors[static_cast<int>(tensor)].spec.type = type_;
    return tensor;
  }

  Id matmul(Id left, Id right) {
    Dims dims = graph_.spec(left).dims;
    dims[columns] = graph_.spec(right).dims[columns];
    const Id result = graph_.intermediate(dense({f32}, dims));
    const Descriptor product(CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                             {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT}});
    graph_.add(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
               {{CUDNN_ATTR_OPERATION_MATMUL_DESC, product}},
               {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, left},
                {CUDNN_ATTR_OPERATION_MATMUL_BDESC, right},
                {CUDNN_ATTR_OPERATION_MATMUL_CDESC, result}});
    return result;
  }

  Id reduce(cudnnReduceTensorOp_t mode, Id tensor, int axis, std::int64_t remaining = 1) {
    Dims dims = graph_.spec(tensor).dims;
    dims[axis] = remaining;
    const Id result = graph_.intermediate(dense({f32}, dims));
    const Descriptor reduction(
        CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
        {{CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, mode},
         {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT}});
    graph_.add(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
               {{CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction}},
               {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC, tensor},
                {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result}});
    return result;
  }

  /// cuDNN's reshape keeps the memory, so with swapped strides it transposes.
  Id transpose(Id tensor) {
    const Id result = narrowed(graph_.intermediate(transposed(graph_.spec(tensor))));
    graph_.add(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, {},
               {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, tensor},
                {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result}});
    return result;
  }

  Lowering& graph_;
  const Problem& problem_;
  const Attention& attention_;
  Type type_;
  Id scale_;
};

}  // namespace

void lower_attention(Lowering& graph) { Attending(graph, graph.problem.as<Attention>()).forward(); }

void lower_attention_gradient(Lowering& graph) {
  Attending(graph, graph.problem.as<AttentionGradient>().forward).backward();
}

}  // namespace keirin::cuda_plugin::cudnn
