#include "engines/cpu/conv/winograd_guard.hpp"

#include <bit>
#include <cstring>

#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/axes.hpp"
#include "engines/cpu/simd/magnitudes.hpp"

namespace keirin::engines {
namespace {

/// With both factors below this, no transform or sum overflows: their product leaves 2^48 for the
/// number of terms and the transforms' coefficients.
constexpr float safe_magnitude = 0x1p40F;
/// If all of a channel or an image is below this, its transform may be subnormal, and so lose most
/// of its bits. The same goes for the product of two factors' magnitudes.
constexpr float tiny_magnitude = 0x1p-100F;
/// The product of two magnitudes that reach this is not tiny.
constexpr float ordinary_magnitude = 0x1p-50F;
/// Of a block that is surveyed at a time, in L1.
constexpr std::int64_t block_floats = 4096;

/// A channel of zeros does not count, since Winograd gets that right.
struct Findings {
  bool whole = false;  ///< Whether some channel is all whole numbers.
  float reached = 1;   ///< A magnitude that every channel reaches, and at most 1.

  /// What the other factor's magnitudes must reach. It is above 1 if this factor is tiny alone.
  float needed_of_other() const { return tiny_magnitude / reached; }
};

/// One factor, as a matrix whose columns are the channels that are not summed over.
class FactorSurvey {
 public:
  FactorSurvey(const Problem& problem, Role role, const Dims& channel_axes, InstructionSet set)
      : channels_(extent_of(problem[role].dims, channel_axes)),
        terms_(problem[role].elements() / channels_),
        by_channel_(problem, role, {other_axes(problem[role], channel_axes), channel_axes}, set),
        magnitudes_(problem, role, set),
        kernels_(survey_kernels(set)) {}

  /// Real data shows a fraction of ordinary size in every channel within a few rows, and the search
  /// ends there.
  Findings survey(const Arguments& arguments) const {
    constexpr auto ordinary_bits = std::bit_cast<std::int32_t>(ordinary_magnitude);
    Findings found;
    constexpr std::int64_t width = 64;
    constexpr std::int64_t first_rows = 8;
    alignas(cache_line) float buffer[block_floats];
    for (std::int64_t column = 0; column < channels_; column += width) {
      const std::int64_t columns = std::min(width, channels_ - column);
      std::array<std::int32_t, width> fractional{};
      std::array<std::int32_t, width> largest{};
      const auto has_unmarked = [&] {
        return std::count(&fractional[0], &fractional[0] + columns, 0) != 0 ||
               *std::min_element(&largest[0], &largest[0] + columns) < ordinary_bits;
      };
      for (std::int64_t row = 0, rows = 0; row < terms_ && has_unmarked(); row += rows) {
        rows = std::min(row == 0 ? first_rows : block_floats / width, terms_ - row);
        kernels_.mark_columns(by_channel_.view(arguments, {row, rows, column, columns}, buffer),
                              rows, columns, fractional.data(), largest.data());
      }
      for (std::int64_t channel = 0; channel < columns; ++channel) {
        if (largest[channel] == 0) continue;
        found.whole |= fractional[channel] == 0;
        found.reached = std::min(found.reached, std::bit_cast<float>(largest[channel]));
      }
    }
    return found;
  }

  bool is_safe(const Context& context) const {
    return magnitudes_.are_below(safe_magnitude, context);
  }

 private:
  std::int64_t channels_;
  std::int64_t terms_;
  Source by_channel_;
  Magnitudes magnitudes_;
  const SurveyKernels& kernels_;
};

/// Without the last lines and pixels of x, if a stride leaves them beyond every window.
Problem with_x_as_read(Problem problem) {
  if (problem.kind() != OpKind::conv || problem.has(Role::x_scale)) return problem;
  const ConvShape shape(problem);
  Dims& dims = problem.operands[problem.slot(Role::x)].spec.dims;
  for (int axis = 2; axis < dims.size(); ++axis) {
    const SpatialAxis& window = shape.axes[spatial_axes + axis - dims.size()];
    dims[axis] = std::min(dims[axis],
                          std::max<std::int64_t>(1, window.span(window.output) - window.padding));
  }
  return problem;
}

/// x, as a matrix with a row for each image.
class ImageSurvey {
 public:
  ImageSurvey(const Problem& problem, InstructionSet set)
      : images_(problem[Role::x].dims[0]),
        elements_(problem[Role::x].elements() / images_),
        by_image_(problem, Role::x, {{0}, other_axes(problem[Role::x], {0})}, set),
        kernels_(survey_kernels(set)) {}

  bool has_image_below(float limit, const Arguments& arguments) const {
    for (std::int64_t image = 0; image < images_; ++image) {
      if (is_below(limit, arguments, image) &&
          !is_below(std::numeric_limits<float>::denorm_min(), arguments, image)) {
        return true;
      }
    }
    return false;
  }

 private:
  /// Real images say no within their first few elements.
  bool is_below(float limit, const Arguments& arguments, std::int64_t image) const {
    alignas(cache_line) float buffer[block_floats];
    for (std::int64_t first = 0, count = 0; first < elements_; first += count) {
      count = std::min(std::clamp<std::int64_t>(first, max_lanes, block_floats), elements_ - first);
      const ConstBlock values = by_image_.view(arguments, {image, 1, first, count}, buffer);
      if (!kernels_.all_below(values, 1, count, limit)) return false;
    }
    return true;
  }

  std::int64_t images_;
  std::int64_t elements_;
  Source by_image_;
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
  /// In the packing, if there is one: a float, the magnitude that each image must reach. It is
  /// infinite if the weights do not suit Winograd.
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
        images_(with_x_as_read(problem), set),
        other_(second_factor(problem, set)),
        overwrites_(overwrites_operand(problem)) {}

  void pack(const Context& context) const {
    const Findings weights = other_.survey(context.arguments);
    const bool suits =
        !weights.whole && weights.reached >= tiny_magnitude && is_safe(other_, context);
    const float needed = suits ? weights.needed_of_other() : HUGE_VALF;
    std::memcpy(static_cast<std::byte*>(context.packed) + *layout_.verdict_at, &needed,
                sizeof(needed));
    if (suits) winograd_.pack(context);
  }

  void run(const Context& context) const {
    if (suits_winograd(context)) {
      Context guarded = context;
      guarded.workspace += cache_line;
      const Alarm* const alarm = std::construct_at(&Alarm::of(guarded));
      winograd_.run(guarded);
      if (!alarm->has_rung()) return;
    }
    Context direct = context;
    direct.packed = std::exchange(direct.workspace, direct.workspace + layout_.direct_packed_bytes);
    if (layout_.verdict_at) direct_.pack(direct);
    direct_.run(direct);
  }

 private:
  bool is_safe(const FactorSurvey& factor, const Context& context) const {
    return !overwrites_ || factor.is_safe(context);
  }

  bool suits_winograd(const Context& context) const {
    if (layout_.verdict_at) {
      float needed = 0;
      std::memcpy(&needed, static_cast<const std::byte*>(context.packed) + *layout_.verdict_at,
                  sizeof(needed));
      return std::isfinite(needed) && !images_.has_image_below(needed, context.arguments) &&
             is_safe(x_, context);
    }
    const Findings x = x_.survey(context.arguments);
    const Findings dy = other_.survey(context.arguments);
    return !(x.whole && dy.whole) && x.reached >= dy.needed_of_other();
  }

  Kernel winograd_;
  Kernel direct_;
  GuardLayout layout_;
  FactorSurvey x_;
  ImageSurvey images_;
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
    layout.verdict_at = std::exchange(packing->bytes, packing->bytes + sizeof(float));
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
