#include "src/lower/ties.hpp"

#include <set>

#include "src/graph/constant.hpp"

namespace keirin::detail {
namespace {

/// More rows would repay a packing.
constexpr std::int64_t most_rows = 8;
constexpr int word_bytes = 4;

/// That of an operand which lies in a constant that a model could give up, or else null.
const Constant* weight_in(const Program& program, const GraphData& graph, const View& view) {
  const Buffer& buffer = program.buffers[view.place.buffer];
  if (buffer.storage != Storage::constant || !program.is_constant(view)) return nullptr;
  const Constant& constant = graph.tensors[buffer.tensor].constant.value();
  return ConstantData::of(constant).may_give_up ? &constant : nullptr;
}

}  // namespace

void read_tied_weights_in_place(Program& program, const GraphData& graph,
                                const FirstEngine& first_engine_for) {
  // Only a model gives up weights. A deterministic one must have one engine for any number of rows.
  if (!graph.symbols || program.numerics.deterministic) return;
  std::set<std::uint64_t> tables;
  for (Step& step : program.steps) {
    if (program.is_folded(step)) continue;
    if (step.problem.kind() == OpKind::gather) {
      const Constant* table = weight_in(program, graph, step.views[step.problem.slot(Role::x)]);
      if (table != nullptr) tables.insert(table->id());
    }
    if (step.problem.kind() != OpKind::matmul) continue;
    const int slot = step.problem.slot(Role::w);
    View& w = step.views[slot];
    const Constant* weight = weight_in(program, graph, w);
    if (weight == nullptr || !tables.contains(weight->id()) || w.place.offset % word_bytes != 0) {
      continue;
    }
    Problem in_place = step.problem;
    in_place.operands[slot].access = Access::read;
    in_place.operands[slot].spec.alignment = std::max(w.spec.alignment, word_bytes);
    // Few engines read quantised weights quickly unless they are packed.
    if (is_integer(w.spec.type) && first_engine_for(in_place) != first_engine_for(step.problem)) {
      continue;
    }
    Shape rows = step.views[step.problem.slot(Role::result)].spec.dims;
    rows[rows.size() - 1] = 1;
    if (rows.product() > most_rows) continue;
    w.spec.alignment = in_place.operands[slot].spec.alignment;
    step.problem = std::move(in_place);
  }
}

}  // namespace keirin::detail
