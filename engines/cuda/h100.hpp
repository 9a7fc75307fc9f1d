#pragma once

#include <string_view>

namespace keirin::cuda_plugin {

/// The device profile of an H100 SXM, by its published figures. It was not read from a card.
inline constexpr std::string_view h100 = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000,
  "multiProcessorCount": 132, "smClockRateKHz": 1980000, "warpSize": 32,
  "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "oversizedSharedMemoryPerBlock": 0,
  "l2CacheSize": 52428800, "totalGlobalMem": 85017493504, "memClockRateKHz": 2619000,
  "supportCoopLaunch": 1, "isTccDriver": 0, "pciDeviceId": 0, "cudaDeviceId": 0
})";

}  // namespace keirin::cuda_plugin
