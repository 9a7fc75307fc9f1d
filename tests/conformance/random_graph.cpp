#include "tests/conformance/random_graph.hpp"

#include <map>

namespace keirin::test {
namespace {

std::map<OpKind, Draw>& registered_draws() {
  static std::map<OpKind, Draw> draws;
  return draws;
}

/// Draws each kind of operation.
class Operations : Drawing {
 public:
  explicit Operations(const Drawing& drawing) : Drawing(drawing) {}

  Tensor draw(OpKind kind) {
    switch (kind) {
      case OpKind::pointwise:
        return elements();
      case OpKind::conv:
      case OpKind::conv_data_gradient:
      case OpKind::conv_weight_gradient:
        return convolution(kind);
      case OpKind::matmul:
        return product();
      case OpKind::pool:
      case OpKind::pool_gradient:
        return pooling(kind == OpKind::pool);
      case OpKind::softmax:
      case OpKind::softmax_gradient:
        return probabilities(kind == OpKind::softmax);
      case OpKind::local_norm:
      case OpKind::local_norm_gradient:
        return local_normalization(kind == OpKind::local_norm);
      case OpKind::norm:
      case OpKind::norm_gradient:
        return normalization(kind == OpKind::norm);
      case OpKind::reduce:
        return reduction();
      case OpKind::resample:
      case OpKind::resample_gradient:
        return resampling(kind == OpKind::resample);
      case OpKind::concat:
        return concatenation();
      case OpKind::gather:
        return gathering();
      case OpKind::attention:
      case OpKind::attention_gradient:
        return attending(kind == OpKind::attention);
      default:
        return registered_draws().at(kind)(*this, kind);
    }
  }

 private:
  Dims space(int axes) {
    Dims dims;
    for (int axis = 0; axis < axes; ++axis)
      dims.push_back(dice.between(1, axes == 1 ? 70 : axes == 2 ? 18 : 6));
    return dims;
  }

  static Dims joined(Dims first, const Dims& rest) {
    for (const std::int64_t size : rest) first.push_back(size);
    return first;
  }

  /// A window that fits in `size`.
  Window window(const Dims& size, bool may_crop) {
    Window drawn;
    const bool plain = dice.one_in(2);
    for (const std::int64_t inputs : size) {
      const int taps = dice.pick({1, 2, 3, 3, size.size() < 3 ? dice.between(4, 7) : 1});
      const int dilation = plain ? 1 : dice.pick({1, 1, 2, 3});
      const int extent = (taps - 1) * dilation + 1;
      const int padding =
          plain ? dice.pick({0, taps / 2}) : dice.between(may_crop && inputs > 1 ? -1 : 0, extent);
      drawn.size.push_back(taps);
      drawn.stride.push_back(dice.pick({1, 1, 2, plain ? 1 : 3}));
      drawn.dilation.push_back(dilation);
      drawn.padding.push_back(padding);
      drawn.padding_end.push_back(std::max<std::int64_t>(plain ? padding : dice.between(-1, extent),
                                                         extent - inputs - padding));
    }
    return drawn;
  }

  /// For each axis, 1, its size or a number of groups that divides it.
  Dims groups_of(Dims dims) {
    for (std::int64_t& size : dims) {
      const int groups = dice.between(2, 4);
      size = dice.one_in(2) ? 1 : size % groups == 0 && size > 0 && dice.one_in(2) ? groups : size;
    }
    return dims;
  }

  Tensor elements() {
    const Dims dims = shape(dice.between(0, 5));
    if (dims.empty() || !dice.one_in(5)) return tensors.input(tensors.any_type_at_all(), dims);
    return tensors.quantized(dice.pick({s8, u8, s4, u4, s16, u16}), dims, groups_of(dims));
  }

