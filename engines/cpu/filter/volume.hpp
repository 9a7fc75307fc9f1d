// Boxes of pixels, in a tensor or in scratch.
#pragma once

#include "engines/cpu/filter/axis_sweep.hpp"
#include "engines/cpu/filter/tiling.hpp"
#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines::filter {

/// A box of pixels in memory. Distances are in bytes.
struct Volume {
  std::byte* data = nullptr;
  std::array<std::int64_t, filter_axes> strides = {};
  std::int64_t channel_stride = 0;

  /// The lines along `axis`, side by side along `across`, at `position` on the remaining axis.
  PixelLines lines(int axis, int across, std::int64_t position) const {
    return {data + position * strides[filter_axes - axis - across], strides[axis], strides[across],
            channel_stride};
  }
};

struct LabelledVolume {
  Volume values;
  Volume labels = {};
};

/// A tensor as a batch of three-dimensional images.
class Images {
 public:
  explicit Images(const TensorSpec& spec)
      : element_bytes_(bits_of(spec.type) / 8),
        image_stride_(spec.strides[0] * element_bytes_),
        channel_stride_((spec.dims[1] == 1 ? 1 : spec.strides[1]) * element_bytes_) {
    for (int axis = 2; axis < spec.rank(); ++axis) {
      sizes_[filter_axis(axis - 2, spec.rank())] = spec.dims[axis];
      strides_[filter_axis(axis - 2, spec.rank())] = spec.strides[axis] * element_bytes_;
    }
  }

  std::int64_t size(int axis) const { return sizes_[axis]; }
  bool channels_adjacent() const { return channel_stride_ == element_bytes_; }

  Volume volume(void* tensor, const Tile& tile, const Box& box) const {
    std::int64_t offset = tile.image * image_stride_ + tile.channels.begin * channel_stride_;
    for (int axis = 0; axis < filter_axes; ++axis) offset += box[axis].begin * strides_[axis];
    return {static_cast<std::byte*>(tensor) + offset, strides_, channel_stride_};
  }

  /// Calls `body(rect, block)` for each run of pixels that are consecutive both in the tensor's
  /// Grid and in `staged`, a dense volume of floats.
  template <class Body>
  void for_each_run(const Tile& tile, const Box& box, const Volume& staged,
                    const Body& body) const {
    const std::int64_t rows = box[width].size() == sizes_[width] ? box[height].size() : 1;
    for (std::int64_t d = 0; d < box[depth].size(); ++d) {
      const std::int64_t plane = tile.image * sizes_[depth] + box[depth].begin + d;
      for (std::int64_t h = 0; h < box[height].size(); h += rows) {
        const std::int64_t row = plane * sizes_[height] + box[height].begin + h;
        std::byte* data = staged.data + d * staged.strides[depth] + h * staged.strides[height];
        body(Rect{row * sizes_[width] + box[width].begin, rows * box[width].size(),
                  tile.channels.begin, tile.channels.size()},
             Block{reinterpret_cast<float*>(data), tile.channels.size()});
      }
    }
  }

 private:
  std::int64_t element_bytes_;
  std::int64_t image_stride_;
  std::int64_t channel_stride_;
  std::array<std::int64_t, filter_axes> sizes_ = {1, 1, 1};
  std::array<std::int64_t, filter_axes> strides_ = {};
};

}  // namespace keirin::engines::filter
