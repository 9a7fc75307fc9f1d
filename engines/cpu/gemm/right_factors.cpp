#include "engines/cpu/gemm/right_factors.hpp"

#include "engines/cpu/gemm/quantization.hpp"

namespace keirin::engines {
namespace {

class PackedWeights : public RightFactor {
 public:
  PackedWeights(const Problem& problem, const BatchAxes& axes, std::int64_t part_depth,
                InstructionSet set, Arithmetic arithmetic)
      : source_(problem, Role::w, axes.stacked(), set),
        kernels_(tile_kernels(set, arithmetic)),
        batches_(extent_of(problem[Role::w].dims, axes.batch)),
        parts_(part_depth == 0 ? 0 : extent_of(problem[Role::w].dims, axes.rows) / part_depth),
        part_depth_(part_depth),
        columns_(extent_of(problem[Role::w].dims, axes.columns)),
        part_bytes_(ceil_div(part_depth, kernels_.step_depth) * kernels_.panel_step_bytes),
        batch_bytes_(ceil_div(columns_, kernels_.panel_columns) * panel_bytes()),
        packing_{"panels", static_cast<std::size_t>(batches_ * batch_bytes_),
                 weight_roles(problem)} {
    for (const std::int64_t fact : {std::int64_t{static_cast<int>(arithmetic)},
                                    std::int64_t{kernels_.panel_columns}, batches_, part_depth}) {
      packing_.key += ':' + std::to_string(fact);
    }
  }

  void set_terms(BlockingTerms& terms) const override {
    // They are fetched while the tiles work, but that is not quite free.
    terms.column_cycles = 0.03 * kernels_.panel_step_bytes / kernels_.panel_columns;
  }

  Panels panels(const Task& task, const DepthBlock& block) const override {
    return {panel_at(task.context, task.batch, task.columns.begin) +
                block.first_step * kernels_.panel_step_bytes,
            kernels_.panel_step_bytes, panel_bytes()};
  }

  std::optional<Packing> packing() const override { return packing_; }

  void pack(const Context& context) const override {
    constexpr std::int64_t side = 64;  // Whole panels and whole steps, on every target.
    const std::int64_t strips = ceil_div(columns_, side);
    context.parallel_for(batches_ * strips, [&](std::int64_t index, int /*worker*/) {
      alignas(cache_line) std::array<float, side * side> floats;
      const std::int64_t batch = index / strips;
      const std::int64_t column = index % strips * side;
      for (std::int64_t row = 0; row < part_depth_; row += side) {
        for (std::int64_t part = 0; part < parts_; ++part) {
          const Rect rect{(batch * parts_ + part) * part_depth_ + row,
                          std::min(side, part_depth_ - row), column,
                          std::min(side, columns_ - column)};
          source_.load(context.arguments, rect, {floats.data(), side});
          kernels_.pack({floats.data(), side}, rect.rows, rect.columns,
                        panel_at(context, batch, column) + part * part_bytes_ +
                            row / kernels_.step_depth * kernels_.panel_step_bytes,
                        panel_bytes());
        }
      }
    });
  }

 private:
  std::int64_t panel_bytes() const { return parts_ * part_bytes_; }
  std::byte* panel_at(const Context& context, std::int64_t batch, std::int64_t column) const {
    return static_cast<std::byte*>(context.packed) + batch * batch_bytes_ +
           column / kernels_.panel_columns * panel_bytes();
  }

  Source source_;
  const TileKernels& kernels_;
  std::int64_t batches_;
  std::int64_t parts_;
  std::int64_t part_depth_;
  std::int64_t columns_;
  std::int64_t part_bytes_;
  std::int64_t batch_bytes_;
  Packing packing_;
};

class MatrixColumns : public StreamedFactor {
 public:
  MatrixColumns(const Source& source, Role role, std::int64_t depth, const TileKernels& kernels)
      : StreamedFactor(kernels, depth, source.grid().columns().stride() != 1),
        source_(source),
        role_(role) {}

 private:
  ConstBlock floats(const Task& task, const Rect& piece, Block room) const override {
    const Rect rect{task.batch * depth() + piece.row, piece.rows, piece.column, piece.columns};
    const Grid& grid = source_.grid();
    if (source_.has_float_rows() && grid.rows().run(rect.row) >= rect.rows) {
      return {task.context.arguments.get<float>(role_) + grid.offset(rect.row, rect.column),
              grid.rows().stride()};
    }
    source_.load(task.context.arguments, rect, room);
    return room;
  }

