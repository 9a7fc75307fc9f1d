// --rnn, for inference in floats. As in oneDNN, each direction is a stack of layers of its own, and
// the two meet only after the last.
#include <fmt/format.h>

#include <cmath>

#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

void require_inference_in_floats(const Case& given) {
  if (given["prop"] != "FWD_I") lack("rnn with --prop=" + given["prop"]);
  if (given["alg"].ends_with("AUGRU")) lack("rnn with --alg=" + given["alg"]);
  if (given["cfg"].find('8') != std::string::npos) lack("rnn with --cfg=" + given["cfg"]);
  const bool is_lstm = given["alg"] == "VANILLA_LSTM";
  require(is_lstm || !(given.flag("with-peephole") || given.flag("with-projection")),
          "only an LSTM has peepholes or a projection");
  if (given.flag("with-projection")) lack("rnn with --with-projection");
  require(given["flags"].empty(), "only a backward pass has flags");
}

Recurrent cell_of(const Case& given) {
  const std::string& algorithm = given["alg"];
  if (algorithm == "VANILLA_LSTM") return {Cell::lstm};
  if (algorithm != "VANILLA_RNN")
    return {algorithm == "LBR_GRU" ? Cell::gru_reset_product : Cell::gru};
  const std::optional activation = detail::listed_value<Function>(lower_case(given["activation"]));
  require(activation.has_value(), "a plain RNN has an activation");
  return {.cell = Cell::plain, .activation = activation.value_or(Function::relu)};
}

class Network {
 public:
  explicit Network(Translator& translator)
      : translator_(translator),
        given_(translator.given),
        cell_(cell_of(given_)),
        type_(type_of(given_["cfg"].substr(0, given_["cfg"].starts_with('b') ? 4 : 3))),
        bias_type_(given_["cfg"].ends_with("f32") ? f32 : type_),
        layers_(size("l", 1)),
        steps_(size("t", 1)),
        batch_(translator.descriptor.batch),
        state_(size("sic", 0)),
        inputs_(size("slc", state_)),
        units_(size("dhc", state_)),
        gates_(cell_.cell == Cell::lstm    ? 4
               : cell_.cell == Cell::plain ? 1
                                           : 3) {
    require(size("dic", units_) == units_, "without a projection, dic is dhc");
    require(layers_ == 1 || inputs_ == units_, "with several layers, slc is dhc");
    require(state_ == units_ || (steps_ == 1 && gates_ != 3),
            "with several steps, or in a GRU, sic is dhc");
    require_memory(8.0 * layers_ * gates_ * units_ * (inputs_ + state_) + 0x1p16 * layers_);
  }

  void translate() {
    using enum Direction;
    const std::string& way = given_["direction"];
    const bool goes_both_ways = way == "concat" || way == "sum";
    const Dims dims = {steps_, batch_, inputs_};
    const Tensor x = translator_.input("src_layer", {type_, dims, sequence_layout(0, dims)},
                                       between(-1, 1, 0x1p-6));
    std::vector<Tensor> results;
    if (goes_both_ways && layers_ > 1) {
      results = {stack(x, forward), stack(x, reverse)};
    } else {
      results = {stack(x, goes_both_ways ? both : way == "left2right" ? forward : reverse)};
      if (way == "sum") results = keirin::split(results[0], 2, {units_, units_});
    }
    const Tensor y = results.size() == 1 ? results[0]
                     : way == "sum"      ? results[0] + results[1]
                                         : concat(results, 2);
    translator_.output(
        y, destination("dst_layer", layers_ - 1 + (way == "sum"), sequence_layout(2, y.dims())));
    translator_.setup.operations = 2.0 * (goes_both_ways ? 2 : 1) * layers_ * steps_ * batch_ *
                                   gates_ * units_ * (inputs_ + state_);
  }

 private:
  /// From the option of that name, the descriptor, or else the default.
  std::int64_t size(const std::string& key, std::int64_t otherwise) const {
    if (given_.changed(key)) return given_.integer(key);
    const auto value = static_cast<std::int64_t>(translator_.descriptor.parameters.at(key));
    return value > 0 ? value : otherwise;
  }

  Format sequence_layout(int field, const Dims& dims) const {
    Format format = translator_.layout("tag", dims, field);
    if (given_.flag("trivial-strides") || !format.blocks.empty()) return format;
    Dims padded = dims;
    ++padded[2];
    return strided(format.strides_for(padded));
  }

  /// Each earlier layer may have rounded its result the other way, and passes that on.
  Destination destination(const std::string& name, std::int64_t earlier_layers,
                          const Format& layout = row_major) const {
    const double rounding = type_ == f32 ? 8 * f32_epsilon : epsilon_of(type_);
    return {name,
            type_,
            layout,
            {.of_largest = earlier_layers * rounding, .of_tolerance = 1, .most_zeros = 0.9},
            1.0 * gates_ * (inputs_ + state_)};
  }

  Tensor stack(Tensor x, Direction direction) {
    for (std::int64_t layer = 0; layer < layers_; ++layer) x = add_layer(x, direction, layer);
    return x;
  }

  /// As small as keeps the gates' sums near 1.
  Tensor weights(const std::string& name, const Dims& dims, Type type) {
    const double limit = std::exp2(-std::floor(std::log2(inputs_ + state_) / 2)) * 2;
    const Fill fill = between(-limit, limit, limit / 64);
    const Format tag = translator_.layout("tag", {1, 1, 1, 1, 1}, 1);
    const bool is_open = tag.kind == Layout::Kind::open;
    if (is_open || dims.size() < 3)
      return translator_.weights({type, dims, is_open ? any_layout : row_major}, fill, row_major,
                                 name);
    // The tag is for oneDNN's axes: layers, directions, inputs, gates and units.
    const Tensor stored =
        translator_.input(name, {type, {1, dims[0], dims[2], gates_, units_}, tag}, fill);
    return reshape(transpose(stored, {0, 1, 3, 4, 2}), dims);
  }

