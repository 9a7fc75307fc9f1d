// ONNX Runtime's own operators for attention and rotary embedding.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

void refuse_inputs(const Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (call.has(name)) refuse(fmt::format("the input {}", name));
  }
}

void refuse_flags(const Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (call.flag(name)) refuse(fmt::format("{} = {}", name, call.integer(name)));
  }
}

/// A scale of 0 stands for the default.
std::optional<double> scale_in(const Call& call) {
  const double scale = call.number("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

OptionalTensor sum_of(const OptionalTensor& a, const OptionalTensor& b) {
  if (a && b) return *a + *b;
  return a ? a : b;
}

/// The positions of so many tokens, [batch, count], from each sequence's first.
Tensor positions_from(const Call& call, const Tensor& first, Size count) {
  return along(first, 0, 2) + call.positions(count);
}

// Attention and MultiHeadAttention --------------------------------------------------------------

/// A mask of rank 2 or 3 has an entry for each key. One of rank 1 has where each sequence ends,
/// and may go on with where each begins.
Tensor shown_keys(const Call& call, Size batch, Size keys) {
  const Tensor mask = call["mask"];
  const Shape shape = mask.shape();
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Size queries = mask.rank() == 3 ? shape[1] : 1;
    return pointwise(Function::gt, reshape(mask, {shape[0], 1, queries, shape.back()}), 0);
  }
  if (mask.rank() != 1 || (shape[0] != batch && shape[0] != 2 * batch)) {
    refuse(fmt::format("a mask of {} for a batch of {}", to_string(shape), batch.hint()));
  }
  const auto bounds = [&](Size first) { return along(slice(mask, 0, first, first + batch), 0, 4); };
  const Tensor columns = call.positions(keys);
  Tensor is_before_end = apply(Function::lt, columns, bounds(0));
  if (shape[0] == batch) return is_before_end;
  return apply(Function::bit_and, is_before_end, apply(Function::ge, columns, bounds(batch)));
}

/// As in ONNX Runtime, the last query sees all keys, and any other those up to its own position.
Tensor causal_until_last(const Call& call, Size queries, Size keys) {
  const Tensor rows = along(call.positions(queries), 0, 2);
  const Tensor is_last = apply(Function::eq, rows, call.scalar_of(queries - 1));
  const Tensor is_behind = apply(Function::le, call.positions(keys), rows);
  return hiding_unless(call, apply(Function::bit_or, is_last, is_behind));
}

/// The result with its heads merged, and the keys and values with any past ones before them.
std::vector<Tensor> attended(const Call& call, Heads heads, const OptionalTensor& past_key,
                             const OptionalTensor& past_value) {
  if (past_key.has_value() != past_value.has_value()) fail("needs both past keys and values");
  const Shape shape = heads.query.shape();
  AttentionOptions options = {.scale = scale_in(call)};
  if (call.flag("unidirectional")) {
    const Size keys = heads.key.shape()[2];
    if (past_key && keys != shape[2])
      refuse("unidirectional attention with a past and unequal numbers of new queries and keys");
    if (keys <= shape[2]) {
      options.causal = past_key ? Causal::bottom_right : Causal::top_left;
    } else if (shape[2] > 1) {
      options.mask = causal_until_last(call, shape[2], keys);
    }
  }
  if (past_key && past_value) {
    heads.key = concat({*past_key, heads.key}, 2);
    heads.value = concat({*past_value, heads.value}, 2);
  }
  if (call.has("mask")) {
    const Tensor is_shown = shown_keys(call, shape[0], heads.key.shape()[2]);
    const Tensor filter = call.scalar(f32, call.number("mask_filter_value", -10000));
    options.mask = sum_of(options.mask, select(is_shown, call.scalar(f32, 0), filter));
  }
  options.mask = sum_of(options.mask, call.optional("attention_bias"));
  const Tensor y = attention(heads.query, heads.key, heads.value, options).y;
  return {merge_heads(stored(y, heads.query.type()), 3), heads.key, heads.value};
}

/// Queries, keys and values lie side by side in `projected`, and the cache stacks the last two.
Results self_attention(const Call& call, const Tensor& projected) {
  refuse_flags(call, {"do_rotary", "past_present_share_buffer"});
  refuse_inputs(call, {"past_sequence_length"});
  Sizes widths(3, shape_of_rank(projected, 3)[2] / 3);
  if (call.has("qkv_hidden_sizes")) widths = call.sizes("qkv_hidden_sizes");
  if (widths.size() != 3) fail("qkv_hidden_sizes must be 3 numbers, got {}", widths.size());
  std::vector<Tensor> parts = split_by(projected, 2, widths);
  for (Tensor& part : parts) part = split_heads(part, call.integer("num_heads"));
  const auto past = [&](int index) -> OptionalTensor {
    if (!call.has("past")) return std::nullopt;
    return reshape(slice(call["past"], 0, index, index + 1),
                   shape_of_rank(call["past"], 5).from(1));
  };
  const std::vector<Tensor> results =
      attended(call, {parts[0], parts[1], parts[2]}, past(0), past(1));
  if (call.result_count() == 1) return results[0];
  const auto layer = [](const Tensor& x) { return reshape(x, joined({{1}, x.shape()})); };
  return {results[0], concat({layer(results[1]), layer(results[2])}, 0)};
}

Results projecting_attention(const Call& call) {
  const Tensor projected = matmul(call["x"], call["w"]);
  return self_attention(call, call.has("bias") ? projected + call["bias"] : projected);
}

Results quantized_attention(const Call& call) {
  return self_attention(call, rescaled_product(call));
}

/// The bias has a part for each input. Keys and values whose heads are split have theirs already.
Results multi_head_attention(const Call& call) {
  refuse_inputs(call, {"past_sequence_length", "cache_indirection"});
  if (!call.has("key") || !call.has("value")) refuse("packing keys with values or queries");
  Size first = 0;
  const auto split = [&](Tensor x) {
    if (call.has("bias") && x.rank() == 3) {
      const Size width = x.shape()[2];
      x = x + slice(call["bias"], 0, first, first + width);
      first += width;
    }
    return split_heads(x, call.integer("num_heads"));
  };
  return attended(call, {split(call["query"]), split(call["key"]), split(call["value"])},
                  call.optional("past_key"), call.optional("past_value"));
}

// GroupQueryAttention ---------------------------------------------------------------------------

Heads grouped_heads(const Call& call) {
  const std::int64_t count = call.integer("num_heads");
  const std::int64_t shared = call.integer("kv_num_heads");
  if (call.has("key")) {
    return {split_heads(call["query"], count), split_heads(call["key"], shared),
            split_heads(call["value"], shared)};
  }
  const Tensor all = split_heads(call["query"], (count + Size(shared) * 2).fix());
  const std::vector<Tensor> parts = split_by(all, 1, {count, shared, shared});
  return {parts[0], parts[1], parts[2]};
}

/// The past, lengthened to `total` tokens if it is shorter, with the new ones from `first` on. So a
/// cache may either grow with each call or keep its greatest length throughout.
Tensor cached(const Call& call, const OptionalTensor& past, const Tensor& fresh,
              const Tensor& first) {
  const Size total = call.size("total_sequence_length");
  const Size held = past ? shape_of_rank(*past, 4)[2] : 0;
  // An empty past need not have the heads' size, which some files leave open.
  if (held > 0 && held >= total) return update_slice(*past, fresh, first, 2);
  const Tensor room = call.filled(fresh.type(), 0, replaced(fresh.shape(), 2, {total - held}));
  return update_slice(held > 0 ? concat({*past, room}, 2) : room, fresh, first, 2);
}

/// Each query sees its own key and those before it, as far back as the window goes.
Tensor causal_window(const Call& call, const Tensor& positions, Size keys, std::int64_t window) {
  const Shape shape = positions.shape();
  const Tensor behind = reshape(positions, {shape[0], 1, shape[1], 1}) - call.positions(keys);
  Tensor is_shown = pointwise(Function::ge, behind, 0);
  if (window >= 0)
    is_shown = apply(Function::bit_and, is_shown, pointwise(Function::lt, behind, window));
  return hiding_unless(call, is_shown);
}

/// It has a column for each token so far, and the cache may be longer.
OptionalTensor bias_over(const Call& call, Size keys) {
  if (!call.has("attention_bias")) return std::nullopt;
  const Size missing = keys - shape_of_rank(call["attention_bias"], 4)[3];
  return pad(call["attention_bias"], {.before = {0, 0, 0, 0}, .after = {0, 0, 0, missing}});
}

/// A sink is one more score for each head, whose value is zeros.
OptionalTensor sinks_in(const Call& call) {
  if (call.has("head_sink")) return along(call["head_sink"], 0, 3);
  return call.integer("smooth_softmax", 0) == 1 ? call.scalar(f32, 0) : OptionalTensor();
}

Results group_query_attention(const Call& call) {
  refuse_inputs(call, {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"});
  refuse_flags(call, {"qk_output", "sliding_window_cache"});
  if (!call.flag("causal", true)) refuse("causal = 0");
  Heads heads = grouped_heads(call);
  const Size tokens = heads.query.shape()[2];
  // A prompt may be padded at its end, and then has more tokens than its sequence.
  const Tensor count = convert(call.scalar_of(tokens), s32);
  const Tensor ends =
      apply(Function::max, pointwise(Function::add, along(call["last_keys"], 0, 1), 1), count);
  const Tensor first = ends - count;
  const Tensor positions = positions_from(call, first, tokens);
  if (call.flag("do_rotary")) {
    Rotation rotation = {call.optional("positions").value_or(positions),
                         2 * shape_of_rank(call["cosines"], 2)[1], call.flag("rotary_interleaved")};
    if (call.has("positions") && call.size("total_sequence_length") == tokens) {
      rotation.positions =
          positions_from(call, slice(along(call["positions"], 0, 1), 0, 0, 1), tokens);
    }
    heads.query = rotated(call, heads.query, rotation);
    heads.key = rotated(call, heads.key, rotation);
  }
  heads.key = cached(call, call.optional("past_key"), heads.key, first);
  heads.value = cached(call, call.optional("past_value"), heads.value, first);

  const Size keys = heads.key.shape()[2];
  const double cap = call.number("softcap", 0);
  const std::int64_t window = call.integer("local_window_size", -1);
  AttentionOptions options = {scale_in(call), Causal::bottom_right, bias_over(call, keys), ends};
  if (cap != 0 || window >= 0) {
    options.mask = sum_of(options.mask, causal_window(call, positions, keys, window));
  }
  const auto results = [&](const Tensor& y) -> Results {
    return {merge_heads(stored(y, heads.query.type()), 3), heads.key, heads.value};
  };
  const OptionalTensor sinks = sinks_in(call);
  if (cap != 0) {
    if (sinks) refuse("softcap together with head_sink or smooth_softmax");
    return results(attention_in_steps(call, heads, options, cap).back());
  }
  const auto [y, log_sum_exp] = attention(heads.query, heads.key, heads.value, options);
  return results(sinks ? y * apply(Function::logistic, log_sum_exp - *sinks) : y);
}

/// A single position is that of the first token.
Results rotary_embedding(const Call& call) {
  if (call.number("scale", 1) != 1) refuse("a scale other than 1");
  refuse_flags(call, {"is_packed_batching"});
  const Size declared = call.integer("rotary_embedding_dim", 0);
  const Size turned = declared == 0 ? 2 * shape_of_rank(call["cosines"], 2)[1] : declared;
  std::int64_t count = call.integer("num_heads", 0);
  if (count == 0 && call["x"].rank() == 3) count = (call["x"].shape()[2] / turned).fix();
  const Tensor x = split_heads(call["x"], count);
  Tensor positions = call["positions"];
  if (positions.rank() < 2) positions = positions_from(call, reshape(positions, {1}), x.shape()[2]);
  return merge_heads(rotated(call, x, {positions, turned, call.flag("interleaved")}),
                     call["x"].rank());
}

}  // namespace

std::vector<Operator> fused_attention_operators() {
  constexpr std::string_view of_self_attention =
      "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
      "rotary_embedding_dim scale unidirectional";
  return {
      {"com.microsoft.Attention", projecting_attention,
       "x w bias? mask? past? attention_bias? past_sequence_length?", of_self_attention,
       Flow::opaque, 2},
      {"com.microsoft.GroupQueryAttention", group_query_attention,
       "query key? value? past_key? past_value? last_keys total_sequence_length! cosines? sines? "
       "positions? attention_bias? head_sink? k_scale? v_scale? q_norm_weight? k_norm_weight? "
       "query_seqlens?",
       "causal do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved "
       "scale sliding_window_cache smooth_softmax softcap",
       Flow::opaque, 3},
      {"com.microsoft.MultiHeadAttention", multi_head_attention,
       "query key? value? bias? mask? attention_bias? past_key? past_value? past_sequence_length? "
       "cache_indirection?",
       "mask_filter_value num_heads scale unidirectional", Flow::opaque, 3},
      {"com.microsoft.QAttention", quantized_attention,
       "x w bias x_scale w_scale mask? x_zero_point? w_zero_point? past?", of_self_attention,
       Flow::opaque, 2},
      {"com.microsoft.RotaryEmbedding", rotary_embedding, "x positions cosines sines",
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
  };
}

}  // namespace keirin::detail::onnx
