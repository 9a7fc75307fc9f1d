#include "cli/batch/descriptor.hpp"

#include <fmt/format.h>

#include <charconv>

namespace keirin::cli {
namespace {

constexpr std::string_view axis_letters = "dhw";

const std::map<std::string, std::int64_t Axis::*> axis_fields = {
    {"i", &Axis::input},  {"o", &Axis::output},  {"k", &Axis::taps},
    {"s", &Axis::stride}, {"p", &Axis::padding}, {"d", &Axis::gap}};

const std::map<std::string, std::int64_t Descriptor::*> plain_fields = {
    {"g", &Descriptor::groups},
    {"mb", &Descriptor::batch},
    {"ic", &Descriptor::input_channels},
    {"oc", &Descriptor::output_channels}};

using KeyValues = std::map<std::string, std::string>;

bool has_key(const DescriptorForm& form, std::string_view key) {
  return std::ranges::count(form.keys, key) > 0 && !form.parameters.contains(std::string(key));
}

Words full_keys(const DescriptorForm& form) {
  Words keys;
  for (const std::string& key : form.keys) {
    if (!axis_fields.contains(key) || form.parameters.contains(key)) {
      keys.push_back(key);
      continue;
    }
    for (const char letter : axis_letters) keys.push_back(key + letter);
  }
  return keys;
}

KeyValues read_pairs(std::string_view text, const DescriptorForm& form) {
  const Words keys = full_keys(form);
  KeyValues values;
  while (!text.empty()) {
    const std::string key(text.substr(0, text.find_first_of("-0123456789.")));
    if (std::ranges::count(keys, key) == 0) reject_name("key", key, keys);
    text.remove_prefix(key.size());
    double number = 0;
    const std::size_t length =
        std::from_chars(text.data(), text.data() + text.size(), number).ptr - text.data();
    if (length == 0) fail("key \"{}\" has no number", key);
    values[key] = text.substr(0, length);
    text = without_prefix(text.substr(length), "_");
  }
  return values;
}

/// Deduces the output's size or the leading padding, and then the trailing padding.
void complete_window(Axis& axis, bool padding_given, bool transposed, char letter) {
  const std::int64_t extent = (axis.taps - 1) * (axis.gap + 1) + 1;
  if (axis.output == 0) {
    padding_given = true;
    axis.output = transposed ? (axis.input - 1) * axis.stride + extent - 2 * axis.padding
                             : (axis.input - extent + 2 * axis.padding) / axis.stride + 1;
    if (axis.output <= 0) fail("o{} comes out as {}, but must be positive", letter, axis.output);
  }
  const std::int64_t windows = transposed ? axis.input : axis.output;
  const std::int64_t covered = transposed ? axis.output : axis.input;
  const std::int64_t total = (windows - 1) * axis.stride + extent - covered;
  if (!padding_given) axis.padding = total / 2;
  axis.padding_end = total - axis.padding;
}

std::optional<Axis> read_axis(const KeyValues& values, char letter, const DescriptorForm& form) {
  Axis axis;
  for (const auto& [key, field] : axis_fields) {
    const auto value = values.find(key + letter);
    if (value != values.end()) axis.*field = read_integer(value->second, key == "s" ? 1 : 0);
  }
  if (axis == Axis{.gap = form.dilation_makes_axis ? 0 : axis.gap}) return std::nullopt;
  const bool windowed = has_key(form, "k");
  for (const std::string key : {"i", windowed ? "k" : "o"}) {
    if (has_key(form, key) && axis.*axis_fields.at(key) == 0) {
      fail("axis {1} needs a positive {0}{1}", key, letter);
    }
  }
  if (windowed) {
    const bool transposed = form.kind == DescriptorForm::Kind::transposed;
    complete_window(axis, values.contains(std::string("p") + letter), transposed, letter);
  }
  return axis;
}

std::vector<Axis> read_axes(const KeyValues& values, const DescriptorForm& form) {
  std::string present;
  std::vector<Axis> axes;
  for (const char letter : axis_letters) {
    if (const std::optional<Axis> axis = read_axis(values, letter, form)) {
      present += letter;
      axes.push_back(*axis);
    }
  }
  if (present == "dh" || present == "dw") fail("axis d needs both h and w, or neither");
  if (present.empty() && has_key(form, "o")) fail("a spatial axis is missing, such as ih");
  if (present == "h" || present == "d") return std::vector<Axis>(present == "h" ? 2 : 3, axes[0]);
  return axes;
}

void read_keyed(std::string_view text, const DescriptorForm& form, Descriptor& descriptor) {
  const KeyValues values = read_pairs(text, form);
  for (const auto& [key, field] : plain_fields) {
    const auto value = values.find(key);
    const bool optional = key == "mb" || (key == "g" && has_key(form, "oc"));
    if (value != values.end()) {
      descriptor.*field = read_integer(value->second, key == "mb" ? 0 : 1);
    } else if (has_key(form, key) && !optional) {
      fail("key \"{}\" is missing", key);
    }
  }
  for (const auto& [key, parameter] : form.parameters) {
    const auto value = values.find(key);
    if (value == values.end() && !parameter.initial) fail("key \"{}\" is missing", key);
    descriptor.parameters[key] =
        value == values.end() ? parameter.initial.value_or(0)
        : parameter.is_whole
            ? static_cast<double>(read_integer(value->second, parameter.initial ? 0 : 1))
            : read_real(value->second);
  }
  for (const std::int64_t channels : {descriptor.input_channels, descriptor.output_channels}) {
    if (descriptor.groups == 0 || channels % descriptor.groups == 0) continue;
    fail("{} channels do not make {} groups", channels, descriptor.groups);
  }
  descriptor.axes = read_axes(values, form);
}

void read_lists(std::string_view text, const DescriptorForm& form, Descriptor& descriptor) {
  const Words lists = split(text, ':');
  const std::size_t first_rank = read_sizes(lists[0]).size();
  const bool is_grouped =
      form.may_be_grouped && lists.size() == 2 && read_sizes(lists[1]).size() == first_rank + 1;
  if (is_grouped || first_rank > max_rank) {
    for (const std::string& list : lists) read_sizes(list);
    descriptor.verbatim = text;
    descriptor.lacked =
        is_grouped ? "grouped encodings" : fmt::format("more than {} dimensions", max_rank);
    return;
  }
  for (const std::string& list : lists) {
    Dims dims = read_dims(list);
    const int rank = descriptor.tensors.empty() ? dims.size() : descriptor.tensors[0].size();
    if (dims.size() > rank) fail("\"{}\" has more dimensions than the first tensor", list);
    while (dims.size() < rank) dims.push_back(1);
    descriptor.tensors.push_back(dims);
  }
  if (form.tensors != 0 && std::ssize(descriptor.tensors) != form.tensors) {
    fail("this driver takes {} list(s) of dimensions, joined by \":\", not {}", form.tensors,
         descriptor.tensors.size());
  }
}

std::string spell_axes(const std::vector<Axis>& axes, const std::string& key, bool in_full) {
  const auto field = axis_fields.at(key);
  const auto is_default = [&](const Axis& axis) { return axis.*field == Axis{}.*field; };
  if (!in_full && (key == "s" || key == "d") && std::ranges::all_of(axes, is_default)) return "";
  const bool regular = !axes.empty() && std::ranges::count(axes, axes[0]) == std::ssize(axes);
  std::string text;
  for (std::size_t i = 0; i < (regular && !in_full ? 1 : axes.size()); ++i) {
    // A negative padding cannot be written, and is deduced again when it is left out.
    if (axes[i].*field < 0) continue;
    text += fmt::format("{}{}{}", key, axis_letters[3 - axes.size() + i], axes[i].*field);
  }
  return text;
}

std::string spell_key(const Descriptor& descriptor, const DescriptorForm& form,
                      const std::string& key, bool in_full) {
  if (const auto parameter = form.parameters.find(key); parameter != form.parameters.end()) {
    const double value = descriptor.parameters.at(key);
    if (!in_full && value == parameter->second.initial) return "";
    return key + (parameter->second.is_whole ? fmt::format("{:.0f}", value)
                                             : fmt::to_string(static_cast<float>(value)));
  }
  if (axis_fields.contains(key)) return spell_axes(descriptor.axes, key, in_full);
  const auto field = plain_fields.at(key);
  const bool shown = descriptor.*field != Descriptor{}.*field || (in_full && key == "mb");
  return shown ? key + std::to_string(descriptor.*field) : "";
}

}  // namespace

Dims Descriptor::along(std::int64_t Axis::* field, Dims leading) const {
  for (const Axis& axis : axes) leading.push_back(axis.*field);
  return leading;
}

Dims Descriptor::dilation() const {
  Dims dilation = along(&Axis::gap);
  for (std::int64_t& step : dilation) ++step;
  return dilation;
}

std::string Descriptor::bare_name() const {
  const bool quoted = name.size() >= 2 && name.starts_with('"') && name.ends_with('"');
  return quoted ? name.substr(1, name.size() - 2) : name;
}

std::int64_t Descriptor::weight() const {
  const Words parts = split(bare_name(), '*');
  const std::string& last = parts.back();
  std::uint32_t count = 0;
  const auto read = std::from_chars(last.data(), last.data() + last.size(), count);
  return parts.size() > 1 && read.ptr == last.data() + last.size() && count > 0 ? count : 1;
}

Descriptor read_descriptor(std::string_view text, const DescriptorForm& form) {
  if (form.kind == DescriptorForm::Kind::verbatim) return {.verbatim = std::string(text)};
  Descriptor descriptor;
  if (const std::size_t name = text.find('n'); name != std::string_view::npos) {
    descriptor.name = text.substr(name + 1);
    // Reports have a line for each problem.
    std::ranges::replace_if(
        descriptor.name, [](unsigned char letter) { return letter < ' '; }, ' ');
    text = text.substr(0, name);
    if (text.ends_with('_')) text.remove_suffix(1);
  }
  (form.kind == DescriptorForm::Kind::lists ? read_lists : read_keyed)(text, form, descriptor);
  return descriptor;
}

std::string spell_descriptor(const Descriptor& descriptor, const DescriptorForm& form,
                             bool in_full) {
  Words lists;
  for (const Dims& dims : descriptor.tensors) lists.push_back(spell_dims(dims));
  std::string text = descriptor.verbatim + join(lists, ":");
  for (const std::string& key : form.keys) text += spell_key(descriptor, form, key, in_full);
  if (!descriptor.name.empty()) text += (form.keys.empty() ? "_n" : "n") + descriptor.name;
  return text;
}

}  // namespace keirin::cli
