// How the outputs of a sampler are cut into tiles, and what a worker keeps for one.
#pragma once

#include "engines/cpu/sampling/sampler.hpp"
#include "engines/cpu/simd/axes.hpp"
#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines::sampling {

inline bool has_adjacent_channels(const TensorSpec& spec) {
  return spec.strides[1] == 1 || spec.dims[1] <= 1;
}

class Tiles {
 public:
  /// A block of floats has room for a tile with this many channels.
  static constexpr std::int64_t most_channels = 256;

  Tiles(const Problem& problem, const Sampler& sampler);

  std::int64_t items() const { return items_; }
  std::int64_t per_item() const { return ceil_div(outputs_, tile_outputs_); }
  /// Of all items together, on one core.
  double cycles() const { return cycles_; }
  /// Each worker's tile comes first in the workspace, and takes this much for all of them.
  std::size_t workspace(int threads) const { return scratch_.workspace(threads); }

  /// Throws if an item names no image. So it is for the calling thread, before any loop.
  void check_images(const Arguments& arguments) const;
  std::int64_t image_of(const Arguments& arguments, std::int64_t item) const;
  /// The items that may read an image.
  Range items_near(std::int64_t image) const {
    return indices_ ? Range{0, items_} : Range{image, image + 1};
  }

  /// Tile `index`, counted over all items, in the worker's scratch.
  Tile tile(const Context& context, int worker, std::int64_t index) const;
  /// Calls `body(tile, worker)` for every tile, on the context's threads.
  void for_each(const Context& context, const auto& body) const {
    for_each_index(context, items_ * per_item(), cycles_, [&](std::int64_t index, int worker) {
      body(tile(context, worker, index), worker);
    });
  }

  /// Where a tile lies among the forward result's `image_axes`.
  Rect rect(const Tile& tile, Range channels) const {
    return {tile.item * outputs_ + tile.outputs.begin, tile.outputs.size(), channels.begin,
            channels.size()};
  }
  /// A worker has two blocks, the second only in a gradient.
  float* block(const Context& context, int worker, int which) const {
    return scratch_.at(context, worker, blocks_at_[which]);
  }

 private:
  std::int64_t images_;
  std::int64_t items_;
  std::int64_t outputs_;
  std::int64_t tile_outputs_;
  double cycles_;
  std::optional<TensorSpec> indices_;
  Scratch scratch_;
  std::int64_t stencils_at_;
  std::int64_t taps_at_;
  std::array<std::int64_t, 2> blocks_at_ = {};
};

inline Stencils stencils_of(const Tile& tile) {
  return {tile.stencils, static_cast<std::size_t>(tile.outputs.size())};
}

/// The problem's x, read through stencils.
class Blender {
 public:
  Blender(const Problem& problem, bool takes_max, InstructionSet set)
      : x_(problem[Role::x]),
        strides_(x_.strides.from(2)),
        blend_(blend_kernel(x_.type, takes_max, has_adjacent_channels(x_), set)) {}

  const Dims& strides() const { return strides_; }

  /// Calls `body(channels)` for as many at a time as a block holds.
  void for_each_channel_block(const auto& body) const {
    for_each_piece({0, x_.dims[1]}, Tiles::most_channels, max_lanes, body);
  }

  void blend(const Arguments& arguments, const Tile& tile, std::int64_t image, Range channels,
             Block to) const {
    const std::int64_t offset = image * x_.strides[0] + channels.begin * x_.strides[1];
    blend_(stencils_of(tile), {arguments.get(Role::x), offset, channels.size(), x_.strides[1]}, to);
  }

 private:
  TensorSpec x_;
  Dims strides_;
  Blend blend_;
};

}  // namespace keirin::engines::sampling
