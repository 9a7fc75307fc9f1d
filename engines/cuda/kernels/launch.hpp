// The one function through which kernels reach a GPU. The tests define it for the host instead.
#pragma once

#include <cstdint>

namespace keirin::cuda_plugin::kernels {

/// Queues `body(block)` for so many blocks. The body is copied, as the launch's only parameter.
template <class Body>
void launch(const Body& body, std::int64_t blocks, void* stream);

}  // namespace keirin::cuda_plugin::kernels
