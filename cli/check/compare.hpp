// Compares an output with its expected values.
#pragma once

#include <keirin/problem.hpp>

#include "cli/batch/random.hpp"
#include "cli/batch/words.hpp"

namespace keirin::cli {

inline constexpr double f32_epsilon = 0x1p-23;

/// How far a value may be from the expected one before it is rounded to the output's type: the
/// largest of these allowances. By default there is none.
struct Strictness {
  double relative = 0;  ///< As in benchdnn, it is absolute where the expected value is tiny.
  double absolute = 0;
  double of_largest = 0;    ///< Times the largest expected value, for sums that cancel.
  double of_tolerance = 0;  ///< Times `Expected::tolerance`, where no fill can make a result exact.
  /// If not 0, an f32 output that needs more than `relative` and `absolute` anywhere must also have
  /// errors whose L2 norm is within this share of the expected values'.
  double of_norm = 0;
  double most_zeros = 0.3;  ///< An output with a larger share of zeros shows too little.
};

struct Comparison {
  std::int64_t errors = 0;
  std::int64_t total = 0;
  bool too_many_zeros = false;
  Words complaints = {};

  /// Counts an error, and keeps the first few.
  void complain(std::string complaint);
};

struct Sample {
  std::vector<std::int64_t> positions;
  std::vector<Expected> expected = {};
};

/// All positions if there are no more than `count`, and otherwise about that many: every
/// combination of a few indices along each axis, its first and its last among them. So the sample
/// has all corners and parts of all edges, and its elements share the rows that they are made from.
std::vector<std::int64_t> choose_positions(const Dims& dims, std::int64_t count, Random random);

void compare(std::string_view name, const TensorSpec& spec, const std::byte* data,
             const Sample& sample, const Strictness& strictness, Comparison& comparison);

}  // namespace keirin::cli