  Source source_;
  Role role_;
};

/// Rows of floats that too few tiles will read for packing to pay.
class ColumnsInPlace : public RightFactor {
 public:
  ColumnsInPlace(const Grid& grid, Role role, std::int64_t depth, std::int64_t pitch,
                 const TileKernels& kernels)
      : grid_(grid), role_(role), depth_(depth), pitch_(pitch), kernels_(kernels) {}

  void set_terms(BlockingTerms& terms) const override {
    // Long rows are each a stream of their own, and a prefetcher follows only so many.
    constexpr std::int64_t long_row = 256;
    constexpr std::int64_t streams = 16;
    if (pitch_ > long_row) terms.most_steps = streams;
    terms.column_cycles = 0.1;
  }

  Panels panels(const Task& task, const DepthBlock& block) const override {
    return {task.context.arguments.get<float>(role_) +
                grid_.offset(task.batch * depth_ + block.first_step, task.columns.begin),
            pitch_ * 4, std::int64_t{kernels_.panel_columns} * 4};
  }

 private:
  Grid grid_;
  Role role_;
  std::int64_t depth_;
  std::int64_t pitch_;
  const TileKernels& kernels_;
};

}  // namespace

std::unique_ptr<RightFactor> packed_weights(const Problem& problem, const BatchAxes& axes,
                                            std::int64_t part_depth, InstructionSet set,
                                            Arithmetic arithmetic) {
  return std::make_unique<PackedWeights>(problem, axes, part_depth, set, arithmetic);
}

void StreamedFactor::set_terms(BlockingTerms& terms) const {
  terms.packs_columns = true;
  terms.column_cycles = (by_panels_ ? 0.7 : 0.35) * kernels_.step_depth;
  // Short blocks let a task have many rows, over which the packing is spread.
  constexpr std::int64_t steps = 256;
  if (terms.most_steps == 0) terms.most_steps = steps;
}

void StreamedFactor::reserve(const Blocking& blocking, Scratch& scratch) {
  constexpr std::int64_t floats_in_l1 = 4096;
  piece_columns_ = by_panels_ ? kernels_.panel_columns : blocking.most_columns();
  piece_rows_ = round_up(ceil_div(floats_in_l1, piece_columns_), max_lanes);
  room_at_ = scratch.reserve_floats(piece_rows_ * piece_columns_);
  panels_at_ = scratch.reserve(blocking.most_columns() / kernels_.panel_columns *
                               spread_pitch(blocking.most_steps() * kernels_.panel_step_bytes));
}

Panels StreamedFactor::panels(const Task& task, const DepthBlock& block) const {
  const std::int64_t step = kernels_.panel_step_bytes;
  const std::int64_t stride = spread_pitch(block.size() * step);
  const std::int64_t first = block.first_step * kernels_.step_depth;
  const std::int64_t rows = std::min(block.size() * kernels_.step_depth, depth_ - first);
  for (std::int64_t column = 0; column < task.columns.size(); column += piece_columns_) {
    for (std::int64_t row = 0; row < rows; row += piece_rows_) {
      const Rect piece{first + row, std::min(piece_rows_, rows - row), task.columns.begin + column,
                       std::min(piece_columns_, task.columns.size() - column)};
      kernels_.pack(floats(task, piece, {task.at<float>(room_at_), piece_columns_}), piece.rows,
                    piece.columns,
                    task.at(panels_at_) + column / kernels_.panel_columns * stride +
                        row / kernels_.step_depth * step,
                    stride);
    }
  }
  return {task.at(panels_at_), step, stride};
}

std::unique_ptr<RightFactor> matrix_columns(const Problem& problem, Role role,
                                            const BatchAxes& axes, std::int64_t left_rows,
                                            InstructionSet set, Arithmetic arithmetic) {
  const TensorSpec& spec = problem[role];
  const TileKernels& kernels = tile_kernels(set, arithmetic);
  const Source source(problem, role, axes.stacked(), set);
  const std::int64_t depth = extent_of(spec.dims, axes.rows);
  const std::int64_t columns = extent_of(spec.dims, axes.columns);
  const Walk rows(spec, axes.rows);
  // A matrix this small is in L1 however it lies.
  constexpr std::int64_t small_floats = 4096;
  const bool packing_pays = left_rows > 2 * tile_rows && depth * rows.stride() > small_floats;
  if (arithmetic == Arithmetic::floats && source.has_float_rows() && rows.linear() &&
      columns % kernels.lanes == 0 && !packing_pays) {
    return std::make_unique<ColumnsInPlace>(source.grid(), role, depth, rows.stride(), kernels);
  }
  return std::make_unique<MatrixColumns>(source, role, depth, kernels);
}

}  // namespace keirin::engines