  /// Floats, integers, or floats with compressed weights. `per_output` is the weights' usual scale.
  std::pair<Tensor, Tensor> factors(const Dims& x, const Dims& w, const Dims& per_output) {
    const int choice = dice.between(0, 9);
    const Dims w_groups = dice.one_in(3) ? groups_of(w) : per_output;
    const Dims x_groups = dice.one_in(4) ? groups_of(x) : Dims{1};
    if (choice < 2) {
      const Tensor first = tensors.quantized(dice.pick({u8, s8}), x, x_groups);
      return {first, tensors.quantized(dice.pick({s8, s8, s8, u8, s4}), w, w_groups)};
    }
    const Tensor first = tensors.floats(x);
    if (choice > 2) return {first, tensors.floats(w)};
    return {first, tensors.quantized(dice.pick({s8, u8, s4, u4, s16, f8_e4m3}), w, w_groups)};
  }

  Tensor convolution(OpKind kind) {
    const bool suits_winograd = dice.one_in(4);
    const bool depthwise = !suits_winograd && dice.one_in(5);
    const Dims size = space(suits_winograd ? 2 : dice.pick({1, 2, 2, 2, 3}));
    Window taps = window(size, true);
    std::int64_t groups =
        depthwise ? std::max<std::int64_t>(wide(), 1) : dice.pick({1, 1, 1, 2, 3});
    std::int64_t inputs = depthwise ? 1 : wide() / groups;
    std::int64_t outputs = depthwise ? dice.pick({1, 1, 2}) : wide() / groups;
    if (suits_winograd) {
      const auto padding = [&](int axis) { return size[axis] < 3 ? 1 : dice.pick({0, 1, 1}); };
      taps = {.size = {3, 3}, .padding = {padding(0), padding(1)}};
      groups = 1;
      inputs = dice.between(16, 96);
      outputs = dice.between(16, 96);
    }
    const ConvOptions options{taps.stride, taps.dilation, taps.padding, taps.padding_end, groups};
    const Dims x = joined({narrow(), groups * inputs}, size);
    const Dims w = joined({groups * outputs, inputs}, taps.size);
    Graph scratch;
    const Dims y = conv(scratch.input("x", f32, x), scratch.input("w", f32, w), options).dims();
    if (kind == OpKind::conv_weight_gradient) {
      const Tensor images = tensors.floats(x);
      return conv_weight_gradient(images, tensors.floats(y), w, options);
    }
    const bool forward = kind == OpKind::conv;
    Dims per_output = Dims::filled(w.size(), 1);
    per_output[forward ? 0 : 1] = w[forward ? 0 : 1];
    const auto [images, weights] = factors(forward ? x : y, w, per_output);
    Tensor result =
        forward ? conv(images, weights, options) : conv_transposed(images, weights, options, size);
    if (dice.one_in(2)) return result;
    return result + tensors.dense(f32, joined({result.dims()[1]}, Dims::filled(size.size(), 1)));
  }

  Tensor product() {
    Dims batch;
    for (int axes = dice.pick({0, 0, 1, 2}); axes > 0; --axes) batch.push_back(narrow());
    const Dims x_batch = dice.one_in(3) ? tensors.broadcast_from(batch) : batch;
    const Dims w_batch = tensors.broadcast_from(batch);
    std::int64_t depth = dice.one_in(8) ? dice.between(200, 700) : wide();
    std::int64_t columns = dice.one_in(8) ? dice.between(70, 200) : wide();
    std::int64_t rows = dice.one_in(5) ? 1 : wide();
    if (dice.one_in(12)) {  // So deep, for its size, that the sums are split.
      depth = dice.between(8200, 13000);
      columns = dice.between(1, 20);
      rows = narrow();
    }
    if (dice.one_in(8)) {
      const Tensor x =
          tensors.input(dice.pick({s32, s64, s8, s16, u32}), joined(x_batch, {rows, depth}));
      return matmul(x,
                    tensors.input(dice.pick({s32, s64, u16}), joined(w_batch, {depth, columns})));
    }
    if (dice.one_in(3)) {
      const std::int64_t group = dice.pick({8, 16, 32, 32, 64, 96, 128, 256});
      const std::int64_t groups = depth / group + dice.between(1, 3);
      const Dims w = joined(w_batch, {groups * group, columns});
      const Dims entries = joined(w_batch, {dice.one_in(4) ? 1 : groups, columns});
      const Tensor x = tensors.floats(joined(x_batch, {rows, groups * group}));
      const Tensor weights = tensors.quantized(dice.pick({s8, u8, s4, u4}), w, entries);
      return matmul(x, weights, {.byte_activations = dice.one_in(2)});
    }
    const auto [x, w] =
        factors(joined(x_batch, {rows, depth}), joined(w_batch, {depth, columns}), {columns});
    return matmul(x, w);
  }

