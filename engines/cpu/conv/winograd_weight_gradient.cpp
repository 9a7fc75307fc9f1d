// The weight gradient by Winograd's algorithm: x's tiles are spread and dy's evaluated at the
// points, their products are summed over all tiles, and the taps are interpolated once, at the end.
//
// A task has a block of output by input channels, and a part of the tiles, which it takes a chunk
// at a time. Its sums are one matrix for each point. Where the tiles are split into parts, each
// part's taps go to the workspace, and are added up in order.
#include "engines/cpu/conv/direct.hpp"
#include "engines/cpu/conv/winograd_guard.hpp"
#include "engines/cpu/conv/winograd_tiles.hpp"
#include "engines/cpu/gemm/split_sums.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

/// Tiles are transformed again for each block, which costs under a tenth of the products at this
/// many channels a side.
constexpr std::int64_t block_channels = 128;
constexpr std::int64_t chunk_tiles = 64;
/// A task keeps up to 576 KiB of taps for a 3x3 window, so 64 threads get only one each.
constexpr SplitRule split_rule{.short_part = chunk_tiles, .few_tasks = 8, .most_tasks = 64};
/// Of the output channels whose taps are interpolated together.
constexpr std::int64_t piece_rows = 12;

/// A tile's first pixel shows at the first point, its last at the last, and every other at all the
/// points between. So one of those can speak for the rest, unless it is 1, where signs may cancel.
bool is_telling(int point, const WinogradAxis& axis) {
  return point <= 1 || point == axis.points() - 1 || axis.points() != 6;
}

class WinogradWeightGradient {
 public:
  WinogradWeightGradient(const Convolution& conv, int tile, const Request& request)
      : set_(instruction_set_of(request.device)),
        kernels_(tile_kernels(set_)),
        shape_(conv),
        form_(conv, tile),
        row_blocks_(ceil_div(conv.outputs, block_channels)),
        column_blocks_(ceil_div(conv.inputs, block_channels)),
        rows_(round_up(ceil_div(conv.outputs, row_blocks_), max_lanes)),
        pitch_(round_up(ceil_div(conv.inputs, column_blocks_), max_lanes)),
        x_reader_(conv, Role::x, form_, set_, scratch_),
        dy_reader_(conv, Role::dy, form_, set_, scratch_),
        x_(scratch_, form_.points(), std::min(chunk_tiles, form_.tiles()), spread_floats(pitch_)),
        dy_(scratch_, form_.points(), std::min(chunk_tiles, form_.tiles()), spread_floats(rows_)),
        sums_(scratch_, form_.points(), rows_, pitch_),
        halfway_at_(scratch_.reserve_floats(form_.height.taps * form_.width.points() * piece_rows *
                                            pitch_)),
        taps_at_(scratch_.reserve_floats(plane_taps() * piece_rows * pitch_)),
        split_{.offset = scratch_.workspace(request.threads),
               .parts = split_rule.parts(blocks(), form_.tiles()),
               .rows = blocks() * plane_taps() * rows_,
               .pitch = pitch_},
        epilogue_(
            conv.problem,
            {{weight_group_axis, depth_axis, height_axis, width_axis, output_axis}, {input_axis}},
            set_) {}

  std::size_t workspace() const { return split_.workspace(); }

  void run(const Context& context) const {
    context.parallel_for(split_.parts * blocks(), [&](std::int64_t index, int worker) {
      compute(context, index / split_.parts, index % split_.parts,
              scratch_.at<std::byte>(context, worker, 0));
    });
    if (split_.parts == 1) return;
    context.parallel_for(blocks() * plane_taps(), [&](std::int64_t index, int /*worker*/) {
      const Rect rect = result_rect(block_at(index / plane_taps()), index % plane_taps());
      const Block sums =
          split_.add_up(context, {index * rows_, rect.rows, 0, rect.columns}, kernels_);
      epilogue_.finish(context.arguments, rect, sums);
    });
  }

 private:
  struct ChannelBlock {
    std::int64_t group;
    std::int64_t depth_tap;
    Range outputs;
    Range inputs;
  };

  std::int64_t plane_taps() const { return form_.height.taps * form_.width.taps; }
  std::int64_t blocks() const {
    return shape_.groups * shape_.depth().taps * row_blocks_ * column_blocks_;
  }

  ChannelBlock block_at(std::int64_t index) const {
    const std::int64_t plane = index / column_blocks_ / row_blocks_;
    return {plane / shape_.depth().taps, plane % shape_.depth().taps,
            part_of(shape_.outputs, row_blocks_, index / column_blocks_ % row_blocks_, max_lanes),
            part_of(shape_.inputs, column_blocks_, index % column_blocks_, max_lanes)};
  }

  Rect result_rect(const ChannelBlock& block, std::int64_t tap) const {
    const std::int64_t plane = block.group * shape_.depth().taps + block.depth_tap;
    return {(plane * plane_taps() + tap) * shape_.outputs + block.outputs.begin,
            block.outputs.size(), block.inputs.begin, block.inputs.size()};
  }

