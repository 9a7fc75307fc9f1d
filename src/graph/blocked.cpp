// Blocked layouts, as padding, reshapes and transpositions. No engine knows of them.
#include <keirin/functions.hpp>
#include <numeric>

#include "src/core/fail.hpp"
#include "src/graph/builder.hpp"
#include "src/graph/strides.hpp"

namespace keirin {
namespace {

using Block = BlockedLayout::Block;

bool has_blocks(const BlockedLayout& layout, std::int64_t axis) {
  return std::ranges::count(layout.blocks, axis, &Block::axis) > 0;
}

/// The three shapes that a tensor takes between its own and the stored one.
struct Splitting {
  Splitting(const char* caller, const BlockedLayout& layout, const Shape& dims) : padded(dims) {
    const auto is_impossible = [](std::int64_t size) {
      return size < 0 || size > detail::max_elements;
    };
    if (std::ranges::any_of(hints_of(dims), is_impossible))
      fail("{}: no tensor has the dimensions {}", caller, to_string(dims));
    Dims order = layout.order;
    Dims all = Dims::filled(dims.size(), 0);
    std::iota(all.begin(), all.end(), 0);
    if (order.empty()) order = all;
    if (!std::ranges::is_permutation(order, all)) {
      fail("{}: the order {} must name each axis of {} once", caller, to_string(order),
           to_string(dims));
    }
    Dims units = Dims::filled(dims.size(), 1);
    for (const auto& [axis, size] : layout.blocks) {
      if (axis < 0 || axis >= dims.size() || size < 1 || size > (1 << 24) / units[axis]) {
        fail("{}: a tensor {} cannot have blocks of {} along axis {}", caller, to_string(dims),
             size, axis);
      }
      units[axis] *= size;
    }
    const bool merges = dims.size() + std::ssize(layout.blocks) > max_rank;
    std::vector<Size> sizes;
    std::vector<std::int64_t> outer_at(dims.size(), -1);
    std::vector<std::int64_t> block_at(layout.blocks.size());
    for (int axis = 0; axis < dims.size(); ++axis) {
      const Size outer = (dims[axis] + units[axis] - 1) / units[axis];
      padded[axis] = outer * units[axis];
      const auto* const place = std::ranges::find(order, axis);
      if (merges && place != order.begin() && place[-1] == axis - 1 &&
          !has_blocks(layout, axis - 1)) {
        sizes.back() *= outer;
      } else {
        outer_at[axis] = std::ssize(sizes);
        sizes.push_back(outer);
      }
      for (std::size_t block = 0; block < layout.blocks.size(); ++block) {
        if (layout.blocks[block].axis != axis) continue;
        block_at[block] = std::ssize(sizes);
        sizes.emplace_back(layout.blocks[block].size);
      }
    }
    if (sizes.size() > max_rank) {
      fail(ErrorCode::unsupported, "{}: these blocks would give a tensor {} more than {} axes",
           caller, to_string(dims), max_rank);
    }
    split = Shape(std::span<const Size>(sizes));
    for (const std::int64_t axis : order) {
      if (outer_at[axis] >= 0) stored_order.push_back(outer_at[axis]);
    }
    for (const std::int64_t axis : block_at) stored_order.push_back(axis);
  }

  Shape stored() const {
    Shape dims;
    for (const std::int64_t axis : stored_order) dims.push_back(split[axis]);
    return dims;
  }

  Shape padded;
  Shape split;        ///< Each axis is followed by its blocks.
  Dims stored_order;  ///< Of those axes.
};

}  // namespace

Shape BlockedLayout::stored_dims(const Shape& dims) const {
  return Splitting("stored_dims", *this, dims).stored();
}

Tensor to_blocked(const Tensor& x, const BlockedLayout& layout) {
  const Shape dims = x.shape();
  const Splitting splitting("to_blocked", layout, dims);
  Shape margins = splitting.padded;
  for (int axis = 0; axis < dims.size(); ++axis) margins[axis] -= dims[axis];
  const Tensor padded =
      splitting.padded == dims ? x : pad(x, {Dims::filled(dims.size(), 0), margins});
  return transpose(reshape(padded, splitting.split), splitting.stored_order);
}

Tensor from_blocked(const Tensor& stored, const BlockedLayout& layout, const Shape& dims) {
  const Splitting splitting("from_blocked", layout, dims);
  if (stored.shape() != splitting.stored()) {
    fail("from_blocked: a tensor {} is stored as {}, got {}", to_string(dims),
         to_string(splitting.stored()), to_string(stored.shape()));
  }
  Tensor x =
      reshape(transpose(stored, detail::inverse_of(splitting.stored_order)), splitting.padded);
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != splitting.padded[axis]) x = slice(x, axis, 0, dims[axis]);
  }
  return x;
}

}  // namespace keirin
