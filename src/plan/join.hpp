// Consecutive calls that share one parallel loop.
//
// A loop costs a barrier, and after it each thread reads what others wrote, from a cache that may
// be on another die. Three kinds of join avoid that, for kernels that can do part of their work:
//
// - Siblings read the same x and nothing of each other, as attention's three projections do. A
//   thread does its share of each in turn. Their weights stay apart, so none is copied.
// - An up projection reads the same x as its gate, and multiplies by that in its epilogue. A task
//   does one share of the gate, and then the same share of the projection.
// - In a pipeline each call reads only a few lines of the one before. See pipeline.hpp.
#pragma once

#include <span>
#include <vector>

#include "src/plan/pipeline.hpp"

namespace keirin::detail {

struct Blueprint;
struct Execution;

struct Join {
  int first = 0;  ///< Of the blueprint's calls.
  int count = 0;
  bool is_gated = false;
  std::optional<Pipeline> pipeline = {};
};

/// The blueprint's addresses still have the numbers of `buffers` for their bases. Those between the
/// stages of a pipeline shrink to what it needs.
std::vector<Join> find_joins(const Blueprint& blueprint, std::span<Buffer> buffers,
                             std::size_t l2_bytes);

/// If `seconds` is not empty, it gets the time that one of the threads spent on each call.
void run_join(const Join& join, const Execution& execution, std::span<double> seconds);

}  // namespace keirin::detail
