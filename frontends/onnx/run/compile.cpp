// Makes the steps of a routine from the analysis. It goes backwards, so that a stage knows which of
// its values later steps read, and each value is freed by the last step that does.
#include <numeric>
#include <random>
#include <set>
#include <unordered_map>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/run/routine.hpp"
#include "frontends/onnx/run/tracing.hpp"

namespace keirin::detail::onnx {
namespace {

/// A value that the next stage back must give, even if it only has to copy it.
struct Export {
  Section::Output output;
  int slot;
  std::string_view name;
};

/// What the steps that are already made need of those before them.
struct Demand {
  std::set<int> values = {};
  std::set<int> dense = {};  ///< Those that the interpreter handles, which are row-major.
  std::vector<Export> exports = {};
};

std::string unused_name(std::string_view wanted, std::string_view role,
                        std::set<std::string>& taken) {
  std::string name(wanted);
  while (!taken.insert(name).second) name += fmt::format(" ({} {})", role, taken.size());
  return name;
}

class Compiler {
 public:
  Compiler(const std::shared_ptr<const Program>& program, std::span<const int> inputs,
           std::span<const int> outputs, const ModelOptions& options)
      : program_(program),
        analysis_(std::make_shared<Analysis>(analyse(*program, inputs, outputs))),
        options_(options) {
    Demand demand;
    std::vector<int> output_slots;
    for (const int output : outputs) {
      const ModelPort& port = program->signature.outputs[output];
      const int value = program->main.outputs[output];
      // A stage that computes an output writes it once, for the caller and for later stages alike.
      const Node* producer = program->values[value].producer;
      const bool is_computed = producer != nullptr && !facts(*producer).is_constant &&
                               !facts(*producer).is_executed && !model_outputs_.contains(value);
      const Export wanted = {
          {value, port.type}, is_computed ? slot_of(value) : slots_++, port.name};
      if (is_computed) {
        model_outputs_.emplace(value, wanted);
        demand.values.insert(value);
      } else {
        demand.exports.push_back(wanted);
      }
      output_slots.push_back(wanted.slot);
    }
    for (const int input : inputs) {
      model_inputs_.push_back(program->main.inputs[input]);
      ports_[model_inputs_.back()] = &program->signature.inputs[input];
    }
    main_ = routine_for(program->main, model_inputs_, demand);
    main_.outputs = output_slots;
  }

  Executable result() && { return {program_, nullptr, std::move(main_), slots_}; }

 private:
  const NodeFacts& facts(const Node& node) const { return (*analysis_)[node]; }
  bool is_constant(int value) const { return analysis_->values[value].is_constant; }

  int slot_of(int value) {
    const auto [entry, is_new] = value_slots_.emplace(value, slots_);
    if (is_new) ++slots_;
    return entry->second;
  }

  /// The slots in which the interpreter will find these values.
  std::vector<int> slots_for(const std::vector<int>& values, Demand& demand,
                             std::vector<int>& dying, const std::set<int>& own) {
    std::vector<int> slots;
    for (const int value : values) {
      if (value == omitted) {
        slots.push_back(omitted);
      } else if (is_constant(value)) {
        slots.push_back(slots_++);
        dying.push_back(slots.back());
        demand.exports.push_back({{value}, slots.back(), program_->values[value].name});
      } else {
        slots.push_back(slot_of(value));
        read(value, demand, dying, own);
        demand.dense.insert(value);
      }
    }
    return slots;
  }

  /// Only the block that owns a value frees it.
  void read(int value, Demand& demand, std::vector<int>& dying, const std::set<int>& own) {
    if (demand.values.insert(value).second && own.contains(value)) dying.push_back(slot_of(value));
  }

  /// The slots for those of the values that are read later, which are then no longer demanded.
  std::vector<int> slots_to_write(const std::vector<int>& values, Demand& demand) {
    std::vector<int> slots;
    slots.reserve(values.size());
    for (const int value : values)
      slots.push_back(demand.values.erase(value) > 0 ? slot_of(value) : omitted);
    return slots;
  }

  static std::set<int> values_of(const Block& block) {
    std::set<int> own(block.inputs.begin(), block.inputs.end());
    for (const Node& node : block.nodes) own.insert(node.outputs.begin(), node.outputs.end());
    return own;
  }

  /// Leaves in `demand` what the block reads from outside.
  Routine routine_for(const Block& block, const std::vector<int>& inputs, Demand& demand) {
    const std::set<int> own = values_of(block);
    Routine routine;
    std::vector<const Node*> nodes;  // Of the stage that is being gathered, the last first.
    const auto end_stage = [&](bool is_first) {
      if (nodes.empty() && demand.exports.empty()) return;
      const bool is_whole_model = is_first && routine.steps.empty() && &block == &program_->main;
      routine.steps.push_back(
          stage_for({nodes.rbegin(), nodes.rend()}, demand, own, is_whole_model));
      nodes.clear();
    };
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      const NodeFacts& current = facts(*node);
      if (!current.is_live || current.is_constant) continue;
      if (current.is_executed || (!nodes.empty() && facts(*nodes[0]).stage != current.stage)) {
        end_stage(false);
      }
      if (current.is_executed) {
        routine.steps.push_back(step_for(*node, demand, own));
      } else {
        nodes.push_back(&*node);
      }
    }
    end_stage(true);
    std::ranges::reverse(routine.steps);
    routine.inputs = slots_to_write(inputs, demand);
    return routine;
  }

