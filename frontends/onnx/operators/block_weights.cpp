// ONNX Runtime's operators for weights of 2, 4 or 8 bits, with a scale for each block of them.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

std::int64_t bits_in(const Call& call) {
  const std::int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) refuse(fmt::format("a width of {} bits", bits));
  return bits;
}

Size block_size_in(const Call& call, std::optional<std::int64_t> fallback = {}) {
  const std::int64_t size = call.integer("block_size", fallback);
  if (size < 1) fail("the block size must be positive, got {}", size);
  return size;
}

/// The numbers that an operand's bytes hold along its last axis, the first in the lowest bits.
Tensor unpacked(const Call& call, std::string_view name) {
  Tensor bytes = call[name];
  if (bytes.type() != u8 || bytes.rank() == 0) {
    fail("{} must be packed in u8, got {} {}", name, name_of(bytes.type()),
         to_string(bytes.shape()));
  }
  const std::int64_t bits = bits_in(call);
  if (bits == 8) return bytes;
  const Shape shape =
      replaced(bytes.shape(), bytes.rank() - 1, {bytes.shape().back() * (8 / bits)});
  if (const Weight* weight = call.operand(name).weight; weight != nullptr && bits == 4) {
    return call.constant({weight->name, u4, fix(shape), weight->data});  // The same bytes.
  }
  const Tensor shifts = convert(pointwise(Function::mul, call.positions(8 / bits), bits), u8);
  const Tensor shifted =
      apply(Function::shift_right, reshape(bytes, joined({bytes.shape(), {1}})), shifts);
  const Tensor numbers = pointwise(Function::bit_and, shifted, (std::int64_t{1} << bits) - 1);
  return reshape(convert(numbers, u4), shape);
}

/// Of packed weights, in the shape of their scales. By default it is the middle of their range.
Tensor zero_points_for(const Call& call, const Shape& scales) {
  if (!call.has("zero_points")) return call.scalar(u8, 1 << (bits_in(call) - 1));
  if (!is_integer(call["zero_points"].type())) return reshape(call["zero_points"], scales);
  // Each row is padded to whole bytes.
  const Size per_byte = 8 / bits_in(call);
  const Size padded = (scales.back() + per_byte - 1) / per_byte * per_byte;
  const Tensor rows =
      reshape(unpacked(call, "zero_points"), replaced(scales, scales.size() - 1, {padded}));
  return slice(rows, -1, 0, scales.back());
}

Results matmul_n_bits(const Call& call) {
  if (call.has("g_idx")) refuse("the input g_idx");
  if (call.flag("weight_prepacked")) refuse("weight_prepacked");
  const Size columns = call.integer("N");
  const Size depth = call.integer("K");
  const Size block_size = block_size_in(call);
  const Size blocks = (depth + block_size - 1) / block_size;
  Tensor x = call["x"];
  const int last = axis_in(-1, x.rank());
  if (x.shape()[last] != depth) fail("K is {}, but x is {}", depth.hint(), to_string(x.shape()));
  if (blocks * block_size != depth) {
    // The file fills up the last block, and zeros cancel what it holds there.
    const Shape filling = replaced(x.shape(), last, {blocks * block_size - depth});
    x = concat({x, call.filled(x.type(), 0, filling)}, last);
  }
  const Tensor w = reshape(unpacked(call, "w"), {columns, blocks * block_size});
  const Quantization quantization = {swap_last_axes(reshape(call["scales"], {columns, blocks})),
                                     swap_last_axes(zero_points_for(call, {columns, blocks}))};
  constexpr int in_bytes = 4;
  const Tensor y = product(x, dequantize(swap_last_axes(w), quantization),
                           {.byte_activations = call.integer("accuracy_level", 0) == in_bytes});
  return stored(call.has("bias") ? y + call["bias"] : y, x.type());
}

/// Only what is gathered is dequantised. An index outside the axis gives zeros.
Results gather_blocks(const Call& call) {
  const bool is_packed = call["table"].type() == u8;
  const Tensor table = is_packed ? unpacked(call, "table") : call["table"];
  const Shape shape = table.shape();
  const int axis = axis_in(call.integer("gather_axis", 0), table.rank());
  const int blocked = axis_in(call.integer("quantize_axis", 1), table.rank());
  const Size block_size = block_size_in(call, 128);
  const Shape blocks = replaced(shape, blocked, {(shape[blocked] + block_size - 1) / block_size});
  if (call["scales"].shape() != blocks) {
    fail("the scales must be {}, got {}", to_string(blocks), to_string(call["scales"].shape()));
  }

  const Tensor given = along(call["indices"], 0, 1);
  const auto count = static_cast<double>(shape[axis].fix());
  const Tensor indices = pointwise({Function::clip, -count, count - 1}, {given});
  const auto block_of = [&](const Tensor& positions) {
    const Tensor from_front = pointwise(Function::remainder, positions, shape[blocked].fix());
    return pointwise(Function::floor_div, from_front, block_size.fix());
  };
  const auto picked = [&](const Tensor& values) {
    if (values.rank() == 0) return values;
    if (axis == blocked) return gather(values, block_of(indices), axis);
    Tensor rows = gather(values, indices, axis);
    if (shape[blocked] % block_size == 0) return rows;
    return gather(rows, block_of(call.positions(shape[blocked])), blocked);
  };
  const Tensor is_inside = along(apply(Function::eq, indices, given), axis, table.rank());
  const Type type = call["scales"].type();
  Quantization quantization = {select(is_inside, picked(call["scales"]), call.scalar(type, 0))};
  if (is_packed || call.has("zero_points")) {
    quantization.zero_point =
        picked(is_packed ? zero_points_for(call, blocks) : call["zero_points"]);
  }
  const Tensor y = stored(dequantize(gather(table, indices, axis), quantization), type);
  return reshape(y, replaced(shape, axis, call["indices"].shape()));
}

}  // namespace

std::vector<Operator> block_weight_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", gather_blocks, "table indices scales zero_points?",
       "bits block_size gather_axis quantize_axis"},
      {"com.microsoft.MatMulNBits", matmul_n_bits, "x w scales zero_points? g_idx? bias?",
       "K N accuracy_level bits block_size weight_prepacked"},
  };
}

}  // namespace keirin::detail::onnx
