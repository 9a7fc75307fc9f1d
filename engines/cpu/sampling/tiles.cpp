#include "engines/cpu/sampling/tiles.hpp"

#include <fmt/format.h>

#include "engines/cpu/indexing/indices.hpp"

namespace keirin::engines::sampling {

Tiles::Tiles(const Problem& problem, const Sampler& sampler) {
  const bool is_gradient = problem.has(Role::dy);
  const Dims& y = problem[is_gradient ? Role::dy : Role::result].dims;
  images_ = problem[is_gradient ? Role::result : Role::x].dims[0];
  items_ = y[0];
  outputs_ = y.from(2).product();
  if (problem.has(Role::indices)) indices_ = problem[Role::indices];

  // A block fits in L1, unless it would then be too short to transpose well.
  constexpr std::int64_t block_floats = 8192;
  constexpr std::int64_t fewest_outputs = 64;
  // This is room for the worst case. Taps are packed, so that little of it is touched.
  constexpr std::int64_t most_tile_taps = 1 << 16;
  const std::int64_t channels = std::clamp<std::int64_t>(y[1], 1, most_channels);
  const std::int64_t wanted =
      std::clamp(block_floats / channels, fewest_outputs, most_tile_outputs);
  tile_outputs_ =
      std::max<std::int64_t>(1, std::min({wanted, outputs_, most_tile_taps / sampler.most_taps}));

  constexpr double cycles_per_stencil = 40;
  const auto vectors = static_cast<double>(sampler.usual_pixels * ceil_div(y[1], max_lanes));
  cycles_ = (cycles_per_stencil + 2 * vectors) * items_ * outputs_;

  stencils_at_ = scratch_.reserve(tile_outputs_ * sizeof(Stencil));
  taps_at_ = scratch_.reserve(tile_outputs_ * sampler.most_taps * sizeof(Tap));
  blocks_at_[0] = scratch_.reserve_floats(tile_outputs_ * channels);
  if (is_gradient) blocks_at_[1] = scratch_.reserve_floats(tile_outputs_ * channels);
}

void Tiles::check_images(const Arguments& arguments) const {
  for (std::int64_t box = 0; indices_ && box < items_; ++box) {
    if (const std::int64_t image = image_of(arguments, box); image < 0 || image >= images_) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("roi_align: index {} of box {} is outside a batch of {}", image, box,
                              images_));
    }
  }
}

std::int64_t Tiles::image_of(const Arguments& arguments, std::int64_t item) const {
  if (!indices_) return item;
  return read_index(indices_->type, arguments.get(Role::indices), item * indices_->strides[0]);
}

Tile Tiles::tile(const Context& context, int worker, std::int64_t index) const {
  const std::int64_t first = index % per_item() * tile_outputs_;
  return {index / per_item(),
          {first, std::min(outputs_, first + tile_outputs_)},
          scratch_.at<Stencil>(context, worker, stencils_at_),
          scratch_.at<Tap>(context, worker, taps_at_)};
}

}  // namespace keirin::engines::sampling
