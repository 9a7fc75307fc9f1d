// Constant weights, packed whole into panels, and read back from them.
//
// A task takes a strip of 64 columns, and goes down it in squares that it holds as floats in L1.
#include <cmath>

#include "engines/cpu/gemm/corrections.hpp"
#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/gemm/right_factors.hpp"
#include "engines/cpu/simd/survey.hpp"

namespace keirin::engines {
namespace {

/// Of the squares in which weights are packed: whole panels and whole steps, on every target.
constexpr std::int64_t side = 64;

/// The type in which to read w back from the panels, if they hold every bit of it. A conversion
/// would change a signalling NaN, so f16 passes for bf16, whose bits a block keeps.
std::optional<Type> type_in_panels(const Problem& problem, Arithmetic arithmetic) {
  if (weight_roles(problem).size() > 1) return std::nullopt;
  const Type type = problem[Role::w].type;
  switch (arithmetic) {
    case Arithmetic::floats:
      return type == f32 ? std::optional(f32) : std::nullopt;
    case Arithmetic::bf16_weights:
    case Arithmetic::bf16_pairs:
      return bf16;
    case Arithmetic::f16_weights:
      if (type == f16) return bf16;
      return type == u8 ? std::optional(f16) : std::nullopt;
    case Arithmetic::s16_pairs:  // The low byte of each.
      return type == u8 ? u8 : s8;
    default:
      return s8;
  }
}

TensorSpec as_bits(TensorSpec spec) {
  if (spec.type == f16) spec.type = bf16;
  return spec;
}

/// What packing found in a strip of floats.
struct StripNotes {
  LeastMagnitude least;
  bool is_finite = true;
};

class PackedWeights : public RightFactor {
 public:
  PackedWeights(const Problem& problem, const BatchAxes& axes, std::int64_t part_depth,
                InstructionSet set, Arithmetic arithmetic)
      : set_(set),
        source_(problem, Role::w, axes.stacked(), set),
        bits_(as_bits(problem[Role::w]), axes.stacked(), set),
        type_in_panels_(type_in_panels(problem, arithmetic)),
        kernels_(tile_kernels(set, arithmetic)
                     .for_columns(extent_of(problem[Role::w].dims, axes.columns))),
        batches_(extent_of(problem[Role::w].dims, axes.batch)),
        parts_(part_depth == 0 ? 0 : extent_of(problem[Role::w].dims, axes.rows) / part_depth),
        part_depth_(part_depth),
        columns_(extent_of(problem[Role::w].dims, axes.columns)),
        part_bytes_(ceil_div(part_depth, kernels_.step_depth) * kernels_.panel_step_bytes),
        batch_bytes_(ceil_div(columns_, kernels_.panel_columns) * panel_bytes()),
        sums_columns_(multiplies_bytes(arithmetic)),
        has_notes_(arithmetic == Arithmetic::bf16_pairs || (parts_ > 1 && !kernels_.sums_integers)),
        packing_{"panels", static_cast<std::size_t>(batches_ * batch_bytes_),
                 weight_roles(problem)} {
    if (sums_columns_) packing_.bytes += batches_ * columns_ * sizeof(std::int32_t);
    if (has_notes_) packing_.bytes += batches_ * strips() * sizeof(StripNotes);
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
    right.is_finite = has_notes_ || kernels_.sums_integers;
    for (std::int64_t strip = task.columns.begin / side;
         has_notes_ && strip * side < task.columns.end; ++strip) {
      const StripNotes& notes = notes_at(task.context, task.batch * strips() + strip);
      right.least.include(notes.least);
      right.is_finite &= notes.is_finite;
    }
    return right;
  }

  const std::int32_t* column_sums(const Task& task) const override {
    return sums_at(task.context, task.batch, task.columns.begin);
  }

  std::optional<Packing> packing() const override { return packing_; }

  void pack(const Context& context) const override {
    if (type_in_panels_ == bf16 && kernels_.step_depth == 1) return pack_halves(context);
    context.parallel_for(batches_ * strips(), [&](std::int64_t index, int /*worker*/) {
      alignas(cache_line) std::array<float, side * side> floats;
      const std::int64_t batch = index / strips();
      const std::int64_t column = index % strips() * side;
      std::array<std::int32_t, side> sums{};
      StripNotes notes;
      for_each_square(context, index, [&](const Rect& rect, std::byte* square) {
        source_.load(context.arguments, rect, {floats.data(), side});
        notes.is_finite &= has_notes_ && all_below({floats.data(), side}, rect, HUGE_VALF);
        notes.least.include(kernels_.pack({floats.data(), side}, rect.rows, rect.columns,
                                          {square, kernels_.panel_step_bytes, panel_bytes()}));
        for (std::int64_t row = 0; sums_columns_ && row < rect.rows; ++row) {
          for (std::int64_t at = 0; at < rect.columns; ++at) {
            sums[at] += static_cast<std::int32_t>(floats[row * side + at]);
          }
        }
      });
      if (has_notes_) notes_at(context, index) = notes;
      if (!sums_columns_) return;
      std::copy_n(sums.begin(), std::min(side, columns_ - column), sums_at(context, batch, column));
    });
    if (corrections_) corrections_->extract(panel_at(context, 0, 0));
  }

