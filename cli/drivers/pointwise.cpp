// --eltwise and --binary.
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

using enum Function;

bool is_among(Function function, std::initializer_list<Function> functions) {
  return std::ranges::count(functions, function) > 0;
}

Strictness eltwise_strictness(Function function, Type type, bool backward) {
  const bool hard = is_among(function, {tanh, elu, swish, mish, log, soft_relu, gelu_tanh});
  const bool mostly_flat = is_among(function, {clip, clip_open, hardsigmoid, hardswish}) ||
                           (backward && bits_of(type) <= 8);
  return {.relative = hard ? 4e-5 : 4e-6, .most_zeros = mostly_flat ? 0.99 : 0.65};
}

/// Mostly near zero, where functions bend, with some values far out in their tails.
Fill eltwise_fill(Type type, Function function) {
  if (is_integer(type)) return around_zero(type, 100);
  const double low = is_among(function, {sqrt, log, pow}) ? -0.25 : -4;
  return mixture(between(16 * low, 64, 0.25), 0.2, between(low, 4, 1.0 / 256));
}

void translate_eltwise(Translator& translator) {
  const Case& given = translator.given;
  const Algorithm algorithm = read_eltwise(given["alg"]);
  const Function function = algorithm.function;
  const Dims& dims = translator.descriptor.tensors[0];
  const Storage data = {translator.type("dt"), dims, translator.layout("tag", dims)};
  Formula formula = {function, given.real("alpha"), given.real("beta")};
  require(!is_among(function, {clip, clip_open}) || formula.alpha <= formula.beta,
          "a clip's alpha is not above its beta");
  require(!algorithm.from_result || !is_among(function, {relu, elu}) || formula.alpha >= 0,
          "the result tells the sign of the input");
  require(function != round || (data.type == f32 && !translator.backward()),
          "round is forward and f32");
  const Strictness strictness = eltwise_strictness(function, data.type, translator.backward());
  const Fill fill = eltwise_fill(data.type, function);
  if (!translator.backward()) {
    const Tensor x = translator.input("src", data, fill);
    return translator.finish(pointwise(formula, {as_float(x)}),
                             {"dst", data.type, data.layout, strictness, 1, x});
  }
  require(algorithm.from_result || !given.flag("inplace"), "only _dst forms run backward in place");
  formula.form = algorithm.from_result ? Form::derivative_from_result : Form::derivative;
  const Tensor known =
      algorithm.from_result ? translator.saved("dst", data) : translator.input("src", data, fill);
  const Tensor dy = translator.input("diff_dst", data, away_from_zero(data.type, 0.25, 1, 0.125));
  translator.output(pointwise(formula, {known}) * dy,
                    {"diff_src", data.type, data.layout, strictness, 1, dy});
}

void translate_binary(Translator& translator) {
  const Function function = read_binary(translator.given["alg"]).function;
  const bool comparison = is_comparison(function);
  const auto operand = [&](const char* name, int field) {
    const Dims& dims = translator.descriptor.tensors[field];
    const Storage storage = {translator.type("sdt", field), dims,
                             translator.layout("stag", dims, field, field)};
    // Few distinct values in a comparison, so that some pairs are equal.
    if (comparison) {
      return translator.input(name, storage, field == 0 ? between(-1, 4, 0.5) : between(1, 2));
    }
    // No negative ones that an unsigned output would turn into zeros, and no zero to divide by.
    const Type sign = lowest_of(translator.type("ddt")) < 0 ? storage.type : u8;
    return translator.input(
        name, storage, field == 0 ? around_zero(sign, 16, 0.25) : away_from_zero(sign, 1, 8, 0.25));
  };
  const Tensor first = operand("src", 0);
  const Tensor second = operand("src1", 1);
  std::vector<Tensor> arguments = {as_float(translator.scaled(first, "src")),
                                   translator.scaled(second, "src1")};
  if (function == select) {
    const Storage condition = {s8, first.dims(), translator.layout("stag", first.dims(), 0, 0)};
    arguments.insert(arguments.begin(), translator.input("src2", condition, between(0, 1)));
  }
  const Tensor y = pointwise({function}, arguments);
  require(y.dims() == first.dims() ||
              std::ranges::count(translator.post_ops, PostOp::Kind::sum, &PostOp::kind) == 0,
          "with sum, the first input is not broadcast");
  const Strictness strictness = {.relative = function == div ? f32_epsilon : 0,
                                 .most_zeros = comparison ? 0.99 : 0.3};
  translator.finish(y, {"dst", translator.type("ddt"), translator.layout("dtag", y.dims(), 0, 2),
                        strictness, 1, first});
}

}  // namespace

Driver eltwise_driver() {
  const Spell algorithm = [](std::string_view text) { return read_eltwise(text).name; };
  const Options options = {direction_option(),
                           type_option("dt"),
                           tag_option("tag", "abx"),
                           {"alg", "relu", algorithm, Shown::always},
                           {"alpha", "0", spell_real, Shown::always},
                           {"beta", "0", spell_real, Shown::always},
                           batch_option()};
  return {"eltwise",
          driver_options(options, {in_place_option()}),
          {},
          "dir dt tag alg",
          translate_eltwise};
}

Driver binary_driver() {
  const Spell algorithm = [](std::string_view text) { return read_binary(text).name; };
  const Options options = {{"sdt", "f32:f32", fields(read_type, "SRC0:SRC1", false)},
                           type_option("ddt"),
                           tags_option("stag", "abx:any", 2),
                           tag_option("dtag", "any"),
                           strides_option("SRC0:SRC1:DST"),
                           {"alg", "add", algorithm}};
  return {"binary",
          driver_options(options, {in_place_option()}),
          {.tensors = 2},
          "sdt ddt stag dtag alg",
          translate_binary};
}

}  // namespace keirin::cli
