// The weight gradient by Winograd's algorithm: x's tiles are spread and dy's evaluated at the
// points, their products are summed over all tiles, and the taps are interpolated once, at the end.
//
// A task has a block of output by input channels, and a part of the tiles, which it takes a chunk
// at a time. Its sums are one matrix for each point. Where the tiles are split into parts, each
// part's taps go to the workspace, and are added up in order.

#include "engines/cpu/conv/winograd_tiles.hpp"
#include "engines/cpu/gemm/prepared.hpp"

namespace keirin::engines {
namespace {

/// Tiles are transformed again for each block, which costs under a tenth of the products at this
/// many channels a side.
constexpr std::int64_t block_channels = 128;
constexpr std::int64_t chunk_tiles = 64;
/// Parts are made, by shape alone, until there are this many tasks.
constexpr std::int64_t ample_tasks = 8;
/// Of the output channels whose taps are interpolated together.
constexpr std::int64_t piece_rows = 12;

class WinogradWeightGradient {
 public:
  WinogradWeightGradient(const Convolution& conv, int tile, const Request& request)
      : set_(instruction_set_of(request.device)),
        kernels_(tile_kernels(set_)),
        shape_(conv),
        form_(conv, tile),
        threads_(request.threads),
        row_blocks_(ceil_div(conv.outputs, block_channels)),
        column_blocks_(ceil_div(conv.inputs, block_channels)),
        parts_(std::max<std::int64_t>(
            1, std::min(ample_tasks / blocks(), form_.tiles() / chunk_tiles))),
        rows_(round_up(ceil_div(conv.outputs, row_blocks_), max_lanes)),
        pitch_(round_up(ceil_div(conv.inputs, column_blocks_), max_lanes)),
        x_reader_(conv, Role::x, form_, set_, scratch_),
        dy_reader_(conv, Role::dy, form_, set_, scratch_),
        x_(scratch_, form_.points(), std::min(chunk_tiles, form_.tiles()),
           spread_pitch(pitch_ * 4) / 4),
        dy_(scratch_, form_.points(), std::min(chunk_tiles, form_.tiles()),
            spread_pitch(rows_ * 4) / 4),
        sums_(scratch_, form_.points(), rows_, pitch_),
        halfway_at_(scratch_.reserve_floats(form_.height.taps * form_.width.points() * piece_rows *
                                            pitch_)),
        taps_at_(scratch_.reserve_floats(plane_taps() * piece_rows * pitch_)),
        epilogue_(conv.problem, {{0, depth_axis, height_axis, width_axis, 1}, {2}}, set_) {}

  std::size_t workspace() const {
    return scratch_.workspace(threads_) +
           (parts_ > 1 ? parts_ * blocks() * block_floats() * sizeof(float) : 0);
  }

  void run(const Context& context) const {
    context.parallel_for(parts_ * blocks(), [&](std::int64_t index, int worker) {
      compute(context, index / parts_, index % parts_, scratch_.at<std::byte>(context, worker, 0));
    });
    if (parts_ == 1) return;
    context.parallel_for(blocks() * plane_taps(), [&](std::int64_t index, int /*worker*/) {
      const std::int64_t block = index / plane_taps();
      const std::int64_t tap = index % plane_taps();
      const Rect rect = result_rect(block_at(block), tap);
      const Block sums{part_at(context, block, 0) + tap * rows_ * pitch_, pitch_};
      for (std::int64_t part = 1; part < parts_; ++part) {
        const ConstBlock more{sums.data + part * block_floats(), pitch_};
        kernels_.finish(sums, rect.rows, rect.columns, {.residual = more}, sums);
      }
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
    return shape_.groups * shape_.axes[0].taps * row_blocks_ * column_blocks_;
  }
  std::int64_t block_floats() const { return plane_taps() * rows_ * pitch_; }

  ChannelBlock block_at(std::int64_t index) const {
    const std::int64_t plane = index / column_blocks_ / row_blocks_;
    return {plane / shape_.axes[0].taps, plane % shape_.axes[0].taps,
            part_of(shape_.outputs, row_blocks_, index / column_blocks_ % row_blocks_, max_lanes),
            part_of(shape_.inputs, column_blocks_, index % column_blocks_, max_lanes)};
  }

  Rect result_rect(const ChannelBlock& block, std::int64_t tap) const {
    const std::int64_t plane = block.group * shape_.axes[0].taps + block.depth_tap;
    return {(plane * plane_taps() + tap) * shape_.outputs + block.outputs.begin,
            block.outputs.size(), block.inputs.begin, block.inputs.size()};
  }

  float* part_at(const Context& context, std::int64_t block, std::int64_t part) const {
    return scratch_.at(context, threads_, 0) + (block * parts_ + part) * block_floats();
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
    const Range tiles = part_of(form_.tiles(), parts_, part);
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
               .left = {.data = dy.at(point) + rows.begin, .pitch = 4, .step = dy.tile_pitch * 4},
               .right = {x.at(point), x.tile_pitch * 4, kernels_.panel_step_bytes},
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
    auto* const halfway = reinterpret_cast<float*>(scratch + halfway_at_);
    winograd_passes(set_, height.points(), height.taps)
        .interpolate({sums, width.points() * point_pitch, point_pitch, halfway,
                      width.points() * floats, floats, width.points(), floats});
    const std::int64_t tap_pitch = parts_ > 1 ? rows_ * pitch_ : floats;
    float* const taps = parts_ > 1 ? part_at(context, index, part) + rows.begin * pitch_
                                   : reinterpret_cast<float*>(scratch + taps_at_);
    winograd_passes(set_, width.points(), width.taps)
        .interpolate({halfway, floats, width.points() * floats, taps, tap_pitch,
                      width.taps * tap_pitch, height.taps, floats});
    if (parts_ > 1) return;
    for (std::int64_t tap = 0; tap < plane_taps(); ++tap) {
      const Rect rect = result_rect(block_at(index), tap);
      epilogue_.finish(context.arguments,
                       {rect.row + rows.begin, rows.size(), rect.column, rect.columns},
                       {taps + tap * tap_pitch, pitch_});
    }
  }

  InstructionSet set_;
  const TileKernels& kernels_;
  ConvShape shape_;
  WinogradForm form_;

  int threads_;
  std::int64_t row_blocks_;
  std::int64_t column_blocks_;
  std::int64_t parts_;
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
  Epilogue epilogue_;
};

Config config_with(const Request& request, int tile) {
  return prepared<WinogradWeightGradient>(Convolution(request.problem), tile, request);
}

}  // namespace

Engine cpu_conv_winograd_weight_gradient() {
  return winograd_engine("cpu.conv.winograd_weight_gradient", {OpKind::conv_weight_gradient},
                         config_with);
}

}  // namespace keirin::engines
