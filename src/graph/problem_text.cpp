// A problem as one word of text, and back:
//
//   conv(size=3x3)/x(dims=1x8x5x5)/w(dims=1x4x8x3x3,access=constant)/result(...)/relu
//
// The terms are the operation, the operands, the epilogue's steps and the numerics. Each has the
// fields of its struct that differ from their defaults, with nested structs flattened.
#include <fmt/ranges.h>

#include <charconv>
#include <map>

#include "src/graph/builder.hpp"
#include "src/graph/fields.hpp"

namespace keirin {
namespace detail {
namespace {

using StepArguments = decltype(EpilogueStep::arguments);

/// The values that go without saying. A field's may depend on the fields before it.
template <class T>
T defaults_for(const T& /*value*/) {
  return {};
}

TensorSpec defaults_for(const TensorSpec& spec) {
  return {.strides = row_major.strides_for(spec.dims)};
}

/// Stores hold these texts, so a parameter that is left out is 0 whatever the function.
Formula defaults_for(const Formula& /*formula*/) { return {.alpha = 0, .beta = 0}; }

Window defaults_for(const Window& window) {
  const Dims ones = Dims::filled(window.size.size(), 1);
  return {{}, ones, ones, Dims::filled(window.size.size(), 0), window.padding};
}

/// Calls `visit(name, field, default)` for each field that is not itself a struct, in order.
template <class T, class Visit>
void for_each_leaf(T& record, const Visit& visit) {
  if constexpr (Record<T>) {
    constexpr const auto& names = Listing<std::remove_const_t<T>>::names;
    const auto visit_field = [&]<std::size_t index>(std::integral_constant<std::size_t, index>) {
      auto& field = std::get<index>(fields_of(record));
      if constexpr (Record<std::remove_reference_t<decltype(field)>>) {
        for_each_leaf(field, visit);
      } else {
        const auto defaults = defaults_for(record);
        visit(names[index], field, std::get<index>(fields_of(defaults)));
      }
    };
    [&]<std::size_t... indices>(std::index_sequence<indices...>) {
      (visit_field(std::integral_constant<std::size_t, indices>()), ...);
    }(std::make_index_sequence<names.size()>());
  }
}

/// A term starts with the value of these fields, so its list leaves them out.
bool is_head(std::string_view field) { return field == "role" || field == "function"; }

// Writing ---------------------------------------------------------------------------------------

template <class T>
std::string text_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(listed_name(value));
  } else {
    return fmt::to_string(value);
  }
}

std::string text_of(Type type) { return std::string(name_of(type)); }
std::string text_of(const Dims& dims) { return fmt::to_string(fmt::join(dims, "x")); }

std::string text_of(const StepArguments& arguments) {
  std::vector<std::string> words;
  for (const auto& [source, index] : arguments) {
    const bool numbered = source != Value::Source::anchor || index != 0;
    words.push_back(text_of(source) + (numbered ? text_of(index) : ""));
  }
  while (!words.empty() && words.back() == "anchor") words.pop_back();
  return fmt::to_string(fmt::join(words, ":"));
}

template <class T>
std::string term_of(std::string_view head, const T& record) {
  std::vector<std::string> fields;
  for_each_leaf(record, [&](std::string_view name, const auto& field, const auto& standard) {
    const std::string text = text_of(field);
    if (!is_head(name) && text != text_of(standard)) {
      fields.push_back(std::string(name) + "=" + text);
    }
  });
  return fields.empty() ? std::string(head) : fmt::format("{}({})", head, fmt::join(fields, ","));
}

// Reading ---------------------------------------------------------------------------------------

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t begin = 0; !text.empty() && begin <= text.size();) {
    parts.push_back(text.substr(begin, text.find(separator, begin) - begin));
    begin += parts.back().size() + 1;
  }
  return parts;
}

/// Each `read` tells whether all of the text was a value of its type.
template <class T>
bool read(std::string_view text, T& value) {
  if constexpr (std::is_enum_v<T>) {
    const std::optional<T> named = listed_value<T>(text);
    value = named.value_or(T{});
    return named.has_value();
  } else {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    return error == std::errc() && end == text.end();
  }
}

bool read(std::string_view text, bool& value) {
  value = text == "true";
  return value || text == "false";
}

bool read(std::string_view text, Type& type) {
  const std::optional<Type> named = type_named(text);
  type = named.value_or(f32);
  return named.has_value();
}

