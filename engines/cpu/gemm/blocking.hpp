// How a batch of matrix products is cut up, for the caches and for the threads.
//
// The microkernel is only as fast as its factors arrive, so each value that comes from far away
// must be used many times while it is near. The cuts are those of BLIS, where they are called mc,
// kc and nc:
//
// - A task is a block of the result: mc rows by some panels of columns. One thread does all of it.
// - It goes through the sum in depth blocks of kc steps. The left factor's mc by kc block takes
//   up to half of L2, and the rows of one tile stay in L1 while the tile moves along them.
// - In each depth block it goes through its columns in strips of nc. A strip of the right factor
//   takes a quarter of L2, and every row of tiles reads it again while the next strip is fetched.
//
// With 1 MiB of L2 and panels of 64 floats, 384x4096 by 4096x1024 has depth blocks of 1024 steps,
// at most 128 rows in a task, and strips of one panel, which is 256 KiB.
//
// Those bounds leave a choice between cutting the rows and cutting the columns. More blocks of rows
// fetch the right factor more often, and more blocks of columns the left. `Blocking` estimates the
// time until the last thread is done for a few counts of each, and takes the best. If the result is
// too small to share, it also splits the sum (split-K).
#pragma once

#include "engines/cpu/gemm/tile.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

inline constexpr std::int64_t float_bytes = sizeof(float);

/// The bytes of one block that stay in L2 until they are read again, while others pass through.
inline std::int64_t kept_in_l2(const DeviceFacts& device) {
  return static_cast<std::int64_t>(device.l2_bytes) / 4;
}

/// Whether so many bytes would be in no cache by the time that they are read again.
inline bool outgrows_caches(std::size_t bytes, const DeviceFacts& device) {
  return bytes > device.l3_bytes / 2;
}

/// With up to so many rows, fetching the right factor sets the pace of a product.
inline constexpr std::int64_t few_rows = 32;

/// A pitch for rows of this many bytes that is an odd number of cache lines, so that they spread
/// over all the sets of a cache.
constexpr std::int64_t spread_pitch(std::int64_t bytes) {
  return (ceil_div(bytes, cache_line) | 1) * cache_line;
}

/// The same, counted in floats.
constexpr std::int64_t spread_floats(std::int64_t count) {
  return spread_pitch(count * float_bytes) / float_bytes;
}

/// Whether rows this far apart fall into so few sets of a cache that a block of them does not fit.
constexpr bool crowds_cache(std::int64_t pitch_bytes) { return pitch_bytes % 2048 == 0; }

struct ProductShape {
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t segments = 1;
  std::int64_t segment_steps = 0;

  std::int64_t steps() const { return segments * segment_steps; }
};

// Rough costs of getting at one float of a factor, in cycles. Only their ratios to a multiply-add
// matter, and only to choose between cutting the rows and cutting the columns.
inline constexpr double fetching_cycles = 0.1;  ///< From a farther cache, behind the products.
inline constexpr double copying_cycles = 0.25;
inline constexpr double transposing_cycles = 0.6;
inline constexpr double waiting_cycles = 1;  ///< For memory, with no products to hide that.

/// What the factors ask of a blocking, and what getting at them costs.
struct BlockingTerms {
  /// A block of rows is a multiple of the unit, and lies within one period (0: all the rows).
  std::int64_t row_unit = 1;
  std::int64_t row_period = 0;
  std::int64_t most_rows = 0;   ///< 0 leaves it to the caches.
  std::int64_t most_steps = 0;  ///< Likewise.
  /// Cycles for each step of a row or of a column, in every task that uses it.
  double row_cycles = 0;
  double column_cycles = 0;
  bool packs_columns = false;
  bool may_split_sums = false;
  /// The batches of a row lie side by side, as the groups of a pixel do. A thread then takes one
  /// block of rows through all batches, since others would fight over its cache lines.
  bool interleaves_batches = false;
};

/// Some whole segments, or part of one.
struct DepthBlock {
  std::int64_t index = 0;
  Range segments;
  Range steps;                  ///< Within each segment.
  std::int64_t first_step = 0;  ///< Counted over all segments.

  std::int64_t size() const { return segments.size() * steps.size(); }
};

/// The work of one task.
struct TaskExtent {
  std::int64_t batch = 0;
  std::int64_t part = 0;  ///< Of the sum, if it is split.
  Range rows = {};
  Range columns = {};
  Range depth_blocks = {};
};

/// Whether it is a matmul whose rows must each get the same bits however many there are. That is so
/// in a deterministic plan for a layer with constant weights, and costs it the split sums.
bool has_invariant_rows(const Problem& problem);

class Blocking {
 public:
  Blocking(const ProductShape& shape, const BlockingTerms& terms, const TileKernels& kernels,
           const Request& request);

  const ProductShape& shape() const { return shape_; }
  /// 1 if the work is too small to share.
  int threads() const { return threads_; }
  std::int64_t tasks() const;
  TaskExtent task(std::int64_t index) const;
  /// Whether `for_each_task_in` takes rows that begin and end at multiples of this.
  bool cuts_at(std::int64_t rows) const { return rows % terms_.row_unit == 0; }
  /// Calls `visit(extent)` for other tasks than the numbered ones, which cover just these rows and
  /// do not split the sum.
  void for_each_task_in(Range rows, const auto& visit) const;
  DepthBlock depth_block(std::int64_t index) const;
  std::int64_t depth_blocks() const { return segment_groups_ * segment_pieces_; }
  std::int64_t sum_parts() const { return sum_parts_; }

  // The largest of each, for sizing scratch.
  std::int64_t most_rows() const { return rows_in(row_blocks_); }
  std::int64_t most_columns() const { return columns_in(column_blocks_); }
  std::int64_t most_steps() const;
  /// The columns whose panels stay in L2 together while a task's rows go by.
  std::int64_t strip_columns() const { return strip_columns_; }

 private:
  void cut_depth(const Request& request);
  void cut_result(const Request& request);
  double cycles_with(std::int64_t row_blocks, std::int64_t column_blocks) const;
  std::int64_t periods() const { return shape_.rows / terms_.row_period; }
  std::int64_t rows_in(std::int64_t row_blocks) const;
  std::int64_t columns_in(std::int64_t column_blocks) const;

  ProductShape shape_;
  BlockingTerms terms_;
  const TileKernels* kernels_;
  int threads_ = 1;
  std::int64_t segment_groups_ = 1;
  std::int64_t segment_pieces_ = 1;
  std::int64_t sum_parts_ = 1;
  std::int64_t row_blocks_ = 1;  // In each period.
  std::int64_t column_blocks_ = 1;
  std::int64_t strip_columns_ = 0;
};

void Blocking::for_each_task_in(Range rows, const auto& visit) const {
  const std::int64_t period = terms_.row_period;
  for_each_run(rows, period, [&](std::int64_t index, Range within) {
    const Range run = {index * period + within.begin, index * period + within.end};
    for_each_piece(run, most_rows(), terms_.row_unit, [&](Range piece) {
      for (std::int64_t block = 0; block < shape_.batches * column_blocks_; ++block) {
        visit(TaskExtent{.batch = block / column_blocks_,
                         .rows = piece,
                         .columns = part_of(shape_.columns, column_blocks_, block % column_blocks_,
                                            kernels_->panel_columns),
                         .depth_blocks = {0, depth_blocks()}});
      }
    });
  });
}

}  // namespace keirin::engines
