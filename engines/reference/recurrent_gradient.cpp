// Backpropagation through time. The states' gradients drift from step to step as the states do.
#include "engines/reference/recurrent.hpp"

namespace keirin::engines::definitions {
namespace recurrence {
namespace {

/// The derivative of `activate`. Where the argument's tolerance reaches a kink, it may be that of
/// either side, and none is steeper than 1.
Expected slope(Function function, const Expected& argument, double clip = infinity) {
  const auto reaches = [&](double kink) {
    return std::abs(std::abs(argument.value) - kink) <= argument.tolerance;
  };
  const Expected y = activate(function, argument, clip);
  const Expected one{1};
  Expected result = function == Function::relu   ? Expected{y.value > 0 ? 1.0 : 0.0}
                    : function == Function::tanh ? (one - y) * (one + y)
                                                 : y * (one - y);
  if (std::abs(argument.value) > clip) result = {};
  if (reaches(clip) || (function == Function::relu && reaches(0))) result.tolerance = 1;
  return result;
}

/// A step, with the gradients of its gates' sums and of the recurrence's products.
struct StepBack : Step {
  Row dsums = {};
  Row dproducts = {};
};

struct Sequence {
  std::vector<StepBack> steps;  ///< By time.
  State dinitial;
};

class Backpropagation {
 public:
  Backpropagation(const Recurrent& options, const Inputs& inputs)
      : layer(options, inputs),
        recurrence_columns_(rows_along({inputs(Role::recurrence)}, 1)),
        dy_(inputs(Role::dy)),
        dhidden_(inputs(Role::dhidden)),
        dcell_(inputs(Role::dcell)) {}

  Sequence run(std::int64_t direction, std::int64_t sequence, Drift& drift) const {
    std::vector<StepBack> steps;
    layer.run(direction, sequence, drift, [&](Step&& step) { steps.push_back({std::move(step)}); });
    State gradient = layer.state_in(dhidden_, dcell_, direction, sequence);
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      const Line dhidden = drift(gradient.hidden);
      const Line dcell = drift(gradient.cell);
      step->dsums.resize(step->sums.size());
      for (std::int64_t unit = 0; unit < layer.units; ++unit) {
        const double dy = dy_({step->time, sequence, direction * layer.units + unit});
        gradient.hidden[unit] = rounded(dhidden[unit]) + Expected{dy};
        gradient.cell[unit] = {dcell[unit]};
      }
      step_back(direction, *step, gradient);
    }
    std::ranges::sort(steps, {}, &Step::time);
    return {std::move(steps), std::move(gradient)};
  }

  const Layer layer;

 private:
  /// Turns the gradient of the state after the step into that of the state before it.
  void step_back(std::int64_t direction, StepBack& step, State& gradient) const {
    const Cell cell = layer.options.cell;
    for (std::int64_t unit = 0; unit < layer.units; ++unit) {
      const Expected dhidden = std::exchange(gradient.hidden[unit], {});
      if (cell == Cell::lstm) {
        gradient.cell[unit] = lstm_back(direction, step, unit, dhidden, gradient.cell[unit]);
      } else if (cell == Cell::plain) {
        set_gradient(step, 0, unit, dhidden);
      } else {
        const Expected update = step.gates[layer.units + unit];
        const Expected fresh = step.gates[2 * layer.units + unit];
        set_gradient(step, 1, unit, dhidden * (Expected{step.hidden[unit]} - fresh));
        set_gradient(step, 2, unit, dhidden * (Expected{1} - update));
        gradient.hidden[unit] = dhidden * update;
      }
    }
    if (cell == Cell::gru || cell == Cell::gru_reset_product) {
      reset_back(direction, step, gradient.hidden);
    } else {
      step.dproducts = step.dsums;
    }
    // The new gate of `Cell::gru` multiplies the reset state, which `reset_back` has seen to.
    const Row dproducts(step.dproducts.begin(),
                        step.dproducts.end() - (cell == Cell::gru ? layer.units : 0));
    for (std::int64_t unit = 0; unit < layer.units; ++unit) {
      gradient.hidden[unit] =
          gradient.hidden[unit] + dot(dproducts, recurrence_columns_({direction, 0, unit}));
    }
  }

  /// From the gradient of a gate to that of its sum.
  Expected set_gradient(StepBack& step, std::int64_t gate, std::int64_t unit,
                        const Expected& dgate) const {
    const std::int64_t at = gate * layer.units + unit;
    return step.dsums[at] =
               dgate * slope(layer.function_of(gate), step.sums[at], layer.options.clip);
  }