  bool is_lossless() const override { return type_in_panels_.has_value(); }

  void unpack(const Context& shared) const override {
    Context context = shared;
    if (bits_of(bits_.type()) < 8) context.threads = 1;  // Two strips may share a byte.
    const Grid panels = square_grid();
    context.parallel_for(batches_ * strips(), [&](std::int64_t index, int /*worker*/) {
      alignas(cache_line) std::array<float, side * side> floats;
      const Block block = {floats.data(), side};
      for_each_square(context, index, [&](const Rect& rect, const std::byte* square) {
        panels.load(square, {0, rect.rows, 0, rect.columns}, block);
        if (corrections_) {
          const std::int64_t step =
              (square - panel_at(context, 0, 0)) % panel_bytes() / kernels_.panel_step_bytes;
          corrections_->add_back(panel_at(context, 0, 0), index / strips(),
                                 {step * kernels_.step_depth, rect.rows, rect.column, rect.columns},
                                 block);
        }
        bits_.store(context.arguments.get(Role::w), rect, block);
      });
    });
  }

 private:
  /// Calls `visit(rect, square)` for each square of a strip, with where its first panel has it.
  void for_each_square(const Context& context, std::int64_t strip, const auto& visit) const {
    const std::int64_t batch = strip / strips();
    const std::int64_t column = strip % strips() * side;
    for (std::int64_t row = 0; row < part_depth_; row += side) {
      for (std::int64_t part = 0; part < parts_; ++part) {
        visit(Rect{(batch * parts_ + part) * part_depth_ + row, std::min(side, part_depth_ - row),
                   column, std::min(side, columns_ - column)},
              panel_at(context, batch, column) + part * part_bytes_ +
                  row / kernels_.step_depth * kernels_.panel_step_bytes);
      }
    }
  }

  /// A square as it lies in the panels: [step][term] by [panel][column].
  Grid square_grid() const {
    const Type type = type_in_panels_.value_or(f32);
    const std::int64_t bytes = bits_of(type) / 8;
    const std::int64_t terms = kernels_.step_depth;
    const std::int64_t columns = kernels_.panel_columns;
    const std::int64_t step = kernels_.panel_step_bytes / bytes;
    return {{type,
             {side / terms, terms, ceil_div(side, columns), columns},
             {step, step / columns / terms, panel_bytes() / bytes, step / columns}},
            {{0, 1}, {2, 3}},
            set_};
  }

  /// Copies 16-bit floats bit for bit.
  void pack_halves(const Context& context) const {
    constexpr float infinity = 0x1p121F;  // That of f16, when its bits are read as bf16.
    const Grid panels = square_grid();
    context.parallel_for(batches_ * strips(), [&](std::int64_t index, int /*worker*/) {
      alignas(cache_line) std::array<float, side * side> floats{};  // 0 beyond the last column.
      const Block block = {floats.data(), side};
      StripNotes notes;
      for_each_square(context, index, [&](const Rect& rect, std::byte* square) {
        bits_.load(context.arguments.get(Role::w), rect, block);
        notes.is_finite &= has_notes_ && all_below(block, rect, infinity);
        panels.store(square, {0, rect.rows, 0, round_up(rect.columns, kernels_.lanes)}, block);
      });
      if (has_notes_) notes_at(context, index) = notes;
    });
  }

  bool all_below(ConstBlock square, const Rect& rect, float limit) const {
    return survey_kernels(set_).all_below(square, rect.rows, rect.columns, limit);
  }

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

  /// After the panels, in place of the column sums: no arithmetic has both notes and sums.
  StripNotes& notes_at(const Context& context, std::int64_t strip) const {
    return reinterpret_cast<StripNotes*>(panel_at(context, batches_, 0))[strip];
  }

  InstructionSet set_;
  Source source_;
  Grid bits_;
  std::optional<Type> type_in_panels_;
  TileKernels kernels_;
  std::int64_t batches_;
  std::int64_t parts_;
  std::int64_t part_depth_;
  std::int64_t columns_;
  std::int64_t part_bytes_;
  std::int64_t batch_bytes_;
  bool sums_columns_;
  bool has_notes_;  ///< For pairs of bf16, and for the floats of a window, whose parts are taps.
  Packing packing_;
  std::optional<CorrectionTable> corrections_;
};

}  // namespace

std::unique_ptr<RightFactor> packed_weights(const Problem& problem, const BatchAxes& axes,
                                            std::int64_t part_depth, InstructionSet set,
                                            Arithmetic arithmetic) {
  return std::make_unique<PackedWeights>(problem, axes, part_depth, set, arithmetic);
}

}  // namespace keirin::engines
