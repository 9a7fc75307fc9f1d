#include "engines/cpu/norm/statistics.hpp"

#include <numeric>

namespace keirin::engines {
namespace {

/// The lines in a group.
std::int64_t group_of(const Norm& norm, const Dims& dims) {
  return norm.groups == 1 ? 1 : std::max<std::int64_t>(1, dims[1] / norm.groups);
}

Dims axes_of_a_line(const Norm& norm) {
  Dims axes;
  for (const std::int64_t axis : norm.axes) {
    if (axis != 1 || norm.groups == 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

StatisticsSweep::StatisticsSweep(const Problem& problem, const Norm& norm, InstructionSet set)
    : Sweep(problem[Role::x], axes_of_a_line(norm), group_of(norm, problem[Role::x].dims)),
      norm_(norm),
      x_(problem, Role::x, axes(), set),
      scale_(grid_for(problem, Role::scale, problem[Role::x].dims, axes(), set)),
      epilogue_(problem, axes(), set),
      kernels_(norm_kernels(set)),
      group_(group_of(norm, problem[Role::x].dims)),
      mean_(grid_for(problem, Role::mean, problem[Role::x].dims, line_axes(), set)),
      variance_(grid_for(problem, Role::variance, problem[Role::x].dims, line_axes(), set)) {}

void StatisticsSweep::load_statistics(const Arguments& arguments, const Band& band) const {
  const auto load = [&](const std::optional<SlotGrid>& input, float* values) {
    if (input) return input->grid.load(input->tensor(arguments), band.rect(), {values});
    std::fill_n(values, band.lines.size(), 0);
  };
  load(mean_, band.state.values[line_mean]);
  load(variance_, band.state.values[line_variance]);
  kernels_.invert_deviation(band, static_cast<float>(norm_.epsilon));
}

void StatisticsSweep::store_statistics(const Arguments& arguments, const Band& band) const {
  const auto store = [&](const std::optional<SlotGrid>& output, const float* values) {
    if (output) output->grid.store(output->tensor(arguments), band.rect(), {values});
  };
  store(mean_, band.state.values[line_mean]);
  store(variance_, band.state.values[line_variance]);
  kernels_.invert_deviation(band, static_cast<float>(norm_.epsilon));
}

double StatisticsSweep::pool_totals(const Band& band) const {
  if (group_ > 1) {
    for (double* totals : band.state.totals) {
      for (double* first = totals; first < totals + band.lines.size(); first += group_) {
        std::fill_n(first, group_, std::reduce(first, first + group_));
      }
    }
  }
  return static_cast<double>(group_ * length());
}

}  // namespace keirin::engines
