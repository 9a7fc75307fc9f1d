#include "engines/cpu/gemm/right_factors.hpp"

#include "engines/cpu/gemm/corrections.hpp"
#include "engines/cpu/gemm/quantization.hpp"

namespace keirin::engines {
namespace {

/// For a factor that is not packed whole. Short depth blocks let a task have many rows, over which
/// fetching the factor is spread.
constexpr std::int64_t streamed_steps = 256;

/// In floats. A panel of longer rows is spread over many pages.
constexpr std::int64_t long_row = 256;

/// Of the squares in which weights are packed: whole panels and whole steps, on every target.
constexpr std::int64_t side = 64;

class PackedWeights : public RightFactor {
 public:
  PackedWeights(const Problem& problem, const BatchAxes& axes, std::int64_t part_depth,
                InstructionSet set, Arithmetic arithmetic)
      : source_(problem, Role::w, axes.stacked(), set),
        kernels_(tile_kernels(set, arithmetic)
                     .for_columns(extent_of(problem[Role::w].dims, axes.columns))),
        batches_(extent_of(problem[Role::w].dims, axes.batch)),
        parts_(part_depth == 0 ? 0 : extent_of(problem[Role::w].dims, axes.rows) / part_depth),
        part_depth_(part_depth),
        columns_(extent_of(problem[Role::w].dims, axes.columns)),
        part_bytes_(ceil_div(part_depth, kernels_.step_depth) * kernels_.panel_step_bytes),
        batch_bytes_(ceil_div(columns_, kernels_.panel_columns) * panel_bytes()),
        sums_columns_(multiplies_bytes(arithmetic)),
        notes_least_(arithmetic == Arithmetic::bf16_pairs),
        packing_{"panels", static_cast<std::size_t>(batches_ * batch_bytes_),
                 weight_roles(problem)} {
    if (sums_columns_) packing_.bytes += batches_ * columns_ * sizeof(std::int32_t);
    if (notes_least_) packing_.bytes += batches_ * strips() * sizeof(LeastMagnitude);
    for (const std::int64_t fact : {std::int64_t{static_cast<int>(arithmetic)},
                                    std::int64_t{kernels_.panel_columns}, batches_, part_depth}) {
      packing_.key += ':' + std::to_string(fact);
    }
    if (arithmetic != Arithmetic::corrected_quads) return;
    corrections_.emplace(packing_.bytes, batches_, columns_,
                         panel_bytes() / kernels_.panel_step_bytes, kernels_);
    packing_.bytes = corrections_->end();
  }

  void set_terms(BlockingTerms& terms) const override {
    // They are fetched while the tiles work, but that is not quite free.
    terms.column_cycles =
        fetching_cycles * kernels_.panel_step_bytes / kernels_.panel_columns / sizeof(float);
  }

  RightBlock panels(const Task& task, const DepthBlock& block) const override {
    const std::int64_t step = kernels_.panel_step_bytes;
    RightBlock right{
        {panel_at(task.context, task.batch, task.columns.begin) + block.first_step * step, step,
         panel_bytes()},
        panel_at(task.context, batches_, 0)};
    if (corrections_) {
      right.corrections =
          corrections_->at(panel_at(task.context, 0, 0), task.batch, task.columns.begin);
      right.corrections.first_step = block.first_step;
    }
    for (std::int64_t strip = task.columns.begin / side;
         notes_least_ && strip * side < task.columns.end; ++strip) {
      right.least.include(least_at(task.context, task.batch, strip));
    }
    return right;
  }

  const std::int32_t* column_sums(const Task& task) const override {
    return sums_at(task.context, task.batch, task.columns.begin);
  }

  std::optional<Packing> packing() const override { return packing_; }

