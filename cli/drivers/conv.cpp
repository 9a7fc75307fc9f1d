// --conv and --deconv. A deconvolution is the data gradient of the convolution from its output to
// its input, whose weights are its own with the two channel axes swapped.
#include <numeric>

#include "cli/drivers/drivers.hpp"
#include "cli/drivers/products.hpp"

namespace keirin::cli {
namespace {

/// The pairs of a window and a tap that land inside the `covered` elements.
double taps_inside(const Axis& axis, std::int64_t windows, std::int64_t covered) {
  double pairs = 0;
  for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
    const std::int64_t start = tap * (axis.gap + 1) - axis.padding;
    const auto windows_before = [&](std::int64_t position) {
      return std::clamp<std::int64_t>((position - start + axis.stride - 1) / axis.stride, 0,
                                      windows);
    };
    pairs += windows_before(covered) - windows_before(0);
  }
  return pairs;
}

double count_operations(const Descriptor& shape, bool transposed) {
  double count = 2.0 * shape.batch * shape.output_channels * shape.input_channels /
                 std::max<std::int64_t>(shape.groups, 1);
  for (const Axis& axis : shape.axes) {
    count *= transposed ? taps_inside(axis, axis.input, axis.output)
                        : taps_inside(axis, axis.output, axis.input);
  }
  return count;
}

/// The share of the strided side's elements that some window covers.
double coverage_of(const Descriptor& shape) {
  double coverage = 1;
  for (const Axis& axis : shape.axes) {
    coverage *= std::min(1.0, static_cast<double>(axis.taps) / axis.stride);
  }
  return coverage;
}

ConvOptions options_of(const Descriptor& shape) {
  return {.stride = shape.along(&Axis::stride),
          .dilation = shape.dilation(),
          .padding = shape.along(&Axis::padding),
          .padding_end = shape.along(&Axis::padding_end),
          .groups = std::max<std::int64_t>(shape.groups, 1)};
}

/// The shapes, which are the same for both drivers.
Layer layer_of(const Descriptor& shape) {
  const std::int64_t groups = std::max<std::int64_t>(shape.groups, 1);
  const Dims channels = {groups, shape.output_channels / groups, shape.input_channels / groups};
  const double taps = shape.along(&Axis::taps).product();
  return {.source = shape.along(&Axis::input, {shape.batch, shape.input_channels}),
          .weights = shape.along(&Axis::taps, channels.from(shape.groups > 0 ? 0 : 1)),
          .destination = shape.along(&Axis::output, {shape.batch, shape.output_channels}),
          .weight_channel_mask = shape.groups > 0 ? 3 : 1,
          .forward_terms = taps * channels[2],
          .data_gradient_terms = taps * channels[1]};
}

void translate_conv(Translator& translator) {
  const Descriptor& shape = translator.descriptor;
  const ConvOptions options = options_of(shape);
  Layer layer = layer_of(shape);
  layer.data_gradient_coverage = coverage_of(shape);
  layer.forward = [&](const Tensor& x, const Tensor& w) { return conv(x, w, options); };
  layer.data_gradient = [&](const Tensor& dy, const Tensor& w) {
    return conv_transposed(dy, w, options, layer.source.from(2));
  };
  layer.weight_gradient = [&](const Tensor& x, const Tensor& dy) {
    return conv_weight_gradient(x, dy, layer.weights, options);
  };
  translate_layer(translator, layer);
  translator.setup.operations = count_operations(shape, false);
}

void translate_deconv(Translator& translator) {
  const Descriptor& shape = translator.descriptor;
  const ConvOptions options = options_of(shape);
  Layer layer = layer_of(shape);
  const int outputs = shape.groups > 0 ? 1 : 0;
  Dims axes = layer.weights;
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[outputs], axes[outputs + 1]);
  Dims swapped = layer.weights;
  std::swap(swapped[outputs], swapped[outputs + 1]);

  layer.forward_coverage = coverage_of(shape);
  layer.view_weights = [&](const Tensor& w) { return transpose(w, axes); };
  layer.forward = [&](const Tensor& x, const Tensor& w) {
    return conv_transposed(x, w, options, layer.destination.from(2));
  };
  layer.data_gradient = [&](const Tensor& dy, const Tensor& w) { return conv(dy, w, options); };
  layer.weight_gradient = [&](const Tensor& x, const Tensor& dy) {
    return transpose(conv_weight_gradient(dy, x, swapped, options), axes);
  };
  translate_layer(translator, layer);
  translator.setup.operations = count_operations(shape, true);
}

Driver convolution_driver(const std::string& name, DescriptorForm::Kind kind, Options options,
                          void (*translate)(Translator&)) {
  const Spell algorithm =
      one_of("algorithm", {"direct", "wino|winograd", "auto"}, name + "olution_");
  options.push_back({"alg", "direct", algorithm});
  return {name,
          layer_options(options),
          {.kind = kind, .keys = split("g mb ic i oc o k s p d", ' ')},
          "dir sdt bia_dt stag wtag dtag alg",
          translate};
}

}  // namespace

Driver conv_driver() {
  return convolution_driver("conv", DescriptorForm::Kind::keyed, {strides_option("SRC:WEI:DST")},
                            translate_conv);
}

Driver deconv_driver() {
  return convolution_driver("deconv", DescriptorForm::Kind::transposed, {}, translate_deconv);
}

}  // namespace keirin::cli
