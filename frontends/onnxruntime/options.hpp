// The provider's options, which docs/onnxruntime.md lists.
#pragma once

#include "frontends/onnxruntime/host.hpp"

namespace keirin::detail::onnxruntime {

inline constexpr const char* provider_name = "KeirinExecutionProvider";

struct Options {
  ModelOptions model;
  /// The session forbids the host's own kernels, so even what is slow here must be claimed.
  bool claims_all = false;
};

Options options_in(const OrtSessionOptions* session, const OrtLogger* logger);

}  // namespace keirin::detail::onnxruntime
