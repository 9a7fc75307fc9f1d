// --bnorm, --gnorm and --lnorm, which differ in the elements that share their statistics.
#include <cmath>

#include "cli/batch/random.hpp"
#include "cli/batch/tags.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

constexpr double usual_epsilon = 1.0 / 16;

/// A list of dimensions, as lnorm has, cannot set it.
double epsilon_in(const Descriptor& descriptor) {
  return descriptor.parameters.empty() ? usual_epsilon : descriptor.parameters.at("eps");
}

// benchdnn's thresholds.
constexpr double data_error = 5e-7;
constexpr double parameter_gradient_error = 5e-6;
/// A shift may cancel the product that it is added to, which is at least 1/32, and then no f32
/// result has a small relative error. So it is kept small, unless the output is too narrow to show
/// it.
constexpr double largest_shift = 2;
constexpr double largest_harmless_shift = 1.0 / 256;

/// In logical order, a tensor is `sets` runs of `run` elements, `repeats` times over. The runs that
/// have the same place in each repeat share their statistics.
struct Sets {
  std::int64_t repeats;
  std::int64_t sets;
  std::int64_t run;
};

double centre_of(Type type) { return lowest_of(type) < 0 ? 0 : 24; }

/// A set's members pair off around its mean, and an odd one is the mean itself. So the mean is
/// exact, and so is the sum of squares in any order.
Fill paired_fill(Type type, const Sets& shape, double step) {
  const double offset = centre_of(type);
  return {.at = [=](std::int64_t position) {
    const std::int64_t run = position / shape.run;
    const std::int64_t set = run % shape.sets;
    const std::int64_t member = run / shape.sets * shape.run + position % shape.run;
    const double mean = offset + step * (set % 7 - 3);
    if (member % 2 == 0 && member + 1 == shape.repeats * shape.run) return mean;
    const double deviation = (1 + (scramble((set << 32) + member / 2) >> 60) + set % 3) * step;
    return member % 2 == 0 ? mean + deviation : mean - deviation;
  }};
}

struct NormTranslator {
  Translator& translator;
  NormKind kind;
  Sets sets;
  Dims dims;
  Storage statistics;
  Storage parameters;
  Storage source = {translator.type("dt"), dims, translator.layout("tag", dims, 0, 0)};
  Storage destination = destination_storage();

  bool has(char flag) const { return translator.given["flags"].find(flag) != std::string::npos; }
  double members() const { return static_cast<double>(sets.repeats) * sets.run; }
  bool is_narrow() const { return bits_of(destination.type) <= 8; }

  Fill shift_fill(Type type) const {
    const double limit = is_narrow() ? largest_shift : largest_harmless_shift;
    return around_zero(type, limit, limit / 8);
  }

  Storage destination_storage() const {
    const bool two_types = !translator.given.field("dt", 1).empty();
    const bool own_layout =
        !translator.given.field("tag", 1).empty() || translator.given.changed("strides");
    const Format layout =
        own_layout ? translator.layout("tag", dims, two_types, 1) : Format(any_layout);
    return {translator.type("dt", two_types), dims,
            layout.kind == Layout::Kind::open ? source.layout : layout};
  }

  /// A backward problem reads the statistics that the forward one computed, unless they are given.
  NormOptions options() const {
    NormOptions options = {.epsilon = epsilon_in(translator.descriptor)};
    if (has('C')) {
      options.scale =
          translator.input("scale", parameters, away_from_zero(parameters.type, 0.5, 2, 0.5));
    }
    if (has('H') && !translator.backward()) {
      options.shift = translator.input("shift", parameters, shift_fill(parameters.type));
    }
    if (!has('G') && !translator.backward()) return options;
    const double centre = centre_of(source.type);
    const Fill mean = has('G') ? between(centre - 1, centre + 1, 0.125) : Fill{};
    const Fill variance = has('G') ? between(0.25, 4, 1.0 / 16) : Fill{};
    if (!has('M')) options.mean = translator.input("mean", statistics, mean);
    options.variance = translator.input("var", statistics, variance);
    return options;
  }

