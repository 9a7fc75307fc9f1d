// Our own pointwise kernel, doing for a vendor's engine what the vendor's library does not.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::cuda_plugin {

/// Copies a tensor into another layout, or through a chain of functions.
class Pass {
 public:
  /// `from` and `to` have the same dimensions. `access` is `overwritten` if they share a buffer.
  Pass(const DeviceFacts& device, const TensorSpec& from, const TensorSpec& to,
       const std::vector<Formula>& chain = {}, Access access = Access::read);

  /// Runs on the context's stream.
  void operator()(void* from, void* to, Context context) const;

 private:
  Problem problem_;
  Kernel kernel_;
};

}  // namespace keirin::cuda_plugin
