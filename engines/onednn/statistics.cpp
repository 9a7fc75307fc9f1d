// Softmax, the norms and reductions.
#include "engines/onednn/translation.hpp"

namespace keirin::onednn {
namespace {

dnnl_alg_kind_t algorithm_of(const Softmax& softmax) {
  if (softmax.form == SoftmaxForm::inf_as_zero) refuse("has no inf-as-zero softmax");
  return softmax.form == SoftmaxForm::log ? dnnl_softmax_log : dnnl_softmax_accurate;
}

/// What the three norm primitives take alike, in both directions.
class NormTranslation {
 public:
  NormTranslation(Translation& translation, const Norm& norm)
      : translation_(translation), norm_(norm), dims_(translation.problem[Role::x].dims) {
    const int rank = dims_.size();
    const bool all_but_one = norm.axes.size() == rank - 1;
    if (norm.axes == Dims{rank - 1} && norm.groups == 1) {
      family_ = Family::layer;
    } else if (all_but_one && norm.centred && !norm.axes.contains(1)) {
      family_ = Family::batch;
    } else if (all_but_one && norm.centred && !norm.axes.contains(0)) {
      family_ = Family::group;
    } else {
      refuse("has no norm over the axes " + to_string(norm.axes));
    }
    if (norm.given_statistics) flags_ |= dnnl_use_global_stats;
    if (!norm.centred) flags_ |= dnnl_rms_norm;
  }

  /// A scale, a shift or a gradient of one, if the problem has it.
  void bind_parameter(int name, Role role, dnnl_normalization_flags_t flag) {
    if (!translation_.problem.has(role)) return;
    const TensorSpec& spec = translation_.problem[role];
    const int axis = family_ == Family::layer ? dims_.size() - 1 : 1;
    const std::int64_t count = dims_[axis];
    if (spec.dims[axis] != count || spec.elements() != count || !spec.has_layout(row_major) ||
        (spec.type != f32 && family_ != Family::layer) ||
        spec.type != parameter_type_.value_or(spec.type)) {
      refuse("needs a dense scale and shift of one type, with a value for each channel");
    }
    parameter_type_ = spec.type;
    flags_ |= flag;
    translation_.bind(name, translation_.slot_of(role), {spec.type, {count}, {1}});
  }

  void bind_statistics() {
    statistics_ = bind_statistic(DNNL_ARG_VARIANCE, Role::variance);
    if (norm_.centred) bind_statistic(DNNL_ARG_MEAN, Role::mean);
  }

  Implementation forward(dnnl_prop_kind_t direction, const_dnnl_memory_desc_t x,
                         const_dnnl_memory_desc_t y, const_dnnl_primitive_attr_t attributes) const {
    if (family_ == Family::layer) {
      return KEIRIN_DESCRIBE(dnnl_layer_normalization_forward_primitive_desc_create_v2, direction,
                             x, y, statistics_, parameter_type(), norm_.epsilon, flags_,
                             attributes);
    }
    if (family_ == Family::batch) {
      return KEIRIN_DESCRIBE(dnnl_batch_normalization_forward_primitive_desc_create, direction, x,
                             y, norm_.epsilon, flags_, attributes);
    }
    return KEIRIN_DESCRIBE(dnnl_group_normalization_forward_primitive_desc_create, direction, x, y,
                           norm_.groups, norm_.epsilon, flags_, attributes);
  }

  Implementation backward(dnnl_prop_kind_t direction) const {
    const auto x = translation_.bind(DNNL_ARG_SRC, Role::x);
    const auto dy = translation_.bind(DNNL_ARG_DIFF_DST, Role::dy);
    const auto dx = translation_.bind(DNNL_ARG_DIFF_SRC, Role::result);
    const auto attributes = translation_.fuse();
    translation_.hint = forward(dnnl_forward_training, x, dy, nullptr);
    if (family_ == Family::layer) {
      return KEIRIN_DESCRIBE(dnnl_layer_normalization_backward_primitive_desc_create_v2, direction,
                             dx, dy, x, statistics_, parameter_type(), parameter_type(),
                             norm_.epsilon, flags_, translation_.hint.get(), attributes);
    }
    if (family_ == Family::batch) {
      return KEIRIN_DESCRIBE(dnnl_batch_normalization_backward_primitive_desc_create, direction, dx,
                             dy, x, norm_.epsilon, flags_, translation_.hint.get(), attributes);
    }
    return KEIRIN_DESCRIBE(dnnl_group_normalization_backward_primitive_desc_create, direction, dx,
                           dy, x, norm_.groups, norm_.epsilon, flags_, translation_.hint.get(),
                           attributes);
  }

 private:
  enum class Family : std::uint8_t { layer, batch, group };

  dnnl_data_type_t parameter_type() const { return data_type_of(parameter_type_.value_or(f32)); }

  const_dnnl_memory_desc_t bind_statistic(int name, Role role) {
    const int slot = translation_.slot_of(role);
    TensorSpec view = translation_.problem[role];
    if (view.type != f32) refuse("needs f32 statistics");
    for (int axis = dims_.size() - 1; axis >= 0; --axis) {
      const bool counts_groups = family_ == Family::group && axis == 1;
      if (norm_.axes.contains(axis) && !counts_groups) view = without_axis(view, axis);
    }
    return translation_.bind(name, slot, view);
  }

