// The list of all operators.
#include "frontends/onnx/operator.hpp"

#include <map>

namespace keirin::detail::onnx {

#define KEIRIN_ONNX_FAMILIES(EACH) \
  EACH(activation)                 \
  EACH(arithmetic)                 \
  EACH(attention)                  \
  EACH(block_weight)               \
  EACH(contraction)                \
  EACH(control)                    \
  EACH(dynamic_quantization)       \
  EACH(einsum)                     \
  EACH(fused)                      \
  EACH(fused_attention)            \
  EACH(generating)                 \
  EACH(indexing)                   \
  EACH(logic)                      \
  EACH(norm)                       \
  EACH(pooling)                    \
  EACH(qoperator)                  \
  EACH(quantization)               \
  EACH(rearranging)                \
  EACH(recurrent)                  \
  EACH(reduction)                  \
  EACH(reshaping)                  \
  EACH(resizing)                   \
  EACH(sampling)                   \
  EACH(selection)                  \
  EACH(sequence)                   \
  EACH(signal)

#define KEIRIN_DECLARE(family) std::vector<Operator> family##_operators();
KEIRIN_ONNX_FAMILIES(KEIRIN_DECLARE)
#undef KEIRIN_DECLARE

namespace {

struct Entry : Operator {
  std::vector<Parameter> parameters;
  std::vector<std::string_view> attribute_names;
};

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

Entry entry_for(const Operator& op) {
  Entry entry = {op, {}, words_in(op.attributes)};
  for (const std::string_view word : words_in(op.operands)) {
    const auto has = [&](char mark) { return word.find(mark) != std::string_view::npos; };
    const std::string_view name = word.substr(0, word.find_first_of("!~*?."));
    entry.parameters.push_back({name, has('!'), has('~'), has('*'), has('?'), has('.')});
  }
  return entry;
}

/// It is never destroyed, since another thread may be running a model at exit.
const std::map<std::string_view, Entry>& all_operators() {
#define KEIRIN_ADDRESS(family) &family##_operators,
  static const auto* const entries = [] {
    std::map<std::string_view, Entry> all;
    for (const auto family : {KEIRIN_ONNX_FAMILIES(KEIRIN_ADDRESS)}) {
      for (const Operator& op : family()) all.emplace(op.kind, entry_for(op));
    }
    return new auto(std::move(all));
  }();
#undef KEIRIN_ADDRESS
  return *entries;
}

}  // namespace

const Operator* operator_named(std::string_view kind) {
  const auto found = all_operators().find(kind);
  return found == all_operators().end() ? nullptr : &found->second;
}

std::vector<std::string> operator_kinds() {
  std::vector<std::string> kinds;
  for (const auto& [kind, entry] : all_operators()) {
    if (!kind.starts_with(' ')) kinds.emplace_back(kind);
  }
  return kinds;
}

std::span<const Parameter> parameters_of(const Operator& op) {
  return static_cast<const Entry&>(op).parameters;
}

const Parameter& parameter_at(const Operator& op, std::size_t position) {
  const std::span parameters = parameters_of(op);
  return parameters[std::min(position, parameters.size() - 1)];
}

std::span<const std::string_view> attributes_of(const Operator& op) {
  return static_cast<const Entry&>(op).attribute_names;
}

}  // namespace keirin::detail::onnx
