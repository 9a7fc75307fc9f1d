// The failures of NVIDIA's libraries as Keirin's errors.
#pragma once

#include <cuda_runtime_api.h>

#include <keirin/error.hpp>
#include <string>

/// Throws unless a call to the CUDA runtime succeeds.
#define KEIRIN_CUDA(call) ::keirin::cuda_plugin::check((call), {#call, __FILE__, __LINE__})

namespace keirin::cuda_plugin {

struct CallSite {
  const char* expression;
  const char* file;
  int line;
};

/// "EXPRESSION at FILE:LINE failed with NAME (STATUS): TEXT".
inline Error failure(const CallSite& site, int status, const char* name, const std::string& text,
                     ErrorCode code = ErrorCode::device) {
  return {code, std::string(site.expression) + " at " + site.file + ":" +
                    std::to_string(site.line) + " failed with " + name + " (" +
                    std::to_string(status) + ")" + (text.empty() ? "" : ": " + text)};
}

inline void check(cudaError_t status, const CallSite& site) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, or the next launch would report it as its own.
  throw failure(site, status, cudaGetErrorName(status), cudaGetErrorString(status),
                status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device);
}

/// Gives up on a problem. The reason becomes the engine's refusal.
[[noreturn]] inline void refuse(const std::string& reason) {
  throw Error(ErrorCode::unsupported, reason);
}

}  // namespace keirin::cuda_plugin
