// The forms of Winograd's algorithm that fit a convolution, and whether they pay.
#pragma once

#include "engines/cpu/conv/convolution.hpp"

namespace keirin::engines {

/// With fewer tiles, a task would wait for its weights, which it reads just once.
inline constexpr std::int64_t fewest_tiles = 36;

struct WinogradAxis {
  int outputs = 1;  ///< Of a tile.
  int taps = 1;
  int stride = 1;
  std::int64_t tiles = 0;

  /// As many as the inputs under a tile.
  int points() const { return (outputs - 1) * stride + taps; }
};

/// Height and width are cut into tiles. Taps along the depth count as further input channels.
struct WinogradForm {
  WinogradForm(const ConvShape& shape, int tile);

  int points() const { return height.points() * width.points(); }
  std::int64_t tiles() const { return planes * height.tiles * width.tiles; }

  WinogradAxis height;
  WinogradAxis width;
  std::int64_t planes;  ///< Of the output, over the batch and the depth.
};

/// The estimate of the fastest form, or infinity if none fits.
double winograd_cycles(const Request& request);

/// How many narrow groups a convolution or data gradient takes as one, with zeros between their
/// weights. The transforms then fill their vectors, which saves more than the zeros cost.
std::int64_t groups_to_merge(const ConvShape& shape, const Request& request);

/// An engine that offers each form that fits, the fastest by estimate first, and that outranks
/// the direct algorithm where the estimate says that it is faster. `direct` is for the data that
/// Winograd does not suit: see winograd_guard.hpp.
Engine winograd_engine(std::string name, std::vector<OpKind> ops,
                       Config (*config_with)(const Request& request, int tile),
                       Config (*direct)(const Request& request));

}  // namespace keirin::engines
