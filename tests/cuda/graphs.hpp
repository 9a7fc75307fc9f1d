// The graphs that the GPU's tests plan and run.
#pragma once

#include "tests/support/trial.hpp"

namespace keirin::test {

inline bool starts_with_any(const Plan& plan, std::string_view prefix) {
  return std::ranges::any_of(plan.steps(),
                             [&](const PlanStep& step) { return step.tag.starts_with(prefix); });
}

/// A convolution by constant row-major weights, with a bias and a residual, and then `activation`.
inline Tensor add_residual_block(Trial& trial, Type type, const Formula& activation,
                                 const Values& image = uniform(-1, 1, 1)) {
  const Tensor x = trial.input("x", type, {2, 8, 5, 4}, image, channels_last);
  const Tensor w = trial.constant("w", type, {8, 8, 3, 3}, uniform(-1, 1, 2));
  const Tensor bias = trial.constant("bias", type, {8}, uniform(-1, 1, 3));
  const Tensor skip = trial.input("skip", type, {2, 8, 5, 4}, uniform(-1, 1, 4), channels_last);
  return trial.output(
      "y", pointwise(activation, {conv(x, w, {.padding = {1, 1}, .bias = bias}) + skip}));
}

/// Makes y an output, and the gradients of the inputs too if asked.
inline void add_outputs(Trial& trial, const Tensor& y, const std::vector<Tensor>& inputs,
                        bool backward, const Layout& layout = row_major) {
  trial.output("y", y, layout);
  if (!backward) return;
  const Tensor dy = trial.input("dy", y.type(), y.dims(), uniform(-1, 1, 9), layout);
  for (const Tensor& gradient : trial.graph.gradients({{y, dy}}, inputs))
    trial.output("gradient", gradient);
}

inline void add_pooling(Trial& trial, PoolMode mode, bool backward) {
  const Tensor x = trial.input("x", f16, {2, 8, 7, 6}, uniform(-1, 1), channels_last);
  const Tensor y = pool(x, {.mode = mode, .window = {3, 3}, .stride = {2, 2}, .padding = {1, 1}});
  add_outputs(trial, y, {x}, backward, channels_last);
}

inline void add_norm(Trial& trial, NormKind::Family family, bool backward) {
  const bool is_batch = family == NormKind::Family::batch;
  const Layout layout = is_batch ? channels_last : row_major;
  const Tensor x = trial.input("x", f32, {3, 16, 16}, uniform(0, 2), layout);
  const Tensor scale = trial.input("scale", f32, {16}, uniform(1, 2, 2));
  const Tensor shift = trial.input("shift", f32, {16}, uniform(-1, 1, 3));
  const NormResult result = norm(x, {family}, {.scale = scale, .shift = shift, .epsilon = 0.01});
  add_outputs(trial, result.y, {x, scale}, backward, layout);
  if (!backward) trial.output("variance", result.variance);
}

inline void add_attention(Trial& trial, Causal causal, bool masked, bool backward) {
  const Tensor query = trial.input("query", f16, {1, 4, 3, 16}, uniform(-1, 1, 1));
  const Tensor key = trial.input("key", f16, {1, 2, 8, 16}, uniform(-1, 1, 2));
  const Tensor value = trial.input("value", f16, {1, 2, 8, 16}, uniform(-1, 1, 3));
  AttentionOptions options = {.causal = causal};
  if (masked) options.mask = trial.input("mask", f16, {1, 1, 3, 8}, uniform(-2, 0, 4));
  add_outputs(trial, attention(query, key, value, options).y, {query, key, value}, backward);
}

/// Calls `visit(forward kind, backward kind, add)` for cuDNN's operations besides convolution.
/// `add(trial, backward)` builds the graph.
void for_each_vendor_operation(const auto& visit) {
  for (const PoolMode mode : {PoolMode::max, PoolMode::average, PoolMode::average_padded}) {
    visit(OpKind::pool, OpKind::pool_gradient,
          [&](Trial& trial, bool back) { add_pooling(trial, mode, back); });
  }
  for (const auto family :
       {NormKind::Family::layer, NormKind::Family::rms, NormKind::Family::batch}) {
    visit(OpKind::norm, OpKind::norm_gradient,
          [&](Trial& trial, bool back) { add_norm(trial, family, back); });
  }
  for (const Causal causal : {Causal::none, Causal::top_left, Causal::bottom_right}) {
    visit(OpKind::attention, OpKind::attention_gradient, [&](Trial& trial, bool back) {
      add_attention(trial, causal, causal == Causal::none, back);
    });
  }
}

}  // namespace keirin::test
