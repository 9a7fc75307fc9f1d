#include "engines/cpu/recurrent/gate_weights.hpp"

#include "engines/cpu/gemm/blocking.hpp"
#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {
namespace {

/// Of a panel that is being packed. As floats, they fill a third of L1.
constexpr std::int64_t staged_steps = 64;

Arithmetic arithmetic_for(Type weights) {
  if (weights == bf16) return Arithmetic::bf16_weights;
  return weights == f16 ? Arithmetic::f16_weights : Arithmetic::floats;
}

}  // namespace

GateWeights::GateWeights(const Request& request, const RecurrentLayer& layer, Role role,
                         Range gates, Way way, Scratch& packing)
    : layer_(layer),
      kernels_(&tile_kernels(instruction_set_of(request.device),
                             arithmetic_for(request.problem[role].type))),
      weights_(request.problem, role,
               way == Way::to_gates ? GridAxes{{2}, {0, 1}} : GridAxes{{0, 1}, {2}},
               instruction_set_of(request.device)),
      way_(way),
      first_gate_(gates.begin),
      groups_(way == Way::to_gates ? gates.size() : 1),
      depth_(way == Way::to_gates ? request.problem[role].dims[2] : gates.size() * layer.units),
      panels_(ceil_div(columns_of(layer.units), kernels_->panel_columns)),
      panel_bytes_(depth_ * kernels_->panel_step_bytes),
      offset_(packing.reserve(layer.directions * panels_ * panel_bytes_)) {
  // Each row of tiles reads a strip again.
  most_steps_ = std::max(staged_steps, kept_in_l2(request.device) / kernels_->panel_step_bytes);
  strip_columns_ = kernels_->panel_columns *
                   std::max<std::int64_t>(most_steps_ / std::max<std::int64_t>(depth_, 1), 1);
}

void GateWeights::pack(const Context& context) const {
  const std::int64_t panels = layer_.directions * panels_;
  const double cycles = transposing_cycles * panels * kernels_->panel_columns * depth_;
  for_each_index(context, panels, cycles, [&](std::int64_t index, int /*worker*/) {
    pack_panel(context, index / panels_, index % panels_);
  });
}

void GateWeights::pack_panel(const Context& context, std::int64_t direction,
                             std::int64_t index) const {
  const std::int64_t lanes = kernels_->lanes;
  const std::int64_t width = kernels_->panel_columns;
  const std::int64_t step_bytes = kernels_->panel_step_bytes;
  // The lanes beyond the last unit stay zero.
  alignas(cache_line) float staged[staged_steps * slab_units] = {};
  for_each_piece({0, depth_}, staged_steps, 1, [&](Range steps) {
    for (std::int64_t column = 0; column < width; column += lanes) {
      const std::int64_t vector = (index * width + column) / lanes;
      const std::int64_t unit = vector / groups_ * lanes;
      if (unit >= layer_.units) break;
      const std::int64_t gate = direction * layer_.gates + first_gate_ + vector % groups_;
      Rect rect = {steps.begin, steps.size(), unit, std::min(lanes, layer_.units - unit)};
      (way_ == Way::to_gates ? rect.column : rect.row) += gate * layer_.units;
      weights_.grid.load(weights_.tensor(context.arguments), rect, {staged + column, width});
    }
    kernels_->pack({staged, width}, steps.size(), width,
                   {panel(context, direction, index) + steps.begin * step_bytes, step_bytes});
  });
}

void GateWeights::multiply(const Context& context, std::int64_t direction, ConstBlock left,
                           std::int64_t rows, Range units, Block sums) const {
  const std::int64_t width = kernels_->panel_columns;
  const std::int64_t step_bytes = kernels_->panel_step_bytes;
  const std::byte* const first = panel(context, direction, units.begin * groups_ / width);
  const auto multiply_block = [&](Range columns, Range steps, bool fetches) {
    const std::byte* const right =
        first + columns.begin / width * panel_bytes_ + steps.begin * step_bytes;
    std::span<const std::byte> upcoming;
    if (fetches) {
      const std::int64_t bytes = ceil_div(columns.size(), width) * steps.size() * step_bytes;
      const std::int64_t rest = panel(context, direction, panels_) - (right + bytes);
      upcoming = {right + bytes, static_cast<std::size_t>(std::min(bytes, rest))};
    }
    const Block result = from(sums, 0, columns.begin);
    kernels_->multiply(
        {.rows = rows,
         .columns = columns.size(),
         .steps = steps.size(),
         .left = {.data = left.data + steps.begin, .pitch = left.pitch * float_bytes},
         .right = {right, step_bytes, panel_bytes_},
         .initial = steps.begin > 0 ? result : Block{},
         .result = result,
         .upcoming = upcoming});
  };
  const Range all_columns = {0, columns_of(units.size())};
  if (rows <= tile_rows) return multiply_block(all_columns, {0, depth_}, false);
  for_each_piece(all_columns, strip_columns_, width, [&](Range columns) {
    for_each_piece({0, depth_}, most_steps_, 1,
                   [&](Range steps) { multiply_block(columns, steps, true); });
  });
}

}  // namespace keirin::engines
