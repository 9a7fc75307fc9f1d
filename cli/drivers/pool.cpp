// --pool and --resampling, which map each channel of an image to a new size.
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

/// The two sides of either driver. The output is laid out as the library likes, as in benchdnn.
struct Images {
  Storage source;
  Storage destination;
};

Images images_of(const Translator& translator, Type source, Type destination) {
  const Descriptor& shape = translator.descriptor;
  const Dims leading = {shape.batch, shape.input_channels};
  const Dims dims = shape.along(&Axis::input, leading);
  return {{source, dims, translator.layout("tag", dims)},
          {destination, shape.along(&Axis::output, leading), any_layout}};
}

/// Positive, so that overlapping windows cannot cancel, and a relative threshold holds.
Fill gradient_fill() { return between(1, 8); }

PoolOptions pool_options(const Translator& translator) {
  const Descriptor& shape = translator.descriptor;
  const std::string& algorithm = translator.given["alg"];
  for (const Axis& axis : shape.axes) {
    require(axis.padding >= 0, "pooling's leading padding is not negative");
    require(algorithm != "avg_np" || std::max(axis.padding, axis.padding_end) < axis.taps,
            "avg_np has less padding than taps");
  }
  const PoolMode average = algorithm == "avg_p" ? PoolMode::average_window : PoolMode::average;
  return {.mode = algorithm == "max" ? PoolMode::max : average,
          .window = shape.along(&Axis::taps),
          .stride = shape.along(&Axis::stride),
          .dilation = shape.dilation(),
          .padding = shape.along(&Axis::padding),
          .padding_end = shape.along(&Axis::padding_end)};
}

void translate_pool(Translator& translator) {
  const auto [source, destination] =
      images_of(translator, translator.type("dt", 0), translator.type("dt", 1));
  const PoolOptions options = pool_options(translator);
  const bool max = options.mode == PoolMode::max;
  const double taps = options.window.product();
  const double relative = max ? 0 : 10 * f32_epsilon;
  if (translator.backward()) {
    const Tensor dy = translator.input("dst", destination, gradient_fill());
    OptionalTensor indices;
    if (max) indices = translator.saved("indices", {taps < 256 ? u8 : s32, dy.dims(), any_layout});
    const Strictness strictness = {.relative = relative, .most_zeros = 1};
    return translator.output(pool_gradient(dy, source.dims.from(2), options, indices),
                             {"src", source.type, source.layout, strictness, taps});
  }
  const Tensor x = translator.input("src", source, around_zero(source.type, 100));
  const Destination result = {
      "dst", destination.type, any_layout, {.relative = relative, .most_zeros = 0.99}, taps};
  if (!max || !translator.training()) return translator.finish(pool(x, options), result);
  const auto [y, indices] = max_pool_with_indices(x, options);
  translator.finish(y, result);
  translator.output(indices, {"indices", indices.type(), any_layout, {.most_zeros = 1}, taps});
}

void translate_resampling(Translator& translator) {
  const auto [source, destination] =
      images_of(translator, translator.type("sdt"), translator.type("ddt"));
  const bool linear = translator.given["alg"] == "linear";
  const ResampleMode mode = linear ? ResampleMode::linear : ResampleMode::nearest;
  const Strictness strictness = {.relative = linear ? 7 * f32_epsilon : 0, .most_zeros = 0.99};
  const double taps = linear ? 1 << translator.descriptor.axes.size() : 1;
  if (translator.backward()) {
    const Tensor dy = translator.input("dst", destination, gradient_fill());
    return translator.output(resample_gradient(dy, source.dims.from(2), mode),
                             {"src", source.type, source.layout, strictness, taps});
  }
  const Tensor x = translator.input("src", source, between(1, 100));
  translator.finish(resample(x, destination.dims.from(2), mode),
                    {"dst", destination.type, any_layout, strictness, taps});
}

}  // namespace

Driver pool_driver() {
  const Spell algorithm = one_of(
      "algorithm", {"max", "avg_np|avg_exclude_padding", "avg_p|avg_include_padding"}, "pooling_");
  return {"pool",
          driver_options({direction_option(),
                          types_option("SRC:DST"),
                          tag_option("tag", "abx"),
                          {"alg", "max", algorithm},
                          batch_option()}),
          {.kind = DescriptorForm::Kind::keyed,
           .keys = split("mb ic i o k s p d", ' '),
           .dilation_makes_axis = false},
          "dir sdt tag alg",
          translate_pool};
}

Driver resampling_driver() {
  const Spell algorithm = one_of("algorithm", {"nearest", "linear"}, "resampling_");
  return {"resampling",
          driver_options({direction_option(),
                          type_option("sdt"),
                          type_option("ddt"),
                          tag_option("tag", "abx"),
                          {"alg", "nearest", algorithm},
                          batch_option()}),
          {.kind = DescriptorForm::Kind::keyed, .keys = {"mb", "ic", "i", "o"}},
          "dir sdt ddt tag alg",
          translate_resampling};
}

}  // namespace keirin::cli
