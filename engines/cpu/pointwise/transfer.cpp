// The tensors are seen as matrices whose rows are as long as all their layouts allow, and go tile
// by tile: wide tiles when the layouts agree, and square ones when one must be transposed.
#include "engines/cpu/pointwise/transfer.hpp"

#include <fmt/format.h>

#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// A tile that is read and one that is written fill L1 together.
constexpr std::int64_t tile_side = 64;
constexpr std::int64_t tile_floats = tile_side * tile_side;

/// From here on, a call of memmove for each row is faster than converting the row and back.
constexpr std::int64_t long_row = 64;

/// What an element costs to move, and for each step of the epilogue.
constexpr double cycles_per_element = 0.25;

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
GridAxes axes_for(const Problem& problem, int slot, int placed_axis) {
  const TensorSpec& result = problem[Role::result];
  const auto takes_part = [&](const Operand& operand) {
    return operand.role != Role::x || &operand == &problem.operands[slot];
  };
  const Dims columns = widest_columns(result, [&](const Dims& axes) {
    return axes[1] != placed_axis &&
           std::ranges::all_of(problem.operands, [&](const Operand& operand) {
             return !takes_part(operand) ||
                    Walk(operand.spec, dims_for(problem, operand), axes).linear();
           });
  });

  GridAxes axes = {.rows = {}, .columns = columns};
  const auto transposed = std::ranges::find_if(problem.operands, [&](const Operand& operand) {
    return takes_part(operand) && Walk(operand.spec, axes.columns).stride() > 1;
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
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) count *= dims[axis];
  if (count == 0 || !axes.contains(placement.axis)) return {0, count};
  const std::int64_t begin = count / dims[placement.axis] * placement.begin;
  return {begin, begin + count};
}

}  // namespace

bool is_copy(const Problem& problem, const Operand& input) {
  return problem.epilogue.empty() && input.spec.type == problem[Role::result].type &&
         !problem.has(Role::x_scale) && !problem.has(Role::x_zero_point);
}

Transfer Transfer::of(const Problem& problem, int slot, const Placement& placement,
                      InstructionSet set) {
  const GridAxes axes = axes_for(problem, slot, placement.axis);
  const Type type = problem.operands[slot].spec.type;
  if (!is_copy(problem, problem.operands[slot]) || lossless_stand_in(type) == type) {
    return {problem, slot, placement, axes, set};
  }
  Problem relabelled = problem;
  for (Operand& operand : relabelled.operands) operand.spec.type = lossless_stand_in(type);
  return {relabelled, slot, placement, axes, set};
}

Transfer::Transfer(const Problem& problem, int slot, const Placement& placement,
                   const GridAxes& axes, InstructionSet set)
    : source_(problem, slot, axes, set), epilogue_(problem, axes, set), slot_(slot) {
  const TensorSpec& input = problem.operands[slot].spec;
  if (input.elements() == 0) return;
  const Range rows = range_in(axes.rows, input.dims, placement);
  const Range columns = range_in(axes.columns, input.dims, placement);
  whole_ = {rows.begin, rows.size(), columns.begin, columns.size()};

  tile_columns_ = tile_floats;
  if (source_.grid().transposes() || epilogue_.transposes()) {
    tile_columns_ = std::max(tile_side, tile_floats / rows.size() / max_lanes * max_lanes);
  }
  tile_columns_ = std::min(tile_columns_, columns.size());
  tile_rows_ = tile_floats / tile_columns_;
  tiles_ = ceil_div(rows.size(), tile_rows_) * ceil_div(columns.size(), tile_columns_);
  cycles_ = cycles_per_element * input.elements() * (1 + std::ssize(problem.epilogue));

  const int bits = bits_of(input.type);
  const bool adjacent =
      source_.grid().columns().stride() == 1 && epilogue_.result().columns().stride() == 1;
  copies_rows_ = is_copy(problem, problem.operands[slot]) &&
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
  alignas(64) float buffer[tile_floats];
  epilogue_.finish(arguments, to, source_.view(arguments, from, buffer));
}

void Transfer::copy_rows(const Arguments& arguments, const Rect& from, const Rect& to) const {
  const Grid& input = source_.grid();
  const Grid& result = epilogue_.result();
  void* const destination = arguments.get(Role::result);
  const int bits = bits_of(input.type());
  for (std::int64_t row = 0; row < from.rows; ++row) {
    copy_elements(bits, from.columns,
                  {arguments.buffers[slot_], input.offset(from.row + row, from.column),
                   input.columns().stride()},
                  {destination, result.offset(to.row + row, to.column), result.columns().stride()});
  }
}

Need single_precision_or_copy() {
  const auto first_misfit = [](const Problem& problem) {
    const bool only_moves = std::ranges::all_of(problem.operands, [&](const Operand& operand) {
      return operand.role == Role::indices || is_copy(problem, operand);
    });
    return std::ranges::find_if(problem.operands, [&](const Operand& operand) {
      return !only_moves && operand.role != Role::indices && bits_of(operand.spec.type) > 32;
    });
  };
  return {"types of at most 32 bits, or a plain copy",
          [=](const Request& request) {
            return first_misfit(request.problem) == request.problem.operands.end();
          },
          [=](const Request& request) {
            const Operand& operand = *first_misfit(request.problem);
            return fmt::format("{} for {}", name_of(operand.spec.type), name_of(operand.role));
          }};
}

Kernel kernel_of(std::vector<Transfer> transfers) {
  std::int64_t tiles = 0;
  double cycles = 0;
  for (const Transfer& transfer : transfers) {
    tiles += transfer.tiles();
    cycles += transfer.cycles();
  }
  return {.run = [transfers = std::move(transfers), tiles, cycles](const Context& context) {
    const std::int64_t tasks = std::min(tiles, task_count(cycles, context.threads));
    context.parallel_for(tasks, [&](std::int64_t task, int /*worker*/) {
      auto [begin, end] = part_of(tiles, tasks, task);
      for (const Transfer& transfer : transfers) {
        for (std::int64_t tile = std::max<std::int64_t>(begin, 0);
             tile < std::min(end, transfer.tiles()); ++tile) {
          transfer.run(context.arguments, tile);
        }
        begin -= transfer.tiles();
        end -= transfer.tiles();
      }
    });
  }};
}

}  // namespace keirin::engines
