// Cuts a graph into the groups of nodes that Keirin claims.
#pragma once

#include "frontends/onnxruntime/host.hpp"

namespace keirin::detail::onnxruntime {

struct GraphNode {
  const OrtNode* node;
  std::optional<std::string> objection;  ///< Why it is left to the host, if it is.
};

using Group = std::vector<const OrtNode*>;

/// The nodes are all those of a graph, in order. Each that is in no group has an objection
/// afterwards. Unless `takes_small_groups`, a group is left out if it would gain too little.
std::vector<Group> form_groups(std::span<GraphNode> nodes, bool takes_small_groups);

}  // namespace keirin::detail::onnxruntime
