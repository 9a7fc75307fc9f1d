// An epilogue as oneDNN's post-ops. Those form a chain, each reading the one before, which may end
// in one zero point for the result. A division stays a post-op, since oneDNN would multiply by the
// reciprocal of a result's scale.
#include <fmt/format.h>

#include <cmath>
#include <map>

#include "engines/onednn/translation.hpp"

namespace keirin::onednn {
namespace {

bool commutes(Function function) {
  return function == Function::add || function == Function::mul || function == Function::min ||
         function == Function::max || function == Function::eq || function == Function::ne;
}

class Chain {
 public:
  Chain(Translation& translation, const Fusion& fusion)
      : translation_(translation), problem_(translation.problem), fusion_(fusion) {
    dnnl_post_ops_t made = nullptr;
    KEIRIN_DNNL(dnnl_post_ops_create(&made));
    post_ops_.reset(made, dnnl_post_ops_destroy);
    if (fusion.first_step > 0) running_ = {Value::Source::step, fusion.first_step - 1};
  }

  void append_all() {
    const int steps = static_cast<int>(problem_.epilogue.size());
    for (int index = fusion_.first_step; index < steps; ++index) {
      const EpilogueStep& step = problem_.epilogue[index];
      if (summand_of({Value::Source::step, index})) continue;  // Part of a later sum.
      if (step.formula.form != Form::value) refuse("has no post-op for a derivative");
      append(step, steps - 1 - index);
      running_ = {Value::Source::step, index};
    }
    KEIRIN_DNNL(dnnl_primitive_attr_set_post_ops(translation_.attributes.get(), post_ops_.get()));
  }

 private:
  /// factor * operand + offset, where the operand may be the result's buffer.
  struct Summand {
    int slot;
    double factor = 1;
    double offset = 0;
  };

  std::optional<Summand> summand_of(const Value& value) const {
    if (!fusion_.sum || value.source == Value::Source::anchor) return {};
    if (value.source == Value::Source::operand) {
      if (problem_.operands[value.index].access != Access::overwritten) return {};
      return Summand{value.index};
    }
    const auto& [formula, arguments, type] = problem_.epilogue[value.index];
    if (formula.function != Function::linear || formula.form != Form::value ||
        arguments[0].source != Value::Source::operand || !summand_of(arguments[0])) {
      return {};
    }
    return Summand{arguments[0].index, formula.alpha, formula.beta};
  }

  void append(const EpilogueStep& step, int steps_left) {
    const Function function = step.formula.function;
    auto [first, second, third] = step.arguments;
    if (function == Function::select || (commutes(function) && second == running_)) {
      std::swap(first, second);
    }
    if (first != running_) refuse("needs an epilogue in which each step reads the one before");
    if (arity_of(function) == 1) {
      KEIRIN_DNNL(dnnl_post_ops_append_eltwise(post_ops_.get(), algorithm_of(step.formula),
                                               step.formula.alpha, step.formula.beta));
    } else if (function == Function::select) {
      const auto condition = bind(DNNL_ARG_SRC_2, second);
      KEIRIN_DNNL(dnnl_post_ops_append_binary_v2(post_ops_.get(), dnnl_binary_select,
                                                 bind(DNNL_ARG_SRC_1, third), condition));
    } else if (const auto summand = summand_of(second); summand && function == Function::add) {
      append_sum(*summand);
    } else if (function == Function::prelu) {
      append_prelu(second);
    } else if (steps_left == 0 && ends_in_zero_point()) {
      const TensorSpec spec = spec_of(second);
      translation_.bind_quantization(DNNL_ARG_ATTR_ZERO_POINTS, DNNL_ARG_DST, spec.dims,
                                     second.index, spec);
    } else {
      const auto operand = bind(DNNL_ARG_SRC_1, second);
      KEIRIN_DNNL(
          dnnl_post_ops_append_binary(post_ops_.get(), algorithm_of(step.formula), operand));
    }
  }

  void append_sum(const Summand& summand) {
    const double zero_point = summand.offset == 0 ? 0 : -summand.offset / summand.factor;
    if (translation_.summed_slot >= 0 || zero_point != std::round(zero_point) ||
        std::abs(zero_point) > highest_of(s32)) {
      refuse("needs one sum, with a whole zero point");
    }
    translation_.summed_slot = summand.slot;
    const Type type = problem_.operands[summand.slot].spec.type;
    KEIRIN_DNNL(dnnl_post_ops_append_sum(
        post_ops_.get(), summand.factor, static_cast<std::int32_t>(zero_point),
        type == problem_[Role::result].type ? dnnl_data_type_undef : data_type_of(type)));
  }

