#include "engines/cpu/recurrent/recurrence.hpp"

#include <fmt/format.h>

#include "engines/cpu/gemm/blocking.hpp"

namespace keirin::engines {
namespace {

const Recurrent& options_of(const Problem& problem) {
  return problem.kind() == OpKind::recurrent ? problem.as<Recurrent>()
                                             : problem.as<RecurrentGradient>().forward;
}

/// A tensor [D, count * H] as D * count rows.
std::optional<SlotGrid> parameter_rows_of(const Request& request, Role role, std::int64_t count) {
  if (!request.problem.has(role)) return std::nullopt;
  TensorSpec spec = request.problem[role];
  const std::int64_t units = spec.dims[1] / count;
  spec.dims = {spec.dims[0], count, units};
  spec.strides = {spec.strides[0], units * spec.strides[1], spec.strides[1]};
  return SlotGrid(request.problem.slot(role),
                  Grid(spec, {{0, 1}, {2}}, instruction_set_of(request.device)));
}

void copy_rows(ConstBlock from, std::int64_t rows, std::int64_t columns, Block to) {
  for (std::int64_t row = 0; row < rows; ++row) std::copy_n(from.row(row), columns, to.row(row));
}

/// Asks for all of the cache lines at once, where reading them would wait for each in turn.
void fetch_rows(ConstBlock block, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t at = 0; at < columns; at += max_lanes)
      __builtin_prefetch(block.row(row) + at);
  }
}

}  // namespace

Area::Area(Scratch& workspace, std::int64_t rows, std::int64_t columns)
    : pitch(spread_floats(columns)), offset(workspace.reserve_floats(rows * pitch)) {}

void fill_with_zeros(Block block, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) std::fill_n(block.row(row), columns, 0.0F);
}

std::optional<SlotGrid> rows_of(const Request& request, Role role) {
  if (!request.problem.has(role)) return std::nullopt;
  return SlotGrid(request.problem, role, {{0, 1}, {2}}, instruction_set_of(request.device));
}

Need countable_workspace() {
  return {"fewer than 2^44 floats of weights or of states", [](const Request& request) {
            const RecurrentLayer layer(options_of(request.problem), request.problem);
            const double steps = request.problem.kind() == OpKind::recurrent ? 1 : layer.steps + 1;
            const double rows = steps * layer.batch + layer.units + slab_units;
            return rows * (layer.inputs + layer.units + slab_units) < 0x1p44;
          }};
}

Packing packing_of(const Request& request, const Scratch& packing) {
  const Problem& problem = request.problem;
  return {.key = fmt::format("{} of cell {} in vectors of {}", name_of(problem.kind()),
                             static_cast<int>(options_of(problem).cell),
                             instruction_set_of(request.device).lanes()),
          .bytes = packing.workspace(1),
          .reads = {Role::w, Role::recurrence},
          .run_reads_too = problem.kind() == OpKind::recurrent_gradient};
}

Recurrence::Recurrence(const Request& request, Scratch& workspace, Scratch& packing)
    : Recurrence(request, instruction_set_of(request.device), workspace, packing) {}

Recurrence::Recurrence(const Request& request, InstructionSet set, Scratch& workspace,
                       Scratch& packing)
    : layer(options_of(request.problem), request.problem),
      keeps_all(request.problem.kind() == OpKind::recurrent_gradient),
      x(*rows_of(request, Role::x)),
      hidden(workspace, layer.directions * kept_states() * layer.batch, layer.units),
      second(workspace, layer.directions * kept_states() * layer.batch, layer.units),
      kernels{gate_kernels(layer.options.cell, 0, set), gate_kernels(layer.options.cell, 1, set)},
      kept_steps_(keeps_all ? layer.steps : std::min(layer.steps, 2 * layer.chunk_steps())),
      block_rows_(std::min(layer.batch, most_block_rows)),
      input_weights_(request, layer, Role::w, {0, layer.gates}, GateWeights::Way::to_gates,
                     packing),
      machine_{set.lanes(), static_cast<std::int64_t>(request.device.l2_bytes), 0},
      sums_(workspace, layer.directions * kept_steps_ * layer.batch,
            layer.gates * layer.padded_units()),
      parameters_(workspace, layer.directions * parameter_rows, layer.units),
      inputs_(workspace, request.threads * input_rows(), layer.inputs),
      products_(workspace, request.threads * block_rows_, layer.gates * slab_units),
      lengths_at_(workspace.reserve(layer.batch * std::int64_t{sizeof(std::int64_t)})),
      bias_(parameter_rows_of(request, Role::bias, layer.gates)),
      recurrence_bias_(parameter_rows_of(request, Role::recurrence_bias, layer.gates)),
      peepholes_(parameter_rows_of(request, Role::peepholes, 3)),
      initial_hidden_(rows_of(request, Role::initial_hidden)),
      initial_cell_(rows_of(request, Role::initial_cell)) {
  const std::int64_t first_gates = layer.gates + 1 - layer.phases();
  for (const Range gates : {Range{0, first_gates}, Range{first_gates, layer.gates}}) {
    if (gates.size() == 0) continue;
    recurrence_weights_.emplace_back(request, layer, Role::recurrence, gates,
                                     GateWeights::Way::to_gates, packing);
    machine_.bytes_per_unit += recurrence_weights_.back().bytes_per_unit();
  }
  if (request.problem.has(Role::lengths)) lengths_ = request.problem[Role::lengths];
  if (!keeps_all) y_.emplace(request.problem, GridAxes{{0, 1}, {2}}, set);
}

