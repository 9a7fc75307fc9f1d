#include "frontends/onnx/run/arrays.hpp"

#include <cstring>

#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

std::int64_t element_bytes(const Array& array) {
  if (bits_of(array.spec.type) < 8) refuse("a sequence or a loop over elements of 4 bits");
  return bits_of(array.spec.type) / 8;
}

/// The two have the same type and dimensions.
void copy(const Array& from, const Array& to) {
  const TensorSpec& spec = from.spec;
  if (spec.elements() == 0) return;
  // The trailing axes along which both are dense go at once.
  std::int64_t run = 1;
  for (int axis = spec.rank() - 1; axis >= 0; --axis) {
    if (spec.dims[axis] != 1 && (spec.strides[axis] != run || to.spec.strides[axis] != run)) break;
    run *= spec.dims[axis];
  }
  const std::int64_t bytes = element_bytes(from);
  for (std::int64_t position = 0; position < spec.elements(); position += run) {
    std::memcpy(to.data<char>() + to.spec.offset_of(position) * bytes,
                from.data<char>() + spec.offset_of(position) * bytes, run * bytes);
  }
}

}  // namespace

Array scalar_array(Type type, std::int64_t value) {
  Array array = Array::allocate(type, {});
  write_element(type, array.data(), 0, static_cast<double>(value));
  return array;
}

std::vector<std::int64_t> integers_in(const Array& array) {
  const TensorSpec& spec = array.spec;
  if (!is_integer(spec.type) || spec.type == u64)
    fail("needs integers, got {}", name_of(spec.type));
  std::vector<std::int64_t> values(spec.elements());
  for (std::int64_t position = 0; position < spec.elements(); ++position) {
    const std::int64_t offset = spec.offset_of(position);
    values[position] =
        spec.type == s64 ? array.data<std::int64_t>()[offset]
                         : static_cast<std::int64_t>(read_element(spec.type, array.data(), offset));
  }
  return values;
}

std::int64_t integer_in(const Array& array) {
  if (array.spec.elements() != 1) fail("needs one number, got {}", to_string(array.spec.dims));
  return integers_in(array)[0];
}

Array slice_of(const Array& array, int axis, std::int64_t begin, std::int64_t count) {
  Array view = array;
  view.spec.dims[axis] = count;
  view.spec.alignment = 0;
  if (view.spec.elements() == 0) return view;
  view.memory = {array.memory,
                 array.data<char>() + begin * array.spec.strides[axis] * element_bytes(array)};
  return view;
}

Array entry_of(const Array& array, int axis, std::int64_t position) {
  Array view = slice_of(array, axis, position, 1);
  for (Dims* list : {&view.spec.dims, &view.spec.strides}) *list = fix(replaced(*list, axis, {}));
  return view;
}

Array join(const std::vector<Array>& parts, std::int64_t given_axis, bool is_new_axis) {
  if (parts.empty()) fail("the sequence is empty");
  const TensorSpec first = parts[0].spec;
  const int axis = axis_in(given_axis, first.rank() + (is_new_axis ? 1 : 0));
  Dims dims = is_new_axis ? fix(with_axis(first.dims, axis, 0)) : first.dims;
  Size length = 0;
  for (const Array& part : parts) {
    Dims own = part.spec.dims;
    const bool fits = part.spec.type == first.type && own.size() == first.rank();
    if (fits) length += is_new_axis ? 1 : std::exchange(own[axis], first.dims[axis]);
    if (!fits || own != first.dims) {
      fail("cannot join {} {} and {} {}", name_of(first.type), to_string(first.dims),
           name_of(part.spec.type), to_string(part.spec.dims));
    }
  }
  dims[axis] = length.fix();
  Array whole = Array::allocate(first.type, dims);
  std::int64_t begin = 0;
  for (const Array& part : parts) {
    const std::int64_t count = is_new_axis ? 1 : part.spec.dims[axis];
    copy(part, is_new_axis ? entry_of(whole, axis, begin) : slice_of(whole, axis, begin, count));
    begin += count;
  }
  return whole;
}

}  // namespace keirin::detail::onnx
