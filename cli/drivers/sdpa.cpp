// --sdpa: scaled dot-product attention.
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

constexpr int rank = 4;

/// benchdnn writes the keys transposed.
Tensor swap_last_axes(const Tensor& keys) { return transpose(keys, {0, 1, 3, 2}); }

/// All three values of --scale mean one over the root of the head size, which is our default.
AttentionOptions options_of(Translator& translator, const Dims& scores) {
  const std::string& mask = translator.given["mask"];
  if (mask == "none") return {};
  if (mask == "causal_top_left") return {.causal = Causal::top_left};
  if (mask == "causal_bottom_right") return {.causal = Causal::bottom_right};
  const int axes = mask == "buffer" ? 0b1111 : mask == "buffer_2d" ? 0b1100 : 0b1000;
  const Fill hidden = always(-std::numeric_limits<double>::infinity());
  return {.mask = translator.input("mask", {translator.type("mdt"), masked(scores, axes)},
                                   mixture(hidden, 0.1, between(-2, 2, 0.25)))};
}

void translate_sdpa(Translator& translator) {
  const std::vector<Dims>& dims = translator.descriptor.tensors;
  require(dims[0].size() >= rank && dims[0].back() == dims[1][rank - 2] &&
              dims[1].back() == dims[2][rank - 2],
          "the tensors have four dimensions, and agree in the head size and the number of keys");
  const auto storage = [&](int field, const char* tag, const Dims& shape) {
    return Storage{translator.type("dt", field), shape, translator.layout(tag, shape)};
  };
  const Dims scores = {dims[0][0], dims[0][1], dims[0][2], dims[1][3]};
  const std::array<Storage, 4> stored = {
      storage(0, "qtag", dims[0]), storage(1, "ktag", dims[1]), storage(2, "vtag", dims[2]),
      storage(3, "dtag", {scores[0], scores[1], scores[2], dims[2][3]})};
  const auto input = [&](const char* name, int field) {
    return translator.input(name, stored[field], around_zero(stored[field].type, 2, 0.25));
  };
  const Tensor query = input("q", 0);
  const Tensor key = swap_last_axes(input("k", 1));
  const Tensor value = input("v", 2);
  const AttentionOptions options = options_of(translator, scores);

  // A kernel may hold the probabilities in the values' type.
  const double keys = scores[3];
  const double error = std::max(8 * (1 + keys) * f32_epsilon, epsilon_of(value.type()));
  const double head_sizes = dims[0][3] + dims[2][3];
  const auto output = [&](const char* name, int field, const Tensor& result, double factor,
                          double terms) {
    const Strictness strictness = {
        .absolute = factor * f32_epsilon, .of_largest = factor * error, .most_zeros = 0.9};
    translator.output(result, {name, stored[field].type, stored[field].layout, strictness, terms});
  };
  translator.setup.operations =
      (options.causal == Causal::none ? 2 : 1) * head_sizes * scores.product();
  if (!translator.backward()) {
    const AttentionResult result = attention(query, key, value, options);
    output("dst", 3, result.y, 1, keys * head_sizes);
    if (!translator.training()) return;
    const Strictness strictness = {.relative = error, .absolute = error};
    return translator.output(result.log_sum_exp, {"log_sum_exp", result.log_sum_exp.type(),
                                                  row_major, strictness, keys * head_sizes});
  }
  const Storage sums = {query.type() == f64 ? f64 : f32, masked(scores, 0b0111)};
  const AttentionResult forward = {translator.saved("dst", stored[3]),
                                   translator.saved("log_sum_exp", sums)};
  const AttentionGradients gradients =
      attention_gradient(query, key, value, forward, input("diff_dst", 3), options);
  output("diff_q", 0, gradients.dquery, 4, keys * head_sizes);
  output("diff_k", 1, swap_last_axes(gradients.dkey), 4, scores[2] * head_sizes);
  output("diff_v", 2, gradients.dvalue, 4, scores[2] * head_sizes);
  translator.setup.operations *= 2.5;
}

}  // namespace

Driver sdpa_driver() {
  const Words masks =
      split("none buffer buffer_1d buffer_2d causal_top_left causal_bottom_right", ' ');
  const Options options = {direction_option("FWD_I"),
                           types_option("Q:K:V:DST"),
                           tag_option("qtag", "abx"),
                           tag_option("ktag", "abx"),
                           tag_option("vtag", "abx"),
                           tag_option("dtag", "abx"),
                           type_option("mdt"),
                           {"mask", "none", one_of("mask", masks)},
                           {"scale", "library", one_of("scale", {"library", "mul", "div"})}};
  return {"sdpa", driver_options(options), {.tensors = 3}, "sdt stag dtag", translate_sdpa};
}

}  // namespace keirin::cli
