// Which of the host's nodes Keirin can run. A node cannot be handed back once it is claimed, so
// this must find every refusal that the first run would.
#pragma once

#include "frontends/onnxruntime/host.hpp"

namespace keirin::detail::onnxruntime {

class Support {
 public:
  /// Unless `takes_slow_nodes`, one that only the reference engine can run is refused.
  Support(const ModelOptions& options, bool takes_slow_nodes);

  /// Why this node of the graph must be left to the host, if it must.
  std::optional<std::string> objection_to(const OrtGraph* graph, const OrtNode* node);

 private:
  void require(const OrtGraph* graph, const OrtNode* node);

  ModelOptions trial_options_;
  std::map<std::string, std::optional<Error>> refusals_;  // Of each form of node that was tried.
};

}  // namespace keirin::detail::onnxruntime