  Translation& translation_;
  Norm norm_;
  Dims dims_;
  Family family_ = Family::layer;
  unsigned flags_ = 0;
  std::optional<Type> parameter_type_;
  const_dnnl_memory_desc_t statistics_ = nullptr;
};

dnnl_alg_kind_t window_kind(const Problem& problem, const LocalNorm& options) {
  constexpr int most_axes = 5;
  if (options.size % 2 == 0 || problem[Role::x].rank() > most_axes)
    refuse("needs an odd window, and up to three spatial axes");
  return options.within_channel ? dnnl_lrn_within_channel : dnnl_lrn_across_channels;
}

}  // namespace

Translation softmax(const Problem& problem) {
  Translation translation(problem, DNNL_ARG_SRC);
  const auto& attributes = problem.as<Softmax>();
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_softmax_forward_primitive_desc_create, dnnl_forward_inference, algorithm_of(attributes),
      translation.bind(DNNL_ARG_SRC, Role::x), translation.bind(DNNL_ARG_DST, Role::result),
      attributes.axis, translation.fuse());
  return translation;
}

Translation softmax_gradient(const Problem& problem) {
  Translation translation(problem, DNNL_ARG_DIFF_DST);
  const Softmax& forward = problem.as<SoftmaxGradient>().forward;
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_softmax_backward_primitive_desc_create, algorithm_of(forward),
      translation.bind(DNNL_ARG_DIFF_SRC, Role::result),
      translation.bind(DNNL_ARG_DIFF_DST, Role::dy), translation.bind(DNNL_ARG_DST, Role::y),
      forward.axis, nullptr, translation.fuse());
  return translation;
}

Translation normalization(const Problem& problem) {
  Translation translation(problem, DNNL_ARG_SRC);
  NormTranslation norm(translation, problem.as<Norm>());
  norm.bind_parameter(DNNL_ARG_SCALE, Role::scale, dnnl_use_scale);
  norm.bind_parameter(DNNL_ARG_SHIFT, Role::shift, dnnl_use_shift);
  const bool has_statistics = problem.has(Role::mean) || problem.has(Role::variance);
  if (has_statistics) norm.bind_statistics();
  const bool training = has_statistics && !problem.as<Norm>().given_statistics;
  translation.implementation =
      norm.forward(training ? dnnl_forward_training : dnnl_forward_inference,
                   translation.bind(DNNL_ARG_SRC, Role::x),
                   translation.bind(DNNL_ARG_DST, Role::result), translation.fuse());
  return translation;
}

Translation normalization_gradient(const Problem& problem) {
  const Norm& forward = problem.as<NormGradient>().forward;
  if (!forward.centred && !forward.given_statistics) {
    refuse("subtracts a mean in the gradient of RMS norm, which has none");
  }
  const bool parameters = problem.has(Role::dscale) || problem.has(Role::dshift);
  if (parameters && problem.has(Role::scale) != problem.has(Role::dscale)) {
    refuse("needs a scale and its gradient together");
  }
  Translation translation(problem, DNNL_ARG_DIFF_DST);
  NormTranslation norm(translation, forward);
  norm.bind_parameter(DNNL_ARG_SCALE, Role::scale, dnnl_use_scale);
  norm.bind_parameter(DNNL_ARG_DIFF_SCALE, Role::dscale, dnnl_use_scale);
  norm.bind_parameter(DNNL_ARG_DIFF_SHIFT, Role::dshift, dnnl_use_shift);
  norm.bind_statistics();
  translation.implementation = norm.backward(parameters ? dnnl_backward : dnnl_backward_data);
  return translation;
}

Translation local_normalization(const Problem& problem) {
  const LocalNorm& options = problem.as<LocalNorm>();
  Translation translation(problem);
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_lrn_forward_primitive_desc_create, dnnl_forward_inference, window_kind(problem, options),
      translation.bind(DNNL_ARG_SRC, Role::x), translation.bind(DNNL_ARG_DST, Role::result),
      options.size, options.alpha, options.beta, options.bias, translation.fuse());
  return translation;
}

Translation local_normalization_gradient(const Problem& problem) {
  const LocalNorm& options = problem.as<LocalNormGradient>().forward;
  Translation translation(problem);
  const dnnl_alg_kind_t kind = window_kind(problem, options);
  const auto x = translation.bind(DNNL_ARG_SRC, Role::x);
  // Its own kernels want what a forward pass for training leaves, which the problem does not have.
  // After one for inference, it offers only those that do without.
  translation.hint =
      KEIRIN_DESCRIBE(dnnl_lrn_forward_primitive_desc_create, dnnl_forward_inference, kind, x, x,
                      options.size, options.alpha, options.beta, options.bias, nullptr);
  translation.implementation =
      KEIRIN_DESCRIBE(dnnl_lrn_backward_primitive_desc_create, kind,
                      translation.bind(DNNL_ARG_DIFF_SRC, Role::result),
                      translation.bind(DNNL_ARG_DIFF_DST, Role::dy), x, options.size, options.alpha,
                      options.beta, options.bias, translation.hint.get(), translation.fuse());
  return translation;
}

Translation reduction(const Problem& problem) {
  constexpr std::array in_order_of_mode = {dnnl_reduction_sum,  dnnl_reduction_mul,
                                           dnnl_reduction_min,  dnnl_reduction_max,
                                           dnnl_reduction_mean, dnnl_reduction_norm_lp_power_p_sum};
  Translation translation(problem);
  const auto& reduce = problem.as<Reduce>();
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_reduction_primitive_desc_create,
      in_order_of_mode.at(static_cast<std::size_t>(reduce.mode)),
      translation.bind(DNNL_ARG_SRC, Role::x), translation.bind(DNNL_ARG_DST, Role::result),
      reduce.power, 0, translation.fuse({.sum = true}));
  return translation;
}

}  // namespace keirin::onednn
