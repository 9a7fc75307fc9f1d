#include "engines/cpu/filter/path.hpp"

#include <limits>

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
      !(fold == Fold::average && path.method == Method::separable)) {
    path.first = integer_folds(fold, input.type, Labels::none, set);
    path.later = integer_folds(fold, input.type, Labels::floats, set);
    if (path.first) return;
  }
  path.first = float_folds(fold, input.type, Labels::none, set);
  path.later = float_folds(fold, f32, Labels::floats, set);
  path.stages_input |= path.first == nullptr;
  path.stages_result |= result.type != f32;
  if (fold == Fold::route) {
    const TensorSpec& indices = problem[Role::indices];
    path.stages_indices = indices.type != u8 || !Images(indices).channels_adjacent();
    path.first = float_folds(fold, f32, path.stages_indices ? Labels::floats : Labels::bytes, set);
  } else if (path.stages_input) {
    path.first = float_folds(fold, f32, Labels::none, set);
  }
}

double mean_taps(const AxisFilter& filter) {
  double sum = 0;
  for (const Taps& taps : filter.taps) sum += static_cast<double>(taps.count);
  return sum / static_cast<double>(filter.outputs());
}

/// How many times a sweep along the width sets up its taps for one row.
double runs_of(const AxisFilter& filter) {
  return static_cast<double>(std::ranges::count(filter.taps, 1, &Taps::run));
}

/// A cycle for each vector that is loaded or stored, and the setting up of each run of outputs.
double cycles_of(const Path& path, const FilterWork& work, const Problem& problem) {
  const TensorSpec& input = problem[input_of(problem)];
  const auto outputs = static_cast<double>(problem[Role::result].elements());
  auto elements = static_cast<double>(input.elements());
  double moves = (path.stages_input ? 2 * elements : 0) + (path.stages_result ? 2 * outputs : 0);
  constexpr double run_cycles = 80;
  // A pixel of few channels takes a whole vector, unless a run of them counts as one.
  const auto channels = static_cast<double>(input.dims[1]);
  const bool fills_vectors = path.method == Method::gather || work.filter[width].slides_by_one();
  const double idleness = fills_vectors ? 1 : std::max(1.0, path.first->lanes / channels);
  const auto pixels = outputs / static_cast<double>(problem[Role::result].dims[1]);
  const double setup = run_cycles * runs_of(work.filter[width]) * pixels /
                       static_cast<double>(work.filter[width].outputs());
  if (path.method == Method::direct) {
    double taps = 1;
    for (const AxisFilter& axis : work.filter) taps *= mean_taps(axis);
    return (moves + idleness * outputs * (taps + 1)) / path.first->lanes + setup;
  }
  if (input.type != path.first->output_type) moves += elements;  // To widen them.
  const int arrays = work.fold == Fold::labelled_max ? 2 : 1;
  for (const std::int64_t axis : path.order) {
    const auto inputs = std::max<std::int64_t>(1, Images(input).size(static_cast<int>(axis)));
    elements *= static_cast<double>(work.filter[axis].outputs()) / static_cast<double>(inputs);
    moves +=
        arrays * elements * (mean_taps(work.filter[axis]) + 1) * (axis == width ? idleness : 1);
  }
  constexpr int gathered_in_a_cycle = 2;
  const int lanes = path.method == Method::gather ? gathered_in_a_cycle : path.first->lanes;
  // A whole window's loads hide an average's division, and those of its last axis do not (Zen 3).
  constexpr double division_cycles = 3;
  if (work.fold == Fold::average) moves += division_cycles * outputs;
  return moves / lanes + setup / static_cast<double>(path.tiling_terms.fewest_rows);
}

bool has_adjacent_columns(const TensorSpec& spec) { return spec.strides.back() == 1; }

bool has_gapless_pixels(const TensorSpec& spec) {
  return Images(spec).channels_adjacent() && spec.strides.back() == spec.dims[1];
}

