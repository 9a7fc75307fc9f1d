// Layer, RMS, batch and group norm: a sweep that finds the mean, then the deviations from it, and
// then normalises. The deviations' own mean corrects both statistics for the first stage's
// rounding, so a large mean does no harm.
#include "engines/cpu/norm/statistics.hpp"

namespace keirin::engines {
namespace {

class NormSweep final : public StatisticsSweep {
 public:
  NormSweep(const Problem& problem, InstructionSet set)
      : StatisticsSweep(problem, problem.as<Norm>(), set),
        first_(norm_.given_statistics ? normalise
               : norm_.centred        ? sum
                                      : deviations),
        shift_(grid_for(problem, Role::shift, problem[Role::x].dims, axes(), set)) {}

 private:
  enum Stage : std::uint8_t { sum, deviations, normalise };

  std::span<const Fold> stages() const override {
    static constexpr std::array folds = {Fold::sum, Fold::sum, Fold::none};
    return std::span(folds).subspan(first_);
  }

  void prepare(const Arguments& arguments, const Band& band) const override {
    if (first_ == normalise) load_statistics(arguments, band);
    if (first_ == deviations) std::fill_n(band.state.values[line_mean], band.lines.size(), 0);
  }

  void visit(int stage, Tile& tile) const override {
    const ConstBlock x = tile.view(x_, 0);
    if (first_ + stage == sum) return kernels_.sum(tile, x);
    if (first_ + stage == deviations) return kernels_.sum_deviations(tile, x);
    const Block y = tile.output(epilogue_);
    kernels_.normalise(tile, x, spread_or<1>(tile, scale_, 1), spread_or<0>(tile, shift_, 2), y);
    tile.finish(epilogue_, y);
  }

  void conclude(const Arguments& arguments, int stage, const Band& band) const override {
    const double count = pool_totals(band);
    if (first_ + stage == sum) return kernels_.keep_mean(band, count);
    kernels_.keep_variance(band, count, norm_.centred);
    store_statistics(arguments, band);
  }

  Stage first_;
  std::optional<SlotGrid> shift_;
};

/// Groups without channels have no lines to sweep, but they do have statistics, which are NaN.
Kernel statistics_of_nothing(const Problem& problem) {
  return {.run = [problem](const Context& context) {
    for (const auto& [role, spec, access] : problem.operands) {
      for (std::int64_t i = 0; access == Access::written && i < spec.elements(); ++i) {
        write_element(spec.type, context.arguments.get(role), spec.offset_of(i),
                      std::numeric_limits<double>::quiet_NaN());
      }
    }
  }};
}

}  // namespace

Engine cpu_norm() {
  Engine engine = sweep_engine<NormSweep>("cpu.norm", OpKind::norm, {Role::x, Role::extra});
  engine.build = [](const Request& request, const Config& config) {
    const Problem& problem = request.problem;
    const bool has_lines = problem.as<Norm>().groups == 1 || problem[Role::x].dims[1] > 0;
    return has_lines ? take_prepared(request, config) : statistics_of_nothing(problem);
  };
  return engine;
}

}  // namespace keirin::engines
