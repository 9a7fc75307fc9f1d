#include "engines/cpu/conv/winograd_tiles.hpp"

namespace keirin::engines {
namespace {

/// A few cache lines of each pixel, and so few pixels that the lines of a piece take half of L1.
constexpr std::int64_t most_pixel_floats = 64;
constexpr std::int64_t piece_floats = 4096;

}  // namespace

TileReader::TileReader(const Convolution& conv, Role role, const WinogradForm& form,
                       InstructionSet set, Scratch& scratch, Arithmetic arithmetic)
    : image_(conv.problem, role, set, arithmetic),
      form_(form),
      windows_(conv.axes),
      lanes_(set.lanes()),
      vector_channels_(lanes_ * image_.source().step_depth()) {
  const bool is_x = role == Role::x;
  const auto window_of = [&](const WinogradAxis& axis, SpatialAxis& window) {
    window.taps = is_x ? axis.points() : axis.outputs;
    window.stride = axis.outputs * axis.stride;
    if (arithmetic == Arithmetic::s16_pairs) return integer_passes(set).spread;
    const WinogradPasses& passes = winograd_passes(set, axis.points(), axis.outputs);
    return is_x ? passes.spread : passes.evaluate;
  };
  if (!is_x) windows_ = {SpatialAxis{.output = conv.depth().output}};
  along_height_ = window_of(form.height, windows_[1]);
  along_width_ = window_of(form.width, windows_[2]);

  const std::int64_t pixel_floats = std::min(
      ceil_div(is_x ? conv.inputs : conv.outputs, vector_channels_) * lanes_, most_pixel_floats);
  piece_channels_ = pixel_floats / lanes_ * vector_channels_;
  const std::int64_t pixels = piece_floats / form.height.points() / pixel_floats;
  piece_tiles_ = std::clamp<std::int64_t>(pixels / windows_[2].stride, 1, form.width.tiles);
  line_pitch_ = spread_floats(windows_[2].span(piece_tiles_) * pixel_floats);
  lines_at_ = scratch.reserve_floats(windows_[1].taps * line_pitch_);
  halfway_at_ = scratch.reserve_floats(form.height.points() * line_pitch_);
}

Line TileReader::first_line(std::int64_t tile_row, Range tiles, std::int64_t depth_tap) const {
  const std::int64_t plane = tile_row / form_.height.tiles;
  const std::int64_t left = windows_[2].input_at(tiles.begin, 0);
  return {plane / windows_[0].output,
          windows_[0].input_at(plane % windows_[0].output, depth_tap),
          windows_[1].input_at(tile_row % form_.height.tiles, 0),
          {left, left + windows_[2].span(tiles.size())}};
}

void TileReader::list_new_lines(const Arguments& arguments, Range tiles, FetchList& list) const {
  for_each_run(tiles, form_.width.tiles, [&](std::int64_t tile_row, Range run) {
    Line line = first_line(tile_row, run, windows_[0].taps - 1);
    line.height += windows_[1].taps - windows_[1].stride;
    if (run.size() == form_.width.tiles) {
      return list.add(image_.memory_of(arguments, line, windows_[1].stride));
    }
    for (std::int64_t count = 0; count < windows_[1].stride; ++count, ++line.height) {
      list.add(image_.memory_of(arguments, line));
    }
  });
}

void TileReader::read(const Arguments& arguments, Range tiles, std::int64_t depth_tap,
                      Range channels, std::byte* scratch, const PointMatrices& points) const {
  for_each_run(tiles, form_.width.tiles, [&](std::int64_t tile_row, Range run) {
    for_each_piece(run, piece_tiles_, 1, [&](Range piece) {
      const Line line = first_line(tile_row, piece, depth_tap);
      PointMatrices to = points;
      to.data = points.at(0, tile_row * form_.width.tiles + piece.begin - tiles.begin);
      for_each_piece(channels, piece_channels_, vector_channels_, [&](Range some) {
        read_piece(arguments, line, piece.size(), some, scratch, to);
        to.data += image_.source().steps_for(some.size());
      });
    });
  });
}

void TileReader::read_piece(const Arguments& arguments, Line line, std::int64_t tiles,
                            Range channels, std::byte* scratch, const PointMatrices& points) const {
  auto* const lines = reinterpret_cast<float*>(scratch + lines_at_);
  auto* const halfway = reinterpret_cast<float*>(scratch + halfway_at_);
  const std::int64_t pitch = ceil_div(channels.size(), vector_channels_) * lanes_;
  const Range width = line.width;
  const Range inside = image_.inside(line);
  const bool in_place = image_.has_float_pixels() && pitch == channels.size() &&
                        inside.size() > 0 &&
                        line.height + windows_[1].taps <= image_.spec().dims[height_axis];
  if (in_place) {
    const auto pixel = [&](std::int64_t at) { return halfway + (at - width.begin) * pitch; };
    for (int point = 0; point < form_.height.points() && inside.size() < width.size(); ++point) {
      std::fill(halfway + point * line_pitch_, pixel(inside.begin) + point * line_pitch_, 0.0F);
      std::fill(pixel(inside.end) + point * line_pitch_, pixel(width.end) + point * line_pitch_,
                0.0F);
    }
    line.width = inside;
    const Dims& strides = image_.spec().strides;
    const float* const first = image_.at(arguments, line, channels.begin);
    along_height_({.in = {first, strides[height_axis], strides[width_axis]},
                   .out = {pixel(inside.begin), line_pitch_, pitch},
                   .lines = inside.size(),
                   .floats = pitch});
  } else {
    for (std::int64_t tap = 0; tap < windows_[1].taps; ++tap, ++line.height) {
      image_.load(arguments, line, channels, lines + tap * line_pitch_, pitch * float_bytes);
    }
    along_height_({.in = {lines, line_pitch_},
                   .out = {halfway, line_pitch_},
                   .floats = width.size() * pitch});
  }
  for (int point = 0; point < form_.height.points(); ++point) {
    along_width_(
        {.in = {halfway + point * line_pitch_, pitch, windows_[2].stride * pitch},
         .out = {points.at(point * form_.width.points()), points.point_pitch, points.tile_pitch},
         .lines = tiles,
         .floats = pitch});
  }
}

}  // namespace keirin::engines
