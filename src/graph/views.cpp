// The views: reshape, transpose, slice and broadcast.
#include "src/graph/builder.hpp"

namespace keirin {
namespace detail {

Tensor Builder::reshape(const Tensor& x, const Shape& dims) {
  if (matches(dims, x.shape())) return x;
  if (!is_countable(dims) || dims.product() != x.shape().product()) {
    fail("the elements of {} do not make {}", describe(x), to_string(dims));
  }
  return add_node(Reshape{}, x, x.type(), dims);
}

Tensor Builder::with_rank(const Tensor& x, int rank) {
  if (x.rank() >= rank) return x;
  Shape dims = Shape::filled(rank - x.rank(), 1);
  for (const Size size : x.shape()) dims.push_back(size);
  return reshape(x, dims);
}

Tensor Builder::broadcast(const Tensor& x, const Shape& dims) {
  Tensor padded = with_rank(x, dims.size());
  if (matches(padded.shape(), dims)) return padded;
  if (broadcast_dims(padded.shape(), dims) != dims) {
    fail("{} does not broadcast to {}", describe(x), to_string(dims));
  }
  return add_node(Broadcast{}, padded, x.type(), dims);
}

}  // namespace detail

using detail::Builder;

Tensor reshape(const Tensor& x, const Shape& dims) {
  return Builder("reshape", x).reshape(x, dims);
}

Tensor transpose(const Tensor& x, const Dims& axes) {
  Builder builder("transpose", x);
  Dims order;
  Shape dims;
  for (const std::int64_t given : axes) {
    const int axis = builder.axis_of(x, given);
    if (order.contains(axis)) break;
    order.push_back(axis);
    dims.push_back(x.shape()[axis]);
  }
  if (order.size() != x.rank() || axes.size() != x.rank()) {
    builder.fail("{} does not list each axis of {} once", to_string(axes), builder.describe(x));
  }
  return builder.add_node(detail::Transpose{order}, x, x.type(), dims);
}

Tensor slice(const Tensor& x, int axis, Size begin, Size end, std::int64_t step) {
  Builder builder("slice", x);
  axis = builder.axis_of(x, axis);
  Shape dims = x.shape();
  if (begin < 0 || begin > end || end > dims[axis]) {
    builder.fail("{}..{} is not within axis {} of {}", begin, end, axis, builder.describe(x));
  }
  builder.check_own(begin);
  if (step < 1) {
    builder.fail("the step through {} must be positive, got {}", builder.describe(x), step);
  }
  dims[axis] = begin == end ? 0 : (end - begin - 1) / step + 1;
  // A step that is never taken could overflow a stride.
  return builder.add_node(detail::Slice{axis, begin, dims[axis] > 1 ? step : 1}, x, x.type(), dims);
}

std::vector<Tensor> split(const Tensor& x, int axis, const std::vector<std::int64_t>& sizes) {
  const Builder builder("split", x);
  const Size length = x.shape()[builder.axis_of(x, axis)];
  std::vector<Tensor> parts;
  std::int64_t begin = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > length - begin) break;
    parts.push_back(slice(x, axis, begin, begin + size));
    begin += size;
  }
  if (parts.size() != sizes.size() || begin != length) {
    builder.fail("the sizes do not add up to axis {} of {}", axis, builder.describe(x));
  }
  return parts;
}

Tensor broadcast(const Tensor& x, const Shape& dims) {
  return Builder("broadcast", x).broadcast(x, dims);
}

}  // namespace keirin
