#include "frontends/onnx/program.hpp"

#include "frontends/onnx/errors.hpp"

namespace keirin::detail::onnx {
namespace {

template <class Element, class Result>
Result single(const Node& node, std::string_view name, std::vector<Element> Attribute::* list,
              const std::optional<Result>& fallback, std::string_view kind) {
  const Attribute* attribute = node.attribute(name);
  if (attribute == nullptr && fallback) return *fallback;
  if (attribute == nullptr) fail("needs the attribute {}", name);
  if ((attribute->*list).size() != 1) fail("the attribute {} must be one {}", name, kind);
  return (attribute->*list).front();
}

}  // namespace

const Attribute* Node::attribute(std::string_view name) const {
  for (const auto& [own_name, found] : attributes) {
    if (own_name == name) return found;
  }
  return nullptr;
}

std::int64_t Node::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
  return single(*this, name, &Attribute::integers, fallback, "integer");
}

std::span<const std::int64_t> Node::integers(std::string_view name) const {
  const Attribute* found = attribute(name);
  if (found == nullptr) return {};
  if (!found->numbers.empty() || !found->words.empty() || found->weight) {
    fail("the attribute {} must hold integers", name);
  }
  return found->integers;
}

double Node::number(std::string_view name, std::optional<double> fallback) const {
  const Attribute* found = attribute(name);
  if (found != nullptr && found->integers.size() == 1) return static_cast<double>(integer(name));
  return single(*this, name, &Attribute::numbers, fallback, "number");
}

std::string_view Node::word(std::string_view name, std::optional<std::string_view> fallback) const {
  return single(*this, name, &Attribute::words, fallback, "string");
}

}  // namespace keirin::detail::onnx