  void compute(const Context& context, std::int64_t index, std::int64_t part,
               std::byte* scratch) const {
    const ChannelBlock block = block_at(index);
    const auto in_all_groups = [&](Range channels, std::int64_t per_group) {
      return Range{block.group * per_group + channels.begin,
                   block.group * per_group + channels.end};
    };
    const PointMatrices x = x_.in(scratch);
    const PointMatrices dy = dy_.in(scratch);
    const PointMatrices sums = sums_.in(scratch);
    const Range tiles = part_of(form_.tiles(), split_.parts, part);
    for_each_piece(tiles, chunk_tiles, 1, [&](Range chunk) {
      x_reader_.read(context.arguments, chunk, block.depth_tap,
                     in_all_groups(block.inputs, shape_.inputs), scratch, x);
      dy_reader_.read(context.arguments, chunk, 0, in_all_groups(block.outputs, shape_.outputs),
                      scratch, dy);
      const auto multiply = [&](Range rows, std::int64_t first_row) {
        for (int point = 0; point < form_.points(); ++point) {
          const Block result{sums.at(point, first_row), pitch_};
          kernels_.multiply(
              {.rows = rows.size(),
               .columns = round_up(block.inputs.size(), kernels_.lanes),
               .steps = chunk.size(),
               .left = {.data = dy.at(point) + rows.begin,
                        .pitch = float_bytes,
                        .step = dy.tile_pitch * float_bytes},
               .right = {x.at(point), x.tile_pitch * float_bytes, kernels_.panel_step_bytes},
               .initial = chunk.begin > tiles.begin ? result : Block{},
               .result = result});
        }
      };
      const Range all{0, block.outputs.size()};
      if (chunk.end < tiles.end) return multiply(all, 0);
      for_each_piece(all, piece_rows, piece_rows, [&](Range rows) {
        // With a single chunk, every piece can use the same few rows, which stay in the cache.
        const std::int64_t first_row = chunk.begin > tiles.begin ? rows.begin : 0;
        multiply(rows, first_row);
        interpolate(context, index, part, rows, sums.at(0, first_row), scratch);
      });
    });
  }

  void interpolate(const Context& context, std::int64_t index, std::int64_t part, Range rows,
                   const float* sums, std::byte* scratch) const {
    const WinogradAxis& height = form_.height;
    const WinogradAxis& width = form_.width;
    const std::int64_t point_pitch = sums_.in(scratch).point_pitch;
    const std::int64_t floats = rows.size() * pitch_;
    const ChannelBlock block = block_at(index);
    for (int point = 0; point < form_.points(); ++point) {
      if (is_telling(point / width.points(), height) && is_telling(point % width.points(), width)) {
        check_.note_sums(context, {sums + point * point_pitch, pitch_}, rows.size(),
                         block.inputs.size());
      }
    }
    auto* const halfway = reinterpret_cast<float*>(scratch + halfway_at_);
    winograd_passes(set_, height.points(), height.taps)
        .interpolate({.in = {sums, width.points() * point_pitch, point_pitch},
                      .out = {halfway, width.points() * floats, floats},
                      .lines = width.points(),
                      .floats = floats});
    const std::int64_t tap_pitch = split_.parts > 1 ? rows_ * pitch_ : floats;
    const std::int64_t first_row = index * plane_taps() * rows_ + rows.begin;
    float* const taps = split_.parts > 1 ? split_.at(context, part, first_row, 0).data
                                         : reinterpret_cast<float*>(scratch + taps_at_);
    winograd_passes(set_, width.points(), width.taps)
        .interpolate({.in = {halfway, floats, width.points() * floats},
                      .out = {taps, tap_pitch, width.taps * tap_pitch},
                      .lines = height.taps,
                      .floats = floats});
    for (std::int64_t tap = 0; tap < plane_taps(); ++tap) {
      const Rect rect = result_rect(block, tap);
      check_.note_taps(context, {taps + tap * tap_pitch, pitch_}, rows.size(), rect.columns);
      if (split_.parts > 1) continue;
      epilogue_.finish(context.arguments,
                       {rect.row + rows.begin, rows.size(), rect.column, rect.columns},
                       {taps + tap * tap_pitch, pitch_});
    }
  }

  InstructionSet set_;
  const TileKernels& kernels_;
  ConvShape shape_;
  WinogradForm form_;
  std::int64_t row_blocks_;
  std::int64_t column_blocks_;
  std::int64_t rows_;   // The most output channels of a block.
  std::int64_t pitch_;  // The most input channels.
  Scratch scratch_;
  TileReader x_reader_;
  TileReader dy_reader_;
  PointScratch x_;
  PointScratch dy_;
  PointScratch sums_;
  std::int64_t halfway_at_;
  std::int64_t taps_at_;
  SplitSums split_;  // A part's rows are [block][tap][output channel].
  Epilogue epilogue_;
  OutputCheck check_{set_};
};

Config config_with(const Request& request, int tile) {
  return prepared<WinogradWeightGradient>(Convolution(request.problem), tile, request);
}

}  // namespace

Engine cpu_conv_winograd_weight_gradient() {
  Engine engine =
      winograd_engine("cpu.conv.winograd_weight_gradient", {OpKind::conv_weight_gradient},
                      config_with, direct_weight_gradient_config);
  engine.in_place = {};  // Only the finished result shows whether it must be done again.
  return engine;
}

}  // namespace keirin::engines
