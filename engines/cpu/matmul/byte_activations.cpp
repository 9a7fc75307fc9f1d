// Matmul of 4-bit or 8-bit weights by floats that may be rounded to bytes, in blocks.
//
// x is rounded once, into the workspace. A task then takes some strips of the weights, and passes
// the bands of x by each while it is in the cache. An element's sum runs over its blocks in order,
// whatever the rows around it, so its bits depend neither on them nor on the threads.
//
// The weights are packed as for `cpu.matmul.weight_only`, whose kernel computes again, in floats,
// any sum that is not finite. That is all of a row's, if it holds a NaN or an infinity.
#include <cmath>

#include "engines/cpu/matmul/byte_kernels.hpp"
#include "engines/cpu/matmul/quantized_weights.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/at_most.hpp"
#include "engines/cpu/simd/loops.hpp"
#include "engines/cpu/simd/source.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {
namespace {

/// Up to this many rows, each share of a joined loop can afford to round them for itself.
constexpr std::int64_t most_shared_rows = 4;
/// The sums that go to the epilogue together, which stay in L1.
constexpr std::int64_t sums_floats = 4096;
/// More rows than this would push the sums out of L1, or make their rows shorter than a few lines.
constexpr std::int64_t most_block_rows = 64;
/// A task's streams take a while to get going, so it should read about this much.
constexpr std::int64_t streamed_task_bytes = 512 << 10;
constexpr double rounding_cycles = 20;  ///< For a block, on Zen 3.

class ByteProduct {
 public:
  ByteProduct(const Matrices& matrices, const Request& request, bool quads)
      : set_(instruction_set_of(request.device)),
        x_(matrices.problem, Role::x, matrices.x_axes.stacked(), set_),
        weights_(matrices, set_),
        epilogue_(matrices.problem, matrices.result_axes.stacked(), set_),
        kernels_(byte_kernels(set_, bits_of(matrices.problem[Role::w].type), quads)),
        survey_(survey_kernels(set_)),
        quads_(quads),
        rows_(matrices.rows),
        depth_(matrices.depth),
        columns_(matrices.columns),
        band_blocks_(depth_ / byte_block * kernels_.band_rows) {
    const std::int64_t band_bytes = std::max<std::int64_t>(band_blocks_, 1) * sizeof(ByteBlock);
    block_rows_ = std::clamp(kept_in_l2(request.device) / band_bytes * kernels_.band_rows,
                             kernels_.band_rows, most_block_rows);
    run_columns_ =
        sums_floats / std::clamp<std::int64_t>(rows_, 1, block_rows_) / width() * width();

    // A byte of weights takes a quarter of a cycle to come, and a vector of products one cycle.
    const double vectors =
        static_cast<double>(columns_) * static_cast<double>(depth_) / set_.lanes();
    std::int64_t tasks = task_count(vectors * (1 + 0.25 * rows_), request.threads);
    if (tasks > 1) threads_ = request.threads;
    if (rows_ <= most_streamed_rows) {
      const auto bytes = static_cast<std::int64_t>(matrices.problem[Role::w].bytes());
      tasks = std::min(tasks, ceil_div(bytes + 1, streamed_task_bytes * threads_) * threads_);
    }
    column_parts_ = std::clamp<std::int64_t>(ceil_div(columns_, width()), 1, tasks);
    row_parts_ =
        std::clamp<std::int64_t>(ceil_div(rows_, kernels_.band_rows), 1, tasks / column_parts_);
    does_shares_ = threads_ == request.threads && rows_ <= most_shared_rows;

    row_at_ = scratch_.reserve_floats(depth_);
    room_at_ = scratch_.reserve_floats(weights_.room_floats());
    sums_at_ = scratch_.reserve_floats(sums_floats);
    own_bytes_at_ = scratch_.reserve(does_shares_ ? band_bytes : 0);
    bytes_ = ceil_div(rows_, kernels_.band_rows) * band_bytes;
  }

  std::vector<Knob> knobs() const { return {{"arithmetic", quads_ ? "quads" : "pairs"}}; }
  std::size_t workspace() const { return scratch_.workspace(threads_) + bytes_; }
  std::optional<Packing> packing() const { return weights_.packing(); }
  void pack(const Context& context) const { weights_.pack(context); }
  static bool is_lossless() { return true; }
  void unpack(const Context& context) const { weights_.unpack(context); }

  void run(Context context) const {
    context.threads = std::min(context.threads, threads_);
    auto* const bytes = scratch_.at<ByteBlock>(context, threads_, 0);
    for_each_part(context, rows_, kernels_.band_rows,
                  rounding_cycles * static_cast<double>(rows_ * depth_) / byte_block,
                  [&](Range rows, int worker) { round_rows(context, rows, bytes, worker); });
    context.parallel_for(column_parts_ * row_parts_, [&](std::int64_t task, int worker) {
      multiply(context, bytes, part_of(rows_, row_parts_, task % row_parts_, kernels_.band_rows),
               columns_of(task / row_parts_), worker);
    });
  }

  bool does_shares() const { return does_shares_; }
  int share_pattern() const { return static_cast<int>(column_parts_); }
  void run_share(const Context& context, std::int64_t share, std::int64_t shares,
                 int worker) const {
    const Range parts = part_of(column_parts_, shares, share);
    if (parts.size() == 0) return;
    const Range columns = {columns_of(parts.begin).begin, columns_of(parts.end - 1).end};
    auto* const bytes = scratch_.at<ByteBlock>(context, worker, own_bytes_at_);
    round_rows(context, {0, rows_}, bytes, worker);
    multiply(context, bytes, {0, rows_}, columns, worker);
  }

