// The tensors are seen as matrices whose rows are as long as all their layouts allow, and go tile
// by tile: wide tiles when the layouts agree, and square ones when one must be transposed.
#include "engines/cpu/pointwise/transfer.hpp"

#include "engines/cpu/simd/axes.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/loops.hpp"
#include "engines/cpu/simd/source.hpp"

namespace keirin::engines {
namespace {

/// A tile that is read and one that is written fill L1 together.
constexpr std::int64_t tile_side = 64;
constexpr std::int64_t tile_floats = tile_side * tile_side;

/// From here on, a call of memmove for each row is faster than converting the row and back.
constexpr std::int64_t long_row = 64;

/// What an element costs to move, and for each step of the epilogue.
constexpr double cycles_per_element = 0.25;

/// x with its scale and zero point, the result, and the most that an epilogue reads.
constexpr std::size_t most_operands = 4 + 2 * max_epilogue_steps;

/// Where an input goes in the result: from index `begin` of `axis` on.
struct Placement {
  int axis = -1;  ///< Negative if the input has the result's dimensions.
  std::int64_t begin = 0;
};

/// A type of the same width, all of whose bit patterns come through floats unchanged.
Type lossless_stand_in(Type type) {
  const int bits = bits_of(type);
  return bits == 32 ? f32 : bits == 16 ? bf16 : bits == 8 ? u8 : type;
}

/// The dimensions that an operand is walked with.
const Dims& dims_for(const Problem& problem, const Operand& operand) {
  const bool grouped = operand.role == Role::x_scale || operand.role == Role::x_zero_point;
  return grouped ? problem[Role::x].dims : operand.spec.dims;
}

/// The columns are the result's innermost axes, as many as every operand has evenly spaced. The
/// rows follow the layout of an operand that is transposed, if one is. The axis of a placement
/// comes first among its kind, so that a slice of it is a range of rows or columns.
GridAxes axes_for(const Problem& problem, int placed_axis) {
  const TensorSpec& result = problem[Role::result];
  const Dims columns = widest_columns(result, [&](const Dims& axes) {
    return axes[1] != placed_axis &&
           std::ranges::all_of(problem.operands, [&](const Operand& operand) {
             return Walk(operand.spec, dims_for(problem, operand), axes).linear();
           });
  });

  GridAxes axes = {.rows = {}, .columns = columns};
  const auto transposed = std::ranges::find_if(problem.operands, [&](const Operand& operand) {
    return Walk(operand.spec, axes.columns).stride() > 1;
  });
  if (placed_axis >= 0 && result.dims[placed_axis] != 1 && !axes.columns.contains(placed_axis)) {
    axes.rows.push_back(placed_axis);
  }
  const TensorSpec& leader = transposed != problem.operands.end() ? transposed->spec : result;
  for (const std::int64_t axis : leader.axis_order()) {
    if (result.dims[axis] == 1 || axis == placed_axis || axes.columns.contains(axis)) continue;
    axes.rows.push_back(axis);
  }
  return axes;
}

/// The indices that an input of these dimensions takes up in a walk of the result.
Range range_in(const Dims& axes, const Dims& dims, const Placement& placement) {
  const std::int64_t count = extent_of(dims, axes);
  if (count == 0 || !axes.contains(placement.axis)) return {0, count};
  const std::int64_t begin = count / dims[placement.axis] * placement.begin;
  return {begin, begin + count};
}

/// x as it reaches the epilogue. An s32 keeps its bits, unless all that is done with it is in f32.
Anchor anchor_of(const Problem& problem) {
  const Type type = problem.anchor_type();
  const Type result = problem[Role::result].type;
  const bool is_in_f32 = std::ranges::none_of(problem.epilogue, &EpilogueStep::is_typed) &&
                         bits_of(result) <= bits_of(f32) && result != u32;
  return type == s32 && is_in_f32 ? Anchor{} : Anchor{lanes_that_load(type), type};
}

class Transfer {
 public:
  /// The problem has one x, which is its first operand.
  Transfer(const Problem& problem, const Placement& placement, InstructionSet set)
      : Transfer(problem, placement, axes_for(problem, placement.axis), anchor_of(problem), set) {}

  /// They are independent of each other, and each fits in L1.
  std::int64_t tiles() const { return tiles_; }
  /// About how long all take on one core.
  double cycles() const { return cycles_; }
  void run(const Arguments& arguments, std::int64_t tile) const;

 private:
  Transfer(const Problem& problem, const Placement& placement, const GridAxes& axes, Anchor anchor,
           InstructionSet set);

  void copy_rows(const Arguments& arguments, const Rect& from, const Rect& to) const;