  void pack(const Context& context) const override {
    context.parallel_for(batches_ * strips(), [&](std::int64_t index, int /*worker*/) {
      alignas(cache_line) std::array<float, side * side> floats;
      const std::int64_t batch = index / strips();
      const std::int64_t column = index % strips() * side;
      std::array<std::int32_t, side> sums{};
      LeastMagnitude least;
      for (std::int64_t row = 0; row < part_depth_; row += side) {
        for (std::int64_t part = 0; part < parts_; ++part) {
          const Rect rect{(batch * parts_ + part) * part_depth_ + row,
                          std::min(side, part_depth_ - row), column,
                          std::min(side, columns_ - column)};
          source_.load(context.arguments, rect, {floats.data(), side});
          least.include(kernels_.pack({floats.data(), side}, rect.rows, rect.columns,
                                      {panel_at(context, batch, column) + part * part_bytes_ +
                                           row / kernels_.step_depth * kernels_.panel_step_bytes,
                                       kernels_.panel_step_bytes, panel_bytes()}));
          for (std::int64_t at = 0; sums_columns_ && at < rect.rows * side; ++at) {
            if (at % side < rect.columns) sums[at % side] += static_cast<std::int32_t>(floats[at]);
          }
        }
      }
      if (notes_least_) least_at(context, batch, column / side) = least;
      if (!sums_columns_) return;
      std::copy_n(sums.begin(), std::min(side, columns_ - column), sums_at(context, batch, column));
    });
    if (corrections_) corrections_->extract(panel_at(context, 0, 0));
  }

 private:
  std::int64_t strips() const { return ceil_div(columns_, side); }
  std::int64_t panel_bytes() const { return parts_ * part_bytes_; }
  std::byte* panel_at(const Context& context, std::int64_t batch, std::int64_t column) const {
    return static_cast<std::byte*>(context.packed) + batch * batch_bytes_ +
           column / kernels_.panel_columns * panel_bytes();
  }

  /// After the panels.
  std::int32_t* sums_at(const Context& context, std::int64_t batch, std::int64_t column) const {
    return reinterpret_cast<std::int32_t*>(panel_at(context, batches_, 0)) + batch * columns_ +
           column;
  }

  /// Likewise: no arithmetic has both.
  LeastMagnitude& least_at(const Context& context, std::int64_t batch, std::int64_t strip) const {
    return reinterpret_cast<LeastMagnitude*>(
        panel_at(context, batches_, 0))[batch * strips() + strip];
  }

  Source source_;
  TileKernels kernels_;
  std::int64_t batches_;
  std::int64_t parts_;
  std::int64_t part_depth_;
  std::int64_t columns_;
  std::int64_t part_bytes_;
  std::int64_t batch_bytes_;
  bool sums_columns_;
  bool notes_least_;
  Packing packing_;
  std::optional<CorrectionTable> corrections_;
};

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
                 bool few_rows, const TileKernels& kernels)
      : MatrixColumns(source, role, spec, axes, kernels),
        ragged_(extent_of(spec.dims, axes.columns) % kernels.lanes != 0),
        few_rows_(few_rows) {}

  void set_terms(BlockingTerms& terms) const override {
    // Long rows are each a stream of their own, and a prefetcher follows only so many. That
    // matters if the products are too few to hide the wait.
    constexpr std::int64_t streams = 16;
    if (terms.most_steps == 0) terms.most_steps = streamed_steps;
    if (few_rows_ && pitch() > long_row) terms.most_steps = streams;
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
  bool few_rows_;
};

}  // namespace

std::unique_ptr<RightFactor> packed_weights(const Problem& problem, const BatchAxes& axes,
                                            std::int64_t part_depth, InstructionSet set,
                                            Arithmetic arithmetic) {
  return std::make_unique<PackedWeights>(problem, axes, part_depth, set, arithmetic);
}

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
  const bool few_rows = left_rows <= 2 * tile_rows;
  constexpr std::int64_t many_rows = 384;
  const bool packing_pays = crowds_cache(rows.stride() * float_bytes) ||
                            (left_rows >= many_rows && rows.stride() > long_row);
  if (arithmetic == Arithmetic::floats && source.has_float_rows() && rows.linear() &&
      (few_rows || !packing_pays)) {
    return std::make_unique<ColumnsInPlace>(source, role, spec, axes, few_rows, kernels);
  }
  return std::make_unique<MatrixColumns>(source, role, spec, axes, kernels);
}

}  // namespace keirin::engines