 private:
  std::int64_t width() const { return weights_.strip_columns(); }
  Range columns_of(std::int64_t part) const {
    return part_of(columns_, column_parts_, part, width());
  }
  std::int64_t first_block_of(std::int64_t row) const {
    return row / kernels_.band_rows * band_blocks_ + row % kernels_.band_rows;
  }
  ConstBlock floats_of(const Context& context, std::int64_t row, int worker) const {
    return x_.view(context.arguments, {row, 1, 0, depth_}, scratch_.at(context, worker, row_at_));
  }

  void round_rows(const Context& context, Range rows, ByteBlock* bytes, int worker) const {
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      kernels_.quantize(floats_of(context, row, worker).data, depth_ / byte_block,
                        bytes + first_block_of(row));
    }
  }

  void multiply(const Context& context, const ByteBlock* bytes, Range all_rows, Range all_columns,
                int worker) const {
    for_each_piece(all_rows, block_rows_, kernels_.band_rows, [&](Range rows) {
      for_each_piece(all_columns, run_columns_, width(), [&](Range columns) {
        const Rect rect = {rows.begin, rows.size(), columns.begin, columns.size()};
        const Block sums = {scratch_.at(context, worker, sums_at_),
                            round_up(rect.columns, width())};
        sum_rect(context, bytes, rect, sums, worker);
        epilogue_.finish(context.arguments, rect, sums);
      });
    });
  }

  void sum_rect(const Context& context, const ByteBlock* bytes, const Rect& rect, Block sums,
                int worker) const {
    const auto strip_at = [&](std::int64_t at) {
      return weights_.strip(context, 0, {0, depth_}, rect.column + at,
                            scratch_.at(context, worker, room_at_));
    };
    const bool streams = rect.rows <= most_streamed_rows && weights_.is_packed();
    if (streams) {
      kernels_.stream(bytes + first_block_of(rect.row), rect.rows, strip_at(0),
                      sums.pitch / width(), sums);
    }
    for (std::int64_t at = 0; !streams && at < rect.columns; at += width()) {
      const Strip strip = strip_at(at);
      const ByteBlock* band = bytes + first_block_of(rect.row);
      for (std::int64_t top = 0; top < rect.rows; top += kernels_.band_rows, band += band_blocks_) {
        kernels_.multiply(band, std::min(kernels_.band_rows, rect.rows - top), strip,
                          {sums.row(top) + at, sums.pitch});
      }
    }
    if (survey_.all_below(sums, rect.rows, rect.columns, HUGE_VALF)) return;
    for (std::int64_t row = 0; row < rect.rows; ++row) {
      if (survey_.all_below({sums.row(row), 0}, 1, rect.columns, HUGE_VALF)) continue;
      const ConstBlock left = floats_of(context, rect.row + row, worker);
      for (std::int64_t at = 0; at < rect.columns; at += width()) {
        mend(left, strip_at(at), sums.row(row) + at);
      }
    }
  }

  /// Replaces each sum that is not finite by the product of the row as it is.
  void mend(ConstBlock row, const Strip& strip, float* sums) const {
    std::array<float, std::size_t{strip_vectors} * max_lanes> products = {};
    weights_.kernels().multiply(row, 1, strip, {products.data(), width()});
    for (std::int64_t at = 0; at < width(); ++at) {
      if (!std::isfinite(sums[at])) sums[at] = products[at];
    }
  }

  InstructionSet set_;
  Source x_;
  QuantizedWeights weights_;
  Epilogue epilogue_;
  const ByteKernels& kernels_;
  const SurveyKernels& survey_;
  bool quads_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t band_blocks_;
  std::int64_t block_rows_ = 0;  ///< Whose bytes stay in L2 while the strips go by.
  std::int64_t run_columns_ = 0;
  std::int64_t column_parts_ = 1;
  std::int64_t row_parts_ = 1;
  int threads_ = 1;
  bool does_shares_ = false;
  Scratch scratch_;
  std::int64_t row_at_ = 0;
  std::int64_t room_at_ = 0;
  std::int64_t sums_at_ = 0;
  std::int64_t own_bytes_at_ = 0;
  std::int64_t bytes_ = 0;  ///< Of all of x, after the workers' scratch.
};

/// Quads that are emulated come last, but are then tested on every machine.
std::vector<Config> configs(const Request& request) {
  const Matrices matrices(request.problem);
  const InstructionSet set = instruction_set_of(request.device);
  std::vector list = {prepared<ByteProduct>(matrices, request, set.has_int8_dot())};
  if (set.emulates_quads()) list.push_back(prepared<ByteProduct>(matrices, request, true));
  return list;
}

}  // namespace

Engine cpu_matmul_byte_activations() {
  const auto is_allowed = [](const Request& request) {
    return request.problem.allows_byte_activations();
  };
  const auto matrices = [](const Problem& problem) { return Matrices(problem).batches; };
  std::vector<Need> needs = {{"byte_activations to be allowed, and quantised weights", is_allowed},
                             at_most(1, "matrix of weights", matrices)};
  std::ranges::move(QuantizedWeights::needs(byte_block), std::back_inserter(needs));
  return {.name = "cpu.matmul.byte_activations",
          .ops = {OpKind::matmul},
          .notes = {Note::byte_activations},
          .in_place = {Role::extra},
          .needs = needs,
          .priority = {{.priority = 80}},
          .configs = configs,
          .build = take_prepared};
}

}  // namespace keirin::engines
