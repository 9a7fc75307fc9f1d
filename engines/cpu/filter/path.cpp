#include "engines/cpu/filter/path.hpp"

#include "engines/cpu/filter/estimates.hpp"
#include "engines/cpu/filter/row_gather.hpp"
#include "engines/cpu/filter/sliding.hpp"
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

void choose_sliding(Path& path, const FilterWork& work, const Problem& problem,
                    InstructionSet set) {
  const TensorSpec& input = problem[input_of(problem)];
  const Type type = path.first->output_type;
  for (const std::int64_t axis : path.order) {
    const AxisFilter& filter = work.filter[axis];
    const bool widens = axis == path.order[0] && !path.stages_input && input.type != type;
    // A tile is one plane deep, so the depth has nothing to share.
    if (axis != depth && filter.has_pivots && !widens &&
        sliding_pays(filter, path, input.dims[1])) {
      path.sliding[axis] = sliding_kernel(work.fold, type, set);
    }
  }
}

bool has_adjacent_columns(const TensorSpec& spec) { return spec.strides.back() == 1; }

bool has_gapless_pixels(const TensorSpec& spec) {
  return Images(spec).channels_adjacent() && spec.strides.back() == spec.dims[1];
}

/// Settles a gathering path, if the problem has one.
bool choose_gather(Path& path, const FilterWork& work, const Problem& problem, InstructionSet set) {
  // Its tables grow with the taps and the row, and its scratch with the lines under a window.
  constexpr std::int64_t most_sources = 1 << 12;
  constexpr double most_entries = 1 << 20;
  const TensorSpec& input = problem[input_of(problem)];
  const TensorSpec& result = problem[Role::result];
  const bool planar = has_adjacent_columns(input) && has_adjacent_columns(result);
  path.first = float_folds(work.fold, f32, Labels::none, set);
  path.stages_result = result.type != f32 || !problem.epilogue.empty();
  path.tiling_terms.planar = planar;
  const bool has_narrow_pixels =
      input.dims[1] < set.lanes() && has_gapless_pixels(input) && has_gapless_pixels(result);
  const double entries = static_cast<double>(result.dims.back() * (planar ? 1 : input.dims[1])) *
                         permutations_of(work.filter[width], set.lanes());
  const std::int64_t sources = work.filter[depth].most_taps() * work.filter[height].most_taps();
  return gather_kernel(work.fold, input.type, set) && (planar || has_narrow_pixels) &&
         entries <= most_entries && sources <= most_sources;
}

std::optional<Path> path_by(Method method, const FilterWork& work, const Request& request) {
  const Problem& problem = request.problem;
  const InstructionSet set = instruction_set_of(request.device);
  Path path = {method,
               order_of(work, Images(problem[input_of(problem)]), method == Method::separable)};
  if (method != Method::gather) {
    choose_kernels(path, work.fold, problem, set);
  } else if (!choose_gather(path, work, problem, set)) {
    return {};
  }
  if (method == Method::separable) choose_sliding(path, work, problem, set);
  const bool must_be_direct = work.fold == Fold::route;
  std::int64_t window = 1;
  for (const AxisFilter& axis : work.filter) window *= axis.most_taps();
  const bool may_be_direct = must_be_direct || window <= path.first->most_taps;
  if (method == Method::direct ? !may_be_direct : must_be_direct) return {};

  TilingTerms& terms = path.tiling_terms;
  terms.element_bytes = bits_of(path.first->output_type) / 8;
  terms.stages_input = path.stages_input;
  terms.stages_result = path.stages_result;
  terms.works_on_input_rows = path.stages_input || path.stages_indices ||
                              (path.order.size() > 1 && path.order[0] != height);
  // Two rows share their inputs in L1. Many runs need more, to share their setting up.
  constexpr double many_runs = 8;
  terms.fewest_rows = terms.works_on_input_rows ? 4 : 2;
  if (method == Method::separable && runs_of(work.filter[width]) > many_runs) terms.fewest_rows = 8;
  // The rows of a tile share a gathered vector's setting up, or their folds if they slide.
  constexpr std::int64_t sharing_rows = 16;
  terms.slides = path.sliding[height] != nullptr;
  terms.gathers = method == Method::gather;
  if (terms.gathers) terms.fewest_rows = sharing_rows;
  if (terms.slides) terms.fewest_rows = std::max(sharing_rows, work.filter[height].most_taps());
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
  std::ranges::stable_sort(paths, {}, [](const Path& path) { return path.tiling_terms.cycles; });
  return paths;
}

}  // namespace keirin::engines::filter
