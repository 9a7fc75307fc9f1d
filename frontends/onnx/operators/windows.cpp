// The attributes that convolutions and pools share.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

/// Larger ones fit no tensor, and could overflow.
constexpr std::int64_t largest_entry = std::int64_t{1} << 31;

Dims list_of(const Call& call, std::string_view name, int count, std::int64_t fallback) {
  const Dims list = call.integers(name);
  if (list.empty()) return Dims::filled(count, fallback);
  if (list.size() != count) fail("{} needs {} entries, got {}", name, count, to_string(list));
  for (const std::int64_t entry : list) {
    if (entry > largest_entry || entry < (fallback > 0 ? 1 : -largest_entry)) {
      fail("{} {} are out of range", name, to_string(list));
    }
  }
  return list;
}

}  // namespace

Shape space_of_image(const Tensor& x) {
  if (x.rank() > 5) refuse("more than 3 spatial axes");
  return x.shape().from(2);
}

Window window_over(const Call& call, const Shape& space, const Dims& taps) {
  const int rank = space.size();
  if (rank < 1 || taps.size() != rank) {
    fail("needs spatial axes, and a window with as many, got {} and {}", to_string(space),
         to_string(taps));
  }
  const Dims pads = list_of(call, "pads", 2 * rank, 0);
  Window window = {taps, list_of(call, "strides", rank, 1), list_of(call, "dilations", rank, 1)};
  const std::string_view automatic = call.node.word("auto_pad", "NOTSET");
  for (int axis = 0; axis < rank; ++axis) {
    Size before = automatic == "VALID" ? 0 : pads[axis];
    Size after = automatic == "VALID" ? 0 : pads[rank + axis];
    if (automatic.starts_with("SAME")) {
      // The last of ceil(size / stride) windows starts (size - 1) % stride before the last input.
      const Size reach = (Size(taps[axis]) - 1) * window.dilation[axis];
      const Size total = std::max<Size>(reach - ((space[axis] - 1) % window.stride[axis]).fix(), 0);
      before = padding_before(call, total);
      after = total - before;
    }
    window.padding.push_back(before.fix());
    window.padding_end.push_back(after.fix());
  }
  return window;
}

Size padding_before(const Call& call, Size total) {
  return call.node.word("auto_pad", "NOTSET") == "SAME_UPPER" ? total / 2 : total - total / 2;
}

}  // namespace keirin::detail::onnx