/// Settles a gathering path, if the problem has one.
bool choose_gather(Path& path, const FilterWork& work, const Problem& problem, InstructionSet set) {
  // Its tables grow with the taps and the row.
  constexpr std::int64_t most_entries = 1 << 20;
  const TensorSpec& input = problem[input_of(problem)];
  const TensorSpec& result = problem[Role::result];
  const bool planar = has_adjacent_columns(input) && has_adjacent_columns(result);
  const std::int64_t row = std::max(input.dims.back(), result.dims.back()) * input.dims[1];
  path.first = float_folds(work.fold, input.type, Labels::none, set);
  path.later = float_folds(work.fold, f32, Labels::floats, set);
  path.stages_result = result.type != f32 || !problem.epilogue.empty();
  path.tiling_terms.single_channels = planar;
  return !problem.has(Role::indices) && input.dims[1] < set.lanes() && path.first &&
         (input.type == f32 || path.order.size() > 1) &&
         (planar || (has_gapless_pixels(input) && has_gapless_pixels(result))) &&
         row <= most_entries / std::max<std::int64_t>(1, work.filter[width].most_taps());
}

/// Gathering an element takes about half as long as folding a pixel in a vector of its own, and a
/// quarter with the transposing that planes need (Zen 5). A window that slides by one pixel over
/// adjacent channels fills its vectors without gathering.
bool prefers_gather(const FilterWork& work, const Problem& problem) {
  const TensorSpec& input = problem[input_of(problem)];
  if (!has_gapless_pixels(input)) return input.dims[1] <= 4;
  return input.dims[1] <= 2 && !work.filter[width].slides_by_one();
}

std::optional<Path> path_by(Method method, const FilterWork& work, const Request& request) {
  const Problem& problem = request.problem;
  const InstructionSet set = instruction_set_of(request.device);
  Path path = {method,
               order_of(work, Images(problem[input_of(problem)]), method != Method::direct)};
  if (method != Method::gather) {
    choose_kernels(path, work.fold, problem, set);
  } else if (!choose_gather(path, work, problem, set)) {
    return {};
  }
  const bool must_be_direct = work.fold == Fold::route;
  std::int64_t window = 1;
  for (const AxisFilter& axis : work.filter) window *= axis.most_taps();
  const bool may_be_direct = must_be_direct || window <= path.first->most_taps;
  if (method == Method::direct ? !may_be_direct : must_be_direct) return {};

  TilingTerms& terms = path.tiling_terms;
  terms.element_bytes = bits_of(path.first->output_type) / 8;
  terms.staged = path.stages_input;
  terms.works_on_input_rows = path.stages_input || path.stages_indices ||
                              (path.order.size() > 1 && path.order[0] != height);
  // Two rows share their inputs in L1. Many runs need more, to share their setting up.
  constexpr double many_runs = 8;
  terms.fewest_rows = terms.works_on_input_rows ? 4 : 2;
  if (method == Method::separable && runs_of(work.filter[width]) > many_runs) terms.fewest_rows = 8;
  terms.cycles = cycles_of(path, work, problem);
  return path;
}

}  // namespace

Problem Path::as_staged(Problem problem) const {
  for (Operand& operand : problem.operands) {
    if (first->output_type == s32 && operand.role != Role::indices) operand.spec.type = f32;
  }
  return problem;
}

std::vector<Path> paths_for(const FilterWork& work, const Request& request) {
  std::vector<Path> paths;
  for (const Method method : {Method::separable, Method::direct, Method::gather}) {
    if (const auto path = path_by(method, work, request)) paths.push_back(*path);
  }
  const bool gathers = prefers_gather(work, request.problem);
  std::ranges::stable_sort(paths, {}, [&](const Path& path) {
    if (path.method != Method::gather) return path.tiling_terms.cycles;
    return gathers ? 0 : std::numeric_limits<double>::infinity();
  });
  return paths;
}

}  // namespace keirin::engines::filter
