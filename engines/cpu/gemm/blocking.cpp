#include "engines/cpu/gemm/blocking.hpp"

#include <limits>

#include "engines/cpu/gemm/split_sums.hpp"

namespace keirin::engines {
namespace {

/// So that the rows of a tile fit in L1. Shorter blocks lose to picking up the partial sums.
constexpr std::int64_t block_steps = 1024;
/// For `few_rows`, whose weights stream best in long runs.
constexpr std::int64_t long_block_steps = 4096;
/// Setting up a task and claiming it.
constexpr double task_cycles = 300;
/// Threads end unevenly, by about this share of a task.
constexpr double raggedness = 0.3;

/// For split-K, a task counts as `efficient_side` rows by as many columns. 256 tasks are four for
/// each of 64 threads.
constexpr SplitRule split_rule{.short_part = block_steps, .few_tasks = 16, .most_tasks = 256};
constexpr std::int64_t efficient_side = 64;

/// Steps through counts of blocks, finely at first, and never over `most`. Only that count makes
/// every block a single unit: 16 rows in 15 blocks take as long as in 8, since one block has two.
std::int64_t next_count(std::int64_t count, std::int64_t most) {
  return count + std::max<std::int64_t>(1, std::min(count / 4, most - count));
}

}  // namespace

bool has_invariant_rows(const Problem& problem) {
  return problem.numerics.deterministic && problem.kind() == OpKind::matmul &&
         problem.operands[problem.slot(Role::w)].access == Access::constant;
}

Blocking::Blocking(const ProductShape& shape, const BlockingTerms& terms,
                   const TileKernels& kernels, const Request& request)
    : shape_(shape), terms_(terms), kernels_(&kernels) {
  shape_.rows = std::max<std::int64_t>(shape_.rows, 1);
  shape_.columns = std::max<std::int64_t>(shape_.columns, 1);
  if (terms_.row_period == 0) terms_.row_period = shape_.rows;
  cut_depth(request);
  if (task_count(cycles_with(1, 1), request.threads) > 1) threads_ = request.threads;
  cut_result(request);
}

void Blocking::cut_depth(const Request& request) {
  const std::int64_t strip_bytes = kept_in_l2(request.device);
  const std::int64_t limit = [&] {
    if (terms_.most_steps != 0) return terms_.most_steps;
    if (shape_.rows > few_rows) return block_steps;
    if (shape_.rows <= tile_rows) return long_block_steps;
    // A second row of tiles reads the panel again, so it must still be in L2.
    return std::clamp(strip_bytes / kernels_->panel_step_bytes, block_steps, long_block_steps);
  }();
  if (shape_.steps() > 0) {
    segment_pieces_ = ceil_div(shape_.segment_steps, limit);
    segment_groups_ =
        ceil_div(shape_.segments, std::max<std::int64_t>(1, limit / shape_.segment_steps));
  }
  if (terms_.may_split_sums) {
    const std::int64_t tasks = std::max<std::int64_t>(shape_.batches, 1) *
                               ceil_div(shape_.rows, efficient_side) *
                               ceil_div(shape_.columns, efficient_side);
    sum_parts_ = std::min(depth_blocks(), split_rule.parts(tasks, shape_.steps()));
  }
  const std::int64_t panel_bytes =
      std::max<std::int64_t>(1, most_steps()) * kernels_->panel_step_bytes;
  const std::int64_t fitting = strip_bytes / panel_bytes;
  // A single row of tiles reads each panel once, so there is nothing to keep.
  strip_columns_ = shape_.rows <= tile_rows
                       ? shape_.columns
                       : std::max<std::int64_t>(1, fitting) * kernels_->panel_columns;
}

void Blocking::cut_result(const Request& request) {
  const auto l2_bytes = static_cast<std::int64_t>(request.device.l2_bytes);
  const std::int64_t row_bytes = std::max(cache_line, most_steps() * left_step_bytes);
  std::int64_t most_rows = terms_.most_rows > 0 ? terms_.most_rows : l2_bytes / 2 / row_bytes;
  // A right factor that stays in the cache costs further tasks nothing, and writing the result sets
  // the pace. That is quickest in whole rows, so few that the last columns find their lines in L2.
  const std::int64_t result_row_bytes = shape_.columns * float_bytes;
  if (!terms_.packs_columns && shape_.steps() * result_row_bytes <= kept_in_l2(request.device)) {
    most_rows =
        std::min(most_rows, std::max(few_rows, kept_in_l2(request.device) / result_row_bytes));
  }
  const std::int64_t units = terms_.row_period / terms_.row_unit;
  const std::int64_t panels = ceil_div(shape_.columns, kernels_->panel_columns);
  const std::int64_t others = std::max<std::int64_t>(1, shape_.batches * sum_parts_ * periods());
  const std::int64_t fewest_row_blocks =
      ceil_div(units, std::max<std::int64_t>(1, most_rows / terms_.row_unit));

  // More tasks than the caches force are worth a look only until each thread has a few.
  const std::int64_t ample = threads_ == 1 ? 0 : std::int64_t{4} * threads_;
  double best = std::numeric_limits<double>::infinity();
  for (std::int64_t row_blocks = fewest_row_blocks; row_blocks <= units;
       row_blocks = next_count(row_blocks, units)) {
    // A task's sums, and its block of a right factor that it packs, should each fit in L2.
    const std::int64_t column_bytes =
        std::max(rows_in(row_blocks), terms_.packs_columns ? most_steps() * 2 : 0) * 4;
    const std::int64_t fewest_column_blocks = ceil_div(
        panels, std::max<std::int64_t>(1, l2_bytes / column_bytes / kernels_->panel_columns));
    for (std::int64_t column_blocks = fewest_column_blocks; column_blocks <= panels;
         column_blocks = next_count(column_blocks, panels)) {
      if (const double cycles = cycles_with(row_blocks, column_blocks); cycles < best) {
        best = cycles;
        row_blocks_ = row_blocks;
        column_blocks_ = column_blocks;
      }
      // Blocks of one and of two panels are too uneven to stop at.
      const bool is_uneven = threads_ > 1 && panels < 2 * column_blocks;
      if (column_blocks > fewest_column_blocks && others * row_blocks * column_blocks >= ample &&
          !is_uneven) {
        break;
      }
    }
    if (row_blocks > fewest_row_blocks && others * row_blocks >= ample) break;
  }
}

/// The time until the last thread is done.
double Blocking::cycles_with(std::int64_t row_blocks, std::int64_t column_blocks) const {
  const double steps = static_cast<double>(shape_.steps()) / sum_parts_;
  const auto cycles_of = [&](double rows, double columns) {
    constexpr double multipliers = 2;
    const double products = rows * columns / (multipliers * kernels_->lanes);
    return task_cycles + rows * columns / kernels_->lanes +
           steps * (products + rows * terms_.row_cycles + columns * terms_.column_cycles);
  };
  const std::int64_t columns = round_up(shape_.columns, kernels_->lanes);
  const double average = cycles_of(static_cast<double>(terms_.row_period) / row_blocks,
                                   static_cast<double>(columns) / column_blocks);
  const double largest =
      cycles_of(rows_in(row_blocks), std::min(columns_in(column_blocks), columns));
  const std::int64_t tasks = shape_.batches * sum_parts_ * periods() * row_blocks * column_blocks;
  if (threads_ == 1) return tasks * average;
  return (ceil_div(tasks, threads_) - 1) * average + (1 + raggedness) * largest;
}

std::int64_t Blocking::rows_in(std::int64_t row_blocks) const {
  return ceil_div(terms_.row_period / terms_.row_unit, row_blocks) * terms_.row_unit;
}

std::int64_t Blocking::columns_in(std::int64_t column_blocks) const {
  return round_up(ceil_div(shape_.columns, column_blocks), kernels_->panel_columns);
}

std::int64_t Blocking::most_steps() const {
  return ceil_div(shape_.segments, segment_groups_) *
         ceil_div(shape_.segment_steps, segment_pieces_);
}

std::int64_t Blocking::tasks() const {
  return shape_.batches * sum_parts_ * periods() * row_blocks_ * column_blocks_;
}

TaskExtent Blocking::task(std::int64_t index) const {
  // Neighbouring tasks run on one thread, so they share the larger factor: the index along the
  // other changes fastest.
  const std::int64_t all_row_blocks = periods() * row_blocks_;
  const bool columns_fastest = shape_.rows >= shape_.columns;
  const std::int64_t fast_batch = terms_.interleaves_batches ? peel(index, shape_.batches) : 0;
  std::int64_t column_block = columns_fastest ? peel(index, column_blocks_) : 0;
  const std::int64_t row_block = peel(index, all_row_blocks);
  if (!columns_fastest) column_block = peel(index, column_blocks_);
  const std::int64_t part = peel(index, sum_parts_);

  const std::int64_t first_row = row_block / row_blocks_ * terms_.row_period;
  const Range rows =
      part_of(terms_.row_period, row_blocks_, row_block % row_blocks_, terms_.row_unit);
  return {.batch = fast_batch + index,
          .part = part,
          .rows = {first_row + rows.begin, first_row + rows.end},
          .columns = part_of(shape_.columns, column_blocks_, column_block, kernels_->panel_columns),
          .depth_blocks = part_of(depth_blocks(), sum_parts_, part)};
}

DepthBlock Blocking::depth_block(std::int64_t index) const {
  const Range segments = part_of(shape_.segments, segment_groups_, index / segment_pieces_);
  const Range steps = part_of(shape_.segment_steps, segment_pieces_, index % segment_pieces_);
  return {index, segments, steps, segments.begin * shape_.segment_steps + steps.begin};
}

}  // namespace keirin::engines
