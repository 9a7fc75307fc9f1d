// Attention and rotary embedding.
#include <cmath>

#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

using enum Function;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// From opset 24 on, keys beyond the end of a mask are hidden. Before that, it broadcasts.
OptionalTensor additive_mask(const Call& call, Size keys) {
  if (!call.has("mask")) return std::nullopt;
  Tensor mask = call["mask"];
  if (is_integer(mask.type()))
    mask = mask.type() == boolean ? hiding_unless(call, mask) : keirin::convert(mask, f32);
  if (call.node.opset < 24 || mask.rank() == 0 || mask.shape().back() >= keys) return mask;
  const Shape hidden = replaced(mask.shape(), mask.rank() - 1, {keys - mask.shape().back()});
  return concat({mask, call.filled(mask.type(), -infinity, hidden)}, -1);
}

/// A mask that shows each query the valid keys within a window. A side of -1 is open.
Tensor band(const Call& call, const Heads& heads, std::int64_t left, std::int64_t right) {
  const Size queries = heads.query.shape()[2];
  const auto counted = [&](Size first, Size count) {
    return arange(keirin::convert(call.scalar_of(first), f32), call.scalar(f32, 1), count);
  };
  const Tensor columns = counted(0, heads.key.shape()[2]);
  Tensor ahead = columns - along(counted(heads.past, queries), 0, 2);
  Tensor shown = call.scalar(f32, 0);
  if (call.has("key_length")) {
    const Tensor lengths = along(keirin::convert(call["key_length"], f32), 0, 4);
    ahead = ahead - (lengths - keirin::convert(call.scalar_of(queries), f32));
    shown = hiding_unless(call, apply(lt, columns, lengths));
  }
  const double lowest = left >= 0 ? -static_cast<double>(left) : -infinity;
  const double highest = right >= 0 ? static_cast<double>(right) : infinity;
  const Tensor nearest = pointwise({clip, lowest, highest}, {ahead});
  return keirin::select(apply(eq, ahead, nearest), shown, call.scalar(f32, -infinity));
}

Heads heads_of(const Call& call) {
  const std::int64_t shared = call.integer("kv_num_heads", 0);
  Heads heads = {split_heads(call["query"], call.integer("q_num_heads", 0)),
                 split_heads(call["key"], shared), split_heads(call["value"], shared)};
  if (call.has("past_key") && call.has("past_value")) {
    heads.past = shape_of_rank(call["past_key"], 4)[2];
    heads.key = concat({call["past_key"], heads.key}, 2);
    heads.value = concat({call["past_value"], heads.value}, 2);
  }
  return heads;
}

Results attend(const Call& call) {
  const Heads heads = heads_of(call);
  const auto& [query, key, value, past] = heads;
  const Size keys = key.shape()[2];
  const bool has_length = call.has("key_length");
  const bool is_plain = call.number("softcap", 0) == 0 && call.result_count() < 4;
  const std::int64_t left = call.integer("left_window_size", -1);
  std::int64_t right = call.integer("right_window_size", -1);
  AttentionOptions options = {.mask = additive_mask(call, keys)};
  if (call.flag("is_causal")) {
    if (is_plain && (has_length || past + query.shape()[2] == keys)) {
      options.causal = Causal::bottom_right;
    } else if (is_plain && past == 0) {
      options.causal = Causal::top_left;
    } else {
      right = 0;
    }
  }
  if (left >= 0 || right >= 0 || (has_length && !is_plain)) {
    const Tensor window = band(call, heads, left, right);
    options.mask = options.mask ? *options.mask + window : window;
  }
  const auto result = [&](const Tensor& y) {
    return merge_heads(stored(y, heads.query.type()), call["query"].rank());
  };
  if (call.has("scale")) options.scale = call.number("scale");
  if (is_plain) {
    if (has_length) options.key_length = quantize(call["key_length"], s32, {});
    return {result(attention(query, key, value, options).y), key, value};
  }
  const std::vector<Tensor> steps =
      attention_in_steps(call, heads, options, call.number("softcap", 0));
  const std::int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) refuse(fmt::format("qk_matmul_output_mode {}", shown));
  return {result(steps.back()), key, value, stored(steps[shown], query.type())};
}

