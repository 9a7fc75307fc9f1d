#include "engines/cpu/filter/path.hpp"

#include "engines/cpu/filter/volume.hpp"

namespace keirin::engines::filter {
namespace {

/// The width is always swept, and last, since that sweep divides. The exception is the maximum with
/// labels, whose ties go to the first tap only if the fastest axis is first.
Dims order_of(const FilterWork& work, const Images& input, bool separable) {
  Dims order;
  for (const int axis : {depth, height}) {
    if (separable && !work.filter[axis].is_identity(input.size(axis))) order.push_back(axis);
  }
  order.push_back(width);
  if (work.fold == Fold::labelled_max) std::reverse(order.begin(), order.end());
  return order;
}

void choose_kernels(Path& path, Fold fold, const Problem& problem, InstructionSet set) {
  const TensorSpec& input = problem[input_of(problem)];
  const TensorSpec& result = problem[Role::result];
  path.stages_input = !Images(input).channels_adjacent();
  path.stages_result = !Images(result).channels_adjacent() || !problem.epilogue.empty();
  // Integers stay integers if nothing needs floats, and an average is rounded only once.
  if (problem.epilogue.empty() && result.type == input.type &&
      (input.type == s32 || !(path.stages_input || path.stages_result)) &&
      !(fold == Fold::average && path.separable)) {
    path.first = integer_folds(fold, input.type, false, set);
    path.later = integer_folds(fold, input.type, true, set);
    if (path.first) return;
  }
  path.first = float_folds(fold, input.type, false, set);
  path.later = float_folds(fold, f32, true, set);
  path.stages_input |= path.first == nullptr;
  path.stages_result |= result.type != f32;
  if (path.stages_input) path.first = float_folds(fold, f32, false, set);
}

double mean_taps(const AxisFilter& filter) {
  double sum = 0;
  for (const Taps& taps : filter.taps) sum += static_cast<double>(taps.count);
  return sum / static_cast<double>(filter.outputs());
}

/// A cycle for each vector that is loaded or stored.
double cycles_of(const Path& path, const FilterWork& work, const Problem& problem) {
  const TensorSpec& input = problem[input_of(problem)];
  const auto outputs = static_cast<double>(problem[Role::result].elements());
  auto elements = static_cast<double>(input.elements());
  double moves = (path.stages_input ? 2 * elements : 0) + (path.stages_result ? 2 * outputs : 0);
  if (!path.separable) {
    double taps = 1;
    for (const AxisFilter& axis : work.filter) taps *= mean_taps(axis);
    return (moves + outputs * (taps + 1)) / path.first->lanes;
  }
  if (input.type != path.first->output_type) moves += elements;  // To widen them.
  const int arrays = work.fold == Fold::labelled_max ? 2 : 1;
  for (const std::int64_t axis : path.order) {
    const auto inputs = std::max<std::int64_t>(1, Images(input).size(static_cast<int>(axis)));
    elements *= static_cast<double>(work.filter[axis].outputs()) / static_cast<double>(inputs);
    moves += arrays * elements * (mean_taps(work.filter[axis]) + 1);
  }
  return moves / path.first->lanes;
}

}  // namespace

Problem Path::as_staged(Problem problem) const {
  for (Operand& operand : problem.operands) {
    if (first->output_type == s32 && operand.role != Role::indices) operand.spec.type = f32;
  }
  return problem;
}

std::vector<Path> paths_for(const FilterWork& work, const Request& request) {
  const Problem& problem = request.problem;
  std::int64_t window = 1;
  for (const AxisFilter& axis : work.filter) window *= axis.most_taps();
  std::vector<Path> paths;
  for (const bool separable : {true, false}) {
    Path path = {separable, order_of(work, Images(problem[input_of(problem)]), separable)};
    choose_kernels(path, work.fold, problem, instruction_set_of(request.device));
    if (work.fold == Fold::route ? separable : !separable && window > path.first->most_taps)
      continue;
    path.tiling_terms = {.cycles = cycles_of(path, work, problem),
                         .element_bytes = bits_of(path.first->output_type) / 8,
                         .staged = path.stages_input,
                         .works_on_input_rows = path.stages_input || work.fold == Fold::route ||
                                                (path.order.size() > 1 && path.order[0] != height)};
    paths.push_back(path);
  }
  std::ranges::stable_sort(paths, {}, [](const Path& path) { return path.tiling_terms.cycles; });
  return paths;
}

}  // namespace keirin::engines::filter
