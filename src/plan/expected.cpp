// The right values of chosen elements of a graph's output, from the reference engine. They are
// computed on the host, whatever the plan's device.
#include "src/core/caught.hpp"
#include "src/core/fail.hpp"
#include "src/graph/queries.hpp"
#include "src/graph/strides.hpp"
#include "src/lower/lower.hpp"
#include "src/plan/planning.hpp"
#include "src/rewrite/rewrite.hpp"

namespace keirin {
namespace detail {
namespace {

/// A graph with the same pieces, in which `output` is `value` as the piece that computes it writes
/// it, and nothing is folded or done in place.
GraphData isolate(const GraphData& graph, const PlanData& plan, int output, int value) {
  GraphData isolated{graph.tensors, graph.nodes, {}};
  for (TensorData& tensor : isolated.tensors) {
    if (tensor.kind == TensorKind::input) {
      const TensorSpec& spec = plan.blueprint->ports[plan.ports->position_of(tensor.uid)];
      if (spec.dims != tensor.dims || spec.type != tensor.type) {
        fail("reference: the plan is of another graph, with a different input \"{}\"", tensor.name);
      }
      tensor.layout = strided(spec.strides);
    } else if (tensor.kind == TensorKind::constant) {
      tensor.kind = TensorKind::input;
    } else if (tensor.kind == TensorKind::output) {
      tensor.alias = -1;
      if (viewed_tensor(graph, tensor.source) == value) tensor.kind = TensorKind::intermediate;
    }
  }
  isolated.tensors[output] = {.kind = TensorKind::output,
                              .type = graph.tensors[value].type,
                              .dims = graph.tensors[value].dims,
                              .source = value};
  return isolated;
}

/// Runs, with the reference engine, just the steps that one step depends on.
class Evaluation {
 public:
  Evaluation(const EngineList& engines, const GraphData& graph, const PlanData& plan,
             std::span<const Binding> inputs)
      : engines_(engines),
        program_(lower(graph, {}, host_)),
        context_{.pool = plan.resources->pool.get(), .threads = plan.blueprint->threads},
        bases_(program_.buffers.size()),
        scratch_(program_.buffers.size()) {
    std::vector<std::byte*> bound(plan.ports->list.size());
    bind_ports(plan, inputs, bound.data(), true);
    for (std::size_t buffer = 0; buffer < bases_.size(); ++buffer) {
      if (program_.buffers[buffer].storage != Storage::input) continue;
      const TensorData& tensor = graph.tensors[program_.buffers[buffer].tensor];
      bases_[buffer] = tensor.constant ? const_cast<void*>(tensor.constant->data())
                                       : bound[plan.ports->position_of(tensor.uid)];
    }
  }

  std::vector<Expected> of(int output, std::span<const std::int64_t> positions) {
    const auto is_output = [&](const View& view) {
      return program_.buffers[view.place.buffer].tensor == output;
    };
    const auto last = std::ranges::find_if(program_.steps, [&](const Step& step) {
      return std::ranges::any_of(step.views, is_output);
    });
    for (const Step* step : steps_needed_by(last)) run(*step);
    const auto slot = std::ranges::find_if(last->views, is_output) - last->views.begin();
    return engines_.reference_for(last->problem.kind())
        .evaluate(last->problem, context_for(*last), static_cast<int>(slot), positions);
  }

 private:
  std::vector<const Step*> steps_needed_by(std::vector<Step>::iterator last) const {
    std::vector<bool> is_read(bases_.size());
    std::vector<const Step*> steps;
    for (const View& view : last->views) is_read[view.place.buffer] = true;
    while (last != program_.steps.begin()) {
      const Step& step = *--last;
      bool is_needed = false;
      for (int slot = 0; slot < step.slots(); ++slot) {
        const bool writes = step.problem.operands[slot].access == Access::written;
        is_needed = is_needed || (writes && is_read[step.views[slot].place.buffer]);
      }
      if (!is_needed) continue;
      for (const View& view : step.views) is_read[view.place.buffer] = true;
      steps.push_back(&step);
    }
    std::ranges::reverse(steps);
    return steps;
  }

  void run(const Step& step) {
    for (int slot = 0; slot < step.slots(); ++slot) {
      if (step.problem.operands[slot].access != Access::written) continue;
      const int buffer = step.views[slot].place.buffer;
      scratch_[buffer].resize(program_.buffers[buffer].bytes.hint());
      bases_[buffer] = scratch_[buffer].data();
    }
    if (writes_nothing(step.problem)) return;
    const Engine& engine = engines_.reference_for(step.problem.kind());
    engine.build({step.problem, host_, context_.threads}, {}).run(context_for(step));
  }

