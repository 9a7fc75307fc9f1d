// Layer, RMS and batch norm, and their gradients.
//
// cuDNN saves 1 / sqrt(variance + epsilon) where we save the variance, so a pass converts it.
#include <fmt/format.h>

#include "engines/cuda/cudnn/lowering.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

using Id = Lowering::Id;

/// A norm's tensors as cuDNN wants them: with four axes, of which the second has the parameters.
class Shapes {
 public:
  Shapes(Lowering& graph, const Norm& norm) : graph_(graph), problem_(graph.problem) {
    if (norm.given_statistics) refuse("cannot normalise by given statistics");
    if (norm.groups != 1) refuse("cannot normalise groups");
    if (!problem_.has(Role::scale)) refuse("needs a scale");
    const Dims& dims = problem_[Role::x].dims;
    Dims parameter_dims = Dims::filled(dims.size(), 1);
    const int first = dims.size() - norm.axes.size();
    if (!norm.axes.empty() && norm.axes[0] == first) {
      mode = norm.centred ? CUDNN_LAYER_NORM : CUDNN_RMS_NORM;
      const std::int64_t length = dims.from(first).product();
      data_ = {dims.product() / length, length, 1, 1};
      statistics_ = {data_[0], 1, 1, 1};
      for (const std::int64_t axis : norm.axes) parameter_dims[axis] = dims[axis];
    } else if (first == 1 && dims.size() > 1 && !norm.axes.contains(1) && norm.centred) {
      data_ = {dims[0], dims[1], dims.from(2).product(), 1};
      statistics_ = {1, dims[1], 1, 1};
      parameter_dims[1] = dims[1];
    } else {
      refuse("needs a layer, RMS or batch norm");
    }
    for (const Role role : {Role::scale, Role::shift, Role::dscale, Role::dshift}) {
      if (!problem_.has(role) || problem_[role].dims == parameter_dims) continue;
      refuse(fmt::format("needs {} of {}", name_of(role), to_string(parameter_dims)));
    }
  }

  Id data(Role role) const {
    if (mode != CUDNN_BATCH_NORM) return bound(role, data_, row_major);
    const Layout layout = shared_layout(problem_, {Role::x, Role::dy, Role::result});
    return graph_.operand(problem_.slot(role), dense(problem_[role], data_, layout));
  }
  Id parameter(Role role) const {
    return small(role, {1, data_[1], 1, 1}, problem_[Role::scale].type);
  }
  Id mean() const { return small(Role::mean, statistics_, f32); }
  /// `chain` converts it from the variance, or to it.
  Id inverse_deviation(std::vector<Formula> chain) const {
    const TensorSpec view = dense({f32}, statistics_, channels_last);
    if (!problem_.has(Role::variance)) return graph_.unwanted(view);
    return graph_.staged(Role::variance, dense({f32}, problem_[Role::variance].dims), view,
                         std::move(chain));
  }

  cudnnBackendNormMode_t mode = CUDNN_BATCH_NORM;

 private:
  Id bound(Role role, const Dims& dims, const Layout& layout) const {
    if (!problem_[role].has_layout(layout))
      refuse(fmt::format("needs a row-major {}", name_of(role)));
    return graph_.operand(problem_.slot(role), dense(problem_[role], dims, channels_last));
  }
  Id small(Role role, const Dims& dims, Type type) const {
    return problem_.has(role) ? bound(role, dims, row_major)
                              : graph_.unwanted(dense({type}, dims, channels_last));
  }

  Lowering& graph_;
  const Problem& problem_;
  Dims data_;
  Dims statistics_;
};

}  // namespace

void lower_norm(Lowering& graph) {
  const Problem& problem = graph.problem;
  const Norm& norm = problem.as<Norm>();
  const Shapes shapes(graph, norm);
  if (norm.centred && !problem.has(Role::shift)) refuse("needs a shift");
  Lowering::Ports ports = {
      {CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, shapes.data(Role::x)},
      {CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, shapes.data(Role::result)},
      {CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, shapes.parameter(Role::scale)},
      {CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, graph.scalar(norm.epsilon, 4)}};
  if (problem.has(Role::shift)) {
    ports.emplace_back(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, shapes.parameter(Role::shift));
  }
  // To cuDNN, a batch norm at inference is one by given statistics.
  const bool saves =
      problem.has(Role::mean) || problem.has(Role::variance) || shapes.mode == CUDNN_BATCH_NORM;
  if (saves && norm.centred)
    ports.emplace_back(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, shapes.mean());
  if (saves) {
    ports.emplace_back(
        CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC,
        shapes.inverse_deviation(
            {{Function::pow, 1, -2}, {Function::linear, 1, -norm.epsilon}, {Function::relu}}));
  }
  graph.add(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR,
            {{CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_TYPE_NORM_MODE, shapes.mode},
             {CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_TYPE_NORM_FWD_PHASE,
              saves ? CUDNN_NORM_FWD_TRAINING : CUDNN_NORM_FWD_INFERENCE}},
            ports);
}

void lower_norm_gradient(Lowering& graph) {
  const Problem& problem = graph.problem;
  const Norm& norm = problem.as<NormGradient>().forward;
  const Shapes shapes(graph, norm);
  Lowering::Ports ports = {
      {CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, shapes.data(Role::x)},
      {CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, shapes.data(Role::dy)},
      {CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, shapes.data(Role::result)},
      {CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, shapes.parameter(Role::scale)},
      {CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, shapes.parameter(Role::dscale)},
      {CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC,
       shapes.inverse_deviation({{Function::linear, 1, norm.epsilon}, {Function::pow, 1, -0.5}})}};
  if (norm.centred) ports.emplace_back(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, shapes.mean());
  if (norm.centred || problem.has(Role::dshift)) {
    ports.emplace_back(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, shapes.parameter(Role::dshift));
  }
  graph.add(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR,
            {{CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_TYPE_NORM_MODE, shapes.mode}}, ports);
}

}  // namespace keirin::cuda_plugin::cudnn
