// Convolution in its three directions, and pooling in its two.
#include <fmt/format.h>

#include "engines/cuda/cudnn/lowering.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

using Id = Lowering::Id;

constexpr int fewest_spatial_axes = 2;
/// The most that an index of type INT8 can tell apart.
constexpr std::int64_t most_indexed_taps = 128;

Dims widened(const Dims& spatial, std::int64_t filler) {
  Dims result = Dims::filled(std::max(0, fewest_spatial_axes - spatial.size()), filler);
  for (const std::int64_t value : spatial) result.push_back(value);
  return result;
}

Id image(Lowering& graph, Role role, const Layout& layout) {
  const TensorSpec& spec = graph.problem[role];
  return graph.operand(graph.problem.slot(role), dense(spec, planar(spec.dims), layout));
}

/// The padding after the input that the last window reaches into, or a negative number.
std::int64_t overhang(const Window& window, const Dims& input, const Dims& output, int axis) {
  const std::int64_t extent = (window.size[axis] - 1) * window.dilation[axis] + 1;
  return (output[axis + 2] - 1) * window.stride[axis] + extent - window.padding[axis] -
         input[axis + 2];
}

/// Any end padding that gives as many outputs means the same. More engines take it if it equals
/// that at the start.
Window window_for_cudnn(Window window, const Dims& input, const Dims& output) {
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const std::int64_t least = overhang(window, input, output, axis);
    const std::int64_t most = least + window.stride[axis] - 1;
    if (window.padding[axis] < 0 || most < 0) refuse("cannot crop by negative padding");
    window.padding_end[axis] = std::clamp(window.padding[axis], least, most);
  }
  return {widened(window.size, 1), widened(window.stride, 1), widened(window.dilation, 1),
          widened(window.padding, 0), widened(window.padding_end, 0)};
}

/// cuDNN has no axis for groups, and wants weights in the images' layout.
Id weights(Lowering& graph, Role role, const Layout& layout) {
  const TensorSpec& given = graph.problem[role];
  Dims dims = given.dims.from(1);
  dims[0] *= given.dims[0];
  const Dims merged = layout.strides_for(dims);
  Dims strides = {merged[0] * given.dims[1]};
  for (const std::int64_t stride : merged) strides.push_back(stride);
  const TensorSpec view = dense(given, planar(dims), layout);
  if (given.has_layout(strided(strides))) return graph.operand(graph.problem.slot(role), view);
  return graph.staged(role, {given.type, given.dims, strides}, view);
}

/// One direction of a convolution, with the roles of the forward direction's three tensors.
struct Direction {
  Role input;
  Role weights;
  Role output;
  Descriptor::Kind kind;
  std::array<Attribute::Name, 4> names;  ///< Of those three, and of the window.
};

Direction direction_of(const Problem& problem) {
  if (problem.kind() == OpKind::conv) {
    return {Role::x,
            Role::w,
            Role::result,
            CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC}};
  }
  if (problem.kind() == OpKind::conv_data_gradient) {
    return {
        Role::result,
        Role::w,
        Role::x,
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC}};
  }
  return {Role::x,
          Role::result,
          Role::dy,
          CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC}};
}

Descriptor describe_convolution(const Window& window, Type type) {
  return {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
          {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, data_type_of(arithmetic_of(type))},
           {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION},
           {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, window.size.size()},
           {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.stride},
           {CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilation},
           {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.padding},
           {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.padding_end}}};
}

cudnnResampleMode_t mode_of(const Pool& pool, const Dims& input, const Dims& output) {
  const Window& window = pool.window;
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const std::int64_t after = overhang(window, input, output, axis);
    if (window.dilation[axis] != 1) refuse("cannot dilate a pooling window");
    if (std::max(window.padding[axis], after) >= window.size[axis]) {
      refuse("cannot pool a window that lies wholly in the padding");
    }
    if (pool.mode == PoolMode::average_padded && after > window.padding_end[axis]) {
      refuse("cannot count only the declared padding in ceil mode");
    }
  }
  if (pool.mode == PoolMode::max) return CUDNN_RESAMPLE_MAXPOOL;
  return pool.mode == PoolMode::average ? CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING
                                        : CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING;
}

