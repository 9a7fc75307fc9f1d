// The norms' gradients are two sweeps, since they sum in two directions: over all that shares a
// scale for dscale and dshift, and over all that shares its statistics for dx.
#include "engines/cpu/norm/statistics.hpp"

namespace keirin::engines {
namespace {

class DataGradientSweep final : public StatisticsSweep {
 public:
  DataGradientSweep(const Problem& problem, InstructionSet set)
      : StatisticsSweep(problem, problem.as<NormGradient>().forward, set),
        dy_(problem, Role::dy, axes(), set) {}

 private:
  std::span<const Fold> stages() const override {
    static constexpr std::array folds = {Fold::sum, Fold::none};
    return std::span(folds).subspan(norm_.given_statistics ? 1 : 0);
  }

  void prepare(const Arguments& arguments, const Band& band) const override {
    load_statistics(arguments, band);
  }

  void visit(int stage, Tile& tile) const override {
    const ConstBlock x = norm_.given_statistics ? ConstBlock() : tile.view(x_, 0);
    const ConstBlock dy = tile.view(dy_, 1);
    const Spread scale = spread_or<1>(tile, scale_, 2);
    if (stages()[stage] == Fold::sum) return kernels_.sum_gradient(tile, x, dy, scale);
    const Block dx = tile.output(epilogue_);
    kernels_.gradient(tile, x, dy, scale, dx);
    tile.finish(epilogue_, dx);
  }

  void conclude(const Arguments& /*arguments*/, int /*stage*/, const Band& band) const override {
    kernels_.keep_gradient_means(band, pool_totals(band), norm_.centred);
  }

  SlotGrid dy_;
};

Dims axes_of_one(const Dims& dims) {
  Dims axes;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) axes.push_back(axis);
  }
  return axes;
}

class ParameterGradientSweep final : public Sweep {
 public:
  ParameterGradientSweep(const Problem& problem, InstructionSet set)
      : Sweep(problem[Role::x], axes_of_one(problem.as<NormGradient>().parameter_dims)),
        epsilon_(static_cast<float>(problem.as<NormGradient>().forward.epsilon)),
        x_(problem, Role::x, axes(), set),
        dy_(problem, Role::dy, axes(), set),
        mean_(grid_for(problem, Role::mean, problem[Role::x].dims, axes(), set)),
        variance_(grid_for(problem, Role::variance, problem[Role::x].dims, axes(), set)),
        outputs_{grid_for(problem, Role::dshift, problem[Role::x].dims, line_axes(), set),
                 grid_for(problem, Role::dscale, problem[Role::x].dims, line_axes(), set)},
        kernels_(norm_kernels(set)),
        linear_(formula_kernel({Function::linear}, set)),
        power_(formula_kernel({Function::pow}, set)) {}

 private:
  std::span<const Fold> stages() const override {
    static constexpr std::array folds = {Fold::sum};
    return folds;
  }

  void visit(int /*stage*/, Tile& tile) const override {
    kernels_.sum_parameter_gradients(tile, tile.view(x_, 0), tile.view(dy_, 1),
                                     spread_or<0>(tile, mean_, 2), inverse_deviations(tile));
  }

  /// Takes the root of each variance once, however often it repeats.
  Spread inverse_deviations(Tile& tile) const {
    const Spread variances = spread_or<1>(tile, variance_, 3);
    const std::int64_t rows = variances.pitch == 0 ? 1 : tile.rect.rows;
    const std::int64_t columns = variances.step == 0 ? max_lanes : tile.rect.columns;
    const Block values = {tile.output_buffer().data, columns};
    linear_({{variances}, values, rows, columns, 1, epsilon_});
    power_({{Spread{values.data, columns}}, values, rows, columns, 1, -0.5F});
    return {values.data, rows == 1 ? 0 : columns, variances.step};
  }

  void conclude(const Arguments& arguments, int /*stage*/, const Band& band) const override {
    for (std::size_t kind = 0; kind < outputs_.size(); ++kind) {
      const std::optional<SlotGrid>& output = outputs_[kind];
      if (!output) continue;
      std::copy_n(band.state.totals[kind], band.lines.size(), band.state.values[0]);
      output->grid.store(output->tensor(arguments), band.rect(), {band.state.values[0]});
    }
  }

  float epsilon_;
  SlotGrid x_;
  SlotGrid dy_;
  std::optional<SlotGrid> mean_;
  std::optional<SlotGrid> variance_;
  std::array<std::optional<SlotGrid>, 2> outputs_;  ///< In the order of the totals.
  const NormKernels& kernels_;
  PassKernel linear_;
  PassKernel power_;
};

class NormGradientSweeps {
 public:
  NormGradientSweeps(const Problem& problem, InstructionSet set) : data_(problem, set) {
    if (problem.has(Role::dscale) || problem.has(Role::dshift)) parameters_.emplace(problem, set);
  }

  std::size_t workspace(int threads) const {
    return std::max(data_.workspace(threads), parameters_ ? parameters_->workspace(threads) : 0);
  }

  /// dx comes last, since it may overwrite x or dy.
  void run(const Context& context) const {
    if (parameters_) parameters_->run(context);
    data_.run(context);
  }

 private:
  DataGradientSweep data_;
  std::optional<ParameterGradientSweep> parameters_;
};

}  // namespace

Engine cpu_norm_gradient() {
  return sweep_engine<NormGradientSweeps>("cpu.norm_gradient", OpKind::norm_gradient,
                                          {Role::x, Role::dy, Role::extra});
}

}  // namespace keirin::engines
