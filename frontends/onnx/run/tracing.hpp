// Builds a stage's graph from its nodes.
#pragma once

#include "frontends/onnx/run/analysis.hpp"

namespace keirin::detail::onnx {

/// A run of nodes that is traced into one graph.
struct Section {
  struct Output {
    int value;
    std::optional<Type> type = {};  ///< The declared one, for an output of the model.
  };

  std::shared_ptr<const Program> program;
  std::shared_ptr<const Analysis> analysis;
  std::vector<const Node*> nodes = {};  ///< Without the constant ones.
  std::vector<int> inputs = {};
  /// A further input follows, which holds the model's key and a new stream of random numbers.
  bool is_random = false;
  std::vector<Output> outputs = {};

  std::vector<Tensor> operator()(Trace& trace) const;
};

}  // namespace keirin::detail::onnx
