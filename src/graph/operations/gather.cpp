// The three gathers: of slices along an axis, of single elements, and of slices by coordinates.
#include "src/graph/operations/gather.hpp"

namespace keirin {
namespace detail {
namespace {

using Sizes = std::span<const Size>;

void check_elements(const Builder& builder, const Tensor& x, const Tensor& indices, int axis) {
  if (indices.rank() != x.rank()) {
    builder.fail("indices {} must have the rank of {}", builder.describe(indices),
                 builder.describe(x));
  }
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis || indices.shape()[other] <= x.shape()[other]) continue;
    builder.fail("indices {} are longer than {} along axis {}", builder.describe(indices),
                 builder.describe(x), other);
  }
}

void check_coordinates(const Builder& builder, const Tensor& x, const Tensor& indices, int batch) {
  const Shape dims = indices.shape();
  if (batch < 0 || batch >= std::min({x.rank(), indices.rank(), max_rank - 1})) {
    builder.fail("{} and indices {} cannot have {} batch axes", builder.describe(x),
                 builder.describe(indices), batch);
  }
  if (!std::equal(dims.begin(), dims.begin() + batch, x.shape().begin())) {
    builder.fail("{} and indices {} differ in their {} batch axes", builder.describe(x),
                 builder.describe(indices), batch);
  }
  if (dims.back() < 1 || dims.back() > x.rank() - batch) {
    builder.fail("the last axis of indices {} must hold 1 to {} coordinates in {}",
                 builder.describe(indices), x.rank() - batch, builder.describe(x));
  }
}

/// How many of x's axes one entry of the indices picks from.
int picked_axes(const Lookup& lookup, const Shape& indices) {
  return lookup.indexing == Indexing::coordinates ? static_cast<int>(indices.back().fix()) : 1;
}

Shape listed_dims(const Lookup& lookup, const Shape& indices) {
  if (lookup.indexing == Indexing::elements) return indices;
  if (lookup.indexing == Indexing::slices) return {indices.product()};
  Shape dims(Sizes(indices).first(lookup.axis));
  dims.push_back(Shape(Sizes(indices.begin() + lookup.axis, indices.end() - 1)).product());
  dims.push_back(indices.back());
  return dims;
}

Lookup lookup_of(const Gather& gather) { return {Indexing::slices, gather.axis}; }
Lookup lookup_of(const GatherElements& gather) { return {Indexing::elements, gather.axis}; }
Lookup lookup_of(const GatherCoordinates& gather) {
  return {Indexing::coordinates, gather.batch_axes};
}

template <class Attributes>
Outputs gather_outputs(Call& call) {
  const Shape dims = lookup_of(call.as<Attributes>()).gathered_dims(call);
  return {{Role::result, call[Role::x].type(), dims}};
}

template <class Attributes>
void differentiate_gather(Backward& step) {
  step.give(Role::x, [&] {
    const Tensor zeros = step.builder.add_scalar(step.dy.type(), 0, step[Role::x].shape());
    return lookup_of(step.as<Attributes>())
        .scatter(step.builder, zeros, step[Role::indices], step.dy, ScatterMode::sum);
  });
}

template <class Attributes>
std::optional<ValidValues> valid_values(const Problem& problem, Role role) {
  if (role != Role::indices) return std::nullopt;
  return lookup_of(problem.as<Attributes>()).valid_indices(problem);
}

template <class Attributes>
constexpr Definition definition_for() {
  constexpr bool keeps_axes = !std::is_same_v<Attributes, GatherCoordinates>;
  return {.outputs = gather_outputs<Attributes>,
          .differentiate = differentiate_gather<Attributes>,
          .anchor_type = picked_type,
          .takes_booleans = true,
          .result_layout = keeps_axes ? ResultLayout::like_input : ResultLayout::canonical,
          .keeps_axes = keeps_axes,
          .valid_values = valid_values<Attributes>};
}

Tensor add_gather(std::string_view function, const Tensor& x, const Tensor& indices,
                  Indexing indexing, int axis) {
  Builder builder(function, x);
  const Lookup lookup = lookup_for(builder, x, indexing, axis);
  const Shape dims = lookup.gathered_dims(builder, x, indices);
  return builder.reshape(lookup.gather(builder, x, lookup.listed(builder, indices)), dims);
}

}  // namespace