  Tensor pooling(bool forward) {
    const Dims size = space(dice.pick({1, 2, 2, 3}));
    const Window taps = window(size, true);
    const PoolMode mode = dice.one_in(3) ? PoolMode::max : dice.up_to(PoolMode::average_window);
    const PoolOptions options{mode,         taps.size,        taps.stride,   taps.dilation,
                              taps.padding, taps.padding_end, dice.one_in(4)};
    const Dims x = joined({narrow(), wide()}, size);
    if (forward) {
      const Tensor images = tensors.input(tensors.any_type(), x);
      if (mode != PoolMode::max) return pool(images, options);
      const PoolResult result = max_pool_with_indices(images, options);
      if (dice.one_in(2)) tensors.maybe_output(result.indices);
      return result.y;
    }
    Graph scratch;
    const Dims y = pool(scratch.input("x", f32, x), options).dims();
    const Tensor dy = tensors.floats(y);
    if (mode != PoolMode::max) return pool_gradient(dy, size, options);
    return pool_gradient(dy, size, options,
                         tensors.graph.input("", u8, y, dice.pick({row_major, channels_last})));
  }

  Tensor probabilities(bool forward) {
    const Dims dims = shape(dice.between(1, 4));
    const Softmax options{dice.between(0, dims.size() - 1), dice.up_to(SoftmaxForm::inf_as_zero)};
    if (forward) return softmax(tensors.input(tensors.any_type(), dims), options);
    const Tensor y = tensors.floats(dims);
    return softmax_gradient(y, tensors.floats(dims), options);
  }

  Tensor local_normalization(bool forward) {
    const Dims dims = shape(dice.between(2, 5));
    const LocalNorm options{dice.between(1, 6), dice.pick({1e-4, 0.5}), dice.pick({0.75, 0.5, 1.0}),
                            dice.pick({1.0, 2.5}), dice.one_in(2)};
    if (forward) return local_norm(tensors.input(tensors.any_type(), dims), options);
    const Tensor x = tensors.floats(dims);
    return local_norm_gradient(x, tensors.floats(dims), options);
  }

  Tensor normalization(bool forward) {
    using enum NormKind::Family;
    NormKind kind{dice.up_to(group)};
    Dims dims = shape(dice.between(2, 5));
    if (kind.family != batch) kind.count = dice.between(1, kind.family == group ? 4 : 2);
    if (kind.family == group) dims[1] = std::max<std::int64_t>(dims[1], 1) * kind.count;
    Graph scratch;
    const Dims statistics = norm(scratch.input("x", f32, dims), kind).variance.dims();
    const Dims parameters =
        kind.family >= batch ? Dims{dims[1]} : dims.from(dims.size() - kind.count);
    NormOptions options{tensors.maybe(parameters), tensors.maybe(parameters),
                        dice.pick({1e-5, 0.0625})};
    const bool given = dice.one_in(4);
    if (given || !forward) options.variance = tensors.dense(f32, statistics);
    if (options.variance && kind.family != rms) options.mean = tensors.dense(f32, statistics);
    const Tensor x = tensors.input(forward ? tensors.any_type() : tensors.float_type(), dims);
    if (forward) {
      const NormResult result = norm(x, kind, options);
      if (!given) tensors.maybe_output(result.mean);
      if (!given) tensors.maybe_output(result.variance);
      return result.y;
    }
    const NormGradients gradients = norm_gradient(x, tensors.floats(dims), kind, options, given);
    tensors.maybe_output(gradients.dscale);
    tensors.maybe_output(gradients.dshift);
    return gradients.dx;
  }

