#include "cli/drivers/products.hpp"

#include <cmath>

namespace keirin::cli {
namespace {

/// Sums stay near 2^14 at most, which leaves f32 ten bits for scales, post-ops and outliers.
constexpr double largest_sum = 0x1p14;
/// Beyond this, curves such as tanh are flat, and would hide the sum that they are applied to.
constexpr double largest_sum_under_a_curve = 8;
/// However narrow the result, a sum keeps this many terms.
constexpr double fewest_terms = 16;
constexpr double typical_scale = 1.0 / 8;

/// Integers from `low` to `high`, from which a zero point is subtracted.
struct Range {
  double low;
  double high;
  double zero_point;

  double mean() const { return (low + high) / 2 - zero_point; }
  double mean_square() const { return mean() * mean() + (high - low) * (high - low + 2) / 12; }
};

/// As nearly centred on the zero point as the type allows, so that sums come out with both signs.
Range range_of(const Translator& translator, std::string_view argument, Type type, bool wide) {
  const auto quantizer = translator.quantizer(argument, Quantizer::Kind::zero_point);
  const double zero_point = quantizer ? centre_of(*quantizer) : 0;
  const double width = wide ? 64 : 8;
  const double low = std::clamp(zero_point - width / 2, lowest_of(type), highest_of(type) - width);
  return {low, low + width, zero_point};
}

double scale_of(const Translator& translator, std::string_view argument) {
  const auto scale = translator.quantizer(argument, Quantizer::Kind::scale);
  if (!scale) return 1;
  return scale->single() ? scale->value : typical_scale;
}

bool is_curve(const PostOp& post_op) {
  return post_op.kind == PostOp::Kind::eltwise && post_op.formula.function != Function::relu &&
         post_op.formula.function != Function::linear;
}

/// The size that a sum should have before any scale.
double wanted_sum(const Translator& translator, Type result) {
  const double scale = scale_of(translator, "src") * scale_of(translator, "wei");
  const double fitting = std::exp2(digits_of(result) - 1) * scale_of(translator, "dst");
  const bool curved = std::ranges::any_of(translator.post_ops, is_curve);
  return std::min(largest_sum, (curved ? largest_sum_under_a_curve : fitting) / scale);
}

Storage storage_of(const Translator& translator, std::string_view tag, const Dims& dims,
                   int field) {
  return {translator.type("dt", field), dims, translator.layout(tag, dims, 0, field)};
}

/// A quantised tensor as the layer wants it. The views go first, so that the operation reads the
/// stored values directly.
Tensor viewed(const std::function<Tensor(const Tensor&)>& view, const Tensor& stored,
              Quantization quantization) {
  for (OptionalTensor* part : {&quantization.scale, &quantization.zero_point}) {
    if (*part) *part = view(**part);
  }
  return dequantized(view(stored), quantization);
}

struct LayerTranslator {
  Translator& translator;
  const Layer& layer;
  Storage source = storage_of(translator, "stag", layer.source, 0);
  Storage weights = storage_of(translator, "wtag", layer.weights, 1);
  Storage destination = storage_of(translator, "dtag", layer.destination, 2);

  Strictness strictness(double coverage) const {
    return {.most_zeros = 1 - (1 - layer.most_zeros) * coverage};
  }

  Tensor weights_input(const Fill& fill) const {
    const Tensor stored = translator.weights(weights, fill, layer.constant_layout);
    return viewed(layer.view_weights, stored,
                  translator.quantization("wei", layer.weights, layer.weight_channel_mask));
  }

  void forward() const {
    const Factors fills =
        exact_factors(translator, source.type, weights.type, destination.type, layer.forward_terms);
    const Tensor stored = translator.input("src", source, fills.first);
    const Tensor x =
        viewed(layer.view_source, stored, translator.quantization("src", layer.source));
    Tensor y = layer.forward(x, weights_input(fills.second));
    if (const std::optional<Type> type = bias_type(translator)) {
      y = as_float(y) + bias_input(translator, *type, masked(layer.destination, 1 << 1));
    }
    translator.finish(y, {"dst", destination.type, destination.layout,
                          strictness(layer.forward_coverage), layer.forward_terms});
  }