Results rotary_embedding(const Call& call) {
  const Tensor x = split_heads(call["x"], call.integer("num_heads", 0));
  const Size turned = call.integer("rotary_embedding_dim", 0);
  const Rotation rotation = {call.optional("positions"), turned == 0 ? x.shape()[3] : turned,
                             call.flag("interleaved")};
  return merge_heads(rotated(call, x, rotation), call["x"].rank());
}

}  // namespace

Tensor hiding_unless(const Call& call, const Tensor& is_shown) {
  return keirin::select(is_shown, call.scalar(f32, 0), call.scalar(f32, -infinity));
}

std::vector<Tensor> attention_in_steps(const Call& call, const Heads& heads,
                                       const AttentionOptions& options, double cap) {
  const Shape shape = heads.query.shape();
  const Tensor keys = swap_last_axes(widened(heads.key));
  const Size groups = keys.shape()[1];
  const Tensor stacked =
      reshape(widened(heads.query), {shape[0], groups, shape[1] / groups * shape[2], shape[3]});
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(shape[3].fix())));
  const Tensor scaled =
      keirin::linear(reshape(matmul(stacked, keys), replaced(shape, 3, {keys.shape()[3]})), scale);
  const Tensor capped =
      cap == 0 ? scaled : keirin::linear(apply(tanh, pointwise(div, scaled, cap)), cap);
  Tensor masked = capped;
  if (options.mask) {
    const Tensor mask = stored(*options.mask, capped.type());
    masked = keirin::select(pointwise(le, mask, double{hiding_mask}), mask, capped + mask);
  }
  // A weight of 0 would not stop a NaN among the hidden values. Attention does, so it gets the
  // finished scores as its mask, and queries and keys that add nothing to them.
  const auto zeros_for = [&](const Tensor& x) {
    return call.filled(x.type(), 0, replaced(x.shape(), 3, {1}));
  };
  const Tensor y =
      attention(zeros_for(heads.query), zeros_for(heads.key), heads.value, {.mask = masked}).y;
  return {scaled, capped, masked, softmax(masked, {.form = SoftmaxForm::inf_as_zero}), y};
}

Tensor rotated(const Call& call, const Tensor& x, const Rotation& rotation) {
  const Size size = x.shape()[3];
  const Size turned = rotation.turned;
  const Size half = turned / 2;
  const auto per_token = [&](Tensor table) {
    if (rotation.positions) table = gather(table, *rotation.positions, 0);
    const Shape shape = shape_of_rank(table, 3);
    return reshape(slice(table, 2, 0, half), {shape[0], 1, shape[1], half});
  };
  const Tensor cosines = per_token(call["cosines"]);
  const Tensor sines = per_token(call["sines"]);
  const bool is_interleaved = rotation.is_interleaved;
  const Tensor real = is_interleaved ? slice(x, 3, 0, turned, 2) : slice(x, 3, 0, half);
  const Tensor imaginary = is_interleaved ? slice(x, 3, 1, turned, 2) : slice(x, 3, half, 2 * half);
  std::vector parts = {real * cosines - imaginary * sines, real * sines + imaginary * cosines};
  if (is_interleaved) {
    for (Tensor& part : parts) part = reshape(part, replaced(x.shape(), 3, {half, 1}));
    parts = {reshape(concat(parts, 4), replaced(x.shape(), 3, {turned}))};
  }
  if (turned < size) parts.push_back(slice(x, 3, turned, size));
  return concat(parts, 3);
}

Tensor split_heads(const Tensor& x, std::int64_t heads) {
  if (x.rank() == 4) return x;
  const Shape shape = shape_of_rank(x, 3);
  if (heads < 1) fail("an input of rank 3 needs a number of heads, got {}", heads);
  return transpose(reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

Tensor merge_heads(const Tensor& y, int rank) {
  if (rank == 4) return y;
  const Shape shape = y.shape();
  return reshape(transpose(y, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

std::vector<Operator> attention_operators() {
  return {
      {"Attention", attend, "query key value mask? past_key? past_value? key_length?",
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
       "right_window_size scale softcap softmax_precision",
       Flow::opaque, 4},
      {"RotaryEmbedding", rotary_embedding, "x cosines sines positions?",
       "interleaved num_heads rotary_embedding_dim"},
  };
}

}  // namespace keirin::detail::onnx
