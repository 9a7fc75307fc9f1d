#include "engines/cpu/gemm/right_factors.hpp"

namespace keirin::engines {
namespace {

/// For a factor that is not packed whole. Short depth blocks let a task have many rows, over which
/// fetching the factor is spread.
constexpr std::int64_t streamed_steps = 256;

/// In floats. A panel of longer rows is spread over many pages.
constexpr std::int64_t long_row = 256;

class MatrixColumns : public StreamedFactor {
 public:
  MatrixColumns(const Source& source, Role role, const TensorSpec& spec, const BatchAxes& axes,
                const TileKernels& kernels)
      : StreamedFactor(kernels, extent_of(spec.dims, axes.rows),
                       source.grid().columns().stride() != 1),
        source_(source),
        role_(role),
        pitch_(Walk(spec, axes.rows).stride()),
        span_(spec.bytes() / sizeof(float)) {}

  RightBlock panels(const Task& task, const DepthBlock& block) const override {
    RightBlock packed = StreamedFactor::panels(task, block);
    if (source_.has_float_rows() && kernels().step_depth == 1) {
      packed.next_rows = rows_after(task, block);
    }
    return packed;
  }

 protected:
  const float* tensor(const Task& task) const { return task.context.arguments.get<float>(role_); }
  std::int64_t pitch() const { return pitch_; }
  std::int64_t span() const { return span_; }
  std::int64_t offset_of(const Task& task, const DepthBlock& block) const {
    return source_.grid().offset(task.batch * depth() + block.first_step, task.columns.begin);
  }

  /// They are worth fetching whole only if the task reads most of each.
  std::span<const std::byte> rows_after(const Task& task, const DepthBlock& block) const {
    const std::int64_t count = block.size() * pitch_;
    const std::int64_t first = offset_of(task, block) + count;
    if (pitch_ > 2 * task.columns.size() || first + count > span_) return {};
    return std::as_bytes(std::span(tensor(task) + first, count));
  }

 private:
  ConstBlock floats(const Task& task, const Rect& piece, Block room) const override {
    const Rect rect{task.batch * depth() + piece.row, piece.rows, piece.column, piece.columns};
    const Grid& grid = source_.grid();
    if (source_.has_float_rows() && grid.rows().run(rect.row) >= rect.rows) {
      return {tensor(task) + grid.offset(rect.row, rect.column), grid.rows().stride()};
    }
    source_.load(task.context.arguments, rect, room);
    return room;
  }

  Source source_;
  Role role_;
  std::int64_t pitch_;
  std::int64_t span_;  // In floats, to the end of the tensor.
};

/// Rows of floats that are read where they lie, so that fetching them overlaps the products.
class ColumnsInPlace : public MatrixColumns {
 public:
  ColumnsInPlace(const Source& source, Role role, const TensorSpec& spec, const BatchAxes& axes,
                 bool is_read_at_most_twice, const TileKernels& kernels)
      : MatrixColumns(source, role, spec, axes, kernels),
        ragged_(extent_of(spec.dims, axes.columns) % kernels.lanes != 0),
        is_read_at_most_twice_(is_read_at_most_twice) {}

  void set_terms(BlockingTerms& terms) const override {
    // Long rows are each a stream of their own, and a prefetcher follows only so many. That
    // matters if the products are too few to hide the wait.
    constexpr std::int64_t streams = 16;
    if (terms.most_steps == 0) terms.most_steps = streamed_steps;
    if (is_read_at_most_twice_ && pitch() > long_row) terms.most_steps = streams;
    terms.column_cycles = copying_cycles;
  }

  void reserve(const Blocking& blocking, Scratch& scratch) override {
    if (ragged_) MatrixColumns::reserve(blocking, scratch);
  }

  RightBlock panels(const Task& task, const DepthBlock& block) const override {
    const std::int64_t first = offset_of(task, block);
    // The last vector of a ragged row reaches into what follows, which must be the tensor's.
    const std::int64_t reach =
        (block.size() - 1) * pitch() + round_up(task.columns.size(), kernels().lanes);
    if (ragged_ && first + reach > span()) return MatrixColumns::panels(task, block);
    return {{tensor(task) + first, pitch() * float_bytes, kernels().panel_columns * float_bytes},
            nullptr,
            rows_after(task, block)};
  }

 private:
  bool ragged_;
  bool is_read_at_most_twice_;
};

}  // namespace

void StreamedFactor::set_terms(BlockingTerms& terms) const {
  terms.packs_columns = true;
  terms.column_cycles =
      (fetching_cycles + (by_panels_ ? transposing_cycles : copying_cycles)) * kernels_.step_depth;
  if (terms.most_steps == 0) terms.most_steps = streamed_steps;
}

void StreamedFactor::reserve(const Blocking& blocking, Scratch& scratch) {
  constexpr std::int64_t floats_in_l1 = 4096;
  piece_columns_ = by_panels_ ? kernels_.panel_columns : blocking.most_columns();
  piece_rows_ = round_up(ceil_div(floats_in_l1, piece_columns_), max_lanes);
  room_at_ = scratch.reserve_floats(piece_rows_ * piece_columns_);
  panels_at_ = scratch.reserve(blocking.most_columns() / kernels_.panel_columns *
                               spread_pitch(blocking.most_steps() * kernels_.panel_step_bytes));
}

RightBlock StreamedFactor::panels(const Task& task, const DepthBlock& block) const {
  const std::int64_t step = kernels_.panel_step_bytes;
  const std::int64_t stride = spread_pitch(block.size() * step);
  const std::int64_t first = block.first_step * kernels_.step_depth;
  const std::int64_t rows = std::min(block.size() * kernels_.step_depth, depth_ - first);
  RightBlock right{{task.at(panels_at_), step, stride}};
  for (std::int64_t column = 0; column < task.columns.size(); column += piece_columns_) {
    for (std::int64_t row = 0; row < rows; row += piece_rows_) {
      const Rect piece{first + row, std::min(piece_rows_, rows - row), task.columns.begin + column,
                       std::min(piece_columns_, task.columns.size() - column)};
      right.least.include(
          kernels_.pack(floats(task, piece, {task.at<float>(room_at_), piece_columns_}), piece.rows,
                        piece.columns,
                        {task.at(panels_at_) + column / kernels_.panel_columns * stride +
                             row / kernels_.step_depth * step,
                         step, stride}));
    }
  }
  return right;
}

std::unique_ptr<RightFactor> matrix_columns(const Problem& problem, Role role,
                                            const BatchAxes& axes, std::int64_t left_rows,
                                            InstructionSet set, Arithmetic arithmetic) {
  const TensorSpec& spec = problem[role];
  const TileKernels& kernels = tile_kernels(set, arithmetic);
  const Source source(problem, role, axes.stacked(), set);

  const Walk rows(spec, axes.rows);
  const bool is_read_at_most_twice = left_rows <= 2 * tile_rows;
  constexpr std::int64_t many_rows = 192;  // From which packing gains 4% to 6% on Zen 3.
  const bool packing_pays = crowds_cache(rows.stride() * float_bytes) ||
                            (left_rows >= many_rows && rows.stride() > long_row);
  if (arithmetic == Arithmetic::floats && source.has_float_rows() && rows.linear() &&
      (is_read_at_most_twice || !packing_pays)) {
    return std::make_unique<ColumnsInPlace>(source, role, spec, axes, is_read_at_most_twice,
                                            kernels);
  }
  return std::make_unique<MatrixColumns>(source, role, spec, axes, kernels);
}

}  // namespace keirin::engines
