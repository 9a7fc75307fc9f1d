// --reorder and --concat, which move elements and change their type.
#include <fmt/format.h>

#include <cmath>

#include "cli/batch/tags.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

/// More inputs than any concat has, yet few enough to check quickly.
constexpr std::size_t most_inputs = 1024;

/// Sixteenths, which need rounding and include ties, and reach a little beyond the narrower type's
/// range. With scales and a sum they are still exact in f32.
Fill conversion_fill(Type from, Type to) {
  const double limit = std::min({1.25 * highest_of(to), highest_of(from), 400.0});
  const double low = std::max(lowest_of(to) < 0 ? -limit : -limit / 4, lowest_of(from));
  return between(std::floor(low), limit, 1.0 / 16);
}

void translate_reorder(Translator& translator) {
  const Dims& dims = translator.descriptor.tensors[0];
  const Type from = translator.type("sdt");
  const Type to = translator.type("ddt");
  const bool sums = std::ranges::count(translator.post_ops, PostOp::Kind::sum, &PostOp::kind) > 0;
  require(is_integer(from) || !translator.quantizer("src", Quantizer::Kind::zero_point),
          "only integers have zero points");
  require((is_integer(to) && !sums) || !translator.quantizer("dst", Quantizer::Kind::zero_point),
          "only integers that are not summed into have zero points");
  const Tensor x = translator.input("src", {from, dims, translator.layout("stag", dims, 0, 0)},
                                    conversion_fill(from, to));
  Quantization quantization = translator.quantization("src", dims);
  if (quantization.zero_point) quantization.zero_point = as_float(*quantization.zero_point);
  translator.finish(dequantized(x, quantization),
                    {"dst", to, translator.layout("dtag", dims, 0, 1), {.most_zeros = 0.8}});
}

void translate_concat(Translator& translator) {
  const Case& given = translator.given;
  const std::vector<Dims>& shapes = translator.descriptor.tensors;
  const std::size_t tags = split(given["stag"], ':').size();
  if (tags != 1 && tags != shapes.size()) {
    fail("--stag has {} tags for {} inputs", tags, shapes.size());
  }
  const Type from = translator.type("sdt");
  const Type to = given.changed("dtag") ? translator.type("ddt") : from;
  std::vector<Tensor> parts;
  for (const Dims& dims : shapes) {
    const std::string name = fmt::format("msrc{}", parts.size());
    const Storage storage = {from, dims, translator.layout("stag", dims, parts.size() % tags)};
    parts.push_back(
        translator.scaled(translator.input(name, storage, conversion_fill(from, to)), name));
  }
  const Tensor y = concat(parts, given.integer("axis"));
  translator.finish(y, {"dst", to, translator.layout("dtag", y.dims())});
}

}  // namespace

Driver reorder_driver() {
  const Options options = {
      {"sdt", "f32", read_type, Shown::always},
      {"ddt", "f32", read_type, Shown::always},
      {"stag", "abx", read_tag, Shown::always},
      {"dtag", "abx", read_tag, Shown::always},
      strides_option("SRC:DST"),
      {"oflag", "", spell_verbatim},
      {"cross-engine", "none", one_of("direction", {"none", "cpu2gpu", "gpu2cpu"})}};
  return {"reorder",
          driver_options(options, {{"runtime-dim-mask", "0", spell_integer}}),
          {},
          "sdt ddt stag dtag flags",
          translate_reorder};
}

Driver concat_driver() {
  const Options options = {
      type_option("sdt"),
      {.name = "ddt", .initial = "f32", .spell = read_type, .only_with = "dtag"},
      tags_option("stag", "abx", most_inputs),
      tag_option("dtag", "undef"),
      {"axis", "1", spell_integer}};
  return {"concat",
          driver_options(options),
          {.tensors = 0},
          "sdt ddt stag dtag axis",
          translate_concat};
}

}  // namespace keirin::cli
