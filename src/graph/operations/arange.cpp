// Evenly spaced numbers, and the triangular mask that compares two such ranges.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

/// A range of narrower integers would wrap within a few elements.
Type range_type(Type start, Type step) { return at_least_s32(common_type({start, step})); }

Outputs arange_outputs(Call& call) {
  const Builder& builder = call.builder;
  const Tensor start = call.with_dims(Role::start, {});
  const Tensor step = call.with_dims(Role::step, {});
  const Type type = range_type(start.type(), step.type());
  if (start.type() != type || step.type() != type) {
    builder.fail("start and step must both be {}, got {} and {}", name_of(type),
                 name_of(start.type()), name_of(step.type()));
  }
  const Size count = call.size(call.as<Arange>().count);
  if (count < 0) builder.fail("the count must not be negative, got {}", count);
  return {{Role::result, type, {count}}};
}

Type anchor_type(const Problem& problem) { return arithmetic_type(problem[Role::start].type); }

Tensor as_scalar(Builder& builder, std::string_view what, const Tensor& tensor) {
  if (tensor.shape().product() != 1) {
    builder.fail("the {} {} must have one element", what, builder.describe(tensor));
  }
  return builder.reshape(tensor, {});
}

}  // namespace

const Definition arange_definition = {.outputs = arange_outputs,
                                      .resize = resize_count<Arange, &Arange::count>,
                                      .anchor_type = anchor_type,
                                      .is_foldable = false};

}  // namespace detail

using detail::Builder;

Tensor arange(const Tensor& start, const Tensor& step, Size count) {
  Builder builder("arange", start);
  const Type type = detail::range_type(start.type(), step.type());
  const Tensor first = builder.converted(detail::as_scalar(builder, "start", start), type);
  const Tensor spacing = builder.converted(detail::as_scalar(builder, "step", step), type);
  return builder.add_operation(Arange{count.hint()}, {{Role::start, first}, {Role::step, spacing}},
                               {count});
}

Tensor triangular_mask(const Tensor& diagonal, Size rows, Size columns, bool upper) {
  Builder builder("triangular_mask", diagonal);
  if (!is_integer(diagonal.type())) {
    builder.fail("the diagonal {} is {}, not an integer", builder.describe(diagonal),
                 name_of(diagonal.type()));
  }
  if (!detail::is_countable({rows, columns})) {
    builder.fail("[{}, {}] has a negative dimension or more than 2^56 elements", rows, columns);
  }
  // A diagonal further outside the matrix gives the same mask, but its range could wrap.
  Tensor shift = detail::as_scalar(builder, "diagonal", diagonal);
  if (shift.type() == u64) shift = pointwise(Function::min, shift, INT64_MAX);
  shift = builder.converted(shift, s64);
  const auto scalar = [&](Size size) { return builder.add_sizes({&size, 1}, {}); };
  shift = pointwise({Function::max}, {shift, scalar(-rows)});
  shift = pointwise({Function::min}, {shift, scalar(columns)});
  // A comparison in f32 fuses with any operation, so that is used as long as it is exact.
  const Type type = rows + columns <= std::int64_t{1} << 24 ? f32 : s64;
  const Tensor one = builder.add_scalar(type, 1);
  const Tensor column = arange(builder.add_scalar(type, 0), one, columns);
  const Tensor bound = arange(builder.converted(shift, type), one, rows);
  return pointwise({upper ? Function::ge : Function::le}, {column, reshape(bound, {rows, 1})});
}

}  // namespace keirin
