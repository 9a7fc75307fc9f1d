// A rectangle is cut into patches with even strides, and each patch goes the way that suits its
// strides: straight, broadcast, transposed or element by element.
#include "engines/cpu/simd/grid.hpp"

#include "engines/cpu/simd/block_kernels.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// Elements that need both converting and rearranging pass through a tile of this size on the
/// stack. Its rows are a cache line of bytes, and it takes a quarter of L1.
constexpr std::int64_t tile_width = 64;
constexpr std::int64_t tile_height = 32;
constexpr std::int64_t tile_floats = tile_width * tile_height;

template <class Float>
BlockOf<Float> corner(BlockOf<Float> block, std::int64_t row, std::int64_t column) {
  return {block.row(row) + column, block.pitch};
}

Patch transposed(const Patch& patch) {
  return {patch.offset, patch.columns, patch.column_stride, patch.rows, patch.row_stride};
}

/// Calls `body(patch, row, column)`, where the last two count from the rectangle's corner.
template <class Body>
void for_each_patch(const Walk& rows, const Walk& columns, const Rect& rect, const Body& body) {
  for (std::int64_t row = 0, height = 0; row < rect.rows; row += height) {
    if (rect.columns == 0) return;
    height = std::min(rect.rows - row, rows.run(rect.row + row));
    const std::int64_t start = rows.offset(rect.row + row);
    for (std::int64_t column = 0, width = 0; column < rect.columns; column += width) {
      width = std::min(rect.columns - column, columns.run(rect.column + column));
      const std::int64_t offset = start + columns.offset(rect.column + column);
      body(Patch{offset, height, rows.stride(), width, columns.stride()}, row, column);
    }
  }
}

/// Calls `body(tile, row, column)` for pieces of at most this size.
template <class Body>
void for_each_tile(const Patch& patch, std::int64_t height, std::int64_t width, const Body& body) {
  for (std::int64_t row = 0; row < patch.rows; row += height) {
    for (std::int64_t column = 0; column < patch.columns; column += width) {
      body(Patch{patch.offset + row * patch.row_stride + column * patch.column_stride,
                 std::min(height, patch.rows - row), patch.row_stride,
                 std::min(width, patch.columns - column), patch.column_stride},
           row, column);
    }
  }
}

void gather(const BlockKernels& kernels, const void* tensor, const Patch& patch, Block block) {
  alignas(cache_line) std::byte staged[tile_floats * sizeof(float)];
  for_each_tile(patch, 1, tile_floats, [&](const Patch& tile, auto row, auto column) {
    const ElementsOf<const void> from = {tensor, tile.offset, tile.column_stride};
    if (kernels.type == f32) return copy_elements(32, tile.columns, from, {block.row(row), column});
    copy_elements(kernels.bits, tile.columns, from, {staged});
    kernels.load(staged, {.rows = 1, .columns = tile.columns}, corner(block, row, column));
  });
}

void scatter(const BlockKernels& kernels, void* tensor, const Patch& patch, ConstBlock block) {
  alignas(cache_line) std::byte staged[tile_floats * sizeof(float)];
  for_each_tile(patch, 1, tile_floats, [&](const Patch& tile, auto row, auto column) {
    kernels.store(staged, {.rows = 1, .columns = tile.columns}, corner(block, row, column));
    copy_elements(kernels.bits, tile.columns, {staged}, {tensor, tile.offset, tile.column_stride});
  });
}

void load_repeated(const BlockKernels& kernels, const void* tensor, const Patch& patch,
                   Block block) {
  if (kernels.type == f32) {
    const ConstBlock values = {static_cast<const float*>(tensor) + patch.offset, patch.row_stride};
    return kernels.repeat(values, patch.rows, patch.columns, block);
  }
  float values[tile_width];
  for_each_tile(patch, tile_width, patch.columns, [&](const Patch& tile, auto row, auto) {
    const Patch column = {tile.offset, 1, 0, tile.rows, tile.row_stride};
    if (tile.rows == 1 || tile.row_stride == 1) {
      kernels.load(tensor, column, {values});
    } else {
      gather(kernels, tensor, column, {values});
    }
    kernels.repeat({values, 1}, tile.rows, tile.columns, corner(block, row, 0));
  });
}

/// `patch` is the transpose of the block, and its columns are adjacent.
void load_transposed(const BlockKernels& kernels, const void* tensor, const Patch& patch,
                     Block block) {
  if (kernels.type == f32) {
    const ConstBlock from = {static_cast<const float*>(tensor) + patch.offset, patch.row_stride};
    return kernels.transpose(from, patch.rows, patch.columns, block);
  }
  alignas(cache_line) float staged[tile_floats];
  for_each_tile(patch, tile_height, tile_width, [&](const Patch& tile, auto row, auto column) {
    kernels.load(tensor, tile, {staged, tile.columns});
    kernels.transpose({staged, tile.columns}, tile.rows, tile.columns, corner(block, column, row));
  });
}

void store_transposed(const BlockKernels& kernels, void* tensor, const Patch& patch,
                      ConstBlock block) {
  if (kernels.type == f32) {
    const Block to = {static_cast<float*>(tensor) + patch.offset, patch.row_stride};
    return kernels.transpose(block, patch.columns, patch.rows, to);
  }
  alignas(cache_line) float staged[tile_floats];
  for_each_tile(patch, tile_height, tile_width, [&](const Patch& tile, auto row, auto column) {
    kernels.transpose(corner(block, column, row), tile.columns, tile.rows, {staged, tile.columns});
    kernels.store(tensor, tile, {staged, tile.columns});
  });
}

