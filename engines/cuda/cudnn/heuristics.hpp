// cuDNN's engine configs for an operation graph, as our configs and back.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cuda/profile.hpp"

namespace keirin::cuda_plugin::cudnn {

/// What cuDNN plans for. A GPU that is at hand goes by a handle, as in nearly all of NVIDIA's own
/// code. Any other goes by its profile, and the handle is null.
struct Target {
  const DeviceProfile& gpu;
  cudnnHandle_t handle;
};

/// Those of heuristics A and then those of the fallback list, as far as the problem's numerics
/// and the deny list allow. Their workspace is cuDNN's own. With none, it refuses.
std::vector<Config> configs_for(const Descriptor& graph, const Problem& problem,
                                const Target& target);

/// The engine config that a tag's knobs name: `engine` for the index, and `kN` for knob type N.
Descriptor engine_config(const Descriptor& graph, const std::vector<Knob>& knobs,
                         const Target& target);

}  // namespace keirin::cuda_plugin::cudnn
