// Pooling, resampling and their gradients.
#include "engines/cuda/kernels/device/images.hpp"

#include "engines/cuda/kernels/expression.hpp"

namespace keirin::cuda_plugin::kernels {
namespace {

/// Coordinates are 32-bit, and a few of them are added.
constexpr std::int64_t longest_axis = 1 << 29;
/// Indices pass through f32 registers.
constexpr std::int64_t most_indexed_taps = 1 << 24;

int as_coordinate(std::int64_t value) {
  if (std::abs(value) > longest_axis)
    throw Error(ErrorCode::unsupported, "needs spatial axes of at most 2^29, with their padding");
  return static_cast<int>(value);
}

/// `axis_at(a)` describes the tensors' axis a, and the kernel reads `input`.
template <class Axis>
ImageFilter<Axis> filter_of(const Problem& problem, Role input, const auto& axis_at) {
  const Dims& dims = problem[Role::result].dims;
  const Strided result = operand(problem, Role::result);
  const Space space{dims, memory_order(dims, result), dims[1] == 1 ? Dims{} : Dims{1}};
  const int lacking = spatial_axes + 2 - dims.size();
  const auto image_of = [&](Role role) {
    Image image;
    Strided planes = operand(problem, role);
    for (int axis = 2; axis < dims.size(); ++axis) {
      image.strides[axis - 2 + lacking] = planes.strides[axis];
      planes = planes.without(axis);
    }
    image.view = space.view(planes);
    return image;
  };
  ImageFilter<Axis> body{
      space.runs(), {}, {}, image_of(input), epilogue_of(problem).output(space, result)};
  body.indices = input == Role::dy ? image_of(Role::indices)
                                   : Image{space.view(operand(problem, Role::indices))};
  for (int axis = 2; axis < dims.size(); ++axis) {
    body.coordinates[axis - 2 + lacking] = space.coordinate(axis);
    body.axes[axis - 2 + lacking] = {axis_at(axis)};
  }
  return body;
}

PoolAxis pool_axis(const Pool& pool, const Dims& input, const Dims& output, int axis) {
  const Window& window = pool.window;
  const int own = axis - 2;
  const int inputs = as_coordinate(input[axis]);
  const int padding = as_coordinate(window.padding[own]);
  const int reach = as_coordinate((output[axis] - 1) * window.stride[own] +
                                  window.size[own] * window.dilation[own]);
  Range counted{-padding, reach - padding};
  if (pool.mode == PoolMode::average) counted = {0, inputs};
  if (pool.mode == PoolMode::average_padded)
    counted.end = inputs + std::max(as_coordinate(window.padding_end[own]), 0);
  return {inputs,
          as_coordinate(output[axis]),
          as_coordinate(window.size[own]),
          as_coordinate(window.stride[own]),
          as_coordinate(window.dilation[own]),
          padding,
          static_cast<int>(window.size.from(own + 1).product()),
          counted};
}

/// Global pooling has too few outputs to give each a thread.
std::optional<Reduce> as_reduction(const Problem& problem) {
  const Pool& pool = problem.as<Pool>();
  const Window& window = pool.window;
  const Dims& dims = problem[Role::x].dims;
  if (problem.has(Role::indices) || window.size != dims.from(2)) return std::nullopt;
  Reduce reduce{pool.mode == PoolMode::max ? ReduceMode::max : ReduceMode::mean};
  for (int axis = 2; axis < dims.size(); ++axis) {
    const bool is_whole = window.padding[axis - 2] == 0 && window.dilation[axis - 2] == 1;
    if (!is_whole || problem[Role::result].dims[axis] != 1) return std::nullopt;
    reduce.axes.push_back(axis);
  }
  return reduce;
}

template <class Axis>
void schedule_windows(Schedule& schedule, const Problem& problem, const Pool& pool, Role input) {
  const bool is_forward = input == Role::x;
  const Dims& images = problem[is_forward ? Role::x : Role::result].dims;
  const Dims& pooled = problem[is_forward ? Role::result : Role::dy].dims;
  if (problem.has(Role::indices) && pool.window.size.product() > most_indexed_taps)
    throw Error(ErrorCode::unsupported, "needs at most 2^24 taps for indices");
  auto body = filter_of<Axis>(problem, input,
                              [&](int axis) { return pool_axis(pool, images, pooled, axis); });
  body.by_maximum = pool.mode == PoolMode::max;
  body.lowest = static_cast<float>(lowest_of(problem[input].type));
  body.no_tap = body.indices.view.type == u8 ? 255 : -1;
  schedule.add_threads(body, body.runs.count);
}

template <class Axis>
void schedule_links(Schedule& schedule, const Problem& problem, ResampleMode mode, Role input) {
  const Dims& from = problem[input == Role::x ? Role::x : Role::result].dims;
  const Dims& to = problem[input == Role::x ? Role::result : Role::dy].dims;
  const auto body = filter_of<Axis>(problem, input, [&](int axis) {
    return ResampleAxis{as_coordinate(from[axis]), as_coordinate(to[axis]),
                        mode == ResampleMode::linear};
  });
  schedule.add_threads(body, body.runs.count);
}

}  // namespace

void schedule_pool(Schedule& schedule, const Problem& problem) {
  if (const auto* gradient = std::get_if<PoolGradient>(&problem.operation))
    return schedule_windows<PoolGradientAxis>(schedule, problem, gradient->forward, Role::dy);
  if (const std::optional<Reduce> reduce = as_reduction(problem))
    return schedule_reduce(schedule, {*reduce, problem.operands, problem.epilogue});
  schedule_windows<PoolAxis>(schedule, problem, problem.as<Pool>(), Role::x);
}

void schedule_resample(Schedule& schedule, const Problem& problem) {
  if (const auto* gradient = std::get_if<ResampleGradient>(&problem.operation))
    return schedule_links<ResampleGradientAxis>(schedule, problem, gradient->mode, Role::dy);
  schedule_links<ResampleAxis>(schedule, problem, problem.as<Resample>().mode, Role::x);
}

}  // namespace keirin::cuda_plugin::kernels
