// Two mock GPUs, on which the plugin's own code runs where there is no real one.
//
// They are as strict as they can be. Work waits in its stream until someone synchronises, and the
// device's memory can be touched only by such work. They say nothing of NVIDIA's kernels: those are
// played by loops that follow NVIDIA's documentation.
#pragma once

#include <dlfcn.h>

#include <cmath>
#include <functional>
#include <keirin/error.hpp>
#include <numbers>

namespace KEIRIN_API keirin {
namespace mock {

void submit(void* stream, std::function<void()> work);
/// -1 on a thread that has not set one.
int current_gpu();
/// Aborts with the message, since a status might be taken for a refusal.
void require(bool condition, const char* message);
/// Requires that this lies within one allocation of the current GPU, so aligned.
void require_memory(const void* data, std::size_t bytes, std::size_t alignment);

inline double tanh_gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

/// The function that a mock library's one of this name hides.
template <class Function>
static Function* real_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace mock
}  // namespace keirin
