#include "frontends/onnx/run/analysis.hpp"

#include <set>

#include "frontends/onnx/operator.hpp"

namespace keirin::detail::onnx {
namespace {

/// Of an input that holds sizes. Reading a mask's elements as sizes would make a plan for each
/// mask.
constexpr std::int64_t small_input = 2 * max_rank;

/// A detector joins what it found for each of 90 classes. A graph serves only sizes that are 0 and
/// 1 in the same places, so a stage that did this would be traced again for nearly every image.
constexpr std::size_t many_stages = 8;

bool is_small(const ModelPort& port) {
  if (!port.dims) return false;
  std::int64_t elements = 1;
  for (const Dimension& dimension : *port.dims) {
    const auto* size = std::get_if<std::int64_t>(&dimension);
    if (size == nullptr || *size > small_input / std::max<std::int64_t>(elements, 1)) return false;
    elements *= *size;
  }
  return true;
}

class Analyser {
 public:
  Analyser(const Program& program, std::span<const int> inputs, std::span<const int> outputs)
      : program_(program),
        result_{std::vector<ValueFacts>(program.values.size()),
                std::vector<NodeFacts>(program.node_count)} {
    for (const int output : outputs) values_[program.main.outputs[output]].is_live = true;
    mark_live(program.main);
    for (std::size_t value = 0; value < values_.size(); ++value) {
      const Weight* weight = program.values[value].weight.get();
      if (weight == nullptr) continue;
      ValueFacts& facts = values_[value];
      facts.is_constant = facts.is_fixed = facts.is_discrete = true;
      facts.is_small = weight->dims.product() <= Trace::max_known_elements;
    }
    for (const int input : inputs) {
      const ModelPort& port = program.signature.inputs[input];
      ValueFacts& facts = values_[program.main.inputs[input]];
      facts = {.is_live = facts.is_live,
               .is_small = is_small(port),
               .is_discrete = is_integer(port.type)};
    }
  }

  /// A pass may find a constant that must be computed, a sequence that leaves its stage, or a join
  /// of many stages. Each changes what it has already decided, so it is made again.
  Analysis run() && {
    // Each node that is taken out of the trace cuts it, and so may take out others. In the end, all
    // sequences are taken out, and no more joins.
    constexpr int patient_passes = 4;
    for (int pass = 0;; ++pass) {
      is_last_round_ = pass >= patient_passes;
      const std::size_t before = findings();
      describe(program_.main);
      if (findings() == before) cut(program_.main);
      if (findings() == before) return std::move(result_);
    }
  }

 private:
  std::size_t findings() const { return computed_.size() + held_lists_.size() + joins_.size(); }

  void mark_live(const Block& block) {
    const auto mark = [&](const std::vector<int>& values) {
      for (const int value : values) {
        if (value != omitted) values_[value].is_live = true;
      }
    };
    const auto is_live = [&](int value) { return value != omitted && values_[value].is_live; };
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (std::ranges::none_of(node->outputs, is_live)) continue;
      nodes_[node->position].is_live = true;
      mark(node->inputs);
      for (const Block& inner : node->blocks) {
        mark(result_.needed_outputs(*node, inner));
        mark_live(inner);
      }
    }
  }

  bool is_held(int value) const {
    if (value == omitted || !program_.values[value].is_list()) return false;
    return is_last_round_ || held_lists_.contains(program_.values[value].first_list);
  }

  /// The barrier that an operand passes on to a node's results.
  int barrier_through(int value, const Node& node) const {
    const ValueFacts& facts = values_[value];
    const bool is_always_opaque = facts.is_constant && facts.barrier >= 0;
    return is_always_opaque || !facts.is_discrete ? node.position : facts.barrier;
  }

  void describe(const Block& block) {
    for (const Node& node : block.nodes) {
      NodeFacts& facts = nodes_[node.position];
      if (!facts.is_live) continue;
      const auto holds = [&](int value) { return is_held(value); };
      facts.is_executed = std::ranges::any_of(node.inputs, holds) ||
                          std::ranges::any_of(node.outputs, holds) || joins_.contains(&node) ||
                          (!node.blocks.empty() && node.op->kind != "If");
      facts.barrier = facts.is_executed ? -1 : demands_of(node);
      const ValueFacts results = results_of(node);
      facts.is_constant = results.is_constant;
      for (const int output : node.outputs) set(output, results);
      if (node.op->kind == "Loop") {
        set(node.blocks[0].inputs[0], {.is_small = true, .is_discrete = true});
      }
      for (const Block& inner : node.blocks) describe(inner);
      if (node.op->kind == "If") describe_choice(node);
    }
  }

  void set(int value, ValueFacts facts) {
    if (value == omitted) return;
    facts.is_live = values_[value].is_live;
    values_[value] = facts;
  }

  int demands_of(const Node& node) {
    int barrier = -1;
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const int value = node.inputs[index];
      if (value == omitted || !parameter_at(*node.op, index).must_be_known) continue;
      barrier = std::max(barrier, values_[value].barrier);
      if (values_[value].is_constant && values_[value].barrier >= 0) {
        computed_.insert(program_.values[value].producer);
      }
    }
    return barrier;
  }

