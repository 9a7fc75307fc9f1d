#include "engines/cpu/conv/phases.hpp"

#include <numeric>

#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/congruence.hpp"

namespace keirin::engines {
namespace {

/// x, w, their quantisation and the result, and two operands for each step of the epilogue.
constexpr std::size_t most_operands = 7 + 2 * max_epilogue_steps;

struct Phase {
  explicit Phase(const Convolution& whole)
      : convolution(whole), offsets(whole.problem.operands.size()) {}

  Convolution convolution;
  std::vector<std::int64_t> offsets;  // In bytes, of each operand's slice.
};

/// From one tap of a phase to its next.
std::int64_t tap_step(const SpatialAxis& axis) {
  return axis.stride / std::gcd(axis.stride, axis.dilation);
}

/// Narrows an operand to `count` evenly spaced positions along a spatial axis.
void slice(Phase& phase, std::size_t slot, int spatial_axis, std::int64_t first, std::int64_t step,
           std::int64_t count) {
  TensorSpec& spec = phase.convolution.problem.operands[slot].spec;
  std::int64_t& stride = spec.strides[depth_axis + spatial_axis];
  phase.offsets[slot] += first * stride * (bits_of(spec.type) / 8);
  stride *= step;
  spec.dims[depth_axis + spatial_axis] = count;
}

/// Narrows a phase to the outputs that leave this remainder along one axis.
void take_remainder(Phase& phase, int spatial_axis, std::int64_t remainder) {
  SpatialAxis& axis = phase.convolution.axes[spatial_axis];
  const std::int64_t first_tap =
      Congruence(axis.dilation, axis.stride).solve(remainder + axis.padding).value_or(axis.taps);
  const SpatialAxis own = phase_axis(axis, remainder, first_tap);
  const std::int64_t last_tap = own.taps == 0 ? 0 : first_tap + (own.taps - 1) * tap_step(axis);

  const std::vector<Operand>& operands = phase.convolution.problem.operands;
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    const Role role = operands[slot].role;
    if (role == Role::w) slice(phase, slot, spatial_axis, last_tap, -tap_step(axis), own.taps);
    if (role == Role::result || role == Role::extra) {
      slice(phase, slot, spatial_axis, remainder, axis.stride, own.output);
    }
  }
  axis = own;
}

/// A phase's kernel, or the recipe for it.
template <class Algorithm>
struct Part {
  Algorithm algorithm;
  std::vector<std::int64_t> offsets;
  std::size_t packed_at;
};

class Phases {
 public:
  Phases(const std::vector<Part<Recipe>>& recipes, const Request& request) {
    for (const auto& [recipe, offsets, packed_at] : recipes)
      parts_.push_back({recipe(request), offsets, packed_at});
  }

  void pack(const Context& context) const { for_each(context, &Kernel::pack); }
  void run(const Context& context) const { for_each(context, &Kernel::run); }

 private:
  void for_each(const Context& whole, std::function<void(const Context&)> Kernel::* stage) const {
    std::array<void*, most_operands> buffers{};
    Context context = whole;
    context.arguments.buffers = std::span(buffers).first(whole.arguments.buffers.size());
    for (const Part<Kernel>& part : parts_) {
      for (std::size_t slot = 0; slot < part.offsets.size(); ++slot) {
        auto* const buffer = static_cast<std::byte*>(whole.arguments.buffers[slot]);
        buffers[slot] = buffer ? buffer + part.offsets[slot] : nullptr;
      }
      context.packed = static_cast<std::byte*>(whole.packed) + part.packed_at;
      (part.algorithm.*stage)(context);
    }
  }

  std::vector<Part<Kernel>> parts_;
};

/// Gives a phase's packing its place after those of the others.
void append(Packing& all, const Packing& own, const Phase& phase) {
  const Problem& problem = phase.convolution.problem;
  const TensorSpec& w = problem[Role::w];
  all.key += ' ' + own.key + to_string(w.dims) + to_string(w.strides) +
             std::to_string(phase.offsets[problem.slot(Role::w)]);
  all.bytes += round_up(own.bytes, cache_line);
  all.reads = own.reads;
}

/// The config that runs phases in turn. `phase_at(index)` gives each.
Config in_turn(std::int64_t count, const auto& phase_at, const ForwardAlgorithm& algorithm) {
  Config all{.packing = Packing{"phases"}};
  const auto recipes = std::make_shared<std::vector<Part<Recipe>>>();
  for (std::int64_t index = 0; index < count; ++index) {
    const Phase phase = phase_at(index);
    const Config own = algorithm(phase.convolution);
    recipes->push_back({recipe_of(own), phase.offsets, all.packing->bytes});
    all.workspace = std::max(all.workspace, own.workspace);
    append(*all.packing, own.packing.value(), phase);
  }
  all.detail =
      Recipe([recipes](const Request& request) { return kernel_of<Phases>(*recipes, request); });
  return all;
}

/// From the first tap that the last output has inside the input to the last of the first output.
Range taps_in_use(const SpatialAxis& axis) {
  const Range taps{axis.taps_inside(axis.output - 1).begin, axis.taps_inside(0).end};
  return taps.size() > 0 ? taps : Range{0, axis.taps};
}

}  // namespace

std::int64_t taps_in_use(const ConvShape& shape) {
  std::int64_t taps = 1;
  for (const SpatialAxis& axis : shape.axes) taps *= taps_in_use(axis).size();
  return taps;
}

Config on_taps_in_use(const Convolution& convolution, const ForwardAlgorithm& algorithm) {
  const auto trimmed = [&](std::int64_t /*index*/) {
    Phase phase(convolution);
    for (int index = 0; index < spatial_axes; ++index) {
      SpatialAxis& axis = phase.convolution.axes[index];
      const Range taps = taps_in_use(axis);
      slice(phase, convolution.problem.slot(Role::w), index, taps.begin, 1, taps.size());
      axis.taps = taps.size();
      axis.padding -= taps.begin * axis.dilation;
    }
    return phase;
  };
  return in_turn(1, trimmed, algorithm);
}

SpatialAxis phase_axis(const SpatialAxis& axis, std::int64_t first_output, std::int64_t first_tap) {
  const std::int64_t step = tap_step(axis);
  const std::int64_t taps = first_tap < axis.taps ? ceil_div(axis.taps - first_tap, step) : 0;
  const std::int64_t last_tap = taps == 0 ? -1 : first_tap + (taps - 1) * step;
  return {.input = axis.input,
          .output = ceil_div(axis.output - first_output, axis.stride),
          .taps = taps,
          .dilation = axis.dilation / (axis.stride / step),
          .padding = (last_tap * axis.dilation - first_output - axis.padding) / axis.stride};
}

Config by_phases(const Convolution& convolution, const ForwardAlgorithm& algorithm) {
  if (convolution.problem.kind() == OpKind::conv) return algorithm(convolution);
  std::array<std::int64_t, spatial_axes> counts{};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    counts[axis] = std::min(convolution.axes[axis].stride, convolution.axes[axis].output);
  }
  const auto phase_at = [&](std::int64_t index) {
    Phase phase(convolution);
    take_remainder(phase, 0, index / counts[2] / counts[1]);
    take_remainder(phase, 1, index / counts[2] % counts[1]);
    take_remainder(phase, 2, index % counts[2]);
    return phase;
  };
  return in_turn(counts[0] * counts[1] * counts[2], phase_at, algorithm);
}

}  // namespace keirin::engines
