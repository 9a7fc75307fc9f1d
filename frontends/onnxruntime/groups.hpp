// Cuts a graph into the groups of nodes that Keirin claims.
#pragma once

#include "frontends/onnxruntime/host.hpp"

namespace keirin::detail::onnxruntime {

struct GraphNode {
  const OrtNode* node;
  std::optional<std::string> objection;  ///< Why it is left to the host, if it is.
};

using Group = std::vector<const OrtNode*>;

struct GroupRules {
  bool claims_all;  ///< Otherwise a group is left out if it would gain too little.
  /// Whether the host gives a group the values that only the graphs within its nodes read.
  bool passes_outer_values;
};

/// The nodes are all those of a graph, in order. Each that is in no group has an objection
/// afterwards.
std::vector<Group> form_groups(std::span<GraphNode> nodes, GroupRules rules);

}  // namespace keirin::detail::onnxruntime