  /// Returns the gradient of the cell before the step.
  Expected lstm_back(std::int64_t direction, StepBack& step, std::int64_t unit,
                     const Expected& dhidden, Expected dcell) const {
    const auto gate = [&](std::int64_t which) { return step.gates[which * layer.units + unit]; };
    const auto back_to_cell = [&](std::int64_t which, const Expected& dgate) {
      return layer.through_peephole(direction, which, unit, set_gradient(step, which, unit, dgate));
    };
    const Function output = layer.options.output_activation;
    const Expected before{step.cell[unit]};
    const Expected cell = step.next.cell[unit];
    dcell = dcell + dhidden * gate(3) * slope(output, cell) +
            back_to_cell(3, dhidden * activate(output, cell));
    set_gradient(step, 2, unit, dcell * gate(0));
    if (layer.options.coupled_gates) {
      return dcell * gate(1) + back_to_cell(0, dcell * (gate(2) - before));
    }
    return dcell * gate(1) + back_to_cell(0, dcell * gate(2)) + back_to_cell(1, dcell * before);
  }

  /// Takes a GRU's gradient from its new gate through its reset gate.
  void reset_back(std::int64_t direction, StepBack& step, Row& dhidden) const {
    const std::int64_t units = layer.units;
    Row dfresh(step.dsums.begin() + 2 * units, step.dsums.end());
    for (std::int64_t unit = 0; unit < units; ++unit) {
      const Expected reset = step.gates[unit];
      if (layer.options.cell == Cell::gru) {
        const Line& column = recurrence_columns_({direction, 0, unit});
        const Expected dreset_hidden = dot(dfresh, {column.begin() + 2 * units, column.end()});
        set_gradient(step, 0, unit, dreset_hidden * Expected{step.hidden[unit]});
        dhidden[unit] = dhidden[unit] + dreset_hidden * reset;
      } else {
        set_gradient(step, 0, unit, dfresh[unit] * step.products[2 * units + unit]);
        dfresh[unit] = dfresh[unit] * reset;
      }
    }
    step.dproducts = step.dsums;
    std::ranges::copy(dfresh, step.dproducts.begin() + 2 * units);
  }

  Rows recurrence_columns_;
  Stored dy_;
  Stored dhidden_;
  Stored dcell_;
};

/// What one step of a sequence adds to an element of the gradient of weights or biases.
Expected term_of(const Layer& layer, Role output, const Dims& index, std::int64_t sequence,
                 const StepBack& step) {
  const std::int64_t at = index[1];
  const bool is_third = at >= 2 * layer.units;
  if (output == Role::dbias) return step.dsums[at];
  if (output == Role::drecurrence_bias) return step.dproducts[at];
  if (output == Role::dw) {
    return step.dsums[at] * Expected{layer.x({step.time, sequence, 0})[index[2]]};
  }
  if (output == Role::dpeepholes) {
    const std::int64_t unit = at % layer.units;
    return is_third ? step.dsums[at + layer.units] * step.next.cell[unit]
                    : step.dsums[at] * Expected{step.cell[unit]};
  }
  const bool is_reset = is_third && layer.options.cell == Cell::gru;
  return step.dproducts[at] *
         (is_reset ? step.reset_hidden[index[2]] : Expected{step.hidden[index[2]]});
}

}  // namespace
}  // namespace recurrence

Element define(const RecurrentGradient& gradient, const Inputs& inputs, Role output) {
  using namespace recurrence;
  const Backpropagation backpropagation(gradient.forward, inputs);
  const Layer& layer = backpropagation.layer;
  const Memo<std::array<Sequence, runs>> sequences(
      {layer.directions, layer.batch}, [=](const Dims& at) {
        return Drift::in_every_run(
            [&](Drift& drift) { return backpropagation.run(at[0], at[1], drift); });
      });
  const auto in_run = [=, w_columns = rows_along({inputs(Role::w)}, 1)](std::int64_t run,
                                                                        const Dims& index) {
    if (output == Role::dinitial_hidden || output == Role::dinitial_cell) {
      const State& state = sequences({index[0], index[1]})[run].dinitial;
      return (output == Role::dinitial_hidden ? state.hidden : state.cell)[index[2]];
    }
    Sum sum;
    if (output == Role::result) {
      for (std::int64_t direction = 0; direction < layer.directions; ++direction) {
        const std::vector<StepBack>& steps = sequences({direction, index[1]})[run].steps;
        if (index[0] >= std::ssize(steps)) return Expected{};
        sum.add(dot(steps[index[0]].dsums, w_columns({direction, 0, index[2]})));
      }
      return sum.total();
    }
    for (std::int64_t sequence = 0; sequence < layer.batch; ++sequence) {
      for (const StepBack& step : sequences({index[0], sequence})[run].steps) {
        sum.add(term_of(layer, output, index, sequence, step));
      }
    }
    return sum.total();
  };
  return [=](const Dims& index) {
    return over_runs([&](std::int64_t run) { return in_run(run, index); });
  };
}

}  // namespace keirin::engines::definitions
