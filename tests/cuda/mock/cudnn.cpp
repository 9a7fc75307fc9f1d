// The parts of cuDNN that need a GPU. The real library still checks every descriptor and gives
// the heuristics, for a GPU that it knows by its profile.
#include <mutex>
#include <thread>

#include "engines/cuda/h100.hpp"
#include "tests/cuda/mock/cudnn_graph.hpp"
#include "tests/cuda/mock/gpu.hpp"

struct cudnnContext {
  int gpu = keirin::mock::current_gpu();
  std::thread::id thread = std::this_thread::get_id();
  void* memory = nullptr;
  cudaStream_t stream = nullptr;
};

namespace keirin::mock {
namespace {

std::shared_ptr<Record>& record_of(const void* descriptor) {
  static std::mutex mutex;
  static auto* const records = new std::map<const void*, std::shared_ptr<Record>>;
  const std::lock_guard lock(mutex);
  return (*records)[descriptor];
}

void require_handle(const Record& record, cudnnBackendAttributeName_t name) {
  require(record.values.contains(name),
          "a graph or a plan for a GPU that is at hand has no handle");
  require(record.value<cudnnHandle_t>(name)->gpu == current_gpu(),
          "cuDNN's handle is for another GPU");
}

/// The real library never sees the handles, and gets the profile in their place.
void set_profile(void* descriptor, cudnnBackendAttributeName_t name) {
  static void* const profile = [] {
    void* made = nullptr;
    const int gpu = 0;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    cudnnBackendSetAttribute(made, CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, 1, &gpu);
    cudnnBackendFinalize(made);
    return made;
  }();
  cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                           static_cast<const void*>(&profile));
}

cudnnStatus_t read_workspace(const Record& plan, std::int64_t* bytes) {
  std::int64_t count = 0;
  return real_function<decltype(cudnnBackendGetAttribute)>("cudnnBackendGetAttribute")(
      plan.value<void*>(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG),
      CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count, bytes);
}

/// Where the graph's tensors are. The host's memory that some of them need lives as long as this.
class Memory {
 public:
  Memory(const Record& graph, const Record& pack) {
    const auto uids = pack.list<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto pointers = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    for (std::size_t index = 0; index < uids.size(); ++index) {
      require(by_uid.emplace(uids[index], pointers[index]).second, "a UID is bound twice");
    }
    std::map<std::int64_t, const Record*> tensors;
    for (const auto& operation : graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
      for (const auto& [name, parts] : operation->parts) {
        const Record* const part = parts[0].get();
        if (part->kind != CUDNN_BACKEND_TENSOR_DESCRIPTOR) continue;
        const auto uid = part->value<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
        require(tensors.emplace(uid, part).first->second == part, "two tensors have one UID");
      }
    }
    for (const auto& [uid, tensor] : tensors) place(uid, *tensor);
    require(by_uid.size() == tensors.size(), "a UID is bound that the graph lacks");
  }

  std::map<std::int64_t, void*> by_uid;

 private:
  void place(std::int64_t uid, const Record& tensor) {
    const bool is_virtual = tensor.value<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0;
    const std::size_t bytes = spec_of(tensor).bytes();
    require(by_uid.contains(uid) != is_virtual, "only and all real tensors must be bound");
    if (!is_virtual && tensor.value<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) == 0) {
      return require_memory(by_uid[uid], bytes,
                            tensor.value<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
    }
    void* const own = held_.emplace_back(bytes).data();
    if (!is_virtual) std::memcpy(own, by_uid[uid], bytes);
    by_uid[uid] = own;
  }

  std::vector<std::vector<std::byte>> held_;
};

}  // namespace
}  // namespace keirin::mock

using namespace keirin::mock;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's are in camel case.

/// A handle has some of the device's memory, so making one can spoil a capture.
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  cudaMalloc(&(*handle)->memory, 1);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  cudaFree(handle->memory);
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, void** descriptor) {
  static const auto real = real_function<decltype(cudnnBackendCreateDescriptor)>(__func__);
  const cudnnStatus_t status = real(kind, descriptor);
  record_of(*descriptor) = std::make_shared<Record>(Record{kind});
  return status;
}

cudnnStatus_t cudnnBackendSetAttribute(void* descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t count,
                                       const void* values) {
  static const auto real = real_function<decltype(cudnnBackendSetAttribute)>(__func__);
  if (name == CUDNN_ATTR_DEVICEPROP_DEVICE_ID) {
    using keirin::cuda_plugin::h100;
    return real(descriptor, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                std::ssize(h100), h100.data());
  }
  const bool is_wide = type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_INT64 ||
                       type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const int size = is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR ? 1 : 4;
  Record& record = *record_of(descriptor);
  record.values[name].assign(static_cast<const char*>(values), count * size);
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    for (const void* part : record.list<void*>(name)) record.parts[name].push_back(record_of(part));
  }
  return type == CUDNN_TYPE_HANDLE ? CUDNN_STATUS_SUCCESS
                                   : real(descriptor, name, type, count, values);
}

/// The real library cannot finalise every plan without a GPU, so this stands in for all of them.
cudnnStatus_t cudnnBackendFinalize(void* descriptor) {
  static const auto real = real_function<decltype(cudnnBackendFinalize)>(__func__);
  const Record& record = *record_of(descriptor);
  if (record.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    require_handle(record, static_cast<cudnnBackendAttributeName_t>(400));
    return std::getenv("MOCK_CUDNN_BUILDS_NOTHING") ? CUDNN_STATUS_NOT_SUPPORTED
                                                    : CUDNN_STATUS_SUCCESS;
  }
  if (record.kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    require_handle(record, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
  } else if (record.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    set_profile(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  } else if (record.kind == CUDNN_BACKEND_ENGINE_DESCRIPTOR) {
    set_profile(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP);
  }
  return real(descriptor);
}

cudnnStatus_t cudnnBackendGetAttribute(void* descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t most,
                                       std::int64_t* count, void* values) {
  static const auto real = real_function<decltype(cudnnBackendGetAttribute)>(__func__);
  if (name != CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)
    return real(descriptor, name, type, most, count, values);
  *count = 1;
  return read_workspace(*record_of(descriptor), static_cast<std::int64_t*>(values));
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void* plan, void* pack) {
  require(handle->gpu == current_gpu(), "cuDNN's handle is for another GPU");
  require(handle->thread == std::this_thread::get_id(), "cuDNN's handle is another thread's");
  const std::shared_ptr<const Record> record = record_of(plan);
  const Record& graph = record->part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                            .part(CUDNN_ATTR_ENGINECFG_ENGINE)
                            .part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  std::int64_t bytes = 0;
  read_workspace(*record, &bytes);
  void* const workspace = record_of(pack)->value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  if (bytes > 0) require_memory(workspace, bytes, 256);
  submit(handle->stream,
         [=, &graph, kept = record, memory = std::make_shared<Memory>(graph, *record_of(pack))] {
           std::fill_n(static_cast<char*>(workspace), bytes, -1);
           compute(graph, memory->by_uid);
           std::fill_n(static_cast<char*>(workspace), bytes, -1);
         });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