  void data_gradient() const {
    const double terms = layer.data_gradient_terms;
    const Factors fills =
        exact_factors(translator, destination.type, weights.type, source.type, terms);
    const Tensor dy = translator.input("dst", destination, fills.first);
    translator.output(
        layer.data_gradient(dy, weights_input(fills.second)),
        {"src", source.type, source.layout, strictness(layer.data_gradient_coverage), terms});
  }

  void weight_gradient() const {
    Dims other_axes = {0};
    for (int axis = 2; axis < layer.destination.size(); ++axis) other_axes.push_back(axis);
    const double terms = masked(layer.destination, ~(1 << 1)).product();
    const Factors fills =
        exact_factors(translator, source.type, destination.type, weights.type, terms);
    const Tensor x = layer.view_source(translator.input("src", source, fills.first));
    const Tensor dy = translator.input("dst", destination, fills.second);
    translator.output(layer.weight_gradient(x, dy),
                      {"wei", weights.type, weights.layout, strictness(1), terms});
    if (const std::optional<Type> type = bias_type(translator)) {
      translator.output(reduce(as_float(dy), {ReduceMode::sum, other_axes}),
                        {"bia", *type, row_major, strictness(1), terms});
    }
  }
};

}  // namespace

Factors exact_factors(const Translator& translator, Type first, Type second, Type result,
                      double terms) {
  const double wanted = wanted_sum(translator, result);
  // Larger values where the sum is too short to get there, if their type holds them exactly.
  const bool wide = wanted > 64 * std::sqrt(terms);
  const Range x = range_of(translator, "src", first, wide && digits_of(first) >= digits_of(s8));
  const Range w =
      range_of(translator, "wei", second, wide && wanted == largest_sum && bits_of(second) >= 32);
  // Bytes fill their range as a network's do, wherever the result has room for that.
  const double trained_square = trained_weights_spread * trained_weights_spread;
  const bool trained = second == s8 && w.zero_point == 0 &&
                       !translator.setup.for_saturating_kernels &&
                       fewest_terms * x.mean_square() * trained_square <= wanted * wanted;
  // A sum grows with its terms by their mean, and with the root of their number by their spread.
  const double by_mean = wanted / std::abs(x.mean() * w.mean());
  const double by_spread =
      wanted * wanted / (x.mean_square() * (trained ? trained_square : w.mean_square()));
  // Without zeros, a first factor that is off centre would give all sums of a column one sign.
  const double by_sign = x.mean() == 0 ? terms : terms / 4;
  const double kept = std::max(std::min({by_mean, by_spread, by_sign}), fewest_terms);
  // Kernels that saturate halve the weights of s8 by s8 to make room, which is exact for even ones.
  const bool even = first == s8 && second == s8 && translator.setup.for_saturating_kernels;
  // Winograd stands aside for whole weights, which networks do not have. Halves are as exact.
  const std::string& algorithm = translator.given["alg"];
  const double unit = !is_integer(second) && (algorithm == "auto" || algorithm == "wino") ? 0.5 : 1;
  return {mixture(between(x.low, x.high), kept / terms, always(x.zero_point)),
          trained ? trained_weights() : between(w.low * unit, w.high * unit, even ? 2 : unit)};
}

std::optional<Type> bias_type(const Translator& translator) {
  const std::string direction = translator.direction();
  if (direction == "FWD_B" || direction == "BWD_WB") {
    return translator.type("dt", 1) == f64 ? f64 : f32;
  }
  if (!translator.given.changed("bia-dt")) return std::nullopt;
  return translator.type("bia-dt");
}

Tensor bias_input(Translator& translator, Type type, const Dims& dims) {
  return translator.input("bia", {type, dims}, around_zero(type, 8));
}

void translate_layer(Translator& translator, const Layer& layer) {
  const LayerTranslator directions = {translator, layer};
  if (!translator.backward()) return directions.forward();
  translator.direction() == "BWD_D" ? directions.data_gradient() : directions.weight_gradient();
}

Options layer_options(const Options& more) {
  Options options = {
      direction_option("FWD_B", {"FWD_B", "FWD_D", "FWD_I", "BWD_D", "BWD_W", "BWD_WB"}),
      types_option("SRC:WEI:DST"),
      type_option("bia-dt", "undef"),
      tag_option("stag", "any"),
      tag_option("wtag", "any"),
      tag_option("dtag", "any")};
  options.insert(options.end(), more.begin(), more.end());
  return driver_options(options, {batch_option()});
}

}  // namespace keirin::cli