void Recurrence::pack(const Context& context) const {
  input_weights_.pack(context);
  for (const GateWeights& weights : recurrence_weights_) weights.pack(context);
}

void Recurrence::run(const Context& context, const Shares& shares) const {
  const std::int64_t longest = load_lengths(context);
  for (std::int64_t direction = 0; direction < layer.directions; ++direction) {
    load_parameters(context, direction);
    load_state(context, initial_hidden_, direction, hidden.at(context, state_row(direction, 0)));
    load_state(context, initial_cell_, direction, second.at(context, state_row(direction, 0)));
  }
  if (layer.batch == 0 || layer.units == 0) return;
  const auto chunk_from = [&](std::int64_t first) {
    return Range{first, std::min(first + layer.chunk_steps(), layer.steps)};
  };
  for (std::int64_t round = 0; round < shares.rounds(); ++round) {
    for (Range steps = chunk_from(0); steps.size() > 0; steps = chunk_from(steps.end)) {
      if (steps.begin == 0 || shares.forerunners() == 0) {
        // Each share's thread does its own, and any threads that have no share help with them.
        const double cycles = layer.input_cycles(steps.size(), machine_.lanes) / shares.count();
        const std::int64_t parts =
            std::min(context.threads / shares.count(), task_count(cycles, context.threads));
        context.parallel_for(shares.count() * parts, [&](std::int64_t task, int worker) {
          multiply_inputs(context, shares.at(round, task / parts), steps, longest,
                          {task % parts, parts, worker});
        });
      }
      shares.run(
          context, round, steps, [&](const auto&... where) { advance(context, where...); },
          [&](std::int64_t forerunner, int worker) {
            if (steps.end == layer.steps) return;
            for (std::int64_t index = 0; index < shares.count(); ++index) {
              multiply_inputs(context, shares.at(round, index), chunk_from(steps.end), longest,
                              {forerunner, shares.forerunners(), worker});
            }
          });
    }
  }
}

std::int64_t Recurrence::load_lengths(const Context& context) const {
  const auto* const given = context.arguments.get<const std::int32_t>(Role::lengths);
  std::int64_t longest = 0;
  for (std::int64_t row = 0; row < layer.batch; ++row) {
    const std::int64_t length = lengths_ ? given[row * lengths_->strides[0]] : layer.steps;
    if (length < 0 || length > layer.steps) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("recurrent: the length {} of sequence {} is outside 0..{}", length,
                              row, layer.steps));
    }
    lengths(context)[row] = length;
    longest = std::max(longest, length);
  }
  return longest;
}

void Recurrence::load_parameters(const Context& context, std::int64_t direction) const {
  const Block all = parameters_.at(context, direction * parameter_rows);
  fill_with_zeros(all, 1, parameter_rows * all.pitch);
  const auto load = [&](const std::optional<SlotGrid>& tensor, std::int64_t first,
                        std::int64_t count) {
    if (!tensor) return;
    tensor->grid.load(tensor->tensor(context.arguments), {direction * count, count, 0, layer.units},
                      from(all, first));
  };
  load(bias_, first_bias_row, layer.gates);
  load(recurrence_bias_, first_recurrence_bias_row, layer.gates);
  load(peepholes_, first_peephole_row, 3);
}

void Recurrence::load_state(const Context& context, const std::optional<SlotGrid>& tensor,
                            std::int64_t direction, Block to) const {
  fill_with_zeros(to, layer.batch, layer.padded_units());
  if (!tensor) return;
  tensor->grid.load(tensor->tensor(context.arguments),
                    {direction * layer.batch, layer.batch, 0, layer.units}, to);
}

void Recurrence::store_state(const Context& context, const std::optional<SlotGrid>& tensor,
                             std::int64_t direction, ConstBlock from) const {
  if (!tensor) return;
  tensor->grid.store(tensor->tensor(context.arguments),
                     {direction * layer.batch, layer.batch, 0, layer.units}, from);
}