  void append_prelu(const Value& slopes) {
    const TensorSpec spec = spec_of(slopes);
    if (spec.type != f32 || !spec.has_layout(spec.rank() > 2 ? channels_last : row_major)) {
      refuse("needs channels-last f32 slopes for prelu");
    }
    int mask = 0;
    for (int axis = 0; axis < spec.rank(); ++axis) mask |= (spec.dims[axis] > 1 ? 1 : 0) << axis;
    bind(DNNL_ARG_WEIGHTS, slopes);
    KEIRIN_DNNL(dnnl_post_ops_append_prelu(post_ops_.get(), mask));
  }

  bool ends_in_zero_point() const {
    const auto& [formula, arguments, type] = problem_.epilogue.back();
    return fusion_.result_zero_point && is_integer(problem_[Role::result].type) &&
           formula.function == Function::add && arguments[1].source == Value::Source::operand &&
           spec_of(arguments[1]).type == s32 && spec_of(arguments[1]).elements() == 1 &&
           !summand_of(arguments[1]);
  }

  TensorSpec spec_of(const Value& value) const {
    if (value.source != Value::Source::operand) refuse("needs a tensor as a post-op's argument");
    return without_broadcast(problem_.operands[value.index].spec);
  }

  /// For the post-op that is appended next.
  const_dnnl_memory_desc_t bind(int name, const Value& value) {
    const int position = dnnl_post_ops_len(post_ops_.get());
    return translation_.bind(DNNL_ARG_ATTR_MULTIPLE_POST_OP(position) | name, value.index,
                             spec_of(value));
  }

  Translation& translation_;
  const Problem& problem_;
  Fusion fusion_;
  std::shared_ptr<dnnl_post_ops> post_ops_;
  Value running_;
};

}  // namespace

const_dnnl_primitive_attr_t Translation::fuse(const Fusion& fusion) {
  Chain(*this, fusion).append_all();
  return attributes.get();
}

dnnl_alg_kind_t algorithm_of(const Formula& formula) {
  using enum Function;
  static const std::map<Function, dnnl_alg_kind_t> from_argument = {
      {relu, dnnl_eltwise_relu},
      {elu, dnnl_eltwise_elu},
      {tanh, dnnl_eltwise_tanh},
      {logistic, dnnl_eltwise_logistic},
      {exp, dnnl_eltwise_exp},
      {sqrt, dnnl_eltwise_sqrt},
      {log, dnnl_eltwise_log},
      {square, dnnl_eltwise_square},
      {abs, dnnl_eltwise_abs},
      {linear, dnnl_eltwise_linear},
      {pow, dnnl_eltwise_pow},
      {clip, dnnl_eltwise_clip},
      {clip_open, dnnl_eltwise_clip_v2},
      {soft_relu, dnnl_eltwise_soft_relu},
      {swish, dnnl_eltwise_swish},
      {mish, dnnl_eltwise_mish},
      {gelu_erf, dnnl_eltwise_gelu_erf},
      {gelu_tanh, dnnl_eltwise_gelu_tanh},
      {hardsigmoid, dnnl_eltwise_hardsigmoid},
      {hardswish, dnnl_eltwise_hardswish},
      {round, dnnl_eltwise_round},
      {add, dnnl_binary_add},
      {sub, dnnl_binary_sub},
      {mul, dnnl_binary_mul},
      {div, dnnl_binary_div},
      {min, dnnl_binary_min},
      {max, dnnl_binary_max},
      {eq, dnnl_binary_eq},
      {ne, dnnl_binary_ne},
      {lt, dnnl_binary_lt},
      {le, dnnl_binary_le},
      {gt, dnnl_binary_gt},
      {ge, dnnl_binary_ge},
      {select, dnnl_binary_select}};
  static const std::map<Function, dnnl_alg_kind_t> from_result = {
      {relu, dnnl_eltwise_relu_use_dst_for_bwd},
      {elu, dnnl_eltwise_elu_use_dst_for_bwd},
      {tanh, dnnl_eltwise_tanh_use_dst_for_bwd},
      {logistic, dnnl_eltwise_logistic_use_dst_for_bwd},
      {exp, dnnl_eltwise_exp_use_dst_for_bwd},
      {sqrt, dnnl_eltwise_sqrt_use_dst_for_bwd},
      {clip_open, dnnl_eltwise_clip_v2_use_dst_for_bwd}};
  const auto& algorithms =
      formula.form == Form::derivative_from_result ? from_result : from_argument;
  const auto found = algorithms.find(formula.function);
  if (found == algorithms.end()) refuse(fmt::format("has no {}", name_of(formula.function)));
  return found->second;
}

}  // namespace keirin::onednn
