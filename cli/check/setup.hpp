// A Setup: a graph, with how to fill its inputs and how strictly to compare its outputs.
#pragma once

#include "cli/check/fill.hpp"
#include "cli/time/stopwatch.hpp"

namespace keirin::cli {

inline constexpr double f32_epsilon = 0x1p-23;

struct Setup {
  struct Input {
    Uid uid;
    std::string name;
    Fill fill;  ///< Without one, it is the forward setup's output of the same name.
    bool weights = false;

    bool is_saved() const { return !fill.draw && !fill.at; }
  };

  struct Output {
    Uid uid = {};
    std::string name;
    Strictness strictness = {};
    double terms = 1;  ///< That one element sums, which is what its expected value costs.
    /// Of a blocked one with padding, whether the element at a position is part of it.
    std::function<bool(std::int64_t)> is_padding = {};
  };

  Graph graph = {};
  std::vector<Input> inputs = {};
  std::vector<Output> outputs = {};
  std::unique_ptr<Setup> forward = {};  ///< Of a backward problem.
  double operations = 0;                ///< As benchdnn counts them.
  Numerics numerics = {};
  bool for_saturating_kernels = false;  ///< Whether the fills spare those with `Note::saturates`.
  std::size_t constant_bytes = 0;
  std::int64_t constant_elements = 0;
  double fill_seconds = 0;  ///< Spent on the constants.

  /// A constant for the graph, in host memory.
  Constant make_constant(const Fill& fill, std::string_view name, const TensorSpec& spec) {
    constant_bytes += spec.bytes();
    constant_elements += spec.elements();
    return timed(fill_seconds, [&] { return keirin::make_constant(name, spec, fill); });
  }
};

}  // namespace keirin::cli
