// How the result of a separable filter is cut into tiles, for the caches and for the threads.
#pragma once

#include "engines/cpu/filter/axis_filter.hpp"

namespace keirin::engines::filter {

using Box = std::array<Range, filter_axes>;

/// Channels-first planes are each a stream of their own, and the prefetcher follows only so many.
inline constexpr std::int64_t most_staged_channels = 32;

struct Tile {
  std::int64_t image = 0;
  Range channels;
  Box outputs;
  Box inputs;  ///< Those that the outputs read.
};

struct TilingTerms {
  double cycles = 0;  ///< Of the whole problem, on one core.
  std::int64_t element_bytes = 0;
  std::int64_t fewest_rows = 0;  ///< For the caches' sake.
  bool planar = false;  ///< Each channel is filtered on its own, with vectors along its rows.
  bool stages_result = false;  ///< The result passes through scratch.
  bool gathers = false;
  bool slides = false;  ///< Neighbouring rows share their folds, so tiles are tall and narrow.
  bool stages_input = false;  ///< The input is copied to scratch.
  /// Something is done to a tile's input rows before they are folded.
  bool works_on_input_rows = false;
};

class Tiling {
 public:
  Tiling(const SeparableFilter& filter, const TilingTerms& terms, const Request& request);

  std::int64_t tiles() const { return tiles_; }
  std::int64_t tasks() const { return tasks_; }
  Tile tile(std::int64_t index) const;
  std::span<const Range> pieces(int axis) const { return cuts_[axis].outputs; }

  // The largest of each, for sizing scratch.
  std::int64_t most_channels() const { return most_channels_; }
  std::int64_t most_inputs(int axis) const { return cuts_[axis].most_inputs; }
  std::int64_t most_outputs(int axis) const { return cuts_[axis].most_outputs; }

 private:
  /// One axis, in nearly equal pieces.
  struct Cut {
    Cut() = default;
    Cut(const AxisFilter& filter, std::int64_t pieces);

    std::vector<Range> outputs;
    std::vector<Range> inputs;
    std::int64_t most_outputs = 0;
    std::int64_t most_inputs = 0;
  };

  std::int64_t count_tiles() const;
  std::size_t footprint() const;
  void fit_caches(const SeparableFilter& filter, const DeviceFacts& device);
  void group_planes(const SeparableFilter& filter, std::int64_t tasks, const DeviceFacts& device);
  void share_among(const SeparableFilter& filter, std::int64_t threads);
  // These say whether there was anything left to cut.
  bool halve(const SeparableFilter& filter, int axis, std::int64_t fewest);
  bool halve_channels();

  TilingTerms terms_;
  std::int64_t images_;
  std::int64_t channels_;
  std::int64_t most_channels_;
  std::array<Cut, filter_axes> cuts_;
  std::int64_t tiles_ = 0;
  std::int64_t tasks_ = 0;
};

}  // namespace keirin::engines::filter
