#include "engines/cpu/conv/phases.hpp"

#include <numeric>

#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/congruence.hpp"

namespace keirin::engines {
namespace {

/// x, w, their quantisation and the result, and two operands for each step of the epilogue.
constexpr std::size_t most_operands = 7 + 2 * max_epilogue_steps;

struct Phase {
  Convolution convolution;
  std::vector<std::int64_t> offsets;  // In bytes, of each operand's slice.
};

/// Narrows a phase to the outputs that leave this remainder along one axis.
void take_remainder(Phase& phase, int spatial_axis, std::int64_t remainder) {
  SpatialAxis& axis = phase.convolution.axes[spatial_axis];
  const std::int64_t common = std::gcd(axis.stride, axis.dilation);
  const std::int64_t tap_step = axis.stride / common;
  const auto distance = [&](std::int64_t tap) {
    return remainder + axis.padding - tap * axis.dilation;
  };
  const std::int64_t first_tap =
      Congruence(axis.dilation, axis.stride).solve(distance(0)).value_or(axis.taps);
  const std::int64_t taps = first_tap < axis.taps ? ceil_div(axis.taps - first_tap, tap_step) : 0;
  const std::int64_t last_tap = taps == 0 ? -1 : first_tap + (taps - 1) * tap_step;
  const std::int64_t outputs = ceil_div(axis.output - remainder, axis.stride);

  std::vector<Operand>& operands = phase.convolution.problem.operands;
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    const auto slice = [&](std::int64_t first, std::int64_t step, std::int64_t count) {
      TensorSpec& spec = operands[slot].spec;
      std::int64_t& stride = spec.strides[depth_axis + spatial_axis];
      phase.offsets[slot] += first * stride * (bits_of(spec.type) / 8);
      stride *= step;
      spec.dims[depth_axis + spatial_axis] = count;
    };
    const Role role = operands[slot].role;
    if (role == Role::w) slice(std::max<std::int64_t>(last_tap, 0), -tap_step, taps);
    if (role == Role::result || role == Role::extra) slice(remainder, axis.stride, outputs);
  }
  axis = {.input = axis.input,
          .output = outputs,
          .taps = taps,
          .dilation = axis.dilation / common,
          .padding = -distance(last_tap) / axis.stride};
}

class Phases {
 public:
  Phases(const Convolution& gradient, const ForwardAlgorithm& algorithm) {
    std::array<std::int64_t, spatial_axes> counts{};
    for (int axis = 0; axis < spatial_axes; ++axis) {
      counts[axis] = std::min(gradient.axes[axis].stride, gradient.axes[axis].output);
    }
    for (std::int64_t index = 0; index < counts[0] * counts[1] * counts[2]; ++index) {
      Phase phase{gradient, std::vector<std::int64_t>(gradient.problem.operands.size())};
      take_remainder(phase, 0, index / counts[2] / counts[1]);
      take_remainder(phase, 1, index / counts[2] % counts[1]);
      take_remainder(phase, 2, index % counts[2]);
      add(phase, algorithm(phase.convolution));
    }
  }

  std::size_t workspace() const { return workspace_; }
  std::optional<Packing> packing() const { return packing_; }
  void pack(const Context& context) const { for_each(context, &Kernel::pack); }
  void run(const Context& context) const { for_each(context, &Kernel::run); }

 private:
  struct Part {
    Kernel kernel;
    std::vector<std::int64_t> offsets;
    std::size_t packed_at;
  };

  void add(const Phase& phase, const Config& config) {
    parts_.push_back({std::any_cast<Kernel>(config.detail), phase.offsets, packing_.bytes});
    workspace_ = std::max(workspace_, config.workspace);
    if (!config.packing) return;
    const Problem& problem = phase.convolution.problem;
    const TensorSpec& w = problem[Role::w];
    packing_.key += ' ' + config.packing->key + to_string(w.dims) + to_string(w.strides) +
                    std::to_string(phase.offsets[problem.slot(Role::w)]);
    packing_.bytes += round_up(config.packing->bytes, cache_line);
    packing_.reads = config.packing->reads;
  }

  void for_each(const Context& whole, std::function<void(const Context&)> Kernel::* stage) const {
    std::array<void*, most_operands> buffers{};
    Context context = whole;
    context.arguments.buffers = std::span(buffers).first(whole.arguments.buffers.size());
    for (const Part& part : parts_) {
      for (std::size_t slot = 0; slot < part.offsets.size(); ++slot) {
        auto* const buffer = static_cast<std::byte*>(whole.arguments.buffers[slot]);
        buffers[slot] = buffer ? buffer + part.offsets[slot] : nullptr;
      }
      context.packed = static_cast<std::byte*>(whole.packed) + part.packed_at;
      (part.kernel.*stage)(context);
    }
  }

  std::vector<Part> parts_;
  std::size_t workspace_ = 0;
  Packing packing_{"phases"};
};

}  // namespace

Config by_phases(const Convolution& convolution, const ForwardAlgorithm& algorithm) {
  if (convolution.problem.kind() == OpKind::conv) return algorithm(convolution);
  return prepared<Phases>(convolution, algorithm);
}

}  // namespace keirin::engines