Descriptor describe_pooling(const Pool& pool, const TensorSpec& input, const TensorSpec& output,
                            const Layout& layout) {
  const Window window = window_for_cudnn(pool.window, input.dims, output.dims);
  // Its heuristics let that through, but NVIDIA supports it only for channels-last images.
  if (layout.kind != channels_last.kind && window.padding != window.padding_end) {
    refuse("needs channels-last images to pad their ends unequally");
  }
  return {
      CUDNN_BACKEND_RESAMPLE_DESCRIPTOR,
      {{CUDNN_ATTR_RESAMPLE_MODE, CUDNN_TYPE_RESAMPLE_MODE, mode_of(pool, input.dims, output.dims)},
       {CUDNN_ATTR_RESAMPLE_COMP_TYPE, data_type_of(arithmetic_of(input.type))},
       {CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN},
       {CUDNN_ATTR_RESAMPLE_PADDING_MODE, CUDNN_TYPE_PADDING_MODE,
        pool.mode == PoolMode::max ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD},
       {CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, window.size.size()},
       {CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, window.size},
       {CUDNN_ATTR_RESAMPLE_STRIDES, window.stride},
       {CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, window.padding},
       {CUDNN_ATTR_RESAMPLE_POST_PADDINGS, window.padding_end}}};
}

/// cuDNN's indices are row-major positions in the window too, but signed.
Id indices(Lowering& graph, const Pool& pool, const Layout& layout) {
  TensorSpec spec = graph.problem[Role::indices];
  if (spec.type == u8) {
    const std::int64_t taps = pool.window.size.product();
    if (taps > most_indexed_taps) refuse(fmt::format("cannot index {} taps in a byte", taps));
    spec.type = s8;
  }
  return graph.operand(graph.problem.slot(Role::indices), dense(spec, planar(spec.dims), layout));
}

}  // namespace

Dims planar(const Dims& image) {
  Dims result = {image[0], image[1]};
  for (const std::int64_t size : widened(image.from(2), 1)) result.push_back(size);
  return result;
}

void lower_convolution(Lowering& graph) {
  const Problem& problem = graph.problem;
  const auto [input, filter, output, kind, names] = direction_of(problem);
  const Layout layout = shared_layout(problem, {input, output});
  const std::array tensors = {image(graph, input, layout), weights(graph, filter, layout),
                              image(graph, output, layout)};
  const Id result = tensors[input == Role::result ? 0 : filter == Role::result ? 1 : 2];
  if (filter == Role::result && !problem.epilogue.empty()) {
    refuse("cannot fuse an epilogue into a weight gradient");
  }
  TensorSpec sums = graph.spec(result);
  sums.type = arithmetic_of(problem[Role::x].type);
  const Id anchor = graph.intermediate(sums);
  Lowering::Ports ports;
  for (const Id tensor : tensors) {
    ports.emplace_back(names.at(ports.size()), tensor == result ? anchor : tensor);
  }
  const Window exact =
      window_for_cudnn(*problem.window(), problem[input].dims, problem[output].dims);
  graph.add(kind, {{names.back(), describe_convolution(exact, sums.type)}}, ports);
  graph.store(lower_epilogue(graph, anchor, layout), result);
}

void lower_pooling(Lowering& graph) {
  const Problem& problem = graph.problem;
  const bool is_forward = problem.kind() == OpKind::pool;
  const Pool& pool = is_forward ? problem.as<Pool>() : problem.as<PoolGradient>().forward;
  const Role input = is_forward ? Role::x : Role::result;
  const Role output = is_forward ? Role::result : Role::dy;
  const Layout layout = shared_layout(problem, {input, output, Role::indices});
  const Descriptor window = describe_pooling(pool, problem[input], problem[output], layout);
  Lowering::Ports ports = {{is_forward ? CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC
                                       : CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC,
                            image(graph, input, layout)},
                           {is_forward ? CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC
                                       : CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC,
                            image(graph, output, layout)}};
  // A maximum's gradient must go by the indices. cuDNN also accepts the forward input and result in
  // their place, but then crashes in its heuristics.
  if (problem.has(Role::indices)) {
    ports.emplace_back(is_forward ? CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC
                                  : CUDNN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC,
                       indices(graph, pool, layout));
  }
  graph.add(is_forward ? CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR
                       : CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR,
            {{is_forward ? CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC
                         : CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC,
              window}},
            ports);
}

}  // namespace keirin::cuda_plugin::cudnn
