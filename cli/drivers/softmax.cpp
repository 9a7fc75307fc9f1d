// --softmax.
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

SoftmaxForm form_of(const std::string& algorithm) {
  if (algorithm == "SOFTMAX") return SoftmaxForm::plain;
  return algorithm == "LOGSOFTMAX" ? SoftmaxForm::log : SoftmaxForm::inf_as_zero;
}

/// A couple of peaks in a row, which survive rounding to an integer. They lie beyond 88.7, where
/// exp overflows unless the maximum is subtracted first.
Fill peaked_fill(Type type, double length) {
  if (bits_of(type) < 8) return around_zero(type, 4);
  return mixture(between(91, 93, 0.125), 2 / length, between(80, 86, 0.125));
}

void translate_softmax(Translator& translator) {
  const Dims& dims = translator.descriptor.tensors[0];
  const Softmax options = {static_cast<int>(translator.given.integer("axis")),
                           form_of(translator.given["alg"])};
  require(options.axis < dims.size(), "the axis is below the rank");
  const bool logarithmic = options.form == SoftmaxForm::log;
  const double length = dims[options.axis];
  const Storage source = {translator.type("sdt"), dims, translator.layout("stag", dims)};
  Storage destination = {translator.type("ddt"), dims, translator.layout("dtag", dims)};
  if (destination.layout.kind == Layout::Kind::open) destination.layout = source.layout;

  Strictness strictness = {.relative = (logarithmic ? 50 : 10) * f32_epsilon,
                           .absolute = f32_epsilon};
  // Narrow types keep only a row's peaks, and unsigned ones nothing of a logarithm.
  const bool erased = length == 1 || (logarithmic && lowest_of(destination.type) == 0);
  strictness.most_zeros = erased ? 1 : std::max(0.3, 1 - 1 / (16 * length));
  if (!translator.backward()) {
    const Tensor x = translator.input("src", source, peaked_fill(source.type, length));
    return translator.finish(translator.scaled(softmax(x, options), "src"),
                             {"dst", destination.type, destination.layout, strictness, 4, x});
  }
  const Tensor y = translator.saved("dst", destination);
  const Tensor dy = translator.input("diff_dst", destination, between(-0.5, 0.5, 1.0 / 16));
  strictness.relative *= 4;
  translator.output(softmax_gradient(y, dy, options),
                    {"diff_src", source.type, source.layout, strictness, 4, dy});
}

}  // namespace

Driver softmax_driver() {
  const Spell algorithm = one_of("algorithm", {"SOFTMAX|softmax_accurate", "LOGSOFTMAX|softmax_log",
                                               "SOFTMAX_INF_AS_ZERO|softmax_accurate_inf_as_zero"});
  const Options options = {direction_option(),           type_option("sdt"),
                           type_option("ddt"),           tag_option("stag", "abx"),
                           tag_option("dtag", "any"),    {"alg", "SOFTMAX", algorithm},
                           {"axis", "1", spell_integer}, batch_option()};
  return {"softmax",
          driver_options(options, {in_place_option()}),
          {},
          "dir sdt ddt stag dtag alg axis",
          translate_softmax};
}

}  // namespace keirin::cli
