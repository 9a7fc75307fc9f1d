// The three gathers. Once the indices are checked, the result is a matrix whose rows are copied
// from x, or picked element by element if the indices vary along them. With an epilogue or a change
// of type, that goes by way of a tile in L1.
#include <keirin/needs.hpp>

#include "engines/cpu/indexing/indices.hpp"
#include "engines/cpu/pointwise/transfer.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {
namespace {

/// As stored and as floats, a tile fills half of L1.
constexpr std::int64_t tile_elements = 2048;

/// The processor cannot foresee the order of the picks. So the part of x that a row picks from is
/// fetched a row ahead, if it fits in L1 beside the tile. On Zen 5 that halves the time for an x in
/// L3.
constexpr std::int64_t most_fetched_bytes = 8192;

constexpr double cycles_per_row = 30;
constexpr double cycles_per_copied_element = 0.25;
constexpr double cycles_per_picked_element = 1;

using Offsets = std::span<std::int64_t>;

/// The columns are as many of the result's innermost axes as are evenly spaced in all three
/// tensors.
GridAxes axes_for(const Addressing& addressing) {
  const TensorSpec& result = addressing.moved;
  const Dims columns =
      widest_columns(result, [&](const Dims& axes) { return addressing.can_merge(axes); });
  return {other_axes(result, columns), columns};
}

class Gathering {
 public:
  Gathering(const Problem& problem, const Addressing& addressing, const GridAxes& axes,
            InstructionSet set)
      : indices_(problem, addressing, set),
        bits_(bits_of(problem[Role::x].type)),
        rows_(extent_of(problem[Role::result].dims, axes.rows)),
        columns_(extent_of(problem[Role::result].dims, axes.columns)),
        is_copy_(is_copy(problem, problem.operands[problem.slot(Role::x)])),
        x_(addressing.first_slice, axes, set),
        entries_(addressing.entries, axes, set),
        tile_({problem[Role::x].type, {tile_elements}, {1}}, {.rows = {}, .columns = {0}}, set),
        epilogue_(problem, axes, set) {
    const std::int64_t bytes = indices_.reach() * bits_ / 8;
    const bool picks_from_most_lines = x_.columns().stride() == 0 && bytes <= columns_ * cache_line;
    if (picks_from_most_lines && bytes <= most_fetched_bytes) fetched_bytes_ = bytes;
  }

  void operator()(const Context& context) const {
    const bool are_offsets =
        indices_.check(context) && entries_.columns().stride() == 1 && x_.columns().stride() == 0;
    const std::int64_t width = std::min(columns_, tile_elements);
    const std::int64_t height = tile_elements / width;
    const std::int64_t tiles_in_row = ceil_div(columns_, width);
    const std::int64_t tiles = ceil_div(rows_, height) * tiles_in_row;
    const double per_element = picks() ? cycles_per_picked_element : cycles_per_copied_element;
    const double cycles = rows_ * (cycles_per_row + columns_ * per_element);
    for_each_index(context, tiles, cycles, [&](std::int64_t tile, int /*worker*/) {
      const std::int64_t row = tile / tiles_in_row * height;
      const std::int64_t column = tile % tiles_in_row * width;
      run_tile(context.arguments,
               {row, std::min(height, rows_ - row), column, std::min(width, columns_ - column)},
               are_offsets);
    });
  }

 private:
  bool picks() const { return entries_.columns().stride() != 0; }

  /// If the indices `are_offsets`, the picks read them where they lie.
  void run_tile(const Arguments& arguments, const Rect& rect, bool are_offsets) const {
    const void* const indices = arguments.get(Role::indices);
    const void* const x = arguments.get(Role::x);
    void* const result = arguments.get(Role::result);
    const Grid& grid = epilogue_.result();
    alignas(cache_line) float stored[tile_elements];
    alignas(cache_line) std::int64_t room[tile_elements];
    const Offsets offsets(room, rect.columns);
    std::int64_t entry_of_offsets = -1;  // Rows with the same entries share them.
    for (std::int64_t row = rect.row; row < rect.row + rect.rows; ++row) {
      ElementsOf<const void> from = {x, x_.offset(row, rect.column), x_.columns().stride()};
      const ElementsOf<void> to =
          is_copy_
              ? ElementsOf<void>{result, grid.offset(row, rect.column), grid.columns().stride()}
              : ElementsOf<void>{stored, (row - rect.row) * rect.columns};
      const std::int64_t entry = entries_.offset(row, rect.column);
      if (!picks()) {
        from.offset += indices_.offset(indices, entry);
        copy_elements(bits_, rect.columns, from, to);
        continue;
      }
      if (fetched_bytes_ > 0 && row + 1 < rows_) {
        const auto* next = static_cast<const std::byte*>(x) + x_.rows().offset(row + 1) * bits_ / 8;
        for (std::int64_t at = 0; at < fetched_bytes_; at += cache_line)
          __builtin_prefetch(next + at);
      }
      if (are_offsets) {
        pick_elements(bits_, from,
                      {static_cast<const std::int64_t*>(indices) + entry, offsets.size()}, to);
        continue;
      }
      if (std::exchange(entry_of_offsets, entry) != entry) {
        indices_.offsets(indices, entry, entries_.columns().stride(), from.stride, offsets);
      }
      pick_elements(bits_, from, offsets, to);
    }
    if (is_copy_) return;
    alignas(cache_line) float widened[tile_elements];
    const ConstBlock values = tile_.view(stored, {0, 1, 0, rect.rows * rect.columns}, widened);
    epilogue_.finish(arguments, rect, {values.data, rect.columns});
  }

  Indices indices_;
  int bits_;
  std::int64_t rows_;
  std::int64_t columns_;
  bool is_copy_;
  Grid x_;
  Grid entries_;
  Grid tile_;
  Epilogue epilogue_;
  std::int64_t fetched_bytes_ = 0;
};

/// No operand but the indices has 64 bits or is u32, unless the problem only moves elements.
Need single_precision_or_copy() {
  const auto fits = [](const Problem& problem, const Operand& operand) {
    const Type type = operand.spec.type;
    if (operand.role == Role::indices || (bits_of(type) <= 32 && type != u32)) return true;
    const auto is_moved = [&](const Operand& each) {
      return each.role == Role::indices || each.spec.type == type;
    };
    return is_copy(problem, problem.operands[problem.slot(Role::x)]) &&
           std::ranges::all_of(problem.operands, is_moved);
  };
  return needs::operands("types of at most 32 bits other than u32, or a plain copy", fits);
}

Kernel build_gather(const Request& request, const Config& /*config*/) {
  const Problem& problem = request.problem;
  const Addressing addressing(problem);
  return {Gathering(problem, addressing, axes_for(addressing), instruction_set_of(request.device))};
}

}  // namespace

Engine cpu_gather() {
  return {.name = "cpu.gather",
          .ops = {OpKind::gather, OpKind::gather_elements, OpKind::gather_coordinates},
          .in_place = {Role::extra},
          .needs = {single_precision_or_copy()},
          .priority = {{.priority = 50}},
          .build = build_gather};
}

}  // namespace keirin::engines
