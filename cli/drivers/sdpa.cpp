// --sdpa: scaled dot-product attention.
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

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

struct AttentionTranslator {
  /// The fields of --dt.
  enum Part : std::uint8_t { queries, keys, values, results };

  Translator& translator;
  const std::vector<Dims>& dims = translator.descriptor.tensors;
  Dims scores = {dims[queries][0], dims[queries][1], dims[queries][2], dims[keys][3]};
  double head_sizes = dims[queries][3] + dims[values][3];
  double error = 8 * (1 + scores[3]) * f32_epsilon;

  Tensor query = input("q", queries);
  Tensor key = swap_last_axes(input("k", keys));
  Tensor value = input("v", values);
  AttentionOptions options = options_of(translator, scores);

  Storage storage(Part part) const {
    const Dims shape =
        part == results ? Dims{scores[0], scores[1], scores[2], dims[values][3]} : dims[part];
    const std::array tags = {"qtag", "ktag", "vtag", "dtag"};
    return {translator.type("dt", part), shape, translator.layout(tags[part], shape)};
  }

  Tensor input(const char* name, Part part) const {
    return translator.input(name, storage(part), around_zero(storage(part).type, 2, 0.25));
  }

  /// An element sums over `length` keys or queries. A kernel may hold the probabilities in the
  /// values' type.
  void output(const char* name, Part part, const Tensor& result, double length) const {
    const double factor = translator.backward() ? 4 : 1;
    const Strictness strictness = {.absolute = factor * f32_epsilon,
                                   .of_largest = factor * std::max(error, epsilon_of(value.type())),
                                   .most_zeros = translator.backward() ? 0.7 : 0.9};
    translator.output(
        result, {name, storage(part).type, storage(part).layout, strictness, length * head_sizes});
  }

  void forward() const {
    const auto [y, sums] = attention(query, key, value, options);
    output("dst", results, y, scores[3]);
    if (!translator.training()) return;
    const Strictness strictness = {.relative = error, .absolute = error};
    translator.output(sums,
                      {"log_sum_exp", sums.type(), row_major, strictness, scores[3] * head_sizes});
  }

  void backward() const {
    const Storage sums = {query.type() == f64 ? f64 : f32, masked(scores, 0b0111)};
    const AttentionResult saved = {translator.saved("dst", storage(results)),
                                   translator.saved("log_sum_exp", sums)};
    const AttentionGradients gradients =
        attention_gradient(query, key, value, saved, input("diff_dst", results), options);
    output("diff_q", queries, gradients.dquery, scores[3]);
    output("diff_k", keys, swap_last_axes(gradients.dkey), scores[2]);
    output("diff_v", values, gradients.dvalue, scores[2]);
  }

  double operations() const {
    const double share = options.causal == Causal::none ? 1 : 0.5;
    return 2 * share * head_sizes * scores.product() * (translator.backward() ? 2.5 : 1);
  }
};

void translate_sdpa(Translator& translator) {
  const std::vector<Dims>& dims = translator.descriptor.tensors;
  require(dims[0].size() == 4 && dims[0][3] == dims[1][2] && dims[1][3] == dims[2][2],
          "the tensors have four dimensions, and agree in the head size and the number of keys");
  const AttentionTranslator directions = {translator};
  translator.backward() ? directions.backward() : directions.forward();
  translator.setup.operations = directions.operations();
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
