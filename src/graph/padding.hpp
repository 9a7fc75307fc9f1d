// Recognising what `pad` adds to a graph. It has no operation of its own: each padded axis is a
// Concat of the tensor and its margins, the last axis last.
#pragma once

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

/// Whether this is the constant that `pad` broadcasts for margins of zeros. Unlike the value of any
/// other constant, that is part of a graph's key, so a cached plan may rely on it.
bool is_padding_zero(const TensorData& tensor);

struct ZeroPadding {
  int source = 0;  ///< The tensor between the margins.
  int axis = 0;
  std::int64_t before = 0;
  std::int64_t after = 0;
};

/// If `tensor` is another one with margins of zeros along one axis. Ask again of the source for the
/// other axes.
std::optional<ZeroPadding> zero_padding_of(const GraphData& graph, int tensor);

}  // namespace keirin::detail
