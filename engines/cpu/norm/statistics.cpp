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
  load(variance_, band.state.values[line_inverse_deviation]);
  invert_variances(band);
}

void StatisticsSweep::store_statistics(const Arguments& arguments, const Band& band) const {
  const auto store = [&](const std::optional<SlotGrid>& output, const float* values) {
    if (output) output->grid.store(output->tensor(arguments), band.rect(), {values});
  };
  store(mean_, band.state.values[line_mean]);
  store(variance_, band.state.values[line_inverse_deviation]);
  invert_variances(band);
}

void StatisticsSweep::invert_variances(const Band& band) const {
  kernels_.invert_variances(band.state.values[line_inverse_deviation], band.lines.size(),
                            static_cast<float>(norm_.epsilon));
}

// A reciprocal in double is as good as a division: it leaves a mean that f32 can hold exact.
void StatisticsSweep::average_totals(const Band& band) const {
  const double reciprocal = 1.0 / (group_ * length());
  for (double* totals : band.state.totals) {
    double* const end = totals + band.lines.size();
    if (group_ == 1) {
      for (; totals < end; ++totals) *totals *= reciprocal;
    }
    for (; totals < end; totals += group_) {
      std::fill_n(totals, group_, std::accumulate(totals, totals + group_, 0.0) * reciprocal);
    }
  }
}

}  // namespace keirin::engines
