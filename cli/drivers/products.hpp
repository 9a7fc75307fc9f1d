// What conv, deconv, ip and matmul share: sums of products, with fills that keep them exact.
#pragma once

#include "cli/drivers/translator.hpp"

namespace keirin::cli {

struct Factors {
  Fill first;
  Fill second;
};

/// Integers, whose sums are exact in any order. The first factor is thinned with zeros until
/// a sum of `terms` products is about as large as `result` can hold without rounding or saturating.
Factors exact_factors(const Translator& translator, Type first, Type second, Type result,
                      double terms);

/// The type of a layer's bias, if it has one.
std::optional<Type> bias_type(const Translator& translator);
Tensor bias_input(Translator& translator, Type type, const Dims& dims);

/// A layer with weights: conv, deconv or ip. Each function adds one direction to the graph.
struct Layer {
  Dims source;
  Dims weights;
  Dims destination;
  int weight_channel_mask = 1;
  Layout constant_layout = row_major;  ///< Of weights tagged `any`.
  double forward_terms = 1;
  double data_gradient_terms = 1;
  double most_zeros = 0.7;
  double forward_coverage = 1;  ///< The share of results that any product reaches.
  double data_gradient_coverage = 1;

  /// Rearranges the weights, and likewise their scale and zero point, as the functions want them.
  std::function<Tensor(const Tensor&)> view_weights = std::identity();
  std::function<Tensor(const Tensor&)> view_source = std::identity();
  std::function<Tensor(const Tensor& x, const Tensor& w)> forward = {};
  std::function<Tensor(const Tensor& dy, const Tensor& w)> data_gradient = {};
  std::function<Tensor(const Tensor& x, const Tensor& dy)> weight_gradient = {};
};

void translate_layer(Translator& translator, const Layer& layer);

/// --dir, --dt, --bia-dt and the three tags, followed by `more`.
Options layer_options(const Options& more);

}  // namespace keirin::cli
