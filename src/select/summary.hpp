// Problems in a few words, for people. `Problem::text` is the complete form.
#pragma once

#include <keirin/plan.hpp>

namespace keirin::detail {

/// "3x3"
std::string size_text(const Dims& size);
/// "channels-last" or "strides [64, 1]"
std::string layout_text(const Layout& layout);
std::string layout_text(const TensorSpec& spec);
/// "add, relu"
std::string epilogue_text(const Problem& problem);
/// The operation, and the types and dimensions of its first input and its result.
std::string summary_of(const Problem& problem);

/// "conv 3x3 stride 2x2, then add, relu", or "layout copy" for one that the planner added.
std::string step_text(const Problem& problem, bool layout_copy);
/// The cells of a table with a heading, and a line for each step of a plan.
std::vector<std::vector<std::string>> step_rows(std::span<const PlanStep> steps);

}  // namespace keirin::detail
