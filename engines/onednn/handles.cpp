#include "engines/onednn/handles.hpp"

#include <fmt/ranges.h>
#include <oneapi/dnnl/dnnl_debug.h>

// Resolved in oneDNN's own OpenMP runtime when the plugin is loaded.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

namespace keirin::onednn {
namespace {

// An axis of one element may have any stride in Keirin, but oneDNN picks its kernels by strides.
Dims usual_strides(const TensorSpec& spec) {
  if (spec.rank() > 2 && spec.strides == channels_last.strides_for(spec.dims)) return spec.strides;
  if (spec.has_layout(row_major)) return row_major.strides_for(spec.dims);
  if (spec.rank() > 2 && spec.has_layout(channels_last)) {
    return channels_last.strides_for(spec.dims);
  }
  Dims strides = spec.strides;
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (strides[axis] != 0) continue;
    if (spec.dims[axis] > 1) refuse("needs no broadcast input, got strides " + to_string(strides));
    strides[axis] = 1;
  }
  return strides;
}

}  // namespace

void check(dnnl_status_t status, const char* expression, const char* file, int line) {
  if (status == dnnl_success) return;
  throw Error(status == dnnl_out_of_memory ? ErrorCode::out_of_memory : ErrorCode::device,
              fmt::format("{} failed at {}:{} with status {}: {}", expression, file, line,
                          static_cast<int>(status), dnnl_status2str(status)));
}

void refuse(const std::string& reason) { throw Error(ErrorCode::unsupported, reason); }

dnnl_engine_t cpu_engine() {
  // Never destroyed, since a plan may outlive any static object.
  static dnnl_engine_t engine = [] {
    dnnl_engine_t made = nullptr;
    KEIRIN_DNNL(dnnl_engine_create(&made, dnnl_cpu, 0));
    return made;
  }();
  return engine;
}

dnnl_data_type_t data_type_of(Type type) {
  constexpr std::array in_order_of_type = {dnnl_f32,     dnnl_f64,     dnnl_bf16, dnnl_f16,
                                           dnnl_f8_e5m2, dnnl_f8_e4m3, dnnl_s64,  dnnl_s32,
                                           dnnl_s8,      dnnl_u8,      dnnl_s4,   dnnl_u4};
  if (type == boolean) refuse("has no booleans");
  if (type > boolean) refuse("has no s16, u16, u32 or u64");
  return in_order_of_type.at(static_cast<std::size_t>(type));
}

Descriptor describe(const TensorSpec& spec) {
  if (spec.rank() == 0) return describe({spec.type, {1}, {1}});
  dnnl_memory_desc_t made = nullptr;
  KEIRIN_DNNL(dnnl_memory_desc_create_with_strides(
      &made, spec.rank(), spec.dims.begin(), data_type_of(spec.type), usual_strides(spec).begin()));
  return {made, dnnl_memory_desc_destroy};
}

Descriptor describe_open(const TensorSpec& spec) {
  dnnl_memory_desc_t made = nullptr;
  KEIRIN_DNNL(dnnl_memory_desc_create_with_tag(&made, spec.rank(), spec.dims.begin(),
                                               data_type_of(spec.type), dnnl_format_tag_any));
  return {made, dnnl_memory_desc_destroy};
}

Descriptor descriptor_of(const Implementation& implementation, int argument) {
  dnnl_memory_desc_t made = nullptr;
  KEIRIN_DNNL(dnnl_memory_desc_clone(
      &made, dnnl_primitive_desc_query_md(implementation.get(), dnnl_query_exec_arg_md, argument)));
  return {made, dnnl_memory_desc_destroy};
}

std::size_t bytes_of(const Descriptor& descriptor) {
  return dnnl_memory_desc_get_size(descriptor.get());
}

std::string key_of(const Descriptor& descriptor) {
  std::size_t size = 0;
  KEIRIN_DNNL(dnnl_memory_desc_get_blob(nullptr, &size, descriptor.get()));
  std::vector<std::uint8_t> blob(size);
  KEIRIN_DNNL(dnnl_memory_desc_get_blob(blob.data(), &size, descriptor.get()));
  return fmt::format("{:x}", fmt::join(blob, "."));
}

bool equal(const Descriptor& a, const Descriptor& b) {
  return dnnl_memory_desc_equal(a.get(), b.get()) != 0;
}

Attributes new_attributes() {
  dnnl_primitive_attr_t made = nullptr;
  KEIRIN_DNNL(dnnl_primitive_attr_create(&made));
  Attributes attributes(made, dnnl_primitive_attr_destroy);
  KEIRIN_DNNL(dnnl_primitive_attr_set_scratchpad_mode(made, dnnl_scratchpad_mode_user));
  return attributes;
}

ThreadLimit::ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
  omp_set_num_threads(threads);
}

ThreadLimit::~ThreadLimit() { omp_set_num_threads(previous_); }

}  // namespace keirin::onednn