  ValueFacts results_of(const Node& node) const {
    const Flow flow = node.op->flow;
    const ValueFacts opaque = {.barrier = node.position};
    if (flow == Flow::random || nodes_[node.position].is_executed || !node.blocks.empty()) {
      return opaque;
    }
    ValueFacts results = {.is_constant = !node.op->gives_list && !computed_.contains(&node),
                          .is_small = true,
                          .is_fixed = true,
                          .is_discrete = true};
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      if (node.inputs[index] == omitted) continue;
      const ValueFacts& operand = values_[node.inputs[index]];
      results.is_constant &= operand.is_constant;
      if (parameter_at(*node.op, index).is_shape_only) {
        results.is_fixed &= operand.is_small || operand.is_constant;
        continue;
      }
      results.is_small &= operand.is_small;
      results.is_fixed &= operand.is_fixed;
      results.is_discrete &= operand.is_discrete;
      results.barrier = std::max(results.barrier, barrier_through(node.inputs[index], node));
    }
    results.is_discrete = (results.is_discrete && flow != Flow::opaque) || casts_to_integers(node);
    const bool may_shrink_large = (flow == Flow::picks && !values_[node.inputs[0]].is_small) ||
                                  (flow == Flow::places && !results.is_small);
    if (flow == Flow::opaque || may_shrink_large ||
        (results.barrier >= 0 && (results.is_constant || computed_.contains(&node)))) {
      results.barrier = node.position;
    }
    results.is_small &=
        flow != Flow::opaque && flow != Flow::grows && (flow != Flow::fills || results.is_fixed);
    return results;
  }

  /// An `If` is traced, with a guard on its condition, unless a branch would have to be cut.
  void describe_choice(const Node& node) {
    NodeFacts& facts = nodes_[node.position];
    for (const Block& branch : node.blocks) {
      for (const Node& inner : branch.nodes) {
        if (!result_[inner].is_live) continue;
        facts.barrier = std::max(facts.barrier, result_[inner].barrier);
        facts.is_executed |= result_[inner].is_executed;
      }
    }
    facts.is_executed |= facts.barrier > node.position;
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const int output = node.outputs[index];
      if (output == omitted || !values_[output].is_live) continue;
      if (program_.values[output].is_list()) hold(output);
      if (facts.is_executed) continue;
      ValueFacts either = {.is_small = true, .is_discrete = true};
      for (const Block& branch : node.blocks) {
        const int source = branch.outputs[index];
        either.is_small &= values_[source].is_small;
        either.is_discrete &= values_[source].is_discrete;
        either.barrier = std::max(either.barrier, barrier_through(source, node));
      }
      set(output, either);
    }
  }

  void hold(int value) {
    if (value == omitted || !program_.values[value].is_list() || is_last_round_) return;
    held_lists_.insert(program_.values[value].first_list);
  }

  void cut(const Block& block) {
    int start = -1;  // The position of the current stage's first node, if there is a stage.
    for (const Node& node : block.nodes) {
      const NodeFacts& facts = result_[node];
      if (!facts.is_live || facts.is_constant) continue;
      if (start < 0 || facts.is_executed || facts.barrier >= start) start = node.position;
      assign(node, start);
      if (facts.is_executed) start = -1;
      if (node.op->kind == "Concat" && !is_last_round_ &&
          stages_among(node.inputs) >= many_stages) {
        joins_.insert(&node);
      }
    }
  }

  std::size_t stages_among(const std::vector<int>& values) const {
    std::set<int> stages;
    for (const int value : values) {
      const Node* producer = program_.values[value].producer;
      if (producer != nullptr) stages.insert(result_[*producer].stage);
    }
    return stages.size();
  }

  void assign(const Node& node, int stage) {
    NodeFacts& facts = nodes_[node.position];
    facts.stage = stage;
    for (const int input : node.inputs) {
      const Node* producer = input == omitted ? nullptr : program_.values[input].producer;
      if (producer == nullptr || result_[*producer].stage != stage) hold(input);
    }
    for (const Block& inner : node.blocks) {
      if (facts.is_executed) {
        for (const std::vector<int>* values : {&inner.inputs, &inner.outputs, &node.outputs}) {
          for (const int value : *values) hold(value);
        }
        cut(inner);
        continue;
      }
      for (const Node& each : inner.nodes) {
        if (result_[each].is_live) assign(each, stage);
      }
    }
  }

  const Program& program_;
  Analysis result_;
  std::vector<ValueFacts>& values_ = result_.values;
  std::vector<NodeFacts>& nodes_ = result_.nodes;
  /// Their results are the same in every call, but must be known, and no trace can work them out.
  std::set<const Node*> computed_;
  /// Sequences that are lists of arrays, by their first value. Others are lists of tensors.
  std::set<int> held_lists_;
  bool is_last_round_ = false;
  /// The `Concat`s of results from many stages, which run on arrays.
  std::set<const Node*> joins_;
};

}  // namespace

std::vector<int> Analysis::needed_outputs(const Node& node, const Block& block) const {
  std::vector<int> outputs = block.outputs;
  if (node.op->kind != "If") return outputs;
  outputs.resize(node.outputs.size());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const int result = node.outputs[index];
    if (result == omitted || !values[result].is_live) outputs[index] = omitted;
  }
  return outputs;
}

Analysis analyse(const Program& program, std::span<const int> inputs,
                 std::span<const int> outputs) {
  return Analyser(program, inputs, outputs).run();
}

}  // namespace keirin::detail::onnx