const Definition gather_definition = definition_for<Gather>();
const Definition gather_elements_definition = definition_for<GatherElements>();
const Definition gather_coordinates_definition = definition_for<GatherCoordinates>();

Shape Lookup::gathered_dims(const Builder& builder, const Tensor& x, const Tensor& indices) const {
  const Shape of_indices = indices.shape();
  if (indexing == Indexing::elements) check_elements(builder, x, indices, axis);
  if (indexing == Indexing::coordinates) check_coordinates(builder, x, indices, axis);
  const int end = axis + picked_axes(*this, of_indices);
  for (int picked = axis; picked < end; ++picked) {
    if (x.shape()[picked] != 0 || of_indices.product() == 0) continue;
    builder.fail("axis {} of {} has nothing to index", picked, builder.describe(x));
  }
  if (indexing == Indexing::elements) return of_indices;

  Sizes listing = of_indices;
  if (indexing == Indexing::coordinates) listing = listing.subspan(axis, listing.size() - axis - 1);
  if (axis + std::ssize(listing) + x.rank() - end > max_rank) {
    builder.fail("{} and {} would give more than {} axes", builder.describe(x),
                 builder.describe(indices), max_rank);
  }
  Shape dims(Sizes(x.shape()).first(axis));
  for (const Size size : listing) dims.push_back(size);
  for (const Size size : x.shape().from(end)) dims.push_back(size);
  return dims;
}

Shape Lookup::gathered_dims(Call& call) const {
  const Tensor x = call[Role::x];
  const Tensor indices = call.positions(Role::indices);
  if (indexing != Indexing::coordinates) call.check_axis(x, axis);
  const Shape dims = gathered_dims(call.builder, x, indices);
  call.builder.expect_dims("indices", indices, listed_dims(*this, indices.shape()));
  return dims;
}

Tensor Lookup::listed(Builder& builder, const Tensor& indices) const {
  return builder.reshape(indices, listed_dims(*this, indices.shape()));
}

std::optional<ValidValues> Lookup::valid_indices(const Problem& problem) const {
  const TensorSpec& indices = problem[Role::indices];
  const Dims lengths(
      std::span(problem[Role::x].dims).subspan(axis, picked_axes(*this, indices.dims)));
  const double shortest = std::ranges::min(lengths);
  ValidValues values{-shortest, shortest - 1};
  if (lengths.size() == 1 || indices.strides.back() == 0) return values;
  values.at = [lengths](std::int64_t position, std::uint32_t random) -> double {
    const std::int64_t length = lengths[position % lengths.size()];
    return random % (2 * length) - length;
  };
  return values;
}

Tensor Lookup::gather(Builder& builder, const Tensor& x, const Tensor& indices) const {
  Operation operation = Gather{axis};
  if (indexing == Indexing::elements) operation = GatherElements{axis};
  if (indexing == Indexing::coordinates) operation = GatherCoordinates{axis};
  return builder.add_operation(operation, {{Role::x, x}, {Role::indices, indices}});
}

Tensor Lookup::scatter(Builder& builder, const Tensor& x, const Tensor& indices,
                       const Tensor& updates, ScatterMode mode) const {
  return builder.add_operation(Scatter{indexing, axis, mode},
                               {{Role::x, x}, {Role::indices, indices}, {Role::updates, updates}});
}

Lookup lookup_for(const Builder& builder, const Tensor& x, Indexing indexing, int axis) {
  return {indexing, indexing == Indexing::coordinates ? axis : builder.axis_of(x, axis)};
}

Tensor positions_along(Builder& builder, const Shape& dims, int axis) {
  Shape line = Shape::filled(dims.size(), 1);
  line[axis] = dims[axis];
  const Tensor zero = builder.add_scalar(s64, 0);
  return builder.reshape(arange(zero, builder.add_scalar(s64, 1), dims[axis]), line);
}

}  // namespace detail

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  return detail::add_gather("gather", x, indices, Indexing::slices, axis);
}

Tensor gather_elements(const Tensor& x, const Tensor& indices, int axis) {
  return detail::add_gather("gather_elements", x, indices, Indexing::elements, axis);
}

Tensor gather_coordinates(const Tensor& x, const Tensor& indices, int batch_axes) {
  return detail::add_gather("gather_coordinates", x, indices, Indexing::coordinates, batch_axes);
}

}  // namespace keirin