  void forward(const Tensor& x) const {
    const NormResult result = norm(x, kind, options());
    Tensor y = translator.scaled(result.y, "src");
    if (has('A')) {
      y = y + translator.input("src_add", source, shift_fill(source.type));
    }
    const bool rectified = has('R') || has('A');
    const double shifts = is_narrow() ? largest_shift * (has('H') + has('A')) : 0;
    const Strictness strictness = {.relative = data_error,
                                   .absolute = data_error * shifts,
                                   .most_zeros = members() == 1 ? 1
                                                 : rectified    ? 0.8
                                                                : 0.5};
    translator.finish(rectified ? relu(y) : y,
                      {"dst", destination.type, destination.layout, strictness, 4, x});
    if (has('G') || !translator.training()) return;
    const auto output = [&](const char* name, const Tensor& value) {
      translator.output(value,
                        {name, statistics.type, statistics.layout, {.most_zeros = 1}, members()});
    };
    if (result.mean) output("mean", *result.mean);
    output("var", result.variance);
  }

  void backward(const Tensor& x) const {
    const Tensor incoming =
        translator.input("diff_dst", destination, away_from_zero(destination.type, 0.25, 2, 0.25));
    Tensor dy = incoming;
    if (has('R') || has('A')) {
      const Formula step = {.function = Function::relu, .form = Form::derivative_from_result};
      dy = pointwise(step, {translator.saved("dst", destination)}) * dy;
    }
    const NormGradients gradients = norm_gradient(x, dy, kind, options(), has('G'));
    const Strictness of_data = {.relative = data_error,
                                .of_largest = data_error,
                                .of_norm = data_error,
                                .most_zeros = members() <= 2 ? 1 : 0.8};
    translator.output(gradients.dx, {"diff_src", source.type, source.layout, of_data, 4, incoming});
    if (has('A')) {
      translator.output(dy, {"diff_src_add", source.type, source.layout, {.most_zeros = 0.8}});
    }
    if (translator.direction() == "BWD_D") return;
    const double terms =
        static_cast<double>(dims.product()) / std::max<std::int64_t>(parameters.dims[0], 1);
    // A rectifier can silence all of a short sum.
    const double most_zeros = has('R') || has('A') ? 0.8 : 0.3;
    const Strictness of_sums = {.relative = parameter_gradient_error,
                                .of_largest = parameter_gradient_error,
                                .of_norm = parameter_gradient_error,
                                .most_zeros = most_zeros};
    if (has('C')) {
      translator.output(gradients.dscale,
                        {"diff_scale", parameters.type, row_major, of_sums, terms});
    }
    if (has('H')) {
      translator.output(
          gradients.dshift,
          {"diff_shift", parameters.type, row_major, {.most_zeros = most_zeros}, terms});
    }
  }

  /// The gradient of a lone pair cancels but for epsilon's share of the variance, so its values lie
  /// close enough for that share to be most of it.
  double step() const {
    if (is_integer(source.type)) return 1;
    const double epsilon = epsilon_in(translator.descriptor);
    const bool cancels = members() <= 2 && translator.given["dir"].starts_with("BWD") && !has('G');
    return cancels && epsilon > 0 ? std::exp2(std::ilogb(std::sqrt(epsilon)) - 5) : 0.25;
  }

  void translate() const {
    const Tensor x = translator.input("src", source, paired_fill(source.type, sets, step()));
    translator.backward() ? backward(x) : forward(x);
  }
};

Type statistics_type(const Translator& translator) {
  return translator.type("dt") == f64 ? f64 : f32;
}

