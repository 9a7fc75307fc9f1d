#include "engines/cpu/conv/winograd_guard.hpp"

#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/magnitudes.hpp"

namespace keirin::engines {
namespace {

/// With both factors below this, no transform or sum overflows: their product leaves 2^48 for the
/// number of terms and the transforms' coefficients.
constexpr float safe_magnitude = 0x1p40F;
/// If a whole factor is below this, its transform may be subnormal, and so lose most of its bits.
constexpr float tiny_magnitude = 0x1p-100F;
/// Of a block that is surveyed at a time, in L1.
constexpr std::int64_t block_floats = 4096;

/// One factor, as a matrix whose columns are the channels that are not summed over.
class FactorSurvey {
 public:
  FactorSurvey(const Problem& problem, Role role, const Dims& channel_axes, InstructionSet set)
      : channels_(extent_of(problem[role].dims, channel_axes)),
        terms_(problem[role].elements() / channels_),
        by_channel_(problem, role,
                    {without(problem[role].axis_order(), channel_axes), channel_axes}, set),
        magnitudes_(problem, role, set),
        kernels_(survey_kernels(set)) {}

  /// A channel of zeros does not count, since Winograd gets that right. Real weights show a
  /// fraction in every channel within a few rows, and the search ends there.
  bool has_whole_channel(const Arguments& arguments) const {
    constexpr std::int64_t width = 64;
    constexpr std::int64_t first_rows = 8;
    alignas(cache_line) float buffer[block_floats];
    for (std::int64_t column = 0; column < channels_; column += width) {
      const std::int64_t columns = std::min(width, channels_ - column);
      std::array<std::int32_t, width> fractional{};
      std::array<std::int32_t, width> nonzero{};
      const auto has_unmarked = [&] {
        return std::count(&fractional[0], &fractional[0] + columns, 0);
      };
      for (std::int64_t row = 0, rows = 0; row < terms_ && has_unmarked(); row += rows) {
        rows = std::min(row == 0 ? first_rows : block_floats / width, terms_ - row);
        kernels_.mark_columns(by_channel_.view(arguments, {row, rows, column, columns}, buffer),
                              rows, columns, fractional.data(), nonzero.data());
      }
      for (std::int64_t channel = 0; channel < columns; ++channel) {
        if (fractional[channel] == 0 && nonzero[channel] != 0) return true;
      }
    }
    return false;
  }

  bool is_safe(const Context& context) const {
    return magnitudes_.are_below(safe_magnitude, context);
  }
  bool is_tiny(const Context& context) const {
    return magnitudes_.are_below(tiny_magnitude, context);
  }

 private:
  static Dims without(const Dims& axes, const Dims& others) {
    Dims rest;
    for (const std::int64_t axis : axes) {
      if (!others.contains(axis)) rest.push_back(axis);
    }
    return rest;
  }

  std::int64_t channels_;
  std::int64_t terms_;
  Source by_channel_;
  Magnitudes magnitudes_;
  const SurveyKernels& kernels_;
};

FactorSurvey second_factor(const Problem& problem, InstructionSet set) {
  if (!problem.has(Role::w)) return {problem, Role::dy, {1}, set};
  return {problem, Role::w, {0, problem.kind() == OpKind::conv ? 1 : 2}, set};
}

bool overwrites_operand(const Problem& problem) {
  return std::ranges::count(problem.operands, Access::overwritten, &Operand::access) != 0;
}

struct GuardLayout {
  /// In the packing, if there is one: whether the weights suit Winograd.
  std::optional<std::size_t> verdict_at = {};
  std::size_t direct_packed_bytes = 0;  ///< At the start of the workspace.
};

class Guard {
 public:
  Guard(Kernel winograd, Kernel direct, GuardLayout layout, const Problem& problem,
        InstructionSet set)
      : winograd_(std::move(winograd)),
        direct_(std::move(direct)),
        layout_(layout),
        x_(problem, Role::x, {1}, set),
        other_(second_factor(problem, set)),
        overwrites_(overwrites_operand(problem)) {}

  void pack(const Context& context) const {
    const bool suits = !other_.has_whole_channel(context.arguments) && has_fit_magnitudes(context);
    static_cast<bool*>(context.packed)[*layout_.verdict_at] = suits;
    if (suits) winograd_.pack(context);
  }

  void run(const Context& context) const {
    if (suits_winograd(context)) {
      Context guarded = context;
      guarded.workspace += cache_line;
      OutputCheck::alarm(guarded) = 0;
      winograd_.run(guarded);
      if (OutputCheck::alarm(guarded) == 0) return;
    }
    Context direct = context;
    direct.packed = std::exchange(direct.workspace, direct.workspace + layout_.direct_packed_bytes);
    if (layout_.verdict_at) direct_.pack(direct);
    direct_.run(direct);
  }

 private:
  bool has_fit_magnitudes(const Context& context) const {
    return !other_.is_tiny(context) && (!overwrites_ || other_.is_safe(context));
  }

  bool suits_winograd(const Context& context) const {
    const Arguments& arguments = context.arguments;
    const bool suits_other =
        layout_.verdict_at
            ? static_cast<const bool*>(context.packed)[*layout_.verdict_at]
            : (!x_.has_whole_channel(arguments) || !other_.has_whole_channel(arguments)) &&
                  has_fit_magnitudes(context);
    return suits_other && (!overwrites_ || x_.is_safe(context));
  }

  Kernel winograd_;
  Kernel direct_;
  GuardLayout layout_;
  FactorSurvey x_;
  FactorSurvey other_;  ///< w, or a weight gradient's dy.
  bool overwrites_;
};

}  // namespace

Config guarded(Config winograd, const Config& direct, const Problem& problem) {
  GuardLayout layout;
  if (std::optional<Packing>& packing = winograd.packing) {
    if (overwrites_operand(problem)) packing->key += " in place";
    packing->reads = weight_roles(problem);
    packing->run_reads_too = true;
    layout.verdict_at = packing->bytes++;
    layout.direct_packed_bytes = round_up(direct.packing.value().bytes, cache_line);
  }
  winograd.workspace =
      std::max(cache_line + winograd.workspace, layout.direct_packed_bytes + direct.workspace);
  winograd.detail = Recipe(
      [fast = recipe_of(winograd), safe = recipe_of(direct), layout](const Request& request) {
        return kernel_of<Guard>(fast(request), safe(request), layout, request.problem,
                                instruction_set_of(request.device));
      });
  return winograd;
}

}  // namespace keirin::engines
