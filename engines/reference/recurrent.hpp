// A recurrent layer, one sequence in one direction at a time, and the tolerance of its states.
//
// Within a step, tolerances add up as they do everywhere else. Passed from step to step in that way
// they would grow by the sum of a row of weights' magnitudes each time, and allow any result after
// a few dozen steps, although the layer itself forgets its errors. So each step takes its incoming
// state as exact, and the effect of earlier errors is measured instead: the sequence is run again a
// few times, with every element of every state moved by its step's whole tolerance. An element is
// allowed its own step's tolerance, and twice the distance that any of those runs has moved it.
//
// In a chaotic layer the runs do part company, and then no result in f32 is more right than
// another. From there on a run is NaN, which makes the tolerance infinite.
#pragma once

#include <random>

#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions::recurrence {

using Line = std::vector<double>;
using Row = std::vector<Expected>;

/// Run 0 is exact. Run 1 moves states up and run 2 away from zero, as errors that agree in their
/// signs would. The others move them at random.
inline constexpr int runs = 5;

/// Hands one sequence's states on from step to step, in each of the runs.
class Drift {
 public:
  /// What `run(drift)` returns each time.
  static auto in_every_run(const auto& run) {
    Drift drift;
    std::array<decltype(run(drift)), runs> results;
    for (; drift.run_ < runs; ++drift.run_) {
      drift.handed_on_ = 0;
      drift.is_lost_ = false;
      results[drift.run_] = run(drift);
    }
    return results;
  }

  Line operator()(const Row& state);

 private:
  int run_ = 0;
  std::vector<Line> exact_;  ///< All that run 0 handed on.
  std::size_t handed_on_ = 0;
  bool is_lost_ = false;
  std::mt19937 random_;
};

/// The element whose value in each run is given, with the tolerance that all of them show.
Expected over_runs(const std::function<Expected(std::int64_t run)>& in_run);

Expected dot(const Row& row, const Line& weights);

struct State {
  Row hidden;
  Row cell;
};

/// All that one step reads and computes. The rows of gates have each gate's units in turn.
struct Step {
  std::int64_t time = 0;
  Line hidden = {};
  Line cell = {};
  Row products = {};  ///< Of the recurrence, with its bias.
  Row sums = {};      ///< What the gates' activations are applied to, before the clip.
  Row gates = {};
  Row reset_hidden = {};  ///< Of `Cell::gru`.
  State next = {};
};

class Layer {
 public:
  /// Throws if a length is outside the sequence.
  Layer(const Recurrent& options, const Inputs& inputs);

  /// Shows each step to `visit`, and returns the last state.
  State run(std::int64_t direction, std::int64_t sequence, Drift& drift,
            const std::function<void(Step&&)>& visit) const;
  /// One sequence's part of two tensors [D, B, H].
  State state_in(const Stored& hidden, const Stored& cell, std::int64_t direction,
                 std::int64_t sequence) const;
  /// A gate's activation.
  Function function_of(std::int64_t gate) const;
  /// What an LSTM's input, forget or output gate sees of the cell, or its gradient passes to it.
  Expected through_peephole(std::int64_t direction, std::int64_t gate, std::int64_t unit,
                            const Expected& value) const;

  const Recurrent options;
  const std::int64_t directions;
  const std::int64_t batch;
  const std::int64_t units;
  const Rows x;

 private:
  void lstm_step(std::int64_t direction, const Row& inputs, Step& step) const;
  void gru_step(std::int64_t direction, const Row& inputs, Step& step) const;
  Expected set_gate(Step& step, std::int64_t gate, std::int64_t unit, const Expected& sum) const;

  Rows recurrence_;
  Stored recurrence_bias_;
  Stored peepholes_;
  Stored lengths_;
  Stored initial_hidden_;
  Stored initial_cell_;
  Memo<Row> input_products_;  ///< With their bias, by direction, time and sequence.
};

/// Of an argument that is clipped to -clip..clip.
Expected activate(Function function, const Expected& argument, double clip = infinity);

}  // namespace keirin::engines::definitions::recurrence
