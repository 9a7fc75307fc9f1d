#include "cli/batch/attributes.hpp"

#include <fmt/format.h>

#include "cli/batch/tags.hpp"

namespace keirin::cli {
namespace {

using Algorithms = std::vector<Algorithm>;

Algorithms functions(Function first, Function last) {
  Algorithms algorithms;
  for (int number = static_cast<int>(first); number <= static_cast<int>(last); ++number) {
    const auto function = static_cast<Function>(number);
    const std::string_view name = function == Function::clip_open ? "clip_v2" : name_of(function);
    algorithms.push_back({std::string(name), function});
  }
  return algorithms;
}

const Algorithms& eltwise_algorithms() {
  static const Algorithms algorithms = [] {
    using enum Function;
    Algorithms all = functions(relu, round);
    for (const Function function : {relu, elu, tanh, logistic, exp, sqrt, clip_open}) {
      all.push_back({functions(function, function)[0].name + "_dst", function, true});
    }
    return all;
  }();
  return algorithms;
}

const Algorithms& binary_algorithms() {
  static const Algorithms algorithms = [] {
    Algorithms all = functions(Function::add, Function::ge);
    all.push_back({"select", Function::select});
    return all;
  }();
  return algorithms;
}

std::string short_name(std::string_view word) {
  constexpr std::string_view long_suffix = "_use_dst_for_bwd";
  std::string name(without_prefix(without_prefix(lower_case(word), "eltwise_"), "binary_"));
  if (name.ends_with(long_suffix)) name = name.substr(0, name.size() - long_suffix.size()) + "_dst";
  return name == "srelu" ? "soft_relu" : name;
}

/// `others` are names that the caller has tried, to be suggested along with the algorithms'.
Algorithm read_algorithm(std::string_view what, std::string_view word, const Algorithms& algorithms,
                         Words others = {}) {
  const auto found = std::ranges::find(algorithms, short_name(word), &Algorithm::name);
  if (found != algorithms.end()) return *found;
  for (const Algorithm& algorithm : algorithms) others.push_back(algorithm.name);
  reject_name(what, word, others);
}

/// No entry starts with a digit, so the plus of `1e+10` separates nothing.
Words entries_of(std::string_view text) {
  Words entries;
  if (text.empty()) return entries;
  for (const std::string& piece : split(text, '+')) {
    if (!entries.empty() && std::isdigit(static_cast<unsigned char>(piece[0]))) {
      entries.back() += "+" + piece;
    } else {
      entries.push_back(piece);
    }
  }
  return entries;
}

/// The fields of `text`, of which those that it leaves out come from `defaults`.
Words fields_of(std::string_view text, const Words& defaults, std::string_view form,
                char separator = ':') {
  Words fields = split(text, separator);
  const bool fits = fields.size() <= defaults.size() && std::ranges::count(fields, "") == 0;
  if (!fits || (fields.size() < defaults.size() && defaults[fields.size()].empty())) {
    fail("\"{}\" is not of the form {}", text, form);
  }
  fields.insert(fields.end(), defaults.begin() + fields.size(), defaults.end());
  return fields;
}

/// Leaves out the trailing fields that have their defaults.
std::string spell_fields(Words fields, const Words& defaults) {
  while (fields.back() == defaults[fields.size() - 1]) fields.pop_back();
  return join(fields, ":");
}

std::string read_mask(std::string_view word) {
  if (std::isdigit(static_cast<unsigned char>(word[0]))) return std::to_string(read_integer(word));
  static const Words policies = split(
      "common host_scalar per_oc per_ocic per_dim_0 per_dim_1 per_dim_01 per_dim_2 per_dim_3 "
      "per_tensor mx dynamic_fp",
      ' ');
  return read_name("policy", word, policies);
}

/// In the order in which reproducers list them. The inputs of concat come last.
const Words arguments = {"src|src0",           "src1", "dst", "wei", "attr_post_op_dw_dst",
                         "attr_post_op_dw_wei"};

std::string read_argument(std::string_view word) {
  if (word.starts_with("msrc")) return fmt::format("msrc{}", read_integer(word.substr(4)));
  return read_name("argument", word, arguments);
}

std::ptrdiff_t place_of(const Quantizer& quantizer) {
  const auto name = [](const std::string& entry) { return split(entry, '|')[0]; };
  return std::ranges::find(arguments, quantizer.argument, name) - arguments.begin();
}

std::string default_type(Quantizer::Kind kind) {
  return kind == Quantizer::Kind::scale ? "f32" : "s32";
}

Quantizer read_quantizer(std::string_view text, Quantizer::Kind kind) {
  const bool scale = kind == Quantizer::Kind::scale;
  const std::string_view form = "ARG:common[:VALUE[:TYPE]] or ARG:MASK[:TYPE[:GROUPS]]";
  Words fields = fields_of(text, {"", "", scale ? "1" : "0", default_type(kind), "1x1"}, form);
  Quantizer quantizer{read_argument(fields[0]), read_mask(fields[1])};
  if (!quantizer.single()) {
    fields = fields_of(text, {"", "", default_type(kind), "1x1"}, form);
  } else if (scale) {
    quantizer.value = read_real(fields[2]);
    if (quantizer.value < 0) fail("scale {} is negative", fields[2]);
  } else {
    quantizer.value = read_integer(fields[2], std::numeric_limits<std::int32_t>::min());
  }
  quantizer.type = read_type(fields[fields.size() - 2]);
  quantizer.groups = read_dims(fields.back());
  if (quantizer.groups.size() != 2 || quantizer.groups.contains(0)) {
    fail("groups \"{}\" are not two positive sizes", fields.back());
  }
  return quantizer;
}

std::string spell_real(double value) { return fmt::to_string(static_cast<float>(value)); }

PostOp read_sum(std::string_view text) {
  const Words defaults = {"", "1", "0", "undef"};
  const Words fields = fields_of(text, defaults, "sum[:SCALE[:ZERO_POINT[:TYPE]]]");
  const double scale = read_real(fields[1]);
  const std::int64_t zero_point = read_integer(fields[2], std::numeric_limits<std::int32_t>::min());
  const std::string type = read_type(fields[3]);
  return {PostOp::Kind::sum,
          spell_fields({"sum", spell_real(scale), std::to_string(zero_point), type}, defaults),
          {Function::linear, scale, static_cast<double>(zero_point)},
          {type}};
}

PostOp read_prelu(std::string_view text) {
  const Words defaults = {"", "common"};
  const std::string mask = read_mask(fields_of(text, defaults, "prelu[:MASK]")[1]);
  return {PostOp::Kind::binary,
          spell_fields({"prelu", mask}, defaults),
          {Function::prelu},
          {"f32", mask, "axb"}};
}

PostOp read_select(std::string_view text) {
  const std::string_view form = "select:TYPE[.MASK[.TAG]][:MASK[.TAG]]";
  const Words fields = fields_of(text, {"", "", "per_tensor"}, form);
  const Words operand = fields_of(fields[1], {"", "common", "any"}, form, '.');
  const Words condition = fields_of(fields[2], {"", "any"}, form, '.');
  return {PostOp::Kind::select,
          std::string(text),
          {Function::select},
          {read_type(operand[0]), read_mask(operand[1]), read_tag(operand[2])},
          {"s8", read_mask(condition[0]), read_tag(condition[1])}};
}

PostOp read_binary_post_op(std::string_view text, const Algorithm& algorithm) {
  const Words defaults = {"", "", "common", "any", "none"};
  const Words fields = fields_of(text, defaults, "FUNCTION:TYPE[:MASK[:TAG[:STRIDES]]]");
  const PostOperand operand = {read_type(fields[1]), read_mask(fields[2]),
                               fields[3] == "grouped" ? fields[3] : read_tag(fields[3]),
                               fields[4] == "none" ? Dims{} : read_dims(fields[4])};
  return {
      PostOp::Kind::binary,
      spell_fields({algorithm.name, operand.type, operand.mask, operand.tag, fields[4]}, defaults),
      {algorithm.function},
      operand};
}

PostOp read_eltwise_post_op(std::string_view text, const Algorithm& algorithm) {
  const Words defaults = {"", "0", "0", "ignored"};
  const Words fields = fields_of(text, defaults, "FUNCTION[:ALPHA[:BETA]]");
  const Formula formula = {algorithm.function, read_real(fields[1]), read_real(fields[2])};
  return {
      PostOp::Kind::eltwise,
      spell_fields({algorithm.name, spell_real(formula.alpha), spell_real(formula.beta)}, defaults),
      formula};
}

PostOp read_post_op(std::string_view text) {
  const std::string name = short_name(split(text, ':')[0]);
  if (name == "sum") return read_sum(text);
  if (name == "prelu") return read_prelu(text);
  if (name == "select") return read_select(text);
  if (name == "dw") return {PostOp::Kind::depthwise, std::string(text)};
  Words others = {"sum", "prelu", "dw"};
  for (const Algorithm& algorithm : binary_algorithms()) {
    if (algorithm.name == name) return read_binary_post_op(text, algorithm);
    others.push_back(algorithm.name);
  }
  return read_eltwise_post_op(text, read_algorithm("post-op", name, eltwise_algorithms(), others));
}

}  // namespace

Algorithm read_eltwise(std::string_view word) {
  return read_algorithm("algorithm", word, eltwise_algorithms());
}

Algorithm read_binary(std::string_view word) {
  return read_algorithm("algorithm", word, binary_algorithms());
}

std::vector<Quantizer> read_quantizers(std::string_view text, Quantizer::Kind kind) {
  std::vector<Quantizer> quantizers;
  for (const std::string& entry : entries_of(text)) {
    const Quantizer latest = read_quantizer(entry, kind);
    std::erase_if(quantizers,
                  [&](const Quantizer& old) { return old.argument == latest.argument; });
    quantizers.push_back(latest);
  }
  return quantizers;
}

std::string spell_quantizers(std::string_view text, Quantizer::Kind kind) {
  std::vector<Quantizer> quantizers = read_quantizers(text, kind);
  std::ranges::stable_sort(quantizers, {}, place_of);
  Words entries;
  for (const Quantizer& quantizer : quantizers) {
    std::string head = quantizer.argument + ":" + quantizer.mask;
    if (quantizer.single()) head += ":" + spell_real(quantizer.value);
    entries.push_back(spell_fields({head, quantizer.type, spell_dims(quantizer.groups)},
                                   {"", default_type(kind), "1x1"}));
  }
  return join(entries, "+");
}

std::vector<PostOp> read_post_ops(std::string_view text) {
  std::vector<PostOp> post_ops;
  for (const std::string& entry : entries_of(text)) post_ops.push_back(read_post_op(entry));
  return post_ops;
}

std::string spell_post_ops(std::string_view text) {
  Words entries;
  for (const PostOp& post_op : read_post_ops(text)) entries.push_back(post_op.spelling);
  return join(entries, "+");
}

}  // namespace keirin::cli
