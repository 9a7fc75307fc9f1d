// Softmax is a sweep of three stages: the maximum, the exponentials with their sum, and scaling.
// The exponentials wait for the last stage in the result or in a tile's buffer, and are computed
// again only if they could not. The gradient is a sum and then one more pass.
#include "engines/cpu/softmax/kernels.hpp"

namespace keirin::engines {
namespace {

class SoftmaxSweep final : public Sweep {
 public:
  SoftmaxSweep(const Problem& problem, InstructionSet set)
      : Sweep(problem[Role::x], {problem.as<Softmax>().axis}),
        form_(problem.as<Softmax>().form),
        x_(problem, Role::x, axes(), set),
        epilogue_(problem, axes(), set),
        kernels_(softmax_kernels(set)) {}

 private:
  enum Stage : std::uint8_t { maximum, sum, normalise };

  std::span<const Fold> stages() const override {
    static constexpr std::array folds = {Fold::max, Fold::sum, Fold::none};
    return folds;
  }

  void visit(int stage, Tile& tile) const override {
    if (stage == maximum) return kernels_.find_maximum(tile, tile.view(x_, 0));
    const bool log = form_ == SoftmaxForm::log;
    if (stage == sum && log) return kernels_.sum_exponentials(tile, tile.view(x_, 0));
    const Block y = tile.output(epilogue_);
    if (stage == sum) return kernels_.exponentiate(tile, tile.view(x_, 0), y);
    if (log) {
      kernels_.subtract(tile, tile.view(x_, 0), y);
    } else {
      if (tile.is_buffer(y) && !tile.revisited()) kernels_.exponentiate(tile, tile.view(x_, 0), y);
      kernels_.scale(tile, y);
    }
    tile.finish(epilogue_, y);
  }

  void conclude(const Arguments& /*arguments*/, int stage, const Band& band) const override {
    if (stage == maximum) return kernels_.keep_maximum(band, form_);
    if (form_ == SoftmaxForm::log) return kernels_.keep_logarithm(band);
    kernels_.keep_reciprocal(band);
  }

  SoftmaxForm form_;
  SlotGrid x_;
  Epilogue epilogue_;
  const SoftmaxKernels& kernels_;
};

class SoftmaxGradientSweep final : public Sweep {
 public:
  SoftmaxGradientSweep(const Problem& problem, InstructionSet set)
      : Sweep(problem[Role::y], {problem.as<SoftmaxGradient>().forward.axis}),
        log_(problem.as<SoftmaxGradient>().forward.form == SoftmaxForm::log),
        y_(problem, Role::y, axes(), set),
        dy_(problem, Role::dy, axes(), set),
        epilogue_(problem, axes(), set),
        kernels_(softmax_kernels(set)) {}

 private:
  std::span<const Fold> stages() const override {
    static constexpr std::array folds = {Fold::sum, Fold::none};
    return folds;
  }

  void visit(int stage, Tile& tile) const override {
    const ConstBlock y = tile.view(y_, 0);
    const ConstBlock dy = tile.view(dy_, 1);
    if (stages()[stage] == Fold::sum) return kernels_.sum_gradient(tile, y, dy, log_);
    const Block dx = tile.output(epilogue_);
    kernels_.gradient(tile, y, dy, log_, dx);
    tile.finish(epilogue_, dx);
  }

  void conclude(const Arguments& /*arguments*/, int /*stage*/, const Band& band) const override {
    kernels_.keep_sum(band);
  }

  bool log_;
  SlotGrid y_;
  SlotGrid dy_;
  Epilogue epilogue_;
  const SoftmaxKernels& kernels_;
};

}  // namespace

Engine cpu_softmax() {
  return sweep_engine<SoftmaxSweep>("cpu.softmax", OpKind::softmax, {Role::x, Role::extra});
}

Engine cpu_softmax_gradient() {
  return sweep_engine<SoftmaxGradientSweep>("cpu.softmax_gradient", OpKind::softmax_gradient,
                                            {Role::y, Role::dy, Role::extra});
}

}  // namespace keirin::engines