Block Recurrence::sums_at(const Context& context, const Share& share, std::int64_t step,
                          std::int64_t row, std::int64_t unit) const {
  const std::int64_t done = step % kept_steps_;
  const std::int64_t position = layer.reverses(share.direction) ? kept_steps_ - 1 - done : done;
  const std::int64_t first = (share.direction * layer.batch + share.rows.begin) * kept_steps_;
  return sums_.at(context, first + position * share.rows.size() + row - share.rows.begin,
                  unit * layer.gates);
}

void Recurrence::multiply_inputs(const Context& context, const Share& share, Range steps,
                                 std::int64_t longest, Part part) const {
  const std::int64_t earliest = layer.reverses(share.direction) ? steps.end - 1 : steps.begin;
  const std::int64_t time = layer.time_of(share.direction, earliest);
  const std::int64_t width = share.rows.size();
  const std::int64_t count = overlap({time, time + steps.size()}, {0, longest}).size() * width;
  const Block block = inputs_.at(context, part.worker * input_rows());
  const Block sums = sums_at(context, share, earliest, share.rows.begin, share.units.begin);
  for_each_piece(part_of(count, part.count, part.index), input_rows(), 1, [&](Range rows) {
    // The rows of several steps are adjacent in x if the share has the whole batch.
    for_each_run(rows, width == layer.batch ? steps.size() * width : width,
                 [&](std::int64_t later, Range run) {
                   const std::int64_t row = (time + later) * layer.batch + share.rows.begin;
                   x.grid.load(x.tensor(context.arguments),
                               {row + run.begin, run.size(), 0, layer.inputs},
                               from(block, later * width + run.begin - rows.begin));
                 });
    input_weights_.multiply(context, share.direction, block, rows.size(), share.units,
                            from(sums, rows.begin));
  });
}

GateBlock Recurrence::block_at(const Context& context, const Share& share, std::int64_t step,
                               Range rows, Range units, Block products) const {
  const std::int64_t before = state_row(share.direction, step) + rows.begin;
  const std::int64_t after = state_row(share.direction, step + 1) + rows.begin;
  return {.options = &layer.options,
          .has_peepholes = peepholes_.has_value(),
          .rows = rows.size(),
          .units = units.size(),
          .parameters = parameters_.at(context, share.direction * parameter_rows, units.begin),
          .sums = sums_at(context, share, step, rows.begin, units.begin),
          .products = products,
          .hidden = hidden.at(context, before, units.begin),
          .next_hidden = hidden.at(context, after, units.begin),
          .second = second.at(context, before, units.begin),
          .next_second = second.at(context, after, units.begin)};
}

void Recurrence::advance(const Context& context, const Share& share, std::int64_t step,
                         std::int64_t phase, int worker) const {
  alignas(cache_line) static constexpr std::array<float, slab_units> zeros = {};
  const std::int64_t direction = share.direction;
  const std::int64_t time = layer.time_of(direction, step);
  const LiveRows live = live_at(context, time);
  const Block left = phase == 0 ? hidden.at(context, state_row(direction, step))
                                : second.at(context, state_row(direction, step + 1));
  const Block room = products(context, worker);
  if (share.units.size() < layer.units) {  // Other cores have just written the rest of it.
    fetch_rows(from(left, share.rows.begin), std::min(share.rows.size(), block_rows_), layer.units);
  }
  for_each_block(share, step, [&](Range rows, Range units) {
    if (const Range hull = live.hull(rows); hull.size() > 0) {
      fetch_rows(sums_at(context, share, step, hull.begin, units.begin), hull.size(),
                 units.size() * layer.gates);
      recurrence_weights_[phase].multiply(context, direction, from(left, hull.begin), hull.size(),
                                          units, from(room, hull.begin - rows.begin));
    }
    live.for_each_run(rows, [&](Range run, bool is_live) {
      const GateBlock block =
          block_at(context, share, step, run, units, from(room, run.begin - rows.begin));
      if (is_live) {
        kernels[phase].forward(block);
      } else if (phase == 0) {
        const std::int64_t columns = round_up(units.size(), max_lanes);
        copy_rows(block.hidden, run.size(), columns, block.next_hidden);
        copy_rows(block.second, run.size(), columns, block.next_second);
      }
      if (!y_ || phase + 1 < layer.phases()) return;
      y_->finish(context.arguments,
                 {time * layer.batch + run.begin, run.size(), direction * layer.units + units.begin,
                  units.size()},
                 is_live ? block.next_hidden : ConstBlock{zeros.data(), 0});
    });
  });
}

}  // namespace keirin::engines
