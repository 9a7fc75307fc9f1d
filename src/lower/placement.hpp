// Giving each tensor of a graph its buffer and its strides.
#pragma once

#include "src/graph/graph_data.hpp"
#include "src/lower/program.hpp"

namespace keirin::detail {

/// An open layout is settled when the tensor is first met, as the step that meets it prefers.
class Placement {
 public:
  Placement(const GraphData& graph, Program& program);

  /// Where to read a tensor. Appends a copy to the program for a view that strides cannot express.
  View source(int tensor, const Layout& preferred);
  /// Where to write a tensor: in the output that holds it if possible, else in a new buffer. A
  /// folded tensor always gets a new one.
  View destination(int tensor, const Layout& preferred, bool folded);
  /// Appends a copy for each output that no step has written, and lists the ports.
  void finish();

 private:
  struct Placed {
    std::optional<View> view = {};
    int output = -1;       ///< The first output that holds it.
    bool written = false;  ///< For an output: by the step that computes its value.
  };

  /// A tensor that an output holds, and where it lies in that output.
  struct Held {
    int tensor;
    View view;
  };

  const View& external(int tensor, const Layout& preferred);
  const View& output_view(int output, const Layout& preferred);
  Held earliest_held(int output, const Layout& preferred);
  View through(const Node& node, View view);
  View sliced(const Slice& slice, const Shape& dims, View view);
  View copied(const View& view, const Layout& layout);
  void copy_to_output(int output);

  const GraphData& graph_;
  Program& program_;
  std::vector<Placed> tensors_;
};

}  // namespace keirin::detail
