// The values of small tensors that follow from constants and sizes, found while a graph is built.
//
// Exporters compute a shape with ordinary operations: they gather from one, multiply, and join the
// parts. Moves of elements and arithmetic on integers are repeated here on sizes, so the results
// are expressions that the algebra understands. Any other node is handed to the kernels, in a plan
// of its own. If its arguments are symbolic, its result is a function of them that runs that plan.
#pragma once

#include <keirin/stage.hpp>

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

/// In row-major order. A float is held as the bits of a double.
using Elements = std::vector<Size>;

std::int64_t element_at(const TensorSpec& spec, const void* data, std::int64_t position);
double number_of(Type type, std::int64_t element);

class KnownValues {
 public:
  /// Gives the element of an input, both by their positions.
  using ReadInput = std::function<Size(int tensor, std::int64_t position)>;

  KnownValues(std::shared_ptr<GraphData> graph, Runtime runtime, ReadInput read_input)
      : graph_(std::move(graph)),
        runtime_(std::move(runtime)),
        read_input_(std::move(read_input)) {}

  /// Throws if the tensor, or an input that it depends on, is too large.
  const Elements& of(int tensor);
  /// For a tensor of one element that depends on no input and on no symbolic size.
  std::optional<std::int64_t> constant(int tensor);
  /// Has each node that an output needs read such a tensor as a constant, which rules can match.
  void fold_scalars();

 private:
  /// The nodes that compute a tensor from the nearest small ones and from large constants.
  struct Region {
    std::vector<int> nodes = {};  ///< In order.
    std::vector<int> sources = {};
  };

  bool evaluate(int tensor, bool may_vary);
  Region region_of(int tensor) const;
  Elements read(int tensor) const;
  Elements run(const Region& region, int tensor) const;
  bool depends_on_input(int tensor);

  std::shared_ptr<GraphData> graph_;
  Runtime runtime_;
  ReadInput read_input_;
  std::unordered_map<int, Elements> known_;
  std::unordered_set<int> varying_;  ///< `constant` has given up on these.
  std::vector<bool> from_input_;
};

/// The result of a node that moves elements, or computes with integers that do not wrap. None for
/// any other. `inputs` has the elements of each of its inputs.
std::optional<Elements> compute_on_sizes(const GraphData& graph, const Node& node,
                                         std::span<const Elements* const> inputs);

}  // namespace keirin::detail