bool read(std::string_view text, Value& value) {
  const std::size_t digits = std::min(text.find_first_of("0123456789"), text.size());
  return read(text.substr(0, digits), value.source) &&
         (text == "anchor" || read(text.substr(digits), value.index));
}

bool read_each(const std::vector<std::string_view>& words, auto& values) {
  if (std::ssize(words) > std::ssize(values)) return false;
  auto* next = values.begin();
  return std::ranges::all_of(words, [&](std::string_view word) { return read(word, *next++); });
}

bool read(std::string_view text, StepArguments& values) {
  return read_each(split(text, ':'), values);
}

bool read(std::string_view text, Dims& dims) {
  const std::vector<std::string_view> words = split(text, 'x');
  dims = Dims::filled(static_cast<int>(std::min<std::size_t>(words.size(), max_rank)), 0);
  return read_each(words, dims);
}

/// `head`, or `head(name=value,...)`.
class Term {
 public:
  explicit Term(std::string_view text) : text_(text), head_(text.substr(0, text.find('('))) {
    if (head_ == text) return;
    if (!text.ends_with(')')) refuse("lacks its closing parenthesis");
    const std::size_t first = head_.size() + 1;
    for (const std::string_view field : split(text.substr(first, text.size() - first - 1), ',')) {
      const std::size_t sign = field.find('=');
      if (sign == std::string_view::npos) {
        refuse(fmt::format("needs NAME=VALUE, got \"{}\"", field));
      }
      if (!fields_.emplace(field.substr(0, sign), field.substr(sign + 1)).second) {
        refuse(fmt::format("gives {} twice", field.substr(0, sign)));
      }
    }
  }

  std::string_view head() const { return head_; }

  template <class T>
  void read_into(T& record) {
    for_each_leaf(record, [this](std::string_view name, auto& field, const auto& standard) {
      if (is_head(name)) return;
      field = standard;
      const auto given = fields_.extract(name);
      if (given && !read(given.mapped(), field)) refuse_value(name, given.mapped());
    });
    if (!fields_.empty()) refuse(fmt::format("has no field \"{}\"", fields_.begin()->first));
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail("problem: \"{}\" {}", text_, reason);
  }

 private:
  [[noreturn]] void refuse_value(std::string_view name, std::string_view value) const {
    refuse(fmt::format("has a bad {}, \"{}\"", name, value));
  }

  std::string_view text_;
  std::string_view head_;
  std::map<std::string_view, std::string_view> fields_;
};

template <class... Attributes>
void become(OpKind kind, std::variant<Attributes...>& operation) {
  operation = std::array{Operation(Attributes{})...}[static_cast<std::size_t>(kind)];
}

Operation read_operation(Term term) {
  OpKind kind{};
  if (!read(term.head(), kind)) {
    term.refuse(fmt::format("is not one of {}", fmt::join(Listing<OpKind>::names, ", ")));
  }
  Operation operation;
  become(kind, operation);
  std::visit([&](auto& attributes) { term.read_into(attributes); }, operation);
  return operation;
}

void read_term(Term term, Problem& problem) {
  if (Operand operand; read(term.head(), operand.role)) {
    term.read_into(operand);
    problem.operands.push_back(operand);
  } else if (EpilogueStep step; read(term.head(), step.formula.function)) {
    term.read_into(step);
    problem.epilogue.push_back(step);
  } else if (term.head() == "numerics") {
    term.read_into(problem.numerics);
  } else {
    term.refuse("is not an operand's role, a function or the numerics");
  }
}

}  // namespace
}  // namespace detail

std::string Problem::text() const {
  using detail::term_of;
  const auto [anchor, tensors, steps, modes] = detail::fields_of(*this);
  std::string text = std::visit(
      [this](const auto& attributes) { return term_of(name_of(kind()), attributes); }, anchor);
  for (const Operand& operand : tensors) text += "/" + term_of(name_of(operand.role), operand);
  for (const EpilogueStep& step : steps) {
    text += "/" + term_of(name_of(step.formula.function), step);
  }
  if (const std::string term = term_of("numerics", modes); term != "numerics") text += "/" + term;
  return text;
}

Problem Problem::parse(std::string_view text) {
  const std::vector<std::string_view> terms = detail::split(text, '/');
  if (terms.empty()) fail("problem: the text is empty");
  Problem problem{.operation = detail::read_operation(detail::Term(terms.front()))};
  for (const std::string_view term : std::span(terms).subspan(1)) {
    detail::read_term(detail::Term(term), problem);
  }
  detail::validate(problem);
  return problem;
}

}  // namespace keirin
