#include "engines/cpu/filter/tiling.hpp"

namespace keirin::engines::filter {
namespace {

// Where the tensors are used as they lie, whole pixels make the longest streams.
constexpr std::int64_t most_direct_channels = 2048;
constexpr std::int64_t fewest_direct_channels = 128;
constexpr std::int64_t fewest_staged_channels = 16;
/// Along one axis. Smaller tiles would spend their time on their edges.
constexpr std::int64_t fewest_pixels = 4;
/// Gathered rows are cut to this length whatever the threads are. The cuts decide which outputs
/// share a vector, and so which of several NaNs a maximum gives.
constexpr std::int64_t most_gathered_pixels = 4096;

}  // namespace

Tiling::Cut::Cut(const AxisFilter& filter, std::int64_t pieces) {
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
          std::min(channels_, terms.stages_input ? most_staged_channels : most_direct_channels)),
      cuts_{Cut(filter[depth], filter[depth].outputs()), Cut(filter[height], 1),
            Cut(filter[width], 1)} {
  // Blocks of channels are about equal, or a thread could get all the narrow ones.
  if (most_channels_ < channels_ && !terms.stages_input) {
    most_channels_ = round_up(ceil_div(channels_, ceil_div(channels_, most_channels_)),
                              cache_line / terms.element_bytes);
  }
  const std::int64_t wanted = task_count(terms.cycles, request.threads);
  if (terms.gathers)
    cuts_[width] = Cut(filter[width], ceil_div(filter[width].outputs(), most_gathered_pixels));
  if (terms.planar) most_channels_ = 1;
  if (terms.planar && !terms.stages_result) {
    group_planes(filter, wanted, request.device);
  } else {
    fit_caches(filter, request.device);
  }
  share_among(filter, std::min<std::int64_t>(wanted, request.threads));
  tiles_ = count_tiles();
  tasks_ = std::min(tiles_, wanted);
}

void Tiling::fit_caches(const SeparableFilter& filter, const DeviceFacts& device) {
  // Work on input rows is done twice where two tiles share them, so such tiles are taller.
  const bool tall = terms_.works_on_input_rows;
  while (footprint() > (tall ? device.l2_bytes / 4 : device.l1_bytes / 2)) {
    if (!halve(filter, height, terms_.fewest_rows)) break;
  }
  while (terms_.slides && footprint() > device.l1_bytes) {
    if (!halve_channels()) break;
  }
  while (footprint() > device.l2_bytes / 2) {
    if (halve(filter, width, 4 * fewest_pixels) || halve_channels()) continue;
    if (!halve(filter, height, 1) && !halve(filter, width, 1)) break;
  }
}

/// Each vector of a row goes down all the rows and planes of a tile, which share its setting up.
/// The next vector reads the same cache lines, so they must stay in L2. Tiles that fit in L1 take
/// up to 1.5 times as long on Zen 5.
void Tiling::group_planes(const SeparableFilter& filter, std::int64_t tasks,
                          const DeviceFacts& device) {
  const auto room = static_cast<std::int64_t>(device.l2_bytes / 8);
  const auto plane = [&] {
    return most_inputs(height) * most_inputs(width) * terms_.element_bytes;
  };
  while (plane() > room) {
    if (!halve(filter, height, 2 * fewest_pixels)) break;
  }
  const std::int64_t fitting = std::max<std::int64_t>(1, room / std::max<std::int64_t>(1, plane()));
  const std::int64_t shares = ceil_div(tasks, images_);
  most_channels_ = ceil_div(channels_, round_up(ceil_div(channels_, fitting), shares));
}

/// Threads that share the pixels of a channels-last tensor fetch each other's cache lines, so its
/// rows are cut first. Channels-first planes share nothing.
void Tiling::share_among(const SeparableFilter& filter, std::int64_t threads) {
  while (count_tiles() < threads) {
    if ((terms_.stages_input && halve_channels()) || halve(filter, height, 1)) continue;
    if (terms_.gathers || (!halve(filter, width, fewest_pixels) && !halve_channels())) break;
  }
  const std::int64_t even = round_up(std::ssize(cuts_[height].outputs), threads);
  if (!terms_.stages_input && count_tiles() % threads != 0 && even <= filter[height].outputs()) {
    cuts_[height] = Cut(filter[height], even);
  }
}

bool Tiling::halve(const SeparableFilter& filter, int axis, std::int64_t fewest) {
  if (most_outputs(axis) <= fewest) return false;
  const std::int64_t extent = std::max(fewest, ceil_div(most_outputs(axis), 2));
  cuts_[axis] = Cut(filter[axis], ceil_div(filter[axis].outputs(), extent));
  return true;
}

bool Tiling::halve_channels() {
  if (most_channels_ <
      2 * (terms_.stages_input ? fewest_staged_channels : fewest_direct_channels)) {
    return false;
  }
  most_channels_ = round_up(ceil_div(most_channels_, 2), cache_line / terms_.element_bytes);
  return true;
}

/// The largest volume that a tile keeps in scratch.
std::size_t Tiling::footprint() const {
  const auto both = [&](int axis) { return std::max(most_inputs(axis), most_outputs(axis)); };
  const std::int64_t rows = terms_.works_on_input_rows ? both(height) : most_outputs(height);
  return (terms_.stages_input ? both(depth) : 1) * rows * both(width) * most_channels_ *
         terms_.element_bytes;
}

std::int64_t Tiling::count_tiles() const {
  std::int64_t count = images_ * ceil_div(channels_, most_channels_);
  for (const Cut& cut : cuts_) count *= std::ssize(cut.outputs);
  return count;
}

Tile Tiling::tile(std::int64_t index) const {
  const auto next_digit = [&index](std::int64_t base) { return base == 1 ? 0 : peel(index, base); };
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