  const Context& context_for(const Step& step) {
    arguments_.clear();
    for (const auto& [place, spec] : step.views) {
      arguments_.push_back(static_cast<std::byte*>(bases_[place.buffer]) + place.offset.hint());
    }
    context_.arguments = {step.problem.operands, arguments_};
    return context_;
  }

  const EngineList& engines_;
  const DeviceFacts host_{.kind = "cpu"};
  Program program_;
  Context context_;
  std::vector<void*> bases_;
  std::vector<std::vector<std::byte>> scratch_;
  std::vector<void*> arguments_;
};

/// Follows elements back through the nodes that only move or narrow them, since only the piece that
/// computes an element knows its tolerance.
struct Origins {
  const EngineList& engines;
  const GraphData& graph;
  const PlanData& plan;
  std::span<const Binding> inputs;
  int output;

  std::vector<Expected> of(int value, std::vector<std::int64_t> positions) const {
    if (positions.empty()) return {};
    while (const Node* const view = view_that_makes(graph, value)) {
      trace_back(graph, *view, positions);
      value = view->inputs[0].tensor;
    }
    const TensorData& tensor = graph.tensors[value];
    const auto keeps_values = [&](const Edge& input) {
      const Type type = graph.tensors[input.tensor].type;
      return type == tensor.type || (type == f32 && (tensor.type == bf16 || tensor.type == f16));
    };
    if (tensor.producer >= 0 &&
        std::ranges::all_of(graph.nodes[tensor.producer].inputs, keeps_values)) {
      const Node& node = graph.nodes[tensor.producer];
      if (std::holds_alternative<Convert>(node.kind))
        return of(node.inputs[0].tensor, std::move(positions));
      if (const auto* const joining = std::get_if<Concat>(std::get_if<Operation>(&node.kind))) {
        return of_parts(node, joining->axis, fix(tensor.dims), positions);
      }
    }
    const GraphData isolated = isolate(graph, plan, output, value);
    return Evaluation(engines, isolated, plan, inputs).of(output, positions);
  }

  std::vector<Expected> of_parts(const Node& concat, int axis, const Dims& dims,
                                 std::span<const std::int64_t> positions) const {
    std::vector<Expected> all(positions.size());
    const std::int64_t inner = dims.from(axis + 1).product();
    const std::int64_t period = dims[axis] * inner;
    std::int64_t begin = 0;
    for (const Edge& part : concat.inputs) {
      const std::int64_t length = graph.tensors[part.tensor].dims[axis].fix() * inner;
      std::vector<std::size_t> places;
      std::vector<std::int64_t> within;
      for (std::size_t place = 0; place < positions.size(); ++place) {
        const std::int64_t offset = positions[place] % period - begin;
        if (offset < 0 || offset >= length) continue;
        places.push_back(place);
        within.push_back(positions[place] / period * length + offset);
      }
      const std::vector<Expected> found = of(part.tensor, std::move(within));
      for (std::size_t at = 0; at < places.size(); ++at) all[places[at]] = found[at];
      begin += length;
    }
    return all;
  }
};

std::vector<Expected> expected_values(const EngineList& engines, const GraphData& graph,
                                      const PlanData& plan, std::span<const Binding> inputs,
                                      Uid output, std::span<const std::int64_t> positions) {
  const auto found = graph.tensor_by_uid.find(output);
  if (found == graph.tensor_by_uid.end() ||
      graph.tensors[found->second].kind != TensorKind::output) {
    fail("reference: the graph has no output with UID {}", output);
  }
  const TensorData& tensor = graph.tensors[found->second];
  for (const std::int64_t position : positions) {
    if (position >= 0 && position < tensor.dims.product()) continue;
    fail("reference: output \"{}\" {} has no element {}", tensor.name, to_string(tensor.dims),
         position);
  }
  const GraphData literal = rewrite_literally(graph);
  return Origins{engines, literal, plan, inputs, found->second}.of(
      literal.tensors[found->second].source, {positions.begin(), positions.end()});
}

}  // namespace
}  // namespace detail

std::vector<Expected> Runtime::reference(const Graph& graph, const Plan& plan,
                                         std::span<const Binding> inputs, Uid output,
                                         std::span<const std::int64_t> positions) const try {
  return detail::expected_values(*data_->registry.list(), detail::GraphData::of(graph),
                                 detail::PlanData::of(plan), inputs, output, positions);
} catch (...) {
  throw detail::caught_error(ErrorCode::invalid_argument);
}

}  // namespace keirin
