// The forward pass of a recurrent layer.
#include "engines/reference/recurrent.hpp"

#include <fmt/format.h>

namespace keirin::engines::definitions {
namespace recurrence {
namespace {

/// How far a run may stray, as a share of the largest state or of 1. Up to there the activations
/// are nearly straight, so that a larger error stays the larger.
constexpr double furthest_drift = 1.0 / 16;

/// Each row of one direction's weights times the line, plus its bias.
Row affine(const Rows& weights, const Stored& bias, std::int64_t direction, std::int64_t count,
           const Line& line) {
  Row row(count);
  for (std::int64_t at = 0; at < count; ++at) {
    Sum sum;
    sum.add_products(weights({direction, at, 0}).data(), line.data(), std::ssize(line));
    sum.add({bias({direction, at})});
    row[at] = sum.total();
  }
  return row;
}

}  // namespace

Line Drift::operator()(const Row& state) {
  Line line;
  for (const auto& [value, tolerance] : state) {
    const bool rises = run_ == 1 || (run_ == 2 ? value > 0 : random_() % 2 == 0);
    line.push_back(run_ == 0 ? value : value + (rises ? tolerance : -tolerance));
  }
  if (run_ == 0) return exact_.emplace_back(std::move(line));
  const Line& exact = exact_[handed_on_++];
  double largest = 1;
  double moved = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (!std::isfinite(exact[at])) continue;
    largest = std::max(largest, std::abs(exact[at]));
    moved = std::max(moved, std::abs(line[at] - exact[at]));
  }
  is_lost_ |= moved > furthest_drift * largest;
  return is_lost_ ? Line(line.size(), std::nan("")) : line;
}

Expected over_runs(const std::function<Expected(std::int64_t run)>& in_run) {
  const Expected exact = in_run(0);
  if (!std::isfinite(exact.value)) return exact;
  double moved = 0;
  for (int run = 1; run < runs; ++run) {
    moved = greater(moved, std::abs(in_run(run).value - exact.value));
  }
  return {exact.value, exact.tolerance + 2 * moved};
}

Expected dot(const Row& row, const Line& weights) {
  Sum sum;
  for (std::size_t at = 0; at < row.size(); ++at) {
    sum.add({row[at].value * weights[at], row[at].tolerance * std::abs(weights[at])});
  }
  return sum.total();
}

Expected activate(Function function, const Expected& argument, double clip) {
  const auto moved_by = [&](double error) {
    return evaluate({function}, f64, lesser(greater(argument.value + error, -clip), clip));
  };
  const double value = moved_by(0);
  const double inherited =  // Every activation is monotonic.
      std::max(moved_by(argument.tolerance) - value, value - moved_by(-argument.tolerance));
  return rounded(value, inherited, approximation_error);
}

Layer::Layer(const Recurrent& options, const Inputs& inputs)
    : options(options),
      directions(inputs.problem[Role::w].dims[0]),
      batch(inputs.problem[Role::x].dims[1]),
      units(inputs.problem[Role::recurrence].dims[2]),
      x(rows_along({inputs(Role::x)}, 2)),
      recurrence_(rows_along({inputs(Role::recurrence)}, 2)),
      recurrence_bias_(inputs(Role::recurrence_bias)),
      peepholes_(inputs(Role::peepholes)),
      lengths_(inputs(Role::lengths, inputs.problem[Role::x].dims[0])),
      initial_hidden_(inputs(Role::initial_hidden)),
      initial_cell_(inputs(Role::initial_cell)),
      input_products_({directions, inputs.problem[Role::x].dims[0], batch},
                      [x = x, w = rows_along({inputs(Role::w)}, 2), bias = inputs(Role::bias),
                       count = inputs.problem[Role::w].dims[1]](const Dims& at) {
                        return affine(w, bias, at[0], count, x({at[1], at[2], 0}));
                      }) {
  const std::int64_t steps = inputs.problem[Role::x].dims[0];
  for (std::int64_t sequence = 0; sequence < batch; ++sequence) {
    if (const double length = lengths_({sequence}); length < 0 || length > steps) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("recurrent: the length {} of sequence {} is outside 0..{}", length,
                              sequence, steps));
    }
  }
}

State Layer::run(std::int64_t direction, std::int64_t sequence, Drift& drift,
                 const std::function<void(Step&&)>& visit) const {
  const bool reverses = direction == 1 || options.direction == Direction::reverse;
  const auto length = static_cast<std::int64_t>(lengths_({sequence}));
  State state = state_in(initial_hidden_, initial_cell_, direction, sequence);
  for (std::int64_t done = 0; done < length; ++done) {
    Step step{reverses ? length - 1 - done : done, drift(state.hidden), drift(state.cell)};
    const Row& inputs = input_products_({direction, step.time, sequence});
    step.products =
        affine(recurrence_, recurrence_bias_, direction, std::ssize(inputs), step.hidden);
    step.sums.resize(inputs.size());
    step.gates.resize(inputs.size());
    if (options.cell == Cell::lstm) {
      lstm_step(direction, inputs, step);
    } else if (options.cell == Cell::plain) {
      for (std::int64_t unit = 0; unit < units; ++unit) {
        step.next.hidden.push_back(set_gate(step, 0, unit, inputs[unit] + step.products[unit]));
      }
    } else {
      gru_step(direction, inputs, step);
    }
    state = step.next;
    visit(std::move(step));
  }
  return state;
}

