#include "src/model/adapting.hpp"

#include "src/graph/builder.hpp"
#include "src/model/stage.hpp"
#include "src/model/trace.hpp"

namespace keirin::detail {
namespace {

Tensor in_type(const Tensor& x, Type type) { return x.type() == type ? x : convert(x, type); }

/// Has the model read what is `stored` in place of its `present`. The nodes that make it, from
/// `first_new` on, move ahead of those readers.
void read_stored(const Tensor& present, const Tensor& stored, std::ptrdiff_t first_new) {
  GraphData& graph = *GraphData::of(present);
  const int old = GraphData::index_of(present);
  const int replacement = GraphData::index_of(in_type(stored, present.type()));
  const int place = graph.tensors[old].producer + 1;
  const auto later =
      std::rotate(graph.nodes.begin() + place, graph.nodes.begin() + first_new, graph.nodes.end());
  for (int index = place; index < std::ssize(graph.nodes); ++index) {
    for (const Edge& edge : graph.nodes[index].outputs) graph.tensors[edge.tensor].producer = index;
  }
  for (Node& node : std::span(later, graph.nodes.end())) {
    for (Edge& edge : node.inputs) {
      if (edge.tensor == old) edge.tensor = replacement;
    }
  }
}

struct Cache {
  const Pair& pair;
  Tensor buffer;
  Tensor past;  ///< What the model sees of it.
};

/// The buffer with the present in it, if the model makes that by adding to the past and it fits.
OptionalTensor written_in_place(const Trace& trace, const Cache& cache, const Tensor& present) {
  const std::shared_ptr<GraphData>& graph = GraphData::of(present);
  const int producer = graph->tensors[GraphData::index_of(present)].producer;
  if (producer < 0 || present.type() != cache.past.type()) return std::nullopt;
  const Node& node = graph->nodes[producer];
  if (node.inputs.size() < 2 || node.inputs[0].tensor != GraphData::index_of(cache.past)) {
    return std::nullopt;
  }
  std::vector<Tensor> rest;
  for (const Edge& edge : std::span(node.inputs).subspan(1)) rest.emplace_back(graph, edge.tensor);
  const auto* const concatenation = std::get_if<Concat>(std::get_if<Operation>(&node.kind));
  const auto* const update = std::get_if<UpdateSlice>(std::get_if<Operation>(&node.kind));
  const int axis = cache.pair.axis;
  const std::ptrdiff_t first_new = std::ssize(graph->nodes);
  if (cache.pair.has_slack) {
    if (update == nullptr || update->axis != axis) return std::nullopt;
    Tensor written = update_slice(cache.buffer, rest[0], rest[1], axis);
    read_stored(present, written, first_new);
    return written;
  }
  if (concatenation == nullptr || concatenation->axis != axis ||
      present.shape()[axis] > cache.buffer.shape()[axis]) {
    return std::nullopt;
  }
  const Tensor start = trace.tensor_of(std::array{cache.past.shape()[axis]});
  Tensor written =
      update_slice(cache.buffer, rest.size() == 1 ? rest[0] : concat(rest, axis), start, axis);
  read_stored(present, slice(written, axis, 0, present.shape()[axis]), first_new);
  return written;
}

/// A new buffer with the present in it. If the model puts that together as later calls will in
/// place, it reads it as rounded, as they do.
Tensor written_anew(const Cache& cache, const Tensor& present) {
  if (present.type() == cache.buffer.type()) return present;
  const GraphData& graph = *GraphData::of(present);
  const std::ptrdiff_t first_new = std::ssize(graph.nodes);
  Tensor written = convert(present, cache.buffer.type());
  const int producer = graph.tensors[GraphData::index_of(present)].producer;
  const auto* const operation =
      producer < 0 ? nullptr : std::get_if<Operation>(&graph.nodes[producer].kind);
  if (std::get_if<Concat>(operation) || std::get_if<UpdateSlice>(operation)) {
    read_stored(present, written, first_new);
  }
  return written;
}

/// The keys of a cache with slack go where the mask says, so one of the wrong length would have
/// them overwrite others, or leave a gap.
void check_added(const Tensor& present, int axis, Size expected) {
  const GraphData& graph = *GraphData::of(present);
  const int producer = graph.tensors[GraphData::index_of(present)].producer;
  for (const Edge& edge : producer < 0 ? std::span<const Edge>() : graph.nodes[producer].inputs) {
    const Shape& dims = graph.tensors[edge.tensor].dims;
    if (edge.role != Role::updates || dims[axis] == expected) continue;
    fail("the mask must cover the state's positions and {} new ones, but has {} new ones",
         dims[axis].hint(), expected.hint());
  }
}

std::vector<Tensor> trace_with_state(const Adaptation& adaptation, Trace& trace,
                                     const Tracer& tracer) {
  TraceData& data = TraceData::of(trace);
  std::vector<Size> lengths = trace.sizes_in(data.inputs.back());
  data.inputs.pop_back();
  std::vector<Cache> caches;
  for (const Pair& pair : adaptation.pairs) {
    const std::size_t index = caches.size();
    const Tensor buffer = data.inputs[pair.input];
    const bool is_whole = pair.axis < 0 || pair.has_slack;
    const Tensor filled = is_whole ? buffer : slice(buffer, pair.axis, 0, lengths[index]);
    data.inputs[pair.input] = in_type(filled, adaptation.types[index]);
    caches.push_back({pair, buffer, data.inputs[pair.input]});
  }
  std::vector<Tensor> results = tracer(trace);
  for (std::size_t index = 0; index < caches.size(); ++index) {
    const Cache& cache = caches[index];
    Tensor& present = results.at(cache.pair.output);
    if (cache.pair.axis < 0) continue;
    if (present.rank() != cache.past.rank()) {
      fail("the state's input \"{}\" is {}, but its output is {}", cache.buffer.name(),
           to_string(cache.past.shape()), to_string(present.shape()));
    }
    if (cache.pair.has_slack) check_added(present, cache.pair.axis, lengths[index]);
    lengths[index] = present.shape()[cache.pair.axis];
    const OptionalTensor written = written_in_place(trace, cache, present);
    if (written) data.aliases.emplace(cache.pair.output, cache.buffer);
    present = written ? *written : written_anew(cache, present);
  }
  results.push_back(trace.tensor_of(lengths));
  return results;
}

std::vector<Tensor> trace_adapted(const Adaptation& adaptation, Trace& trace,
                                  const Tracer& tracer) {
  std::vector<Tensor> results =
      adaptation.pairs.empty() ? tracer(trace) : trace_with_state(adaptation, trace, tracer);
  for (int output = 0; adaptation.last_position && output < std::ssize(results); ++output) {
    const Shape shape = results[output].shape();
    const bool is_held = std::ranges::count(adaptation.pairs, output, &Pair::output) > 0;
    if (is_held || shape.size() != 3 || shape[1] <= 1) continue;
    results[output] = slice(results[output], 1, shape[1] - 1, shape[1]);
  }
  return results;
}

}  // namespace

Stage adapted(const Stage& stage, const Adaptation& adaptation) {
  return with_tracer_around(stage, adaptation.pairs, std::bind_front(trace_adapted, adaptation));
}

}  // namespace keirin::detail
