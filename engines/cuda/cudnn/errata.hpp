// The deny list: what some versions of cuDNN offer, but are known to get wrong.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::cuda_plugin::cudnn {

/// One of cuDNN's engines, as it would be used.
struct Use {
  int version;       ///< As in 91900 for 9.19.0.
  int architecture;  ///< As in 90 for sm_90.
  const Problem& problem;
  std::int64_t engine;
  bool tf32;
};

/// Why it must not be, or null.
const char* erratum_for(const Use& use);

}  // namespace keirin::cuda_plugin::cudnn
