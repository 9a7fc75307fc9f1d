#pragma once

#include "python/bindings.hpp"

namespace bindings {

/// An input or an output.
struct Port {
  std::string name;
  Uid uid;
  Access access;
};

/// Python's Graph. It lists its ports, so that its plans can take arrays by name.
struct GraphWithPorts {
  Graph graph;
  std::vector<Port> ports = {};
};

}  // namespace bindings
