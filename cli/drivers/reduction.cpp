// --reduction.
#include <cmath>
#include <map>

#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

ReduceMode mode_of(const std::string& algorithm) {
  using enum ReduceMode;
  static const std::map<std::string, ReduceMode> modes = {
      {"sum", sum}, {"mul", product}, {"min", min}, {"max", max}, {"mean", mean}};
  return modes.contains(algorithm) ? modes.at(algorithm) : power_sum;
}

/// Exact in any order, and different from one result to the next however many terms there are.
Fill fill_for(ReduceMode mode, Type from, Type to, double terms) {
  const double centre = lowest_of(from) < 0 ? 0 : 128;
  switch (mode) {
    case ReduceMode::product:
      return mixture(powers_of_two(is_integer(from) || is_integer(to) ? 1 : -1, 1), 3 / terms,
                     away_from_zero(from, 1, 1));
    case ReduceMode::min:
    case ReduceMode::max:
      return mixture(between(centre - 100, centre + 100), 4 / terms,
                     between(centre + 1, centre + 4));
    case ReduceMode::mean:
      return between(0, std::clamp(0x1p23 / terms, 1.0, 100.0));
    default:
      const double kept = std::exp2(std::min(digits_of(to), 16) - 3);
      return mixture(around_zero(from, 4), kept / terms, always(0));
  }
}

/// From the sum of the powers to one of the four norms.
Tensor finish_norm(const Tensor& sum, const Case& given) {
  const std::string& algorithm = given["alg"];
  const double epsilon = given.real("eps");
  const double power = given.real("p");
  const Formula at_least = {Function::clip, epsilon, std::numeric_limits<double>::infinity()};
  Tensor guarded =
      algorithm.ends_with("max") ? pointwise(at_least, {sum}) : linear(sum, 1, epsilon);
  if (algorithm.starts_with("norm_lp_power_p") || power == 1) return guarded;
  return pointwise(power == 2 ? Formula{Function::sqrt} : Formula{Function::pow, 1, 1 / power},
                   {guarded});
}

void translate_reduction(Translator& translator) {
  const Dims& dims = translator.descriptor.tensors[0];
  const Dims& reduced = translator.descriptor.tensors[1];
  Reduce options = {mode_of(translator.given["alg"])};
  double terms = 1;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (reduced[axis] == dims[axis]) continue;
    if (reduced[axis] != 1) fail("each output dimension is the source's, or 1");
    options.axes.push_back(axis);
    terms *= dims[axis];
  }
  const Type from = translator.type("sdt");
  const Type to = translator.type("ddt");
  const bool norm = options.mode == ReduceMode::power_sum;
  Strictness strictness = {.relative = options.mode == ReduceMode::mean ? f32_epsilon : 0};
  if (norm) {
    options.power = translator.given.real("p");
    require(!is_integer(from) && options.power >= 1, "a norm is of floats, with p of 1 or more");
    strictness.relative = 5 * f32_epsilon;
  }
  const Tensor x = translator.input("src", {from, dims, translator.layout("stag", dims)},
                                    fill_for(options.mode, from, to, std::max(terms, 1.0)));
  const Tensor y = reduce(as_float(x), options);
  translator.finish(norm ? finish_norm(y, translator.given) : y,
                    {"dst", to, translator.layout("dtag", reduced), strictness, terms});
}

}  // namespace

Driver reduction_driver() {
  const Words algorithms = split(
      "sum mul min max mean norm_lp_max norm_lp_sum norm_lp_power_p_max norm_lp_power_p_sum", ' ');
  const Options options = {type_option("sdt"),
                           type_option("ddt"),
                           tag_option("stag", "abx"),
                           tag_option("dtag", "any"),
                           {"alg", "sum", one_of("algorithm", algorithms, "reduction_")},
                           {"p", "1", spell_real},
                           {"eps", "0", spell_real}};
  return {"reduction",
          driver_options(options),
          {.tensors = 2},
          "sdt ddt stag dtag alg",
          translate_reduction};
}

}  // namespace keirin::cli
