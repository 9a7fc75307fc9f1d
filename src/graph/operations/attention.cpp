// Attention and its gradient.
#include <cmath>

#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Shape with_last(Shape dims, Size last) {
  dims[dims.size() - 1] = last;
  return dims;
}

void check_heads(const Builder& builder, const Tensor& query, const Tensor& key,
                 const Tensor& value) {
  for (const Tensor& tensor : {query, key, value}) {
    if (tensor.rank() == 4) continue;
    builder.fail("{} must be [batch, heads, sequence, head size]", builder.describe(tensor));
  }
  const Shape queries = query.shape();
  const Shape keys = key.shape();
  builder.expect_dims("key", key, {queries[0], keys[1], keys[2], queries[3]});
  builder.expect_dims("value", value, with_last(keys, value.shape().back()));
  if (keys[1] == 0 ? queries[1] != 0 : queries[1] % keys[1] != 0) {
    builder.fail("the heads of key {} do not divide those of query {}", builder.describe(key),
                 builder.describe(query));
  }
}

/// The inputs that attention and its gradient share, with the optional ones broadcast.
std::vector<Input> attention_inputs(Builder& builder, const Tensor& query, const Tensor& key,
                                    const Tensor& value, const AttentionOptions& options) {
  check_heads(builder, query, key, value);
  std::vector<Input> inputs = {{Role::query, query}, {Role::key, key}, {Role::value, value}};
  if (options.mask) {
    const Shape scores = with_last(query.shape(), key.shape()[2]);
    inputs.push_back({Role::mask, builder.broadcast(*options.mask, scores)});
  }
  if (options.key_length) {
    inputs.push_back(
        {Role::key_length, builder.broadcast(*options.key_length, {query.shape()[0]})});
  }
  return inputs;
}

Attention attention_of(const Tensor& query, const AttentionOptions& options) {
  if (options.scale) return {*options.scale, options.causal};
  const double head_size = std::max<std::int64_t>(query.shape().back().fix(), 1);
  return {1 / std::sqrt(head_size), options.causal};
}

Outputs attention_outputs(Call& call) {
  const Tensor query = call[Role::query];
  const Tensor key = call[Role::key];
  const Tensor value = call[Role::value];
  check_heads(call.builder, query, key, value);
  if (call.find(Role::mask)) call.with_dims(Role::mask, with_last(query.shape(), key.shape()[2]));
  if (call.find(Role::key_length)) {
    const Tensor length = call.with_dims(Role::key_length, {query.shape()[0]});
    if (length.type() != s32) {
      call.builder.fail("key_length must be s32, got {}", name_of(length.type()));
    }
  }
  const Type type = widest_float({query.type(), key.type(), value.type()});
  return {{Role::result, type, with_last(query.shape(), value.shape().back())},
          {Role::log_sum_exp, statistics_type(type), with_last(query.shape(), 1)}};
}

Outputs attention_gradient_outputs(Call& call) {
  const Outputs forward = attention_outputs(call);
  call.with_dims(Role::y, forward[0].dims);
  call.with_dims(Role::dy, forward[0].dims);
  call.with_dims(Role::log_sum_exp, forward[1].dims);
  const auto gradient_of = [&](Role input, Role output) {
    return Output{output, widest_float({call[input].type()}), call[input].shape()};
  };
  return {gradient_of(Role::query, Role::result), gradient_of(Role::key, Role::dkey),
          gradient_of(Role::value, Role::dvalue)};
}

void differentiate_attention(Backward& step) {
  const auto& attention = step.as<Attention>();
  step.refuse(Role::mask, "attention");
  Once gradients(step.builder, [&] {
    std::vector<Input> inputs;
    inputs.reserve(step.node.inputs.size() + 3);
    for (const Edge& edge : step.node.inputs) inputs.push_back({edge.role, step[edge.role]});
    inputs.insert(
        inputs.end(),
        {{Role::y, step.y}, {Role::dy, step.dy}, {Role::log_sum_exp, step[Role::log_sum_exp]}});
    return step.builder.add_operation(AttentionGradient{attention}, inputs);
  });
  step.give(Role::query, gradients[Role::result]);
  step.give(Role::key, gradients[Role::dkey]);
  step.give(Role::value, gradients[Role::dvalue]);
}

double multiply_adds(const Problem& problem) {
  return 2.0 * problem[Role::query].elements() * problem[Role::key].dims[2];
}

std::optional<ValidValues> valid_values(const Problem& problem, Role role) {
  const double keys = problem[Role::key].dims[2];
  if (role == Role::key_length) return ValidValues{keys, keys};
  return role == Role::log_sum_exp ? std::optional(ValidValues{4, 6}) : std::nullopt;
}

}  // namespace

const Definition attention_definition = {.outputs = attention_outputs,
                                         .differentiate = differentiate_attention,
                                         .result_layout = ResultLayout::by_rows,
                                         .multiply_adds = multiply_adds,
                                         .valid_values = valid_values};

const Definition attention_gradient_definition = {.outputs = attention_gradient_outputs,
                                                  .result_layout = ResultLayout::canonical,
                                                  .multiply_adds = multiply_adds,
                                                  .valid_values = valid_values};

}  // namespace detail

AttentionResult attention(const Tensor& query, const Tensor& key, const Tensor& value,
                          const AttentionOptions& options) {
  detail::Builder builder("attention", query);
  const auto inputs = detail::attention_inputs(builder, query, key, value, options);
  const Tensor y = builder.add_operation(detail::attention_of(query, options), inputs);
  return {y, builder.output_beside(y, Role::log_sum_exp).value()};
}

AttentionGradients attention_gradient(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionResult& forward, const Tensor& dy,
                                      const AttentionOptions& options) {
  detail::Builder builder("attention_gradient", query);
  auto inputs = detail::attention_inputs(builder, query, key, value, options);
  inputs.insert(inputs.end(),
                {{Role::y, forward.y}, {Role::dy, dy}, {Role::log_sum_exp, forward.log_sum_exp}});
  const Tensor dquery =
      builder.add_operation(AttentionGradient{detail::attention_of(query, options)}, inputs);
  return {dquery, builder.output_beside(dquery, Role::dkey).value(),
          builder.output_beside(dquery, Role::dvalue).value()};
}

}  // namespace keirin
