// What the interpreter does with arrays between stages. It only reads integers and moves elements.
#pragma once

#include <keirin/stage.hpp>

namespace keirin::detail::onnx {

Array scalar_array(Type type, std::int64_t value);
std::vector<std::int64_t> integers_in(const Array& array);
/// Of an array that must have one element.
std::int64_t integer_in(const Array& array);

/// A view of `count` entries along an axis.
Array slice_of(const Array& array, int axis, std::int64_t begin, std::int64_t count);
/// A view of one entry, without the axis.
Array entry_of(const Array& array, int axis, std::int64_t position);
/// A row-major array of the parts, along one of their axes or along a new one.
Array join(const std::vector<Array>& parts, std::int64_t axis, bool is_new_axis);

}  // namespace keirin::detail::onnx