  Step step_for(const Node& node, Demand& demand, const std::set<int>& own) {
    Step step = {.node = &node, .outputs = slots_to_write(node.outputs, demand)};
    for (const Block& block : node.blocks) {
      Demand inner;
      std::vector<int> dying;
      const std::vector<int> outputs =
          slots_for(analysis_->needed_outputs(node, block), inner, dying, values_of(block));
      Routine& routine = step.routines.emplace_back(routine_for(block, block.inputs, inner));
      routine.outputs = outputs;
      routine.dying = std::move(dying);
      for (const int value : inner.values) read(value, demand, step.dying, own);
      demand.dense.merge(inner.dense);
    }
    step.inputs = slots_for(node.inputs, demand, step.dying, own);
    return step;
  }

  /// Notes what a traced node reads and defines, with the nodes of its branches.
  void visit(const Node& node, Section& section, std::set<int>& seen) const {
    const auto note = [&](int value) {
      if (value != omitted && !is_constant(value) && seen.insert(value).second) {
        section.inputs.push_back(value);
      }
    };
    section.is_random |= node.op->flow == Flow::random;
    std::ranges::for_each(node.inputs, note);
    for (const Block& branch : node.blocks) {
      for (const Node& inner : branch.nodes) {
        if (facts(inner).is_live && !facts(inner).is_constant) visit(inner, section, seen);
      }
      std::ranges::for_each(analysis_->needed_outputs(node, branch), note);
    }
    seen.insert(node.outputs.begin(), node.outputs.end());
  }

  Step stage_for(std::vector<const Node*> nodes, Demand& demand, const std::set<int>& own,
                 bool is_whole_model) {
    Section section = {program_, analysis_, std::move(nodes)};
    if (is_whole_model) section.inputs = model_inputs_;
    std::set<int> seen(section.inputs.begin(), section.inputs.end());
    for (const Node* node : section.nodes) visit(*node, section, seen);
    std::vector<Export> exports = std::exchange(demand.exports, {});
    for (const Export& each : exports) {
      const int value = each.output.value;
      if (!is_constant(value) && seen.insert(value).second) section.inputs.push_back(value);
      demand.dense.insert(value);
    }
    for (const Node* node : section.nodes) {
      for (const int value : node->outputs) {
        if (demand.values.erase(value) == 0) continue;
        const auto declared = model_outputs_.find(value);
        exports.push_back(declared != model_outputs_.end()
                              ? declared->second
                              : Export{{value}, slot_of(value), program_->values[value].name});
      }
    }
    // The model's outputs got the first slots, so this keeps them in the caller's order.
    std::ranges::sort(exports, {}, &Export::slot);

    Step step = {.is_random = section.is_random};
    std::set<std::string> names;
    std::vector<StageInput> inputs;
    for (const int value : section.inputs) {
      const auto port = ports_.find(value);
      inputs.push_back({unused_name(program_->values[value].name, "input", names),
                        port == ports_.end() ? Dims() : port->second->open_axes()});
      step.inputs.push_back(slot_of(value));
      read(value, demand, step.dying, own);
    }
    if (section.is_random) inputs.push_back({unused_name("seed", "input", names)});
    std::vector<StageOutput> outputs;
    for (const auto& [output, slot, name] : exports) {
      const bool is_dense = output.type || demand.dense.contains(output.value);
      outputs.push_back({unused_name(name, "output", names), is_dense ? row_major : any_layout});
      section.outputs.push_back(output);
      step.outputs.push_back(slot);
    }
    step.stage = Stage(std::move(inputs), std::move(outputs), std::move(section), options_);
    return step;
  }

  std::shared_ptr<const Program> program_;
  std::shared_ptr<const Analysis> analysis_;
  const ModelOptions& options_;
  std::vector<int> model_inputs_;
  std::unordered_map<int, const ModelPort*> ports_;
  std::unordered_map<int, Export> model_outputs_;
  std::unordered_map<int, int> value_slots_;
  int slots_ = 0;
  Routine main_;
};

}  // namespace

Model::Compiler compiler_of(const std::shared_ptr<const Program>& program,
                            const ModelOptions& options) {
  const auto streams = std::make_shared<Streams>();
  streams->key = std::random_device()();
  return [=](std::span<const int> inputs, std::span<const int> outputs) -> Work {
    Executable executable = Compiler(program, inputs, outputs, options).result();
    const std::vector<Step>& steps = executable.main.steps;
    if (steps.size() == 1 && !steps[0].is_random) return steps[0].stage.value();
    executable.streams = streams;
    return executable;
  };
}

Work compile_whole(const std::shared_ptr<const Program>& program, const ModelOptions& options) {
  const auto all = [](const std::vector<ModelPort>& ports) {
    std::vector<int> positions(ports.size());
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
  };
  const Signature& signature = program->signature;
  return compiler_of(program, options)(all(signature.inputs), all(signature.outputs));
}

}  // namespace keirin::detail::onnx
