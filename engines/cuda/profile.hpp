// A device profile: cuDNN's description of a GPU, which is all that planning needs of one.
#pragma once

#include <keirin/device.hpp>

#include "engines/cuda/cudnn/descriptor.hpp"

namespace keirin::cuda_plugin {

struct DeviceProfile {
  cudnn::Descriptor properties;
  std::string json;  ///< What a saved profile holds.
  DeviceFacts facts;
  int architecture;          ///< As in 90 for sm_90.
  std::optional<int> index;  ///< Of the GPU, if it is at hand.
};

DeviceProfile profile_of_gpu(int index);
/// `name` is "h100", or the path of a file.
DeviceProfile saved_profile(const std::string& name);

}  // namespace keirin::cuda_plugin
