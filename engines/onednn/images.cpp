// Pooling and resampling. The workspace of oneDNN's max pooling is Keirin's indices, as long as
// every window has a tap inside the input.
#include "engines/onednn/translation.hpp"

namespace keirin::onednn {
namespace {

dnnl_alg_kind_t algorithm_of(const Pool& pool, const Window& exact) {
  if (pool.mode == PoolMode::max) return dnnl_pooling_max;
  if (pool.mode == PoolMode::average) return dnnl_pooling_avg_exclude_padding;
  bool overhangs = false;
  bool padded = false;
  for (int axis = 0; axis < exact.size.size(); ++axis) {
    overhangs |= exact.padding_end[axis] > pool.window.padding_end[axis];
    padded |= pool.window.padding[axis] != 0 || pool.window.padding_end[axis] != 0;
  }
  if (pool.mode == PoolMode::average_window || !overhangs) return dnnl_pooling_avg_include_padding;
  if (padded) refuse("cannot leave only the overhang of ceil mode out of the divisor");
  return dnnl_pooling_avg_exclude_padding;
}

dnnl_alg_kind_t algorithm_of(ResampleMode mode) {
  return mode == ResampleMode::nearest ? dnnl_resampling_nearest : dnnl_resampling_linear;
}

void bind_indices(Translation& translation, const Window& exact, const Dims& input) {
  if (!translation.problem.has(Role::indices)) return;
  for (int axis = 0; axis < exact.size.size(); ++axis) {
    const std::int64_t step = exact.dilation[axis] + 1;
    const std::int64_t span = (exact.size[axis] - 1) * step + 1;
    if (std::max(exact.padding[axis], exact.padding_end[axis]) >= span || step > input[axis + 2]) {
      refuse("has no index for a window that misses the input");
    }
  }
  translation.bind(DNNL_ARG_WORKSPACE, Role::indices);
}

Implementation describe_pooling(dnnl_prop_kind_t direction, const Pool& pool, const Window& exact,
                                const_dnnl_memory_desc_t x, const_dnnl_memory_desc_t y,
                                const_dnnl_primitive_attr_t attributes) {
  return KEIRIN_DESCRIBE(dnnl_pooling_forward_primitive_desc_create, direction,
                         algorithm_of(pool, exact), x, y, exact.stride.begin(), exact.size.begin(),
                         exact.dilation.begin(), exact.padding.begin(), exact.padding_end.begin(),
                         attributes);
}

}  // namespace

Translation pooling(const Problem& problem) {
  Translation translation(problem);
  const auto& pool = problem.as<Pool>();
  const Window exact = window_of(pool.window, problem[Role::x].dims, problem[Role::result].dims);
  bind_indices(translation, exact, problem[Role::x].dims);
  translation.implementation =
      describe_pooling(problem.has(Role::indices) ? dnnl_forward_training : dnnl_forward_inference,
                       pool, exact, translation.bind(DNNL_ARG_SRC, Role::x),
                       translation.bind(DNNL_ARG_DST, Role::result), translation.fuse());
  return translation;
}

Translation pooling_gradient(const Problem& problem) {
  Translation translation(problem);
  const Pool& pool = problem.as<PoolGradient>().forward;
  const Window exact = window_of(pool.window, problem[Role::result].dims, problem[Role::dy].dims);
  bind_indices(translation, exact, problem[Role::result].dims);
  const auto dx = translation.bind(DNNL_ARG_DIFF_SRC, Role::result);
  const auto dy = translation.bind(DNNL_ARG_DIFF_DST, Role::dy);
  translation.hint = describe_pooling(dnnl_forward_training, pool, exact, dx, dy, nullptr);
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_pooling_backward_primitive_desc_create, algorithm_of(pool, exact), dx, dy,
      exact.stride.begin(), exact.size.begin(), exact.dilation.begin(), exact.padding.begin(),
      exact.padding_end.begin(), translation.hint.get(), translation.fuse());
  return translation;
}

Translation resampling(const Problem& problem) {
  Translation translation(problem);
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_resampling_forward_primitive_desc_create, dnnl_forward_inference,
      algorithm_of(problem.as<Resample>().mode), nullptr, translation.bind(DNNL_ARG_SRC, Role::x),
      translation.bind(DNNL_ARG_DST, Role::result), translation.fuse({.sum = true}));
  return translation;
}

Translation resampling_gradient(const Problem& problem) {
  Translation translation(problem);
  const dnnl_alg_kind_t algorithm = algorithm_of(problem.as<ResampleGradient>().mode);
  const auto dx = translation.bind(DNNL_ARG_DIFF_SRC, Role::result);
  const auto dy = translation.bind(DNNL_ARG_DIFF_DST, Role::dy);
  translation.hint = KEIRIN_DESCRIBE(dnnl_resampling_forward_primitive_desc_create,
                                     dnnl_forward_training, algorithm, nullptr, dx, dy, nullptr);
  translation.implementation =
      KEIRIN_DESCRIBE(dnnl_resampling_backward_primitive_desc_create, algorithm, nullptr, dx, dy,
                      translation.hint.get(), translation.fuse());
  return translation;
}

}  // namespace keirin::onednn
