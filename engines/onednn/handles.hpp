// oneDNN's C objects as shared handles, and its failures as Keirin's errors.
#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <keirin/tensor.hpp>
#include <memory>

/// Throws unless a call to oneDNN succeeds.
#define KEIRIN_DNNL(call) ::keirin::onednn::check((call), #call, __FILE__, __LINE__)

namespace keirin::onednn {

using Descriptor = std::shared_ptr<dnnl_memory_desc>;
using Implementation = std::shared_ptr<dnnl_primitive_desc>;
using Attributes = std::shared_ptr<dnnl_primitive_attr>;

void check(dnnl_status_t status, const char* expression, const char* file, int line);
/// Gives up one way of expressing a problem. The reason becomes the engine's refusal.
[[noreturn]] void refuse(const std::string& reason);

dnnl_engine_t cpu_engine();
dnnl_data_type_t data_type_of(Type type);
Descriptor describe(const TensorSpec& spec);
/// Leaves the layout to the implementation.
Descriptor describe_open(const TensorSpec& spec);
/// The layout in which an implementation wants one of its arguments.
Descriptor descriptor_of(const Implementation& implementation, int argument);
std::size_t bytes_of(const Descriptor& descriptor);
/// Text that is the same only for equal layouts.
std::string key_of(const Descriptor& descriptor);
bool equal(const Descriptor& a, const Descriptor& b);
/// With a scratchpad that the caller supplies, which is what makes a primitive reentrant.
Attributes new_attributes();

/// Sets oneDNN's thread count on the calling thread for as long as it lives.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

}  // namespace keirin::onednn
