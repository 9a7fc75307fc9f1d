// Cutting a graph into pieces that one kernel can do. Layouts play no part in it.
#pragma once

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

struct Piece {
  const Node* anchor = nullptr;  ///< Without one, the piece is a Pointwise problem.
  /// Formulas and conversions, each after those that it reads.
  std::vector<const Node*> pointwise = {};
  int result = 0;         ///< The tensor that it stores.
  bool constant = false;  ///< All that it reads is.
};

struct Partition {
  std::vector<Piece> pieces;  ///< In an order in which they can run.
  std::vector<bool> needed;   ///< For each tensor, whether an output depends on it.
};

/// The graph has been through `rewrite`.
Partition partition(const GraphData& graph);

}  // namespace keirin::detail
