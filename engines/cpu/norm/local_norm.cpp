// Local response normalisation and its gradient.
//
// The tensor is a matrix whose rows go over the axes that the window spans: the channels, or the
// pixels. A task takes a strip of columns with all their rows, so a window's sum is a few shifted
// copies of the strip added together, one axis after the other. All arithmetic is passes of the
// pointwise kernels over the strip.
#include <cmath>
#include <keirin/needs.hpp>

#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/pass.hpp"
#include "engines/cpu/simd/source.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// Of one of a task's five strips, unless a vector of columns is more. Two of them fit L1.
constexpr std::int64_t strip_floats = 4096;

const LocalNorm& options_of(const Problem& problem) {
  return problem.has(Role::dy) ? problem.as<LocalNormGradient>().forward : problem.as<LocalNorm>();
}

GridAxes axes_of(const Problem& problem) {
  GridAxes axes;
  for (int axis = 0; axis < problem[Role::x].rank(); ++axis) {
    const bool is_spanned = options_of(problem).within_channel ? axis > 1 : axis == 1;
    (is_spanned ? axes.rows : axes.columns).push_back(axis);
  }
  return axes;
}

class LocalNormalization {
 public:
  explicit LocalNormalization(const Request& request)
      : set_(instruction_set_of(request.device)),
        options_(options_of(request.problem)),
        axes_(axes_of(request.problem)),
        dims_(request.problem[Role::x].dims),
        rows_(extent_of(dims_, axes_.rows)),
        columns_(extent_of(dims_, axes_.columns)),
        width_(
            std::max<std::int64_t>(1, strip_floats / max_lanes / std::max<std::int64_t>(1, rows_)) *
            max_lanes),
        factor_(options_.alpha / std::pow(options_.size, axes_.rows.size())),
        threads_(request.threads),
        x_(request.problem, Role::x, axes_, set_),
        epilogue_(request.problem, axes_, set_) {
    if (request.problem.has(Role::dy)) dy_.emplace(request.problem, Role::dy, axes_, set_);
    width_ = std::min(width_, std::max<std::int64_t>(1, columns_));
    for (std::int64_t& offset : strips_at_)
      offset = scratch_.reserve_floats(rows_ * width_ + max_lanes);
  }

  std::size_t workspace() const { return scratch_.workspace(threads_); }

  void run(const Context& context) const {
    context.parallel_for(
        rows_ == 0 ? 0 : ceil_div(columns_, width_), [&](std::int64_t index, int worker) {
          const Rect rect = {0, rows_, index * width_, std::min(width_, columns_ - index * width_)};
          Strips strips{};
          std::ranges::transform(strips_at_, strips.begin(),
                                 [&](std::int64_t at) { return scratch_.at(context, worker, at); });
          normalize(context.arguments, rect, strips);
        });
  }

 private:
  using Strips = std::array<float*, 5>;

  void normalize(const Arguments& arguments, const Rect& rect, const Strips& strips) const {
    const auto [x, base, power, other, spare] = strips;
    const std::int64_t count = rect.rows * rect.columns;
    x_.load(arguments, rect, {x, rect.columns});
    apply({Function::square}, count, base, x);
    add_windows(base, spare, rect.columns, (options_.size - 1) / 2);
    apply({Function::linear, factor_, options_.bias}, count, base, base);
    if (options_.beta == 0.75) {  // Nearly every model's, and two roots are far cheaper than pow.
      apply({Function::sqrt}, count, spare, base);
      apply({Function::sqrt}, count, power, spare);
      apply({Function::mul}, count, power, power, spare);
    } else {
      apply({Function::pow, 1, options_.beta}, count, power, base);
    }
    if (dy_) {
      dy_->load(arguments, rect, {other, rect.columns});
      apply({Function::div}, count, power, other, power);
      apply({Function::mul}, count, other, power, x);
      apply({Function::div}, count, other, other, base);
      add_windows(other, spare, rect.columns, options_.size / 2);
      apply({Function::linear, 2 * options_.beta * factor_, 0}, count, x, x);
      apply({Function::mul}, count, other, other, x);
      apply({Function::sub}, count, power, power, other);
    } else {
      apply({Function::div}, count, power, x, power);
    }
    epilogue_.finish(arguments, rect, {power, rect.columns});
  }

  void apply(const Formula& formula, std::int64_t count, float* result, const float* a,
             const float* b = nullptr) const {
    formula_kernel(formula, set_)({{Spread{a}, Spread{b}},
                                   {result},
                                   1,
                                   count,
                                   static_cast<float>(formula.alpha),
                                   static_cast<float>(formula.beta)});
  }

  /// Replaces each value by the sum over a window that starts `before` places earlier.
  void add_windows(float* values, float* spare, std::int64_t columns, std::int64_t before) const {
    const PassKernel add = formula_kernel({Function::add}, set_);
    std::int64_t lines = 1;
    for (const std::int64_t axis : axes_.rows) {
      const std::int64_t length = dims_[axis];
      const std::int64_t pitch = rows_ / lines * columns;
      const std::int64_t step = pitch / length;
      std::copy_n(values, lines * pitch, spare);
      for (std::int64_t shift = std::max(-before, 1 - length);
           shift < std::min(options_.size - before, length); ++shift) {
        if (shift == 0) continue;
        float* const sums = values + std::max<std::int64_t>(0, -shift) * step;
        const float* const terms = spare + std::max<std::int64_t>(0, shift) * step;
        add({{Spread{sums, pitch}, Spread{terms, pitch}},
             {sums, pitch},
             lines,
             (length - std::abs(shift)) * step,
             0,
             0});
      }
      lines *= length;
    }
  }

  InstructionSet set_;
  LocalNorm options_;
  GridAxes axes_;
  Dims dims_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t width_;  // Of a strip.
  double factor_;       // Of the sum of squares.
  int threads_;
  Source x_;
  std::optional<Source> dy_;
  Epilogue epilogue_;
  Scratch scratch_;
  std::array<std::int64_t, std::tuple_size_v<Strips>> strips_at_{};
};

}  // namespace

Engine cpu_local_norm() {
  return {
      .name = "cpu.local_norm",
      .ops = {OpKind::local_norm, OpKind::local_norm_gradient},
      .in_place = {Role::x, Role::dy, Role::extra},
      .typed_steps = true,
      .needs = {needs::single_precision()},
      .priority = {{.priority = 50}},
      .configs =
          [](const Request& request) { return std::vector{prepared<LocalNormalization>(request)}; },
      .build = take_prepared};
}

}  // namespace keirin::engines
