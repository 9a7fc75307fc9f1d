// Putting updates where a gather would have found them.
#include "src/graph/factors.hpp"
#include "src/graph/operations/gather.hpp"

namespace keirin {
namespace detail {
namespace {

Lookup lookup_of(const Scatter& scatter) { return {scatter.indexing, scatter.axis}; }

Outputs scatter_outputs(Call& call) {
  const Builder& builder = call.builder;
  const auto& scatter = call.as<Scatter>();
  const Tensor x = call[Role::x];
  const Tensor updates = call.with_dims(Role::updates, lookup_of(scatter).gathered_dims(call));
  if (updates.type() != x.type()) {
    builder.fail("updates {} are {}, but {} is {}", builder.describe(updates),
                 name_of(updates.type()), builder.describe(x), name_of(x.type()));
  }
  if (x.type() == boolean && scatter.mode == ScatterMode::mean) {
    builder.fail("{} is boolean, and booleans have no mean", builder.describe(x));
  }
  return {{Role::result, x.type(), x.shape()}};
}

class ScatterGradient {
 public:
  explicit ScatterGradient(Backward& step)
      : step_(step),
        builder_(step.builder),
        lookup_(lookup_of(step.as<Scatter>())),
        x_(step[Role::x]),
        indices_(step[Role::indices]),
        updates_(step[Role::updates]) {}

  /// Of the updates that meet, only the last gets the gradient. Scattering their positions finds
  /// it.
  void of_replace() {
    step_.give(Role::x, [&] {
      const Tensor zeros = builder_.add_scalar(step_.dy.type(), 0, updates_.shape());
      return scattered(step_.dy, zeros, ScatterMode::replace);
    });
    step_.give(Role::updates, [&] {
      const Shape dims = one_for_each_slice(updates_, 1);
      const Tensor own = builder_.broadcast(positions_along(builder_, dims, lookup_.axis), dims);
      const Tensor last = scattered(slices_of_x(s64, 0), own, ScatterMode::replace);
      return select(pointwise({Function::eq}, {gathered(last), own}), gathered(step_.dy),
                    step_.zero());
    });
  }

  void of_sum(const Tensor& dy) {
    step_.give(Role::x, [&] { return dy; });
    step_.give(Role::updates, [&] { return gathered(dy); });
  }

  void of_mean() {
    const Tensor ones = builder_.add_scalar(s32, 1, one_for_each_slice(updates_, 1));
    of_sum(step_.dy / scattered(slices_of_x(s32, 1), ones, ScatterMode::sum));
  }

  /// Each factor gets the product of the others.
  void of_product() {
    const Factors of_x(builder_, x_);
    const Factors of_updates(builder_, updates_);
    const OverGroup over_group = [&](ReduceMode mode, auto part) {
      return scattered(of_x.*part, of_updates.*part,
                       mode == ReduceMode::sum ? ScatterMode::sum : ScatterMode::product);
    };
    step_.give(Role::x, [&] { return product_of_others(builder_, step_.dy, of_x, over_group); });
    step_.give(Role::updates, [&] {
      return product_of_others(
          builder_, gathered(step_.dy), of_updates,
          [&](ReduceMode mode, auto part) { return gathered(over_group(mode, part)); });
    });
  }

  /// Ties share the gradient.
  void of_extreme() {
    const Tensor x_wins = is_extreme(x_, step_.y);
    const Tensor update_wins = is_extreme(updates_, gathered(step_.y));
    const Tensor share =
        step_.dy / scattered(convert(x_wins, s32), convert(update_wins, s32), ScatterMode::sum);
    step_.give(Role::x, [&] { return select(x_wins, share, step_.zero()); });
    step_.give(Role::updates, [&] { return select(update_wins, gathered(share), step_.zero()); });
  }

 private:
  Tensor gathered(const Tensor& x) const { return lookup_.gather(builder_, x, indices_); }
  Tensor scattered(const Tensor& x, const Tensor& updates, ScatterMode mode) const {
    return lookup_.scatter(builder_, x, indices_, updates, mode);
  }

  /// The tensor's dimensions, with 1 along the axes that an index takes whole. The indices pick
  /// from `picked` of its axes.
  Shape one_for_each_slice(const Tensor& tensor, std::int64_t picked) const {
    Shape dims = tensor.shape();
    if (lookup_.indexing == Indexing::elements) return dims;
    if (lookup_.indexing == Indexing::slices) std::fill_n(dims.begin(), lookup_.axis, 1);
    std::fill(dims.begin() + lookup_.axis + picked, dims.end(), 1);
    return dims;
  }

  /// One element for each slice of x.
  Tensor slices_of_x(Type type, double value) const {
    return builder_.add_scalar(type, value,
                               one_for_each_slice(x_, x_.rank() - updates_.rank() + 1));
  }

  Backward& step_;
  Builder& builder_;
  Lookup lookup_;
  Tensor x_;
  Tensor indices_;
  Tensor updates_;
};

void differentiate_scatter(Backward& step) {
  ScatterGradient gradient(step);
  switch (step.as<Scatter>().mode) {
    case ScatterMode::replace:
      return gradient.of_replace();
    case ScatterMode::sum:
      return gradient.of_sum(step.dy);
    case ScatterMode::product:
      return gradient.of_product();
    case ScatterMode::min:
    case ScatterMode::max:
      return gradient.of_extreme();
    case ScatterMode::mean:
      return gradient.of_mean();
  }
}

Type anchor_type(const Problem& problem) {
  const Type type = problem[Role::x].type;
  return problem.as<Scatter>().mode == ScatterMode::replace ? type : arithmetic_type(type);
}

std::optional<ValidValues> valid_values(const Problem& problem, Role role) {
  const auto& scatter = problem.as<Scatter>();
  if (role == Role::indices) return lookup_of(scatter).valid_indices(problem);
  // A long product of other factors would overflow or underflow.
  const bool is_factor = role == Role::updates && scatter.mode == ScatterMode::product;
  if (is_factor && !is_integer(problem[role].type)) return ValidValues{0.9, 1.1};
  return std::nullopt;
}

}  // namespace

const Definition scatter_definition = {.outputs = scatter_outputs,
                                       .differentiate = differentiate_scatter,
                                       .anchor_type = anchor_type,
                                       .takes_booleans = true,
                                       .sums_integers = true,
                                       .valid_values = valid_values};

}  // namespace detail

Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates,
               const Scatter& options) {
  detail::Builder builder("scatter", x);
  const detail::Lookup lookup = lookup_for(builder, x, options.indexing, options.axis);
  const Shape dims = lookup.gathered_dims(builder, x, indices);
  if (updates.rank() > dims.size() ||
      detail::broadcast_dims(builder.with_rank(updates, dims.size()).shape(), dims) != dims) {
    builder.fail("updates {} do not broadcast to {}", builder.describe(updates), to_string(dims));
  }
  const Tensor list = lookup.listed(builder, indices);
  const Tensor whole = builder.broadcast(builder.converted(updates, x.type()), dims);
  return lookup.scatter(builder, x, list,
                        builder.reshape(whole, lookup.gathered_dims(builder, x, list)),
                        options.mode);
}

}  // namespace keirin
