// A vector that is loaded or stored counts as a cycle.
#include "engines/cpu/filter/estimates.hpp"

#include "engines/cpu/filter/row_gather.hpp"
#include "engines/cpu/filter/volume.hpp"

namespace keirin::engines::filter {
namespace {

double mean_taps(const AxisFilter& filter) {
  double sum = 0;
  for (const Taps& taps : filter.taps) sum += static_cast<double>(taps.count);
  return sum / static_cast<double>(filter.outputs());
}

/// The inputs from one output's first tap to the next's, on average.
double spacing_of(const AxisFilter& filter) {
  return static_cast<double>(filter.reach({0, filter.outputs()}).size()) / filter.outputs();
}

std::int64_t channels_in_tile(const Path& path, std::int64_t channels) {
  return path.stages_input ? std::min(channels, most_staged_channels) : channels;
}

/// For one vector of outputs. Each input is loaded twice, and each output is stored twice, with a
/// load between. The vectors of a pixel share the loops' own work.
double sliding_moves(const AxisFilter& filter, const Path& path, std::int64_t channels) {
  constexpr double loop_cycles = 7;
  const double vectors = static_cast<double>(channels_in_tile(path, channels)) / path.first->lanes;
  return 2.0 * filter.advance + 3 + loop_cycles / vectors;
}

double staging_cycles(const TensorSpec& spec, const Path& path) {
  constexpr double copying = 2;
  constexpr double transposing = 3;
  const int lanes = path.first->lanes;
  const double vectors = static_cast<double>(spec.elements()) / lanes;
  if (path.tiling_terms.planar) {
    constexpr double plane_cycles = 300;  // Each is a tile of its own.
    return copying * vectors + plane_cycles * spec.dims[0] * spec.dims[1];
  }
  if (Images(spec).channels_adjacent()) return copying * vectors;
  return transposing * vectors * round_up(spec.dims[1], lanes) / spec.dims[1];
}

double gathering_cycles(const Path& path, const FilterWork& work, const Problem& problem) {
  const TensorSpec& result = problem[Role::result];
  const auto& [planes, rows, columns] = work.filter;
  const int lanes = path.first->lanes;
  const std::int64_t pixel = path.tiling_terms.planar ? 1 : result.dims[1];
  const std::int64_t row = columns.outputs() * pixel;
  const double outputs = ceil_div(row, lanes);
  // The inputs under one vector of outputs, which may overlap those of the next.
  const double span = (spacing_of(columns) * std::min<double>(lanes, row) +
                       (mean_taps(columns) - spacing_of(columns)) * columns.step * pixel);
  const double inputs = std::max(1.0, span / lanes);
  const double sources = mean_taps(planes) * mean_taps(rows);
  const double permutations = permutations_of(columns, std::min<double>(lanes, row));
  // Only AVX-512 permutes two vectors in one instruction.
  const double permutation_cycles = lanes == max_lanes ? 1.5 : 3;
  double cycles = outputs * (inputs * sources + permutation_cycles * permutations + 1);
  const bool is_unrolled = problem[input_of(problem)].type == f32 &&
                           planes.most_taps() * rows.most_taps() <= most_unrolled_taps &&
                           columns.most_taps() <= most_unrolled_taps &&
                           (columns.most_taps() - 1) * columns.step * pixel <= lanes;
  constexpr double looping_slowdown = 2.5;
  if (!is_unrolled) cycles *= looping_slowdown;
  // Rows whose taps are alike share a vector's setting up, and so do the planes of a tile.
  const bool shares_planes = path.tiling_terms.planar && !path.stages_result;
  const double lines = rows.outputs() / runs_of(rows) * (shares_planes ? result.dims[1] : 1);
  constexpr double setup_cycles = 30;
  cycles += setup_cycles * (outputs + 1) / lines;
  return cycles * result.elements() / row;
}

double folding_cycles(const Path& path, const FilterWork& work, const Problem& problem) {
  const TensorSpec& input = problem[input_of(problem)];
  const auto outputs = static_cast<double>(problem[Role::result].elements());
  constexpr double run_cycles = 80;
  // A pixel of few channels takes a whole vector, unless a run of them counts as one.
  const auto channels = static_cast<double>(input.dims[1]);
  const bool fills_vectors = work.filter[width].slides_by_one();
  const double idleness = fills_vectors ? 1 : std::max(1.0, path.first->lanes / channels);
  const double setup =
      run_cycles * runs_of(work.filter[width]) * outputs /
      static_cast<double>(channels_in_tile(path, input.dims[1]) * work.filter[width].outputs());
  if (path.method == Method::direct) {
    double taps = 1;
    for (const AxisFilter& axis : work.filter) taps *= mean_taps(axis);
    return idleness * outputs * (taps + 1) / path.first->lanes + setup;
  }
  auto elements = static_cast<double>(input.elements());
  double moves = input.type != path.first->output_type ? elements : 0;  // To widen them.
  const int arrays = work.fold == Fold::labelled_max ? 2 : 1;
  for (const std::int64_t axis : path.order) {
    const auto inputs = std::max<std::int64_t>(1, Images(input).size(static_cast<int>(axis)));
    elements *= static_cast<double>(work.filter[axis].outputs()) / static_cast<double>(inputs);
    const double each = path.sliding[axis] ? sliding_moves(work.filter[axis], path, input.dims[1])
                                           : mean_taps(work.filter[axis]) + 1;
    moves += arrays * elements * each * (axis == width ? idleness : 1);
  }
  // A whole window's loads hide an average's division, and those of its last axis do not (Zen 3).
  constexpr double division_cycles = 3;
  if (work.fold == Fold::average) moves += division_cycles * outputs;
  return moves / path.first->lanes + setup / static_cast<double>(path.tiling_terms.fewest_rows);
}

}  // namespace

double runs_of(const AxisFilter& filter) {
  return static_cast<double>(std::ranges::count(filter.taps, 1, &Taps::run));
}

bool sliding_pays(const AxisFilter& filter, const Path& path, std::int64_t channels) {
  return filter.outputs() > 1 && sliding_moves(filter, path, channels) < mean_taps(filter) + 1;
}

double permutations_of(const AxisFilter& filter, double outputs) {
  // If outputs are more than two inputs apart, a stretch has the taps of only some of them.
  return mean_taps(filter) * std::clamp(spacing_of(filter) / 2, 1.0, outputs);
}

double cycles_of(const Path& path, const FilterWork& work, const Problem& problem) {
  double cycles = path.method == Method::gather ? gathering_cycles(path, work, problem)
                                                : folding_cycles(path, work, problem);
  if (path.stages_input) cycles += staging_cycles(problem[input_of(problem)], path);
  if (path.stages_result) cycles += staging_cycles(problem[Role::result], path);
  return cycles;
}

}  // namespace keirin::engines::filter
