// --lrn, local response normalisation.
#include <cmath>

#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

/// oneDNN's window reaches equally far to both sides, but it divides by an even size all the same.
LocalNorm options_of(const Translator& translator) {
  const std::map<std::string, double>& given = translator.descriptor.parameters;
  const bool within_channel = translator.given["alg"] == "WITHIN";
  const auto size = static_cast<std::int64_t>(given.at("ls"));
  require(size > 0, "the window is not empty");
  const std::int64_t odd = size - 1 + size % 2;
  const double share =
      std::pow(1.0 * odd / size, within_channel ? translator.descriptor.axes.size() : 1);
  return {odd, given.at("alpha") * share, given.at("beta"), given.at("k"), within_channel};
}

void translate_lrn(Translator& translator) {
  const Descriptor& shape = translator.descriptor;
  const Dims dims = shape.along(&Axis::input, {shape.batch, shape.input_channels});
  const Type type = translator.type("dt");
  const Storage source = {type, dims, translator.layout("tag", dims, 0, 0)};
  const Storage destination = {type, dims, translator.layout("tag", dims, 0, 1)};
  const LocalNorm options = options_of(translator);
  const double taps = std::pow(options.size, options.within_channel ? shape.axes.size() : 1);
  // Large enough for the neighbours to count at the usual alpha of 1/8192.
  const Tensor x = translator.input("src", source, away_from_zero(type, 1, 64));
  const Strictness strictness = {.of_tolerance = 1};
  if (!translator.backward()) {
    return translator.output(local_norm(x, options),
                             {"dst", type, destination.layout, strictness, taps});
  }
  const Tensor dy = translator.input("diff_dst", destination, away_from_zero(type, 1, 8));
  translator.output(local_norm_gradient(x, dy, options),
                    {"diff_src", type, source.layout, strictness, 2 * taps});
}

}  // namespace

Driver lrn_driver() {
  const Spell algorithm =
      one_of("algorithm", {"ACROSS|across_channels", "WITHIN|within_channel"}, "lrn_");
  return {"lrn",
          driver_options({direction_option(),
                          type_option("dt"),
                          tag_option("tag", "abx"),
                          strides_option("SRC:DST"),
                          {"alg", "ACROSS", algorithm},
                          batch_option()}),
          {.kind = DescriptorForm::Kind::keyed,
           .keys = split("mb ic i ls alpha beta k", ' '),
           .parameters = {{"ls", {5, /*is_whole=*/true}},
                          {"alpha", {1.0 / 8192}},
                          {"beta", {0.75}},
                          {"k", {1}}}},
          "dir dt tag alg",
          translate_lrn};
}

}  // namespace keirin::cli
