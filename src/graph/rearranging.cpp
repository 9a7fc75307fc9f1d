// Concat, gather, and the views: reshape, transpose, slice and broadcast.
#include "src/graph/shape_rules.hpp"

namespace keirin {
namespace detail {

Outputs outputs_of(const Concat& concat, Call& call) {
  const Builder& builder = call.builder;
  const std::vector<Tensor> parts = call.all(Role::x);
  if (parts.empty()) builder.fail("got no parts");
  const int axis = concat.axis;
  if (builder.axis_of(parts[0], axis) != axis) builder.fail("axis {} is negative", axis);
  Dims dims = parts[0].dims();
  std::int64_t length = 0;
  std::vector<Type> types;
  for (const Tensor& part : parts) {
    dims[axis] = part.rank() == dims.size() ? part.dims()[axis] : 0;
    if (part.dims() != dims) {
      builder.fail("{} and {} may differ along axis {} only", builder.describe(parts[0]),
                   builder.describe(part), axis);
    }
    length = std::min(length + dims[axis], max_elements + 1);  // Too long, but not overflowed.
    types.push_back(part.type());
  }
  dims[axis] = length;
  const bool one_type = std::ranges::count(types, types[0]) == std::ssize(types);
  return {{Role::result, one_type ? types[0] : common_type(types), dims}};
}

Outputs outputs_of(const Gather& gather, Call& call) {
  const Builder& builder = call.builder;
  const Tensor x = call[Role::x];
  const Tensor indices = call[Role::indices];
  const int axis = gather.axis;
  if (builder.axis_of(x, axis) != axis) builder.fail("axis {} is negative", axis);
  if (indices.type() != s32 && indices.type() != s64) {
    builder.fail("indices {} are {}, not s32 or s64", builder.describe(indices),
                 name_of(indices.type()));
  }
  builder.expect_dims("indices", indices, {indices.dims().product()});
  Dims dims = x.dims();
  if (dims[axis] == 0 && indices.dims()[0] != 0) {
    builder.fail("axis {} of {} has nothing to gather", axis, builder.describe(x));
  }
  dims[axis] = indices.dims()[0];
  return {{Role::result, x.type(), dims}};
}

Tensor Builder::reshape(const Tensor& x, const Dims& dims) {
  if (dims == x.dims()) return x;
  if (!is_countable(dims) || dims.product() != x.dims().product()) {
    fail("the elements of {} do not make {}", describe(x), to_string(dims));
  }
  return add_node(Reshape{}, x, x.type(), dims);
}

Tensor Builder::with_rank(const Tensor& x, int rank) {
  if (x.rank() >= rank) return x;
  Dims dims = Dims::filled(rank - x.rank(), 1);
  for (const std::int64_t size : x.dims()) dims.push_back(size);
  return reshape(x, dims);
}

Tensor Builder::broadcast(const Tensor& x, const Dims& dims) {
  Tensor padded = with_rank(x, dims.size());
  if (padded.dims() == dims) return padded;
  if (broadcast_dims(padded.dims(), dims) != dims) {
    fail("{} does not broadcast to {}", describe(x), to_string(dims));
  }
  return add_node(Broadcast{}, padded, x.type(), dims);
}

}  // namespace detail

using detail::Builder;

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("concat: got no parts");
  Builder builder("concat", parts[0]);
  std::vector<detail::Input> inputs;
  inputs.reserve(parts.size());
  std::vector<Type> types(parts.size());
  std::ranges::transform(parts, types.begin(), &Tensor::type);
  const Type type = detail::common_type(types);
  for (const Tensor& part : parts) {
    const bool is_apart = detail::rounds_twice_through_f32(part.type(), type);
    inputs.push_back({Role::x, is_apart ? builder.converted(part, type) : part});
  }
  return builder.add_operation(Concat{builder.axis_of(parts[0], axis)}, inputs);
}

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  Builder builder("gather", x);
  axis = builder.axis_of(x, axis);
  if (x.rank() - 1 + indices.rank() > max_rank) {
    builder.fail("{} and {} would give more than {} axes", builder.describe(x),
                 builder.describe(indices), max_rank);
  }
  Dims dims;
  for (int position = 0; position < x.rank(); ++position) {
    for (const std::int64_t size : position == axis ? indices.dims() : Dims{x.dims()[position]}) {
      dims.push_back(size);
    }
  }
  const Tensor list = builder.reshape(indices, {indices.dims().product()});
  return builder.reshape(builder.add_operation(Gather{axis}, {{Role::x, x}, {Role::indices, list}}),
                         dims);
}

Tensor reshape(const Tensor& x, const Dims& dims) { return Builder("reshape", x).reshape(x, dims); }

Tensor transpose(const Tensor& x, const Dims& axes) {
  Builder builder("transpose", x);
  Dims order;
  Dims dims;
  for (const std::int64_t given : axes) {
    const int axis = builder.axis_of(x, given);
    if (order.contains(axis)) break;
    order.push_back(axis);
    dims.push_back(x.dims()[axis]);
  }
  if (order.size() != x.rank() || axes.size() != x.rank()) {
    builder.fail("{} does not list each axis of {} once", to_string(axes), builder.describe(x));
  }
  return builder.add_node(detail::Transpose{order}, x, x.type(), dims);
}

Tensor slice(const Tensor& x, int axis, std::int64_t begin, std::int64_t end, std::int64_t step) {
  Builder builder("slice", x);
  axis = builder.axis_of(x, axis);
  Dims dims = x.dims();
  if (begin < 0 || begin > end || end > dims[axis]) {
    builder.fail("{}..{} is not within axis {} of {}", begin, end, axis, builder.describe(x));
  }
  if (step < 1) {
    builder.fail("the step through {} must be positive, got {}", builder.describe(x), step);
  }
  dims[axis] = begin == end ? 0 : (end - begin - 1) / step + 1;
  // A step that is never taken could overflow a stride.
  return builder.add_node(detail::Slice{axis, begin, dims[axis] > 1 ? step : 1}, x, x.type(), dims);
}

std::vector<Tensor> split(const Tensor& x, int axis, const std::vector<std::int64_t>& sizes) {
  const Builder builder("split", x);
  const std::int64_t length = x.dims()[builder.axis_of(x, axis)];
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

Tensor broadcast(const Tensor& x, const Dims& dims) {
  return Builder("broadcast", x).broadcast(x, dims);
}

}  // namespace keirin
