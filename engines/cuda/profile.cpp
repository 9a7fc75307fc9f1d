#include "engines/cuda/profile.hpp"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "engines/cuda/h100.hpp"

namespace keirin::cuda_plugin {
namespace {

/// Below this, cuDNN keeps half-precision data off the tensor cores.
constexpr int tensor_alignment = 16;

cudnn::Descriptor properties_from(const cudnn::Attribute& source) {
  constexpr int first_with_profiles = 90800;
  if (cudnn::version() < first_with_profiles) {
    throw Error(ErrorCode::device,
                fmt::format("cuda: needs cuDNN 9.8 or later, got version {}", cudnn::version()));
  }
  return {CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, {source}};
}

DeviceProfile profile_of(const cudnn::Descriptor& properties, const std::string& json,
                         std::optional<int> index) {
  const auto fields = nlohmann::json::parse(json);
  const int architecture = fields.at("deviceVer").get<int>() / 10;
  // A multiprocessor is the core, and the GPU's L2 is the cache that all of them share.
  const DeviceFacts facts = {.kind = "cuda",
                             .model = fields.at("deviceName"),
                             .instruction_set = fmt::format("sm_{}", architecture),
                             .cores = fields.at("multiProcessorCount"),
                             .l1_bytes = fields.at("maxSharedMemoryPerBlockOptin"),
                             .l3_bytes = fields.at("l2CacheSize"),
                             .default_alignment = tensor_alignment,
                             .host_memory = false};
  return {properties, json, facts, architecture, index};
}

std::string read_profile(const std::string& path) {
  std::ostringstream text;
  if (!(text << std::ifstream(path).rdbuf())) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("cuda: the device profile \"{}\" is neither \"h100\" nor a file that "
                            "can be read",
                            path));
  }
  return text.str();
}

}  // namespace

DeviceProfile profile_of_gpu(int index) {
  const cudnn::Descriptor properties =
      properties_from({CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, index});
  constexpr auto name = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
  const auto text =
      properties.read<char>(name, CUDNN_TYPE_CHAR, properties.size_of(name, CUDNN_TYPE_CHAR));
  return profile_of(properties, {text.begin(), std::ranges::find(text, '\0')}, index);
}

DeviceProfile saved_profile(const std::string& name) {
  cudnn::library();  // If it is missing, that is not the profile's fault.
  const std::string json = name == "h100" ? std::string(h100) : read_profile(name);
  try {
    const cudnn::Attribute source = {CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                     json.data(), std::ssize(json)};
    return profile_of(properties_from(source), json, std::nullopt);
  } catch (const std::exception& error) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("cuda: cannot use the device profile \"{}\": {}", name, error.what()));
  }
}

}  // namespace keirin::cuda_plugin
