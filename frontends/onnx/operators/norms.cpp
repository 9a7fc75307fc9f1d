// Normalisations. Keirin keeps their statistics in f32 or wider, whatever the `stash_type`.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

double epsilon_in(const Call& call) { return call.number("epsilon", 1e-5); }
Size channels_of(const Tensor& x) { return x.shape()[axis_in(1, x.rank())]; }

Results batch_normalization(const Call& call) {
  if (call.flag("training_mode") || call.result_count() > 1) refuse("training mode");
  const Tensor x = call["x"];
  // Before opset 9, `spatial = 0` gave each element of an image its own statistics.
  const bool is_flat = !call.flag("spatial", true) && call["scale"].rank() > 1;
  const auto vector = [&](std::string_view name) {
    return is_flat ? along(call[name], 0, 1) : call[name];
  };
  const Tensor rows = is_flat ? reshape(x, {x.shape()[0], x.shape().from(1).product()}) : x;
  const Tensor y = batch_norm(rows, {vector("scale"), vector("shift"), epsilon_in(call),
                                     vector("mean"), vector("variance")});
  return stored(reshape(y, x.shape()), x.type());
}

/// Exporters spell a group norm with ones and zeros here, and its scale and shift after it.
Results instance_normalization(const Call& call) {
  const Tensor x = call["x"];
  const auto unless_all = [&](std::string_view name, double neutral) {
    const bool is_neutral =
        call.uniform(name) == neutral && call[name].shape() == Shape{channels_of(x)};
    return is_neutral ? std::nullopt : call.optional(name);
  };
  return group_norm(x, channels_of(x).fix(),
                    {unless_all("scale", 1), unless_all("shift", 0), epsilon_in(call)});
}

Results group_normalization(const Call& call) {
  const Size channels = channels_of(call["x"]);
  // In opset 18 there is one value for each group.
  const auto per_channel = [&](const Tensor& values) {
    const Size count = shape_of_rank(values, 1)[0];
    if (count == channels) return values;
    return reshape(broadcast(along(values, 0, 2), {count, channels / count}), {channels});
  };
  return group_norm(call["x"], call.integer("num_groups"),
                    {per_channel(call["scale"]), per_channel(call["shift"]), epsilon_in(call)});
}

NormResult trailing_norm(const Call& call, NormKind::Family family) {
  const Tensor x = call["x"];
  const Tensor scale = call["scale"];
  const OptionalTensor shift = call.optional("shift");
  const Shape trailing = x.shape().from(axis_in(call.integer("axis", -1), x.rank()));
  const NormKind kind = {family, trailing.size()};
  if (scale.shape() == trailing && (!shift || shift->shape() == trailing)) {
    return norm(x, kind, {scale, shift, epsilon_in(call)});
  }
  NormResult result = norm(x, kind, {.epsilon = epsilon_in(call)});
  result.y = shift ? result.y * scale + *shift : result.y * scale;
  return result;
}

Results layer_normalization(const Call& call) {
  const auto [normed, mean, variance] = trailing_norm(call, NormKind::Family::layer);
  const Tensor y = stored(normed, call["x"].type());
  if (call.result_count() == 1) return y;
  const Shape shape = joined({mean->shape(), Shape::filled(y.rank() - mean->rank(), 1)});
  return {y, reshape(*mean, shape),
          reshape(raised(linear(variance, 1, epsilon_in(call)), -0.5), shape)};
}

Results rms_normalization(const Call& call) {
  return stored(trailing_norm(call, NormKind::Family::rms).y, call["scale"].type());
}

Results lp_normalization(const Call& call) {
  const Tensor x = call["x"];
  const Tensor length =
      lp_norm(x, {axis_in(call.integer("axis", -1), x.rank())}, call.number("p", 2));
  return stored(select(length, x / length, x), x.type());
}

Results standardize(const Call& call) {
  const Tensor x = widened(call["x"]);
  Dims axes = call.has("axes") ? call.integers("axes") : Dims{0, 2, 3};
  if (axes.empty()) axes = axes_from(0, x.rank());
  const Tensor centred = x - reduce(x, {ReduceMode::mean, axes});
  const Tensor deviation =
      apply(Function::sqrt, reduce(centred * centred, {ReduceMode::mean, axes}));
  return stored(centred / pointwise(Function::add, deviation, call.number("epsilon", 1e-9)),
                call["x"].type());
}

Results local_response_normalization(const Call& call) {
  const Tensor x = call["x"];
  return stored(local_norm(x, {call.integer("size"), call.number("alpha", 1e-4),
                               call.number("beta", 0.75), call.number("bias", 1)}),
                x.type());
}

}  // namespace

std::vector<Operator> norm_operators() {
  return {
      {"BatchNormalization", batch_normalization, "x scale shift mean variance",
       "epsilon momentum spatial training_mode", Flow::opaque, 5},
      {"GroupNormalization", group_normalization, "x scale shift", "epsilon num_groups stash_type"},
      {"InstanceNormalization", instance_normalization, "x scale shift", "epsilon"},
      {"LRN", local_response_normalization, "x", "alpha beta bias size"},
      {"LayerNormalization", layer_normalization, "x scale shift?", "axis epsilon stash_type",
       Flow::opaque, 3},
      {"LpNormalization", lp_normalization, "x", "axis p"},
      {"MeanVarianceNormalization", standardize, "x", "axes epsilon"},
      {"RMSNormalization", rms_normalization, "x scale", "axis epsilon stash_type"},
  };
}

}  // namespace keirin::detail::onnx