  Source source_;
  Epilogue epilogue_;
  Rect whole_;  ///< The input's place in the result.
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_columns_ = 1;
  std::int64_t tiles_ = 0;
  double cycles_ = 0;
  bool copies_rows_ = false;  ///< Without going through floats.
};

Transfer::Transfer(const Problem& problem, const Placement& placement, const GridAxes& axes,
                   Anchor anchor, InstructionSet set)
    : source_(problem, 0, axes, set, anchor.lanes), epilogue_(problem, axes, set, anchor) {
  const TensorSpec& input = problem.operands[0].spec;
  if (input.elements() == 0) return;
  const Range rows = range_in(axes.rows, input.dims, placement);
  const Range columns = range_in(axes.columns, input.dims, placement);
  whole_ = {rows.begin, rows.size(), columns.begin, columns.size()};

  const std::int64_t tile_elements = tile_floats / width_of(anchor.lanes);
  tile_columns_ = tile_elements;
  if (source_.grid().transposes() || epilogue_.transposes()) {
    tile_columns_ = std::max(tile_side, tile_elements / rows.size() / max_lanes * max_lanes);
  }
  tile_columns_ = std::min(tile_columns_, columns.size());
  tile_rows_ = tile_elements / tile_columns_;
  tiles_ = ceil_div(rows.size(), tile_rows_) * ceil_div(columns.size(), tile_columns_);
  cycles_ = cycles_per_element * input.elements() * (1 + std::ssize(problem.epilogue));

  const int bits = bits_of(input.type);
  const bool adjacent =
      source_.grid().columns().stride() == 1 && epilogue_.result().columns().stride() == 1;
  copies_rows_ = is_copy(problem, problem.operands[0]) &&
                 (bits == 64 || (bits >= 8 && adjacent && columns.size() >= long_row));
}

void Transfer::run(const Arguments& arguments, std::int64_t tile) const {
  const std::int64_t tiles_in_row = ceil_div(whole_.columns, tile_columns_);
  const std::int64_t row = tile / tiles_in_row * tile_rows_;
  const std::int64_t column = tile % tiles_in_row * tile_columns_;
  const Rect from = {row, std::min(tile_rows_, whole_.rows - row), column,
                     std::min(tile_columns_, whole_.columns - column)};
  const Rect to = {whole_.row + row, from.rows, whole_.column + column, from.columns};
  if (copies_rows_) return copy_rows(arguments, from, to);
  if (const Block result = epilogue_.plain_block(arguments, to); result.data) {
    return source_.load(arguments, from, result);
  }
  alignas(cache_line) float buffer[tile_floats];
  epilogue_.finish(arguments, to, source_.view(arguments, from, buffer));
}

void Transfer::copy_rows(const Arguments& arguments, const Rect& from, const Rect& to) const {
  const Grid& input = source_.grid();
  const Grid& result = epilogue_.result();
  void* const destination = arguments.buffers[1];  // A copy has no other operand.
  const int bits = bits_of(input.type());
  for (std::int64_t row = 0; row < from.rows; ++row) {
    copy_elements(
        bits, from.columns,
        {arguments.buffers[0], input.offset(from.row + row, from.column), input.columns().stride()},
        {destination, result.offset(to.row + row, to.column), result.columns().stride()});
  }
}

/// All inputs' tiles in one parallel loop. Each input has a problem of its own, without the others,
/// so that thousands of them take no more than their share of time.
class Transfers {
 public:
  Transfers(const Problem& problem, int axis, InstructionSet set) {
    for (int slot = 0; slot < std::ssize(problem.operands); ++slot) {
      (problem.operands[slot].role == Role::x ? input_slots_ : shared_slots_).push_back(slot);
    }
    Placement placement{axis};
    transfers_.reserve(input_slots_.size());
    for (const int slot : input_slots_) {
      const Transfer& transfer = transfers_.emplace_back(problem_of(problem, slot), placement, set);
      tiles_ += transfer.tiles();
      cycles_ += transfer.cycles();
      if (axis >= 0) placement.begin += problem.operands[slot].spec.dims[axis];
    }
  }

  void operator()(const Context& context) const {
    for_each_part(context, tiles_, 1, cycles_,
                  [&](Range tiles, int /*worker*/) { run(context.arguments, tiles); });
  }

 private:
  Problem problem_of(const Problem& whole, int input_slot) const {
    Problem problem{.epilogue = whole.epilogue};
    problem.operands.reserve(1 + shared_slots_.size());
    problem.operands.push_back(whole.operands[input_slot]);
    for (const int slot : shared_slots_) problem.operands.push_back(whole.operands[slot]);
    for (EpilogueStep& step : problem.epilogue) {
      for (auto& [source, index] : step.arguments) {
        if (source != Value::Source::operand) continue;
        index =
            1 + static_cast<int>(std::ranges::find(shared_slots_, index) - shared_slots_.begin());
      }
    }
    if (is_copy(problem, problem.operands[0])) {
      for (Operand& operand : problem.operands) {
        operand.spec.type = lossless_stand_in(operand.spec.type);
      }
    }
    return problem;
  }

  void run(const Arguments& arguments, Range tiles) const {
    std::array<void*, most_operands> buffers;
    std::ranges::transform(shared_slots_, buffers.begin() + 1,
                           [&](int slot) { return arguments.buffers[slot]; });
    for (std::size_t input = 0; input < transfers_.size(); ++input) {
      const Transfer& transfer = transfers_[input];
      buffers[0] = arguments.buffers[input_slots_[input]];
      const Range own = overlap({0, transfer.tiles()}, tiles);
      for (std::int64_t tile = own.begin; tile < own.end; ++tile) {
        transfer.run({.buffers = buffers}, tile);
      }
      tiles = {tiles.begin - transfer.tiles(), tiles.end - transfer.tiles()};
    }
  }

  std::vector<int> input_slots_;
  std::vector<int> shared_slots_;
  std::vector<Transfer> transfers_;
  std::int64_t tiles_ = 0;
  double cycles_ = 0;
};

}  // namespace

bool is_copy(const Problem& problem, const Operand& input) {
  return problem.epilogue.empty() && input.spec.type == problem[Role::result].type &&
         !problem.has(Role::x_scale) && !problem.has(Role::x_zero_point);
}

Kernel transfer_kernel(const Request& request, int axis) {
  return {Transfers(request.problem, axis, instruction_set_of(request.device))};
}

}  // namespace keirin::engines
