#include "engines/cpu/filter/tiling.hpp"

namespace keirin::engines::filter {
namespace {

// Where the tensors are used as they lie, whole pixels make the longest streams.
constexpr std::int64_t most_direct_channels = 1024;
constexpr std::int64_t fewest_direct_channels = 128;
// Channels-first planes are each a stream of their own, and the prefetcher follows only so many.
constexpr std::int64_t most_staged_channels = 32;
constexpr std::int64_t fewest_staged_channels = 16;
/// Narrower tiles would spend their time on setting up their sweeps.
constexpr std::int64_t fewest_columns = 4;

}  // namespace

Tiling::Cut::Cut(const AxisFilter& filter, std::int64_t extent) {
  const std::int64_t pieces = ceil_div(filter.outputs(), extent);
  outputs.reserve(pieces);
  inputs.reserve(pieces);
  for (std::int64_t piece = 0; piece < pieces; ++piece) {
    outputs.push_back(part_of(filter.outputs(), pieces, piece));
    inputs.push_back(filter.reach(outputs.back()));
    most_outputs = std::max(most_outputs, outputs.back().size());
    most_inputs = std::max(most_inputs, inputs.back().size());
  }
}

Tiling::Tiling(const SeparableFilter& filter, const TilingTerms& terms, const Request& request)
    : terms_(terms),
      images_(request.problem[Role::result].dims[0]),
      channels_(request.problem[Role::result].dims[1]),
      most_channels_(
          std::min(channels_, terms.staged ? most_staged_channels : most_direct_channels)),
      cuts_{Cut(filter[depth], 1), Cut(filter[height], filter[height].outputs()),
            Cut(filter[width], filter[width].outputs())} {
  const auto halve = [&](int axis, std::int64_t fewest) {
    if (most_outputs(axis) <= fewest) return false;
    cuts_[axis] = Cut(filter[axis], std::max(fewest, ceil_div(most_outputs(axis), 2)));
    return true;
  };
  const auto halve_channels = [&] {
    const std::int64_t fewest = terms.staged ? fewest_staged_channels : fewest_direct_channels;
    if (most_channels_ < 2 * fewest) return false;
    most_channels_ = round_up(ceil_div(most_channels_, 2), cache_line / terms.element_bytes);
    return true;
  };
  // Work on input rows is done twice where two tiles share them, so such tiles are taller.
  const auto near_bytes = std::int64_t(terms.works_on_input_rows ? request.device.l2_bytes / 4
                                                                 : request.device.l1_bytes / 2);
  const auto far_bytes = std::int64_t(request.device.l2_bytes / 2);
  while (footprint() > near_bytes && halve(height, terms.works_on_input_rows ? 4 : 2)) {
  }
  while (footprint() > far_bytes && (halve(width, 4 * fewest_columns) || halve_channels() ||
                                     halve(height, 1) || halve(width, 1))) {
  }

  const std::int64_t wanted = task_count(terms.cycles, request.threads);
  const std::int64_t enough = std::min<std::int64_t>(wanted, request.threads);
  while (count_tiles() < enough && (halve(height, 4) || halve_channels() || halve(height, 1) ||
                                    halve(width, fewest_columns))) {
  }
  if (wanted > 1 && count_tiles() < 2 * wanted && count_tiles() % enough != 0) halve_channels();
  tiles_ = count_tiles();
  tasks_ = std::min(tiles_, wanted);
}

/// The largest volume that a tile keeps in scratch.
std::int64_t Tiling::footprint() const {
  const auto both = [&](int axis) { return std::max(most_inputs(axis), most_outputs(axis)); };
  const std::int64_t rows = terms_.works_on_input_rows ? both(height) : most_outputs(height);
  return (terms_.staged ? both(depth) : 1) * rows * both(width) * most_channels_ *
         terms_.element_bytes;
}

std::int64_t Tiling::count_tiles() const {
  std::int64_t count = images_ * ceil_div(channels_, most_channels_);
  for (const Cut& cut : cuts_) count *= std::ssize(cut.outputs);
  return count;
}

Tile Tiling::tile(std::int64_t index) const {
  const auto next_digit = [&index](std::int64_t base) {
    return base == 1 ? 0 : std::exchange(index, index / base) % base;
  };
  Tile tile;
  for (int axis = filter_axes - 1; axis >= 0; --axis) {
    const std::int64_t piece = next_digit(std::ssize(cuts_[axis].outputs));
    tile.outputs[axis] = cuts_[axis].outputs[piece];
    tile.inputs[axis] = cuts_[axis].inputs[piece];
  }
  const std::int64_t channel = next_digit(ceil_div(channels_, most_channels_)) * most_channels_;
  tile.channels = {channel, std::min(channels_, channel + most_channels_)};
  tile.image = index;
  return tile;
}

}  // namespace keirin::engines::filter
