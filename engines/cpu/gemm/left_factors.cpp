#include "engines/cpu/gemm/left_factors.hpp"

#include <cstring>

namespace keirin::engines {
namespace {

/// So few columns, such as an image's colours, are quicker to take one by one than to transpose.
constexpr std::int64_t few_columns = 4;

bool is_left_type(Type type, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::s16_pairs || arithmetic == Arithmetic::s8_pairs) return false;
  if (multiplies_bytes(arithmetic)) return type == left_bytes_of(arithmetic);
  return type == (arithmetic == Arithmetic::bf16_pairs ? bf16 : f32);
}

class MatrixRows : public LeftFactor {
 public:
  MatrixRows(const Problem& problem, Role role, const BatchAxes& axes, InstructionSet set,
             Arithmetic arithmetic)
      : role_(role),
        source_(problem, role, axes.stacked(), set, arithmetic),
        rows_(extent_of(problem[role].dims, axes.rows)),
        depth_(extent_of(problem[role].dims, axes.columns)),
        bytes_(problem[role].bytes()),
        in_place_(source_.is_ready() && source_.grid().columns().is_adjacent() &&
                  depth_ % source_.step_depth() == 0) {}

  void set_terms(BlockingTerms& terms) const override {
    // Even in place, rows must come from a farther cache once for each task.
    terms.row_cycles = in_place_ ? fetching_cycles : source_.step_cycles();
  }

  std::int32_t stored_zero(const Arguments& arguments) const override {
    return source_.stored_zero(arguments);
  }

  void reserve(const Blocking& blocking, Scratch& scratch) override {
    if (!in_place_) {
      pitch_ = spread_pitch(blocking.most_steps() * left_step_bytes);
      scratch_at_ = scratch.reserve(blocking.most_rows() * pitch_);
    } else if (!source_.grid().rows().linear()) {
      scratch_at_ = scratch.reserve(blocking.most_rows() * sizeof(std::int64_t));
    }
  }

  LeftRows rows(const Task& task, const DepthBlock& block) const override {
    const std::int64_t first_row = task.batch * rows_ + task.rows.begin;
    const Rows rows =
        in_place_ ? rows_in_place(task, block, first_row) : copied_rows(task, block, first_row);
    return {rows, source_.least_in(rows, task.rows.size(), block.size())};
  }

  std::span<const std::byte> upcoming(const Task& task, const Rows& rows) const override {
    if (!in_place_ || rows.pitch != source_.steps_for(depth_) * left_step_bytes) return {};
    constexpr int rows_ahead = 3 * tile_rows;  // Enough to cover the memory's latency.
    const std::byte* next = static_cast<const std::byte*>(rows.data) + rows_ahead * rows.pitch;
    const std::int64_t remaining = task.context.arguments.get<std::byte>(role_) + bytes_ - next;
    return {next, static_cast<std::size_t>(
                      std::clamp<std::int64_t>(remaining, 0, task.rows.size() * rows.pitch))};
  }

 private:
  Rows copied_rows(const Task& task, const DepthBlock& block, std::int64_t first_row) const {
    const std::int64_t begin = block.steps.begin * source_.step_depth();
    const std::int64_t end = std::min(depth_, block.steps.end * source_.step_depth());
    source_.load(task.context.arguments, {first_row, task.rows.size(), begin, end - begin},
                 {task.at(scratch_at_), pitch_});
    return {task.at(scratch_at_), pitch_};
  }

  Rows rows_in_place(const Task& task, const DepthBlock& block, std::int64_t first_row) const {
    const Walk& walk = source_.grid().rows();
    const std::int64_t element_bytes = left_step_bytes / source_.step_depth();
    const std::byte* data =
        task.context.arguments.get<std::byte>(role_) + block.steps.begin * left_step_bytes;
    if (walk.even(first_row, task.rows.size())) {
      return {data + walk.offset(first_row) * element_bytes, walk.stride() * element_bytes};
    }
    auto* const offsets = task.at<std::int64_t>(scratch_at_);
    if (block.index == task.depth_blocks.begin) {
      for (std::int64_t row = 0; row < task.rows.size();) {
        const std::int64_t end = std::min(task.rows.size(), row + walk.run(first_row + row));
        for (std::int64_t at = walk.offset(first_row + row); row < end; at += walk.stride()) {
          offsets[row++] = at * element_bytes;
        }
      }
    }
    return {.data = data, .offsets = offsets};
  }

  Role role_;
  LeftSource source_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t bytes_;
  bool in_place_;
  std::int64_t pitch_ = 0;
  std::int64_t scratch_at_ = 0;  // Of the copied rows, or else of their offsets.
};

/// A matrix of floats whose columns are adjacent in memory. The tile can step across rows as well
/// as along them, so a block is copied as it lies, to where it spreads over the cache.
class TransposedRows : public LeftFactor {
 public:
  TransposedRows(const Problem& problem, Role role, const BatchAxes& axes, InstructionSet set)
      : source_(problem, role, BatchAxes{axes.batch, axes.columns, axes.rows}.stacked(), set),
        depth_(extent_of(problem[role].dims, axes.columns)) {}

  void set_terms(BlockingTerms& terms) const override {
    terms.row_cycles = waiting_cycles;
    terms.most_steps = steps_in_l1;
  }

  void reserve(const Blocking& blocking, Scratch& scratch) override {
    pitch_ = spread_pitch(blocking.most_rows() * left_step_bytes);
    scratch_at_ = scratch.reserve(blocking.most_steps() * pitch_);
  }

