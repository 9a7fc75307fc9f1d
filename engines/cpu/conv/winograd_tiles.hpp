// Takes tiles of an image to Winograd's points.
#pragma once

#include "engines/cpu/conv/fetch_list.hpp"
#include "engines/cpu/conv/padded_image.hpp"
#include "engines/cpu/conv/winograd_form.hpp"
#include "engines/cpu/conv/winograd_passes.hpp"

namespace keirin::engines {

/// One matrix of tiles by channels for each point. Distances are in floats.
struct PointMatrices {
  float* data;
  std::int64_t point_pitch;
  std::int64_t tile_pitch;

  float* at(std::int64_t point, std::int64_t tile = 0) const {
    return data + point * point_pitch + tile * tile_pitch;
  }
};

/// Sets aside a worker's scratch for PointMatrices.
class PointScratch {
 public:
  PointScratch(Scratch& scratch, int points, std::int64_t tiles, std::int64_t tile_pitch)
      : point_pitch_(spread_floats(tiles * tile_pitch)),
        tile_pitch_(tile_pitch),
        offset_(scratch.reserve_floats(points * point_pitch_)) {}

  PointMatrices in(std::byte* scratch) const {
    return {reinterpret_cast<float*>(scratch + offset_), point_pitch_, tile_pitch_};
  }

 private:
  std::int64_t point_pitch_;
  std::int64_t tile_pitch_;
  std::int64_t offset_;
};

/// The pass along the height goes over whole lines, so columns that two tiles share are done once.
/// It reads the image where it lies if it can. Both passes work on a piece that stays in L1.
class TileReader {
 public:
  /// x's tiles overlap and are spread. dy's, for the weight gradient, abut and are evaluated.
  TileReader(const Convolution& conv, Role role, const WinogradForm& form, InstructionSet set,
             Scratch& scratch, Arithmetic arithmetic = Arithmetic::floats);

  /// `channels` are counted over all groups. Whole vectors of them are written, with two
  /// integers in the place of a float.
  void read(const Arguments& arguments, Range tiles, std::int64_t depth_tap, Range channels,
            std::byte* scratch, const PointMatrices& points) const;

  /// Lists the lines of these tiles that the tiles above them have not read.
  void list_new_lines(const Arguments& arguments, Range tiles, FetchList& list) const;

 private:
  Line first_line(std::int64_t tile_row, Range tiles, std::int64_t depth_tap) const;
  void read_piece(const Arguments& arguments, Line line, std::int64_t tiles, Range channels,
                  std::byte* scratch, const PointMatrices& points) const;

  PaddedImage image_;
  WinogradForm form_;
  /// A tile's pixels are the taps of a window that moves by one tile.
  std::array<SpatialAxis, spatial_axes> windows_;
  TransformKernel along_height_;
  TransformKernel along_width_;
  std::int64_t lanes_;
  std::int64_t vector_channels_;
  std::int64_t piece_channels_;
  std::int64_t piece_tiles_;
  std::int64_t line_pitch_;
  std::int64_t lines_at_;
  std::int64_t halfway_at_;
};

}  // namespace keirin::engines