/// Batch norm has no groups, and its descriptor no g.
void translate_image_norm(Translator& translator) {
  const Descriptor& shape = translator.descriptor;
  const Dims dims = shape.along(&Axis::input, {shape.batch, shape.input_channels});
  const std::int64_t sample = dims.from(1).product();
  const Storage channels = {statistics_type(translator), {shape.input_channels}};
  if (shape.groups == 0) {
    const Sets sets = {shape.batch, shape.input_channels, sample / shape.input_channels};
    return NormTranslator{translator, {NormKind::Family::batch}, sets, dims, channels, channels}
        .translate();
  }
  const Sets sets = {1, shape.batch * shape.groups, sample / shape.groups};
  const Storage statistics = {channels.type, {shape.batch, shape.groups}};
  NormTranslator{translator, {NormKind::Family::group, shape.groups}, sets, dims, statistics,
                 channels}
      .translate();
}

void translate_lnorm(Translator& translator) {
  const Dims& dims = translator.descriptor.tensors[0];
  const Dims leading(std::span(dims.begin(), dims.end() - 1));
  const bool rms = translator.given["flags"].find('M') != std::string::npos;
  translator.operand_channel_axis = leading.size();
  NormTranslator{translator,
                 {rms ? NormKind::Family::rms : NormKind::Family::layer},
                 {1, leading.product(), dims.back()},
                 dims,
                 {statistics_type(translator), leading, translator.layout("stat_tag", leading)},
                 {translator.type("ss_dt"), {dims.back()}}}
      .translate();
}

Option norm_direction_option() {
  return direction_option("FWD_D", {"FWD_D", "FWD_I", "BWD_D", "BWD_DW", "BWD_W", "BWD_WB"});
}

/// Reproducers show the flags in the order of `letters`.
Option flags_option(const std::string& letters) {
  return {"flags", "", [=](std::string_view text) {
            if (text.find_first_not_of(letters) != std::string_view::npos) {
              fail("this driver's flags are the letters {}", letters);
            }
            std::string flags = letters;
            std::erase_if(flags,
                          [&](char flag) { return text.find(flag) == std::string_view::npos; });
            return flags;
          }};
}

}  // namespace

Driver bnorm_driver() {
  const Options outer = {norm_direction_option(),   type_option("dt"),     tag_option("tag", "abx"),
                         strides_option("SRC:DST"), flags_option("GCHRA"), batch_option()};
  // The last two choose among benchdnn's own fills and checks.
  const Options inner = {
      in_place_option(),
      {"check-alg", "", spell_verbatim, Shown::never, Option::Scope::single},
      {"debug-check-ws", "false", spell_boolean, Shown::never, Option::Scope::single}};
  return {"bnorm",
          driver_options(outer, inner),
          {.kind = DescriptorForm::Kind::keyed,
           .keys = {"mb", "ic", "i", "eps"},
           .parameters = {{"eps", {usual_epsilon}}}},
          "dir dt tag flags",
          translate_image_norm};
}

Driver gnorm_driver() {
  const Options options = {norm_direction_option(),
                           types_option("SRC:DST"),
                           {"tag", "abx:any", fields(read_tag, "SRC:DST", true)},
                           flags_option("GCH"),
                           batch_option()};
  return {"gnorm",
          driver_options(options, {in_place_option()}),
          {.kind = DescriptorForm::Kind::keyed,
           .keys = {"mb", "g", "ic", "i", "eps"},
           .parameters = {{"eps", {usual_epsilon}}}},
          "dir dt tag flags",
          translate_image_norm};
}

Driver lnorm_driver() {
  const Options options = {
      norm_direction_option(),       types_option("SRC:DST"), tags_option("tag", "abx:any", 2),
      tag_option("stat_tag", "any"), type_option("ss_dt"),    flags_option("GCHM")};
  return {"lnorm",
          driver_options(options, {in_place_option()}),
          {},
          "dir dt tag stat_tag flags",
          translate_lnorm};
}

}  // namespace keirin::cli
