#include "frontends/onnx/call.hpp"

#include <bit>
#include <cmath>
#include <numeric>

namespace keirin::detail::onnx {
namespace {

std::size_t position_of(const Operator& op, std::string_view name) {
  const std::span parameters = parameters_of(op);
  return std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
}

template <class Element>
Element only(const std::vector<Element>& values, std::string_view name) {
  if (values.size() != 1) fail("{} must be one number, got {}", name, values.size());
  return values.front();
}

}  // namespace

bool Call::has_only_constants() const {
  for (std::size_t index = 0; index < operands_.size(); ++index) {
    if (node.inputs[index] != omitted && !operands_[index].is_constant) return false;
  }
  return true;
}

const TracedValue& Call::operand(std::string_view name) const {
  static const TracedValue none;
  const std::size_t position = position_of(*node.op, name);
  const bool is_given = position < std::min(operands_.size(), parameters_of(*node.op).size());
  return is_given ? operands_[position] : none;
}

Tensor Call::operator[](std::string_view name) const {
  const OptionalTensor& tensor = operand(name).tensor;
  if (!tensor) fail("needs the input {}", name);
  return *tensor;
}

std::vector<Tensor> Call::rest(std::string_view name) const {
  std::vector<Tensor> tensors;
  for (std::size_t index = position_of(*node.op, name); index < operands_.size(); ++index) {
    if (!operands_[index].tensor) fail("input {} may not be left out", index);
    tensors.push_back(*operands_[index].tensor);
  }
  return tensors;
}

std::optional<double> Call::uniform(std::string_view name) const {
  const TracedValue& value = operand(name);
  if (value.element) return trace.constant_in(*value.element);
  return value.tensor && is_single(*value.tensor) ? trace.constant_in(*value.tensor) : std::nullopt;
}

Results Call::view(const Tensor& y) const {
  const TracedValue& x = operand("x");
  Results results = y;
  results.element = x.element;
  if (is_single(*x.tensor) && !is_single(y)) results.element = reshape(*x.tensor, {});
  return results;
}

bool Call::has(std::string_view name) const {
  return operand(name).tensor || node.attribute(name) != nullptr;
}

Sizes Call::sizes(std::string_view name) const {
  if (const OptionalTensor tensor = optional(name)) {
    if (!is_integer(tensor->type()))
      fail("{} must be integers, got {}", name, name_of(tensor->type()));
    return trace.sizes_in(*tensor);
  }
  const std::span values = node.integers(name);
  return {values.begin(), values.end()};
}

Size Call::size(std::string_view name, std::optional<Size> fallback) const {
  if (optional(name)) return only(sizes(name), name);
  return fallback && !has(name) ? *fallback : node.integer(name);
}

Dims Call::integers(std::string_view name) const { return fix(Shape(sizes(name))); }

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
  return optional(name) ? size(name).fix() : node.integer(name, fallback);
}

std::vector<double> Call::numbers(std::string_view name) const {
  if (const OptionalTensor tensor = optional(name)) return trace.numbers_in(*tensor);
  const Attribute* attribute = node.attribute(name);
  return attribute == nullptr ? std::vector<double>() : attribute->numbers;
}

double Call::number(std::string_view name, std::optional<double> fallback) const {
  return optional(name) ? only(numbers(name), name) : node.number(name, fallback);
}

Type Call::type(std::string_view name, std::optional<Type> fallback) const {
  return fallback && integer(name, 0) == 0 ? *fallback : type_with_code(integer(name));
}

Tensor Call::scalar(Type type, double value) const {
  std::uint64_t element = 0;
  write_element(type, &element, 0, value);
  return trace.graph().constant("", type, {}, &element);
}

Tensor Call::scalar_of(Size size) const { return reshape(trace.tensor_of({&size, 1}), {}); }

Tensor Call::filled(Type type, double value, const Shape& shape) const {
  return broadcast(scalar(type, value), shape);
}

Tensor Call::constant(const Weight& weight) const {
  return trace.graph().constant(weight.name, weight.type, weight.dims, weight.data);
}

