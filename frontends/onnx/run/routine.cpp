#include "frontends/onnx/run/routine.hpp"

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/operator.hpp"

namespace keirin::detail::onnx {

/// The state of one call.
struct Frame {
  const Runner& runner;
  Streams& streams;
  std::vector<Held> slots;
  std::vector<Array> arguments = {};

  std::vector<Held> run(const Routine& routine, std::vector<Held> inputs) {
    put(routine.inputs, inputs);
    for (const Step& step : routine.steps) {
      if (step.stage) {
        run_stage(step);
      } else {
        execute(step);
      }
      empty(step.dying);
    }
    std::vector<Held> outputs = get(routine.outputs);
    empty(routine.dying);
    return outputs;
  }

  void run_stage(const Step& step) {
    for (const int slot : step.inputs) arguments.push_back(*slots[slot].array);
    if (step.is_random) {
      auto* seed = arguments.emplace_back(Array::allocate(s64, {2})).data<std::int64_t>();
      seed[0] = streams.key;
      seed[1] = streams.next++;
    }
    std::vector<Array> results = step.stage->run(arguments, runner);
    arguments.clear();
    for (std::size_t index = 0; index < results.size(); ++index) {
      slots[step.outputs[index]].array = std::move(results[index]);
    }
  }

  void execute(const Step& step) {
    const Operator& op = *step.node->op;
    Execution execution(step, *this);
    execution.operands = get(step.inputs);
    if (execution.operands.size() < parameters_of(op).size() && step.routines.empty()) {
      execution.operands.resize(parameters_of(op).size());
    }
    // A sequence that nothing else holds can be changed in place.
    if (step.routines.empty()) empty(step.dying);
    try {
      op.execute(execution);
    } catch (const Error& error) {
      fail_in(step.node->origin->label(), error);
    }
    put(step.outputs, execution.results);
  }

  std::vector<Held> get(const std::vector<int>& places) const {
    std::vector<Held> values;
    values.reserve(places.size());
    for (const int slot : places) values.push_back(slot == omitted ? Held() : slots[slot]);
    return values;
  }

  void put(const std::vector<int>& places, std::vector<Held>& values) {
    for (std::size_t index = 0; index < places.size(); ++index) {
      if (places[index] != omitted) slots[places[index]] = std::move(values[index]);
    }
    values.clear();
  }

  void empty(const std::vector<int>& places) {
    for (const int slot : places) slots[slot] = {};
  }
};

std::vector<Held> Execution::run_block(int block, std::vector<Held> inputs) const {
  return frame_.run(step_.routines[block], std::move(inputs));
}

std::vector<Array> Executable::operator()(std::span<const Array> inputs,
                                          const Runner& runner) const {
  std::vector<Held> given;
  given.reserve(inputs.size());
  for (const Array& input : inputs) given.push_back({input});
  std::vector<Array> outputs;
  Frame frame = {runner, *streams, std::vector<Held>(slots)};
  for (Held& output : frame.run(main, std::move(given)))
    outputs.push_back(std::move(*output.array));
  return outputs;
}

}  // namespace keirin::detail::onnx
