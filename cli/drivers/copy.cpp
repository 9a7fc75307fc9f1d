// --reorder, --concat, --shuffle and --sum, which move elements and change their type.
#include <fmt/format.h>

#include <cmath>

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

/// How many fields an option has: one for each input, or one for all.
std::size_t fields_for_inputs(const Case& given, std::string_view option, std::size_t inputs) {
  const std::size_t count = split(given[option], ':').size();
  if (count != 1 && count != inputs)
    fail("--{} has {} fields for {} inputs", option, count, inputs);
  return count;
}

void translate_concat(Translator& translator) {
  const Case& given = translator.given;
  const std::vector<Dims>& shapes = translator.descriptor.tensors;
  const std::size_t tags = fields_for_inputs(given, "stag", shapes.size());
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

/// The axis is a matrix with rows of `--group` elements, which is transposed. The gradient undoes
/// that.
void translate_shuffle(Translator& translator) {
  const Dims& dims = translator.descriptor.tensors[0];
  const std::int64_t axis = translator.given.integer("axis");
  const std::int64_t group = translator.given.integer("group");
  require(axis < dims.size() && group > 0 && dims[axis] % group == 0, "the group divides the axis");
  if (dims.size() == max_rank) lack(fmt::format("more than {} dimensions", max_rank - 1));
  const bool backward = translator.backward();
  Dims split_dims;
  Dims order;
  for (int each = 0; each < dims.size(); ++each) {
    split_dims.push_back(each != axis ? dims[each] : backward ? group : dims[each] / group);
    if (each == axis) split_dims.push_back(backward ? dims[each] / group : group);
  }
  for (int each = 0; each < split_dims.size(); ++each) order.push_back(each);
  std::swap(order[axis], order[axis + 1]);
  const Storage data = {translator.type("dt"), dims, translator.layout("tag", dims)};
  const Tensor x =
      translator.input(backward ? "diff_dst" : "src", data, around_zero(data.type, 100));
  translator.output(reshape(transpose(reshape(x, split_dims), order), dims),
                    {backward ? "diff_src" : "dst", data.type, data.layout});
}

void translate_sum(Translator& translator) {
  const Case& given = translator.given;
  const Dims& dims = translator.descriptor.tensors[0];
  const std::size_t inputs = split(given["sdt"], ':').size();
  const std::size_t tags = fields_for_inputs(given, "stag", inputs);
  const std::size_t scales = fields_for_inputs(given, "scales", inputs);
  Destination destination = {"dst",
                             translator.type(given.changed("dtag") ? "ddt" : "sdt"),
                             translator.layout("dtag", dims),
                             {.most_zeros = 0.65}};
  OptionalTensor total;
  for (std::size_t index = 0; index < inputs; ++index) {
    const Storage storage = {translator.type("sdt", index), dims,
                             translator.layout("stag", dims, index % tags)};
    const Tensor x =
        translator.input(fmt::format("msrc{}", index), storage, around_zero(storage.type, 16));
    if (index == 0) destination.in_place = x;
    if (index == 0 && destination.layout.kind == Layout::Kind::open)
      destination.layout = storage.layout;
    const float scale = read_real(given.field("scales", index % scales));
    if (std::fmod(scale, 1.0 / 64) != 0 || std::abs(scale) > 64)
      destination.strictness.of_tolerance = 1;
    const Tensor term = scale == 1 ? convert(x, f32) : linear(convert(x, f32), scale);
    total = total ? *total + term : term;
  }
  translator.output(total.value(), destination);
}

}  // namespace

Driver shuffle_driver() {
  return {"shuffle",
          driver_options({direction_option(),
                          type_option("dt"),
                          tag_option("tag", "abx"),
                          {"group", "1", spell_integer},
                          {"axis", "1", spell_integer}}),
          {},
          "dir dt tag group axis",
          translate_shuffle};
}

Driver sum_driver() {
  const Options options = {{"sdt", "f32:f32", some_fields(read_type, most_inputs)},
                           type_option("ddt"),
                           tags_option("stag", "abx", most_inputs),
                           tag_option("dtag", "undef"),
                           {"scales", "1", some_fields(spell_real, most_inputs)}};
  return {
      "sum", driver_options(options, {in_place_option()}), {}, "sdt ddt stag dtag", translate_sum};
}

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
