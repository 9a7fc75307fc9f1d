#include "engines/cpu/matmul/thin_product.hpp"

namespace keirin::engines {
namespace {

/// A sum is split when the columns alone give fewer tasks than this. It depends on the shape alone,
/// so the bits do not depend on the threads.
constexpr std::int64_t ample_tasks = 64;
constexpr std::int64_t least_part_depth = 4096;
/// A task's sums stay in the cache until its epilogue.
constexpr std::int64_t most_task_columns = 1024;

}  // namespace

ThinProduct::ThinProduct(const Matrices& matrices, Role left_role, const Terms& terms,
                         const Request& request)
    : left_(matrices.problem, left_role, matrices.x_axes.stacked(),
            instruction_set_of(request.device)),
      epilogue_(matrices.problem, matrices.result_axes.stacked(),
                instruction_set_of(request.device)),
      kernels_(tile_kernels(instruction_set_of(request.device))),
      terms_(terms),
      batches_(matrices.batches),
      rows_(matrices.rows),
      depth_(matrices.depth),
      columns_(matrices.columns) {
  const std::int64_t units = ceil_div(columns_, terms.column_unit);
  if (batches_ * units == 0) return;
  const std::int64_t parts = std::max<std::int64_t>(
      1, std::min(ceil_div(ample_tasks, batches_ * units), depth_ / least_part_depth));

  // About a cycle to fetch a vector of the right factor, and half of one for each row.
  const double vectors = static_cast<double>(batches_ * columns_) * static_cast<double>(depth_) /
                         instruction_set_of(request.device).lanes();
  const std::int64_t tasks = task_count(vectors * (1 + 0.5 * rows_), request.threads);
  if (tasks > 1) threads_ = request.threads;
  const std::int64_t fewest_blocks = round_up(ceil_div(columns_, most_task_columns), threads_);
  const std::int64_t blocks = columns_ > most_task_columns ? fewest_blocks : 1;
  column_blocks_ = std::min(units, std::max(blocks, ceil_div(tasks, batches_ * parts)));

  left_at_ = scratch_.reserve_floats(rows_ * std::min(depth_, terms.most_depth));
  sums_at_ = scratch_.reserve_floats(rows_ * ceil_div(units, column_blocks_) * terms.column_unit);
  room_at_ = scratch_.reserve_floats(terms.room_floats);
  split_ = {.offset = scratch_.workspace(threads_),
            .parts = parts,
            .rows = batches_ * rows_,
            .pitch = units * terms.column_unit};
}

void ThinProduct::run(Context context) const {
  context.threads = std::min(context.threads, threads_);
  context.parallel_for(batches_ * split_.parts * column_blocks_,
                       [&](std::int64_t index, int worker) { run_task(context, index, worker); });
  if (split_.parts == 1) return;
  split_.add_up_all(context, rows_, columns_, most_task_columns, kernels_,
                    [&](const Rect& rect, Block sums, int /*worker*/) {
                      epilogue_.finish(context.arguments, rect, sums);
                    });
}

void ThinProduct::run_task(const Context& context, std::int64_t index, int worker) const {
  const std::int64_t batch = index / column_blocks_ / split_.parts;
  const std::int64_t part = index / column_blocks_ % split_.parts;
  const std::int64_t row = batch * rows_;
  const Range columns =
      part_of(columns_, column_blocks_, index % column_blocks_, terms_.column_unit);
  const std::int64_t width = round_up(columns.size(), terms_.column_unit);
  const Block sums = split_.parts > 1 ? split_.at(context, part, row, columns.begin)
                                      : Block{scratch_.at(context, worker, sums_at_), width};
  for (std::int64_t at = 0; at < rows_; ++at) std::fill_n(sums.row(at), width, 0.0F);

  const auto add_piece = [&](Range depth) {
    const ConstBlock left = left_.view(context.arguments, {row, rows_, depth.begin, depth.size()},
                                       scratch_.at(context, worker, left_at_));
    add_products(context,
                 {batch, columns, depth, left, sums, scratch_.at(context, worker, room_at_)});
  };
  for_each_piece(part_of(depth_, split_.parts, part, depth_unit), terms_.most_depth, depth_unit,
                 add_piece);
  if (split_.parts > 1) return;
  epilogue_.finish(context.arguments, {row, rows_, columns.begin, columns.size()}, sums);
}

}  // namespace keirin::engines