  Tensor reduction() {
    const Dims dims = shape(dice.between(1, 5));
    Reduce options{dice.up_to(ReduceMode::power_sum), {}, dice.pick({1.0, 2.0, 2.5})};
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (dice.one_in(2)) options.axes.push_back(axis);
    }
    // A product of integers would overflow, at a point that depends on the order.
    const Type type =
        options.mode == ReduceMode::product ? tensors.float_type() : tensors.any_type();
    const bool stays_whole = options.mode <= ReduceMode::max && dice.one_in(4);
    return reduce(
        tensors.input(stays_whole ? dice.pick({boolean, u8, s16, u16, s32, u32, s64, u64}) : type,
                      dims),
        options);
  }

  Tensor resampling(bool forward) {
    const int axes = dice.pick({1, 2, 2, 3});
    const Dims leading = {narrow(), wide()};
    const Dims dims = joined(leading, space(axes));
    const Tensor x = tensors.input(forward ? tensors.any_type() : tensors.float_type(), dims);
    const ResampleMode mode = dice.up_to(ResampleMode::linear);
    return (forward ? resample : resample_gradient)(x, space(axes), mode);
  }

  Tensor concatenation() {
    Dims dims = shape(dice.between(1, 4));
    const int axis = dice.between(0, dims.size() - 1);
    const Type type = tensors.any_type();
    std::vector<Tensor> parts;
    for (int count = dice.between(1, 4); count > 0; --count) {
      dims[axis] = dice.one_in(2) ? narrow() : wide() / 2;
      parts.push_back(tensors.input(dice.one_in(8) ? tensors.any_type() : type, dims));
    }
    return concat(parts, axis);
  }

  Tensor gathering() {
    Dims dims = shape(dice.between(1, 4));
    const int axis = dice.between(0, dims.size() - 1);
    dims[axis] = std::max<std::int64_t>(dims[axis], 1);
    const Tensor x = tensors.input(tensors.any_type(), dims);
    return gather(x, tensors.input(dice.pick({s32, s64}), {wide()}), axis);
  }

  Tensor attending(bool forward) {
    const std::int64_t batch = narrow();
    const std::int64_t key_heads = dice.between(1, 2);
    const std::int64_t heads = key_heads * dice.between(1, 2);
    const std::int64_t queries = dice.one_in(4) ? 1 : wide();
    const std::int64_t keys = dice.one_in(8) ? dice.between(100, 300) : wide();
    const std::int64_t size = wide();
    const Tensor query = tensors.floats({batch, heads, queries, size});
    const Tensor key = tensors.floats({batch, key_heads, keys, size});
    const Tensor value = tensors.floats({batch, key_heads, keys, dice.one_in(2) ? size : wide()});
    AttentionOptions options{.causal = dice.up_to(Causal::bottom_right)};
    if (dice.one_in(2)) options.scale = dice.pick({1.0, 0.3, 0.01, 0.0, -0.2});
    if (dice.one_in(2))
      options.mask = tensors.input(dice.one_in(3) ? boolean : tensors.float_type(),
                                   tensors.broadcast_from({batch, heads, queries, keys}));
    if (dice.one_in(3)) options.key_length = tensors.dense(s32, tensors.broadcast_from({batch}));
    if (forward) {
      const AttentionResult result = attention(query, key, value, options);
      tensors.maybe_output(result.log_sum_exp);
      return result.y;
    }
    const Dims y = {batch, heads, queries, value.dims().back()};
    const AttentionResult saved{tensors.floats(y), tensors.dense(f32, {batch, heads, queries, 1})};
    const auto gradients = attention_gradient(query, key, value, saved, tensors.floats(y), options);
    tensors.maybe_output(gradients.dkey);
    tensors.maybe_output(gradients.dvalue);
    return gradients.dquery;
  }
};

}  // namespace

Draws::Draws(std::initializer_list<OpKind> kinds, Draw draw) {
  for (const OpKind kind : kinds) registered_draws()[kind] = draw;
}

Graph random_graph(OpKind kind, Dice& dice, int narrow_size) {
  Tensors tensors(dice);
  tensors.finish(Operations({dice, tensors, narrow_size}).draw(kind));
  return std::move(tensors.graph);
}

}  // namespace keirin::test
