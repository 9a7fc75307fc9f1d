// The engines that grid sampling and RoI align share. The two differ only in how they turn
// coordinates into stencils. An *item* is an entry of the forward result's first axis, and so is an
// image's whole grid, or one box.
#pragma once

#include "engines/cpu/sampling/stencil.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines::sampling {

/// The most outputs whose stencils are asked for at once.
inline constexpr std::int64_t most_tile_outputs = 256;

/// Some consecutive outputs of one item, and the room for their stencils.
struct Tile {
  std::int64_t item;
  Range outputs;  ///< By their row-major positions in space.
  Stencil* stencils;
  Tap* taps;
};

/// Writes a tile's stencils, for an image with these strides along its spatial axes.
using Locate = std::function<void(const Arguments&, const Dims& strides, const Tile&)>;

struct Sampler {
  Locate locate;
  std::int64_t most_taps;     ///< Of a stencil's rows and columns together.
  std::int64_t usual_pixels;  ///< How many a stencil reads, as a rule.
  bool takes_max = false;
  /// For each coordinate of a point, the stencils of the derivative with respect to it.
  std::vector<Locate> slopes = {};
};

/// Sees a grid as a matrix, with a row for each point.
inline GridAxes points_by_coordinates(int rank) {
  GridAxes axes = {.rows = {}, .columns = {rank - 1}};
  for (int axis = 0; axis < rank - 1; ++axis) axes.rows.push_back(axis);
  return axes;
}

/// An engine for the operation, or the gradient, whose sampler `describe` makes of each problem.
Engine sampling_engine(std::string name, OpKind op,
                       Sampler (*describe)(const Problem&, InstructionSet));

}  // namespace keirin::engines::sampling