State Layer::state_in(const Stored& hidden, const Stored& cell, std::int64_t direction,
                      std::int64_t sequence) const {
  State state;
  for (std::int64_t unit = 0; unit < units; ++unit) {
    state.hidden.push_back({hidden({direction, sequence, unit})});
    state.cell.push_back({cell({direction, sequence, unit})});
  }
  return state;
}

Function Layer::function_of(std::int64_t gate) const {
  return gate == 2 || options.cell == Cell::plain ? options.activation : options.gate_activation;
}

Expected Layer::through_peephole(std::int64_t direction, std::int64_t gate, std::int64_t unit,
                                 const Expected& value) const {
  if (!peepholes_.present()) return {};
  return value * Expected{peepholes_({direction, std::min<std::int64_t>(gate, 2) * units + unit})};
}

Expected Layer::set_gate(Step& step, std::int64_t gate, std::int64_t unit,
                         const Expected& sum) const {
  step.sums[gate * units + unit] = sum;
  return step.gates[gate * units + unit] = activate(function_of(gate), sum, options.clip);
}

void Layer::lstm_step(std::int64_t direction, const Row& inputs, Step& step) const {
  for (std::int64_t unit = 0; unit < units; ++unit) {
    const auto sum_of = [&](std::int64_t gate) {
      return inputs[gate * units + unit] + step.products[gate * units + unit];
    };
    const auto gate_that_sees = [&](std::int64_t gate, const Expected& cell) {
      return set_gate(step, gate, unit,
                      sum_of(gate) + through_peephole(direction, gate, unit, cell));
    };
    const Expected before{step.cell[unit]};
    const Expected input = gate_that_sees(0, before);
    const Expected forget = options.coupled_gates ? Expected{1} - input : gate_that_sees(1, before);
    step.gates[units + unit] = forget;
    const Expected cell = forget * before + input * set_gate(step, 2, unit, sum_of(2));
    step.next.cell.push_back(cell);
    step.next.hidden.push_back(gate_that_sees(3, cell) * activate(options.output_activation, cell));
  }
}

void Layer::gru_step(std::int64_t direction, const Row& inputs, Step& step) const {
  for (std::int64_t at = 0; at < 2 * units; ++at) {
    const Expected gate = set_gate(step, at / units, at % units, inputs[at] + step.products[at]);
    if (at < units) step.reset_hidden.push_back(gate * Expected{step.hidden[at]});
  }
  for (std::int64_t unit = 0; unit < units; ++unit) {
    const std::int64_t at = 2 * units + unit;
    const Expected product = options.cell == Cell::gru
                                 ? dot(step.reset_hidden, recurrence_({direction, at, 0})) +
                                       rounded(recurrence_bias_({direction, at}))
                                 : step.gates[unit] * step.products[at];
    const Expected fresh = set_gate(step, 2, unit, inputs[at] + product);
    const Expected update = step.gates[units + unit];
    step.next.hidden.push_back((Expected{1} - update) * fresh +
                               update * Expected{step.hidden[unit]});
  }
}

}  // namespace recurrence

Element define(const Recurrent& options, const Inputs& inputs, Role output) {
  using namespace recurrence;
  struct Sequence {
    std::vector<Row> y;  // By time, and empty beyond the length.
    State last;
  };
  const Layer layer(options, inputs);
  const Memo<std::array<Sequence, runs>> sequences(
      {layer.directions, layer.batch},
      [layer, steps = inputs.problem[Role::x].dims[0]](const Dims& at) {
        return Drift::in_every_run([&](Drift& drift) {
          Sequence sequence{std::vector<Row>(steps), {}};
          sequence.last = layer.run(at[0], at[1], drift, [&](Step&& step) {
            sequence.y[step.time] = std::move(step.next.hidden);
          });
          return sequence;
        });
      });
  return [=, units = layer.units](const Dims& index) {
    return over_runs([&](std::int64_t run) {
      if (output == Role::result) {
        const Row& y = sequences({index[2] / units, index[1]})[run].y[index[0]];
        return y.empty() ? Expected{} : y[index[2] % units];
      }
      const State& last = sequences({index[0], index[1]})[run].last;
      return (output == Role::hidden ? last.hidden : last.cell)[index[2]];
    });
  };
}

}  // namespace keirin::engines::definitions