void load_patch(const BlockKernels& kernels, const void* tensor, const Patch& patch, Block block) {
  if (patch.column_stride == 1) return kernels.load(tensor, patch, block);
  if (patch.column_stride == 0) return load_repeated(kernels, tensor, patch, block);
  if (patch.row_stride == 1) return load_transposed(kernels, tensor, transposed(patch), block);
  gather(kernels, tensor, patch, block);
}

void store_patch(const BlockKernels& kernels, void* tensor, const Patch& patch, ConstBlock block) {
  if (patch.column_stride == 1) return kernels.store(tensor, patch, block);
  if (patch.row_stride == 1) return store_transposed(kernels, tensor, transposed(patch), block);
  scatter(kernels, tensor, patch, block);
}

void load_wide(const void* tensor, const Patch& patch, Block block) {
  for (std::int64_t row = 0; row < patch.rows; ++row) {
    copy_elements(64, patch.columns,
                  {tensor, patch.offset + row * patch.row_stride, patch.column_stride},
                  {block.row(row)});
  }
}

void store_wide(void* tensor, const Patch& patch, ConstBlock block) {
  for (std::int64_t row = 0; row < patch.rows; ++row) {
    copy_elements(64, patch.columns, {block.row(row)},
                  {tensor, patch.offset + row * patch.row_stride, patch.column_stride});
  }
}

}  // namespace

Walk::Walk(const TensorSpec& spec, const Dims& dims, const Dims& axes) {
  for (int position = axes.size() - 1; position >= 0; --position) {
    const std::int64_t axis = axes[position];
    if (dims[axis] == 0) {
      level_[0] = {.extent = 0, .stride = 1};
      levels_ = 1;
      return;
    }
    if (spec.dims[axis] != dims[axis]) {
      append({.extent = dims[axis] / spec.dims[axis], .stride = 0});
    }
    append({.extent = spec.dims[axis], .stride = spec.strides[axis]});
  }
  if (levels_ == 0) level_[levels_++] = {.extent = 1, .stride = 1};
}

void Walk::append(Level slower) {
  if (slower.extent == 1) return;
  Level* faster = levels_ > 0 ? &level_[levels_ - 1] : nullptr;
  if (faster && slower.stride == faster->extent * faster->stride) {
    faster->extent *= slower.extent;
  } else {
    level_[levels_++] = slower;
  }
}

Grid::Grid(const TensorSpec& spec, const Dims& dims, const GridAxes& axes, InstructionSet set)
    : type_(spec.type),
      width_(bits_of(spec.type) == 64 ? 2 : 1),
      rows_(spec, dims, axes.rows),
      columns_(spec, dims, axes.columns),
      kernels_(block_kernels(spec.type, set)) {}

void Grid::load(const void* tensor, const Rect& rect, Block block) const {
  for_each_patch(rows_, columns_, rect, [&](const Patch& patch, auto row, auto column) {
    if (width_ == 2) return load_wide(tensor, patch, corner(block, row, 2 * column));
    load_patch(*kernels_, tensor, patch, corner(block, row, column));
  });
}

void Grid::store(void* tensor, const Rect& rect, ConstBlock block) const {
  for_each_patch(rows_, columns_, rect, [&](const Patch& patch, auto row, auto column) {
    if (width_ == 2) return store_wide(tensor, patch, corner(block, row, 2 * column));
    store_patch(*kernels_, tensor, patch, corner(block, row, column));
  });
}

ConstBlock Grid::view(const void* tensor, const Rect& rect, float* buffer) const {
  if (is_block(rect)) return block_at(const_cast<void*>(tensor), rect);
  load(tensor, rect, {buffer, rect.columns * width_});
  return {buffer, rect.columns * width_};
}

Spread Grid::spread(const void* tensor, const Rect& rect, float* buffer) const {
  const bool rows_repeat = rect.rows == 1 || rows_.repeats(rect.row, rect.rows);
  Rect distinct = {rect.row, rows_repeat ? 1 : rect.rows, rect.column, rect.columns};
  if (!columns_.repeats(rect.column, rect.columns)) {
    const ConstBlock block = view(tensor, distinct, buffer);
    return {block.data, rows_repeat ? 0 : block.pitch, width_};
  }
  distinct.columns = 1;
  for_each_patch(rows_, columns_, distinct, [&](Patch patch, auto row, auto) {
    patch.columns = max_lanes / width_;
    const Block block = {buffer + row * max_lanes, max_lanes};
    if (width_ == 2) return load_wide(tensor, patch, block);
    load_repeated(*kernels_, tensor, patch, block);
  });
  return {buffer, rows_repeat ? 0 : max_lanes, 0};
}

std::optional<SlotGrid> grid_for(const Problem& problem, Role role, const Dims& dims,
                                 const GridAxes& axes, InstructionSet set) {
  const int slot = problem.slot(role);
  if (slot < 0) return std::nullopt;
  return std::make_optional<SlotGrid>(problem, slot, dims, axes, set);
}

}  // namespace keirin::engines