Tensor Call::positions(Size count) const {
  if (count.is_fixed() && count >= 0 && count <= Trace::max_known_elements) {
    std::vector<std::int64_t> numbers(count.hint());
    std::iota(numbers.begin(), numbers.end(), 0);
    return trace.graph().constant("", s64, {count.hint()}, numbers.data());
  }
  // Unlike `arange`, this is folded with whatever is made of it.
  if (has_only_constants()) return scan(filled(s64, 1, {count}), {.exclusive = true});
  return arange(scalar(s64, 0), scalar(s64, 1), count);
}

Tensor Call::seed() const {
  const Tensor program_key = slice(stream_.value(), 0, 0, 1);
  const auto own_key = std::bit_cast<std::uint32_t>(static_cast<float>(number("seed", 0)));
  const Size node_key = std::int64_t{node.position} << 32 | own_key;
  Tensor key = trace.tensor_of({&node_key, 1});
  if (!has("seed")) key = key + program_key;
  return concat({key, slice(*stream_, 0, 1, 2)}, 0);
}

int axis_in(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("a tensor of rank {} has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape part_of(const Shape& shape, int begin, int end) {
  end = std::clamp(end, 0, shape.size());
  return Shape(std::span(shape.begin() + std::clamp(begin, 0, end), shape.begin() + end));
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape shape;
  for (const Shape& part : parts) {
    for (const Size size : part) shape.push_back(size);
  }
  return shape;
}

Shape replaced(const Shape& shape, int axis, const Shape& sizes) {
  return joined({part_of(shape, 0, axis), sizes, shape.from(axis + 1)});
}

Shape with_axis(const Shape& shape, int axis, Size size) {
  return joined({part_of(shape, 0, axis), {size}, shape.from(axis)});
}

Shape common_shape(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  Size* size = shape.end() - shorter.size();
  for (const Size other : shorter) {
    // Each comparison is a guard, so begin with those that hold at any size.
    const auto is_always_one = [](Size it) { return it.is_fixed() && it == 1; };
    if (is_always_one(*size)) {
      *size = other;
    } else if (!is_always_one(other) && *size != other && other != 1) {
      if (*size != 1) fail("{} does not broadcast with {}", to_string(a), to_string(b));
      *size = other;
    }
    ++size;
  }
  return shape;
}

Dims axes_from(int begin, int end) {
  Dims axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Tensor along(const Tensor& vector, int axis, int rank) {
  return reshape(vector, replaced(Shape::filled(rank, 1), axis, {vector.shape().product()}));
}

bool is_single(const Tensor& x) {
  return std::ranges::all_of(x.shape(), [](Size size) { return size.is_fixed() && size == 1; });
}

Shape shape_of_rank(const Tensor& x, int rank) {
  if (x.rank() != rank) fail("needs a tensor of rank {}, got {}", rank, to_string(x.shape()));
  return x.shape();
}

void check_same_types(const Tensor& a, const Tensor& b) {
  if (a.type() == b.type()) return;
  fail("its inputs must have one type, got {} and {}", name_of(a.type()), name_of(b.type()));
}

Tensor apply(Function function, const Tensor& x) { return pointwise({function}, {x}); }

Tensor apply(Function function, const Tensor& a, const Tensor& b) {
  return pointwise({function}, {a, b});
}

Tensor stored(const Tensor& x, Type type) {
  if (x.type() == type) return x;
  const bool truncates = !is_integer(x.type()) && is_integer(type) && type != boolean;
  return convert(truncates ? apply(Function::trunc, x) : x, type);
}

Tensor widened(const Tensor& x) {
  return x.type() == f16 || x.type() == bf16 ? convert(x, f32) : x;
}

Tensor in_floats(const Tensor& x) { return is_integer(x.type()) ? convert(x, f64) : x; }

Tensor with_number(const Tensor& x, Function function, double number) {
  const bool is_whole =
      is_integer(x.type()) && number == std::floor(number) && std::abs(number) < 0x1p63;
  if (!is_whole) return pointwise(function, in_floats(x), number);
  return stored(pointwise(function, stored(x, s64), static_cast<std::int64_t>(number)), x.type());
}

}  // namespace keirin::detail::onnx
