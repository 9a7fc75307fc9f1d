// Which of the host's nodes Keirin can run. A node cannot be handed back once it is claimed, so
// this must find every refusal that the first run would.
#pragma once

#include "frontends/onnx/file/file.hpp"
#include "frontends/onnxruntime/options.hpp"

namespace keirin::detail::onnxruntime {

class Support {
 public:
  Support(const OrtSessionOptions* session, const Options& options);
  Support(const Support&) = delete;
  Support& operator=(const Support&) = delete;

  /// Why this node of the graph must be left to the host, if it must.
  std::optional<std::string> objection_to(const OrtGraph* graph, const OrtNode* node);

 private:
  void require(const OrtGraph* graph, const OrtNode* node);
  std::optional<Error> refusal_of(onnx::File file);
  bool is_replaced(const std::string& constant);

  bool takes_slow_nodes_;  // Those that only the reference engine can run.
  ModelOptions trial_options_;
  std::map<std::string, std::optional<Error>> refusals_;  // Of each form of node that was tried.
  std::unique_ptr<OrtSessionOptions, void (*)(OrtSessionOptions*)> session_copy_;
  std::map<std::string, bool> replaced_;
};

}  // namespace keirin::detail::onnxruntime
