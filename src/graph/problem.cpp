// A problem's operands by role, and its identity: the key, from which equality and hash follow.
#include "src/core/fail.hpp"
#include "src/graph/definition.hpp"
#include "src/graph/fields.hpp"
#include "src/graph/queries.hpp"

namespace keirin {
namespace detail {
namespace {

/// Every list starts with its length and every variant with its index, so no two values give the
/// same bytes. Floats count by their bits, which makes a NaN parameter equal to itself.
struct KeyWriter {
  std::string& key;

  void write_all(const auto&... values) { (write(values), ...); }

  void write_bytes(const void* data, std::size_t bytes) {
    key.append(static_cast<const char*>(data), bytes);
  }

  template <class T>
  void write(const T& value) {
    if constexpr (Record<const T>) {
      std::apply([&](const auto&... fields) { write_all(fields...); }, fields_of(value));
    } else if constexpr (std::is_scalar_v<T> && sizeof(T) == 1) {
      key.push_back(static_cast<char>(value));
    } else if constexpr (std::is_scalar_v<T>) {
      write_bytes(&value, sizeof(T));
    } else if constexpr (!std::is_empty_v<T>) {
      write(static_cast<std::uint32_t>(value.size()));
      for (const auto& element : value) write(element);
    }
  }

  template <class... Alternatives>
  void write(const std::variant<Alternatives...>& value) {
    write(static_cast<std::uint8_t>(value.index()));
    std::visit([&](const auto& alternative) { write(alternative); }, value);
  }

  void write(const Dims& dims) {
    write(static_cast<std::uint8_t>(dims.size()));
    write_bytes(dims.begin(), dims.size() * sizeof(std::int64_t));
  }

  void write(Size size) { append_key(key, size); }

  void write(const TensorData& tensor) {
    [[maybe_unused]] const auto& [kind, uid, name, type, dims, layout, alignment, producer, source,
                                  alias, constant, sizes, from_channels_last] = tensor;
    write_all(kind, type, dims, layout, alignment, producer, source, alias);
  }
};

std::string key_of(const Problem& problem) {
  std::string key;
  append_key(key, problem);
  return key;
}

}  // namespace

void append_key(std::string& key, const GraphData& graph) {
  KeyWriter{key}.write_all(graph.tensors, graph.nodes);
}

void append_key(std::string& key, const Node& node, const TensorData& result) {
  KeyWriter{key}.write_all(node.kind, node.inputs, result.type, result.dims);
}

void append_key(std::string& key, const Problem& problem) { KeyWriter{key}.write(problem); }

}  // namespace detail

std::string_view name_of(Role role) { return detail::listed_name(role); }
std::string_view name_of(OpKind kind) { return detail::listed_name(kind); }
std::string_view name_of(Function function) { return detail::listed_name(function); }

int arity_of(Function function) {
  if (function == Function::select) return 3;
  return function >= Function::add ? 2 : 1;
}

bool is_comparison(Function function) {
  return function >= Function::eq && function <= Function::ge;
}

Type Problem::anchor_type() const {
  const auto own_type = detail::definition_of(operation).anchor_type;
  if (own_type && std::ranges::none_of(operands, detail::is_quantization, &Operand::role)) {
    return own_type(*this);
  }
  const bool is_double = std::ranges::any_of(operands, [](const Operand& operand) {
    return operand.spec.type == f64 && operand.role != Role::extra && operand.role != Role::result;
  });
  return is_double ? f64 : f32;
}

Type Problem::type_of(const Value& value) const {
  if (value.source == Value::Source::anchor) return anchor_type();
  return value.source == Value::Source::operand ? operands[value.index].spec.type
                                                : epilogue[value.index].value_type();
}

double Problem::multiply_adds() const {
  const auto count = detail::definition_of(operation).multiply_adds;
  return count ? count(*this) : 0;
}

int Problem::slot(Role role) const {
  const auto found = std::ranges::find(operands, role, &Operand::role);
  return found == operands.end() ? -1 : static_cast<int>(found - operands.begin());
}

const TensorSpec& Problem::operator[](Role role) const {
  const int position = slot(role);
  if (position < 0) fail("{}: the problem has no operand {}", name_of(kind()), name_of(role));
  return operands[position].spec;
}

bool Problem::allows_byte_activations() const {
  const auto* matmul = std::get_if<Matmul>(&operation);
  if (matmul == nullptr || !(matmul->byte_activations || numerics.byte_activations)) return false;
  const Type w = (*this)[Role::w].type;
  return !is_integer((*this)[Role::x].type) && is_integer(w) && bits_of(w) <= 8;
}

const Window* Problem::window() const {
  const auto of = [](const auto& attributes) -> const Window* {
    if constexpr (requires { attributes.window; }) return &attributes.window;
    if constexpr (requires { attributes.forward.window; }) return &attributes.forward.window;
    return nullptr;
  };
  return std::visit(of, operation);
}

std::size_t Problem::hash() const { return std::hash<std::string>()(detail::key_of(*this)); }

bool Problem::operator==(const Problem& other) const {
  return detail::key_of(*this) == detail::key_of(other);
}

}  // namespace keirin
