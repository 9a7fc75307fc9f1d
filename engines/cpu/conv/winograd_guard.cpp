#include "engines/cpu/conv/winograd_guard.hpp"

#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/magnitudes.hpp"

namespace keirin::engines {
namespace {

/// With both factors below this, no transform or sum overflows: their product leaves 2^48 for the
/// number of terms and the transforms' coefficients.
constexpr float safe_magnitude = 0x1p40F;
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

class Guard {
 public:
  Guard(const Config& winograd, const Config& direct, const Problem& problem, InstructionSet set)
      : winograd_(std::any_cast<Kernel>(winograd.detail)),
        direct_(std::any_cast<Kernel>(direct.detail)),
        x_(problem, Role::x, {1}, set),
        other_(second_factor(problem, set)),
        overwrites_(std::ranges::count(problem.operands, Access::overwritten, &Operand::access) !=
                    0),
        direct_packed_bytes_(direct.packing ? round_up(direct.packing->bytes, cache_line) : 0),
        workspace_(
            std::max(cache_line + winograd.workspace, direct_packed_bytes_ + direct.workspace)),
        packing_(winograd.packing) {
    if (!packing_) return;
    if (overwrites_) packing_->key += " in place";
    packing_->reads = weight_roles(problem);
    packing_->run_reads_too = true;
    verdict_at_ = packing_->bytes++;
  }

  std::size_t workspace() const { return workspace_; }
  std::optional<Packing> packing() const { return packing_; }

  void pack(const Context& context) const {
    const bool suits =
        !other_.has_whole_channel(context.arguments) && (!overwrites_ || other_.is_safe(context));
    static_cast<bool*>(context.packed)[verdict_at_] = suits;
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
    direct.packed = std::exchange(direct.workspace, direct.workspace + direct_packed_bytes_);
    if (direct_.pack) direct_.pack(direct);
    direct_.run(direct);
  }

 private:
  bool suits_winograd(const Context& context) const {
    const Arguments& arguments = context.arguments;
    const bool suits_other =
        packing_ ? static_cast<const bool*>(context.packed)[verdict_at_]
                 : (!x_.has_whole_channel(arguments) || !other_.has_whole_channel(arguments)) &&
                       (!overwrites_ || other_.is_safe(context));
    return suits_other && (!overwrites_ || x_.is_safe(context));
  }

  Kernel winograd_;
  Kernel direct_;
  FactorSurvey x_;
  FactorSurvey other_;  ///< w, or a weight gradient's dy.
  bool overwrites_;
  std::size_t direct_packed_bytes_;
  std::size_t workspace_;
  std::optional<Packing> packing_;
  std::size_t verdict_at_ = 0;  ///< In the packing: whether the weights suit Winograd.
};

}  // namespace

Config guarded(const Config& winograd, const Config& direct, const Request& request) {
  return prepared<Guard>(winograd, direct, request.problem, instruction_set_of(request.device));
}

}  // namespace keirin::engines
