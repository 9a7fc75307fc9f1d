#include "engines/cpu/attention/head_factor.hpp"

namespace keirin::engines {
namespace {

/// How many keys `multiply_visible` copies at a time.
constexpr std::int64_t copied_keys = 32;

}  // namespace

void multiply(const TileKernels& tile, const HeadProduct& product, const Panels& right,
              std::int64_t depth, std::int64_t columns) {
  tile.multiply({.rows = product.rows,
                 .columns = columns,
                 .steps = depth,
                 .left = {product.left.data, product.left.pitch * float_bytes},
                 .right = right,
                 .initial = product.accumulates ? product.result : Block{},
                 .result = product.result});
}

HeadFactor::HeadFactor(const TensorSpec& spec, Sum sum, InstructionSet set, bool streams)
    : sum_(sum),
      streams_(streams),
      element_bytes_(bits_of(spec.type) / 8),
      keys_(spec.dims[2]),
      features_(spec.dims[3]),
      grid_(spec, sum == Sum::over_keys ? GridAxes{{0, 1, 2}, {3}} : GridAxes{{0, 1, 3}, {2}}, set),
      tile_(&tile_kernels(set)),
      kernels_(&attention_kernels(set)) {}

bool HeadFactor::can_stream(const TensorSpec& spec) {
  return spec.dims[2] > 1 && spec.dims[3] > 1 && (spec.strides[2] == 1 || spec.strides[3] == 1);
}

Rect HeadFactor::rect_of(const KeyBlock& block) const {
  const Range keys = block.keys;
  if (sum_ == Sum::over_keys) return {block.head * keys_ + keys.begin, keys.size(), 0, features_};
  return {block.head * features_, features_, keys.begin, keys.size()};
}

std::int64_t HeadFactor::scratch_floats(std::int64_t keys) const {
  const Rect rect = rect_of({.keys = {0, keys}});
  return streams_ ? 0 : rect.rows * round_up(rect.columns, tile_->panel_columns);
}

HeadFactor::Ready HeadFactor::prepare(const KeyBlock& block, float* scratch) const {
  return {block, streams_ ? Panels{} : pack(block.tensor, rect_of(block), scratch)};
}

Panels HeadFactor::pack(const void* tensor, const Rect& rect, float* panels) const {
  const std::int64_t width = tile_->panel_columns;
  const PanelsOf<void> packed = {panels, width * float_bytes, rect.rows * width * float_bytes};
  if (grid_.is_block(rect)) {
    tile_->pack(grid_.view(tensor, rect, nullptr), rect.rows, rect.columns, packed);
    return packed;
  }
  for (std::int64_t column = 0; column < rect.columns; column += width) {
    const Block panel = {panels + column * rect.rows, width};
    const std::int64_t columns = std::min(width, rect.columns - column);
    // What lies beyond the columns is multiplied too, and stale subnormals would be slow.
    if (columns < width) std::fill_n(panel.data, rect.rows * width, 0.F);
    grid_.load(tensor, {rect.row, rect.rows, rect.column + column, columns}, panel);
  }
  return packed;
}

void HeadFactor::multiply(const HeadProduct& product, const Ready& ready, std::int64_t keys) const {
  KeyBlock block = ready.block;
  block.keys.end = block.keys.begin + keys;
  const Rect rect = rect_of(block);
  if (streams_) return stream(product, block.tensor, rect);
  engines::multiply(*tile_, product, ready.packed, rect.rows, rect.columns);
}

std::int64_t HeadFactor::visible_scratch_floats() const {
  return (copied_keys + 1) * round_up(features_, max_lanes);
}

void HeadFactor::multiply_visible(const HeadProduct& product, ConstBlock marks, const Ready& ready,
                                  std::int64_t keys, float* scratch) const {
  const Block copy = {scratch, round_up(features_, max_lanes)};
  for (std::int64_t first = 0; first < keys; first += copied_keys) {
    const std::int64_t count = std::min(copied_keys, keys - first);
    grid_.load(ready.block.tensor, {rect_of(ready.block).row + first, count, 0, features_}, copy);
    const auto add_where_seen = [&](std::int64_t key, const float* removed) {
      for (std::int64_t row = 0; row < product.rows; ++row) {
        if (is_hidden(marks.row(row)[first + key])) continue;
        const float weight = product.left.row(row)[first + key];
        for (std::int64_t feature = 0; feature < features_; ++feature) {
          product.result.row(row)[feature] += weight * removed[feature];
        }
      }
    };
    set_aside_non_finite(copy, count, features_, copy.row(copied_keys), add_where_seen);
    HeadProduct part = product;
    part.left.data += first;
    engines::multiply(*tile_, part, {copy.data, copy.pitch * float_bytes, tile_->panel_step_bytes},
                      count, features_);
  }
}

void HeadFactor::stream(const HeadProduct& product, const void* tensor, const Rect& rect) const {
  const std::byte* data =
      static_cast<const std::byte*>(tensor) + grid_.offset(rect.row, rect.column) * element_bytes_;
  const bool has_rows = grid_.columns().stride() == 1;
  (has_rows ? kernels_->combine_rows : kernels_->dots)(
      grid_.type(), {product.left, data, (has_rows ? grid_.rows() : grid_.columns()).stride(),
                     product.rows, rect.columns, rect.rows, product.result, product.accumulates});
}

}  // namespace keirin::engines
