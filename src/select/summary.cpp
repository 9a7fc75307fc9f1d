#include "src/select/summary.hpp"

#include <fmt/ranges.h>

#include "src/graph/queries.hpp"

namespace keirin::detail {
namespace {

std::string window_text(const Window& window) {
  std::string text = " " + size_text(window.size);
  if (window.stride.product() != 1) text += " stride " + size_text(window.stride);
  if (window.dilation.product() != 1) text += " dilation " + size_text(window.dilation);
  return text;
}

/// As in the "max " of "max pool".
std::string mode_text(const Operation& operation) {
  const auto text = [](const auto& attributes) -> std::string {
    if constexpr (requires { attributes.mode; })
      return fmt::format("{} ", listed_name(attributes.mode));
    return {};
  };
  return std::visit(text, operation);
}

std::string shape_text(const TensorSpec& spec) {
  return fmt::format("{} {}", name_of(spec.type), to_string(spec.dims));
}

/// As in "f32 1x64x56x56 channels-last". Strides would be too long for a line of a table.
std::string brief_text(const TensorSpec& spec) {
  std::string layout = layout_text(spec);
  if (layout.starts_with("strides")) layout = "strided";
  return fmt::format("{} {} {}", name_of(spec.type), size_text(spec.dims), layout);
}

std::string operation_text(const Problem& problem) {
  if (problem.kind() == OpKind::pointwise) {
    return problem.epilogue.empty() ? "pointwise copy" : "pointwise " + epilogue_text(problem);
  }
  std::string text = mode_text(problem.operation) + std::string(name_of(problem.kind()));
  if (const Window* window = problem.window()) text += window_text(*window);
  if (!problem.epilogue.empty()) text += ", then " + epilogue_text(problem);
  return text;
}

}  // namespace

std::string size_text(const Dims& size) {
  return fmt::to_string(fmt::join(size.begin(), size.end(), "x"));
}

std::string layout_text(const Layout& layout) {
  switch (layout.kind) {
    case Layout::Kind::channels_last:
      return "channels-last";
    case Layout::Kind::ordered:
      return "axis order " + to_string(layout.values);
    case Layout::Kind::strided:
      return "strides " + to_string(layout.values);
    default:
      return "row-major";
  }
}

std::string layout_text(const TensorSpec& spec) {
  if (spec.has_layout(row_major)) return layout_text(row_major);
  const bool is_image = spec.rank() > 2 && spec.has_layout(channels_last);
  return layout_text(is_image ? channels_last : strided(spec.strides));
}

std::string epilogue_text(const Problem& problem) {
  std::vector<std::string> names;
  for (const EpilogueStep& step : problem.epilogue) {
    names.emplace_back(name_of(step.formula.function));
    if (step.formula.form != Form::value) names.back() += "'";
    if (step.is_typed()) names.back() += fmt::format(" {}", name_of(step.type));
  }
  return fmt::to_string(fmt::join(names, ", "));
}

std::string summary_of(const Problem& problem) {
  return fmt::format("{} ({} -> {})", operation_text(problem),
                     shape_text(problem.operands.front().spec), shape_text(problem[Role::result]));
}

std::string step_text(const Problem& problem, bool layout_copy) {
  return layout_copy ? "layout copy" : operation_text(problem);
}

std::vector<std::vector<std::string>> step_rows(std::span<const PlanStep> steps) {
  std::vector<std::vector<std::string>> rows = {
      {"step", "first input", "result", "candidate", "operation"}};
  for (const auto& [problem, tag, notes, layout_copy, threads, joined] : steps) {
    rows.push_back({fmt::format("{:4}{}", rows.size(), joined ? "+" : ""),
                    brief_text(problem.operands.front().spec), brief_text(problem[Role::result]),
                    tag, step_text(problem, layout_copy)});
  }
  return rows;
}

}  // namespace keirin::detail