  LeftRows rows(const Task& task, const DepthBlock& block) const override {
    source_.load(
        task.context.arguments,
        {task.batch * depth_ + block.steps.begin, block.size(), task.rows.begin, task.rows.size()},
        {task.at<float>(scratch_at_), pitch_ / left_step_bytes});
    return {{.data = task.at(scratch_at_), .pitch = left_step_bytes, .step = pitch_}};
  }

 private:
  /// Each step takes a cache line of either factor, and the next tile reads the same lines.
  static constexpr std::int64_t steps_in_l1 = 160;

  Source source_;
  std::int64_t depth_;
  std::int64_t pitch_ = 0;
  std::int64_t scratch_at_ = 0;
};

}  // namespace

LeftSource::LeftSource(const Problem& problem, Role role, const GridAxes& axes, InstructionSet set,
                       Arithmetic arithmetic)
    : role_(role),
      source_(problem, role, axes, set),
      kernels_(&tile_kernels(set, arithmetic)),
      quads_(multiplies_bytes(arithmetic)),
      offset_((problem[role].type == s8 ? 128 : 0) - (left_bytes_of(arithmetic) == s8 ? 128 : 0)),
      ready_(is_left_type(problem[role].type, arithmetic) && (quads_ || !source_.quantized())),
      has_byte_rows_(kernels_->sums_integers
                         ? bits_of(problem[role].type) == 8 && grid().columns().linear() &&
                               (grid().columns().is_adjacent() ||
                                extent_of(problem[role].dims, axes.columns) <= few_columns)
                         : ready_ && grid().columns().is_adjacent()) {
  if (!problem.has(Role::x_zero_point)) return;
  zero_point_type_ = problem[Role::x_zero_point].type;
  if (problem[Role::x_zero_point].elements() != 1) has_byte_rows_ = false;
}

double LeftSource::step_cycles() const {
  if (has_byte_rows_) return copying_cycles;
  const double element_cycles =
      grid().columns().is_adjacent() ? copying_cycles : transposing_cycles;
  return element_cycles * static_cast<double>(step_depth());
}

ByteShift LeftSource::byte_shift(const Arguments& arguments) const {
  const double zero_point =
      zero_point_type_ ? read_element(*zero_point_type_, arguments.get(Role::x_zero_point), 0) : 0;
  return {static_cast<std::uint8_t>(offset_),
          static_cast<std::int16_t>(static_cast<std::int64_t>(zero_point) + offset_)};
}

std::int32_t LeftSource::stored_zero(const Arguments& arguments) const {
  return quads_ ? byte_shift(arguments).zero : 0;
}

void LeftSource::load(const Arguments& arguments, const Rect& rect, LeftBlock block) const {
  if (rect.rows <= 0 || rect.columns <= 0) return;
  if (step_depth() == 1) {
    return source_.load(arguments, rect,
                        {reinterpret_cast<float*>(block.data), block.pitch / left_step_bytes});
  }
  if (rect.columns % step_depth() != 0 &&
      block.pitch >= steps_for(rect.columns) * left_step_bytes) {
    const std::int64_t last_step = rect.columns / step_depth() * left_step_bytes;
    for (std::int64_t row = 0; row < rect.rows; ++row) {
      std::memset(block.row(row) + last_step, 0, left_step_bytes);
    }
  }
  if (has_byte_rows_) return load_bytes(arguments, rect, block);
  load_through_floats(arguments, rect, block);
}

void LeftSource::load_bytes(const Arguments& arguments, const Rect& rect, LeftBlock block) const {
  const ByteShift shift = byte_shift(arguments);
  const std::int64_t size = bits_of(grid().type()) / 8;
  for (std::int64_t row = 0; row < rect.rows;) {
    const std::int64_t rows = std::min(rect.rows - row, grid().rows().run(rect.row + row));
    const auto* bytes =
        arguments.get<std::uint8_t>(role_) + grid().offset(rect.row + row, rect.column) * size;
    kernels_->shift_bytes({bytes, grid().rows().stride() * size}, grid().columns().stride(), rows,
                          rect.columns * size, shift, {block.row(row), block.pitch});
    row += rows;
  }
}

void LeftSource::load_through_floats(const Arguments& arguments, const Rect& rect,
                                     LeftBlock block) const {
  // A piece stays in L1, and is tall enough for a transposing load.
  constexpr std::int64_t piece_rows = 16;
  constexpr std::int64_t piece_columns = 256;
  alignas(cache_line) std::array<float, piece_rows * piece_columns> floats;
  const float offset = quads_ ? offset_ : 0;
  for (std::int64_t row = 0; row < rect.rows; row += piece_rows) {
    for (std::int64_t column = 0; column < rect.columns; column += piece_columns) {
      const Rect piece{rect.row + row, std::min(piece_rows, rect.rows - row), rect.column + column,
                       std::min(piece_columns, rect.columns - column)};
      const Block loaded{floats.data(), piece.columns};
      if (quads_) {
        grid().load(arguments.get(Role::x), piece, loaded);
      } else {
        source_.load(arguments, piece, loaded);
      }
      kernels_->narrow(loaded, piece.rows, piece.columns, offset,
                       {block.row(row) + column * left_step_bytes / step_depth(), block.pitch});
    }
  }
}

std::unique_ptr<LeftFactor> matrix_rows(const Problem& problem, Role role, const BatchAxes& axes,
                                        InstructionSet set, Arithmetic arithmetic) {
  const TensorSpec& spec = problem[role];
  if (is_left_type(f32, arithmetic) && Walk(spec, axes.rows).stride() == 1 &&
      !Walk(spec, axes.columns).is_adjacent() && extent_of(spec.dims, axes.rows) > tile_rows) {
    return std::make_unique<TransposedRows>(problem, role, axes, set);
  }
  return std::make_unique<MatrixRows>(problem, role, axes, set, arithmetic);
}

}  // namespace keirin::engines