  Tensor add_layer(const Tensor& x, Direction direction, std::int64_t layer) {
    const std::string suffix =
        fmt::format("_{}{}", direction == Direction::reverse ? "r" : "", layer);
    const std::int64_t ways = direction == Direction::both ? 2 : 1;
    const std::int64_t rows = gates_ * units_;
    const auto state = [&](const std::string& name, std::int64_t size) {
      return translator_.input(name + suffix, {type_, {ways, batch_, size}},
                               between(-1, 1, 0x1p-6));
    };
    const Tensor w = weights("weights_layer" + suffix, {ways, rows, x.dims()[2]}, type_);
    const Tensor recurrence = weights("weights_iter" + suffix, {ways, rows, state_}, type_);
    RecurrentInputs more = {.bias = weights("bias" + suffix, {ways, rows}, bias_type_),
                            .initial_hidden = state("src_iter", state_)};
    if (cell_.cell == Cell::gru_reset_product)
      more.recurrence_bias = weights("bias_iter" + suffix, {ways, rows}, bias_type_);
    if (cell_.cell == Cell::lstm) more.initial_cell = state("src_iter_c", units_);
    if (given_.flag("with-peephole"))
      more.peepholes = weights("weights_peephole" + suffix, {ways, 3 * units_}, f32);
    Recurrent options = cell_;
    options.direction = direction;
    const RecurrentResult result = state_ == units_ ? recurrent(x, w, recurrence, options, more)
                                                    : single_step(x, w, recurrence, options, more);
    translator_.output(result.hidden, destination("dst_iter" + suffix, layer));
    if (result.cell) translator_.output(*result.cell, destination("dst_iter_c" + suffix, layer));
    return result.y.type() == type_ ? result.y : convert(result.y, type_);
  }

  /// A first state of another size than the units is just more inputs, for each direction's
  /// weights.
  RecurrentResult single_step(const Tensor& x, const Tensor& w, const Tensor& recurrence,
                              const Recurrent& options, RecurrentInputs more) const {
    const std::int64_t ways = w.dims()[0];
    const Tensor states = std::exchange(more.initial_hidden, {}).value();
    std::vector<Tensor> inputs = {x};
    std::vector<Tensor> parts = {w};
    for (std::int64_t way = 0; way < ways; ++way) {
      inputs.push_back(slice(states, 0, way, way + 1));
      parts.push_back(
          pad(slice(recurrence, 0, way, way + 1), {{way, 0, 0}, {ways - 1 - way, 0, 0}}));
    }
    const Tensor none = pad(slice(w, 2, 0, 0), {{0, 0, 0}, {0, 0, units_}});
    return recurrent(concat(inputs, 2), concat(parts, 2), none, options, more);
  }

  Translator& translator_;
  const Case& given_;
  Recurrent cell_;
  Type type_;
  Type bias_type_;
  std::int64_t layers_;
  std::int64_t steps_;
  std::int64_t batch_;
  std::int64_t state_;  // The size of the first hidden state.
  std::int64_t inputs_;
  std::int64_t units_;
  std::int64_t gates_;
};

void translate_rnn(Translator& translator) {
  require_inference_in_floats(translator.given);
  Network(translator).translate();
}

}  // namespace

Driver rnn_driver() {
  const Words configurations = split(
      "f32 bf16 bf16f32 f16 f16f32 u8u8u8u8 u8u8u8f32 f32u8f32u8 f32u8f32f32 s8s8s8s8 s8s8s8f32 "
      "f32s8f32s8 f32s8f32f32",
      ' ');
  const Words cells =
      split("VANILLA_RNN VANILLA_LSTM VANILLA_GRU LBR_GRU VANILLA_AUGRU LBR_AUGRU", ' ');
  const Spell scaling = one_of("policy", {"", "common", "per_oc"});
  const Options options = {
      {"prop", "FWD_I", one_of("direction", {"FWD_I", "FWD_D", "BWD_DW"})},
      {"cfg", "f32", one_of("configuration", configurations)},
      tags_option("tag", "any:any:any", 3),
      {"alg", "VANILLA_RNN", one_of("algorithm", cells)},
      {"with-peephole", "false", spell_boolean},
      {"with-projection", "false", spell_boolean},
      {"scaling", "", scaling},
      {"scaling-proj", "", scaling},
      {"direction", "left2right",
       one_of("direction", {"left2right", "right2left", "concat", "sum"})},
      {"activation", "RELU", one_of("activation", {"RELU", "LOGISTIC", "TANH", "UNDEF"})},
      {"skip-nonlinear", "false", spell_boolean},
      {"trivial-strides", "true", spell_boolean},
      {"flags", "", spell_verbatim},
      {"l", "0", spell_integer},
      {"t", "0", spell_integer},
      batch_option()};
  const DescriptorForm::Parameter optional = {0, /*is_whole=*/true};
  return {"rnn",
          driver_options(options),
          {.kind = DescriptorForm::Kind::keyed,
           .keys = split("l t mb sic slc dhc dic", ' '),
           .parameters = {{"l", optional},
                          {"t", optional},
                          {"sic", {std::nullopt, /*is_whole=*/true}},
                          {"slc", optional},
                          {"dhc", optional},
                          {"dic", optional}}},
          "prop cfg tag alg activation direction",
          translate_rnn};
}

}  // namespace keirin::cli
