#include "frontends/onnxruntime/kernel.hpp"

#include <cstring>

namespace keirin::detail::onnxruntime {
namespace {

/// The host lends its threads only through the context of a running kernel.
thread_local const OrtKernelContext* running = nullptr;

class RunningMark {
 public:
  explicit RunningMark(const OrtKernelContext* context) { running = context; }
  RunningMark(const RunningMark&) = delete;
  RunningMark& operator=(const RunningMark&) = delete;
  ~RunningMark() { running = nullptr; }
};

void* output_of(OrtKernelContext* context, std::size_t index, const Dims& dims) {
  OrtValue* output = nullptr;
  check(api().KernelContext_GetOutput(context, index, dims.begin(), dims.size(), &output));
  void* data = nullptr;
  check(api().GetTensorMutableData(output, &data));
  return data;
}

/// A caller may bind a decoder's past and its present to one buffer.
bool overlaps_any(const void* data, std::size_t bytes, std::span<const Array> inputs) {
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  return std::ranges::any_of(inputs, [&](const Array& input) {
    const auto other = reinterpret_cast<std::uintptr_t>(input.data());
    return begin < other + input.spec.bytes() && other < begin + bytes;
  });
}

}  // namespace

std::shared_ptr<ThreadPool> threads_of_the_session(int threads) {
  return lent_threads(threads, [](int count, std::function<void(int)> body) {
    const auto call = [](void* erased, std::size_t index) {
      (*static_cast<decltype(body)*>(erased))(static_cast<int>(index));
    };
    if (running != nullptr)
      return check(api().KernelContext_ParallelFor(running, call, count, 0, &body));
    for (int index = 0; index < count; ++index) body(index);
  });
}

GroupKernel::GroupKernel(const OrtGraph* group, const OrtNode* fused, Reader& reader,
                         const ModelOptions& options)
    : OrtNodeComputeInfo{}, reader_(reader) {
  ort_version_supported = interface_version;
  // The host calls this when it has dropped the constants, and before any kernel runs.
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) {
    *state = nullptr;
    return as_status([&] { static_cast<GroupKernel*>(self)->reader_.take_weights(); });
  };
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
    return as_status([&] { static_cast<GroupKernel*>(self)->run(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};

  // The fused node has the order of the ports, but only the group's own values know the constants.
  std::map<std::string, const OrtValueInfo*> own;
  const std::vector nodes = nodes_of(group);
  for (const OrtNode* node : nodes) {
    for (const OrtValueInfo* value : values_read_by(node)) own[name_of(value)] = value;
    for (const OrtValueInfo* value : values_written_by(node)) own[name_of(value)] = value;
  }
  Values inputs = values_read_by(fused);
  Values outputs = values_written_by(fused);
  for (const OrtValueInfo*& output : outputs) output = own.at(name_of(output));
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = own.at(name_of(inputs[index]));
    if (!is_constant(inputs[index])) inputs_.push_back(index);
  }
  work_ = onnx::compile_whole(onnx::link(reader.file_of(group, nodes, inputs, outputs)), options);
}

void GroupKernel::run(OrtKernelContext* context) const {
  const RunningMark mark(context);
  std::vector<Array> inputs;
  inputs.reserve(inputs_.size());
  for (const std::size_t index : inputs_) {
    const OrtValue* input = nullptr;
    check(api().KernelContext_GetInput(context, index, &input));
    inputs.push_back(array_in(input));
  }
  // A single stage writes straight into the host's tensors. Any other result is copied there.
  std::vector<bool> is_written;
  const Runner into_outputs = [&](const Plan& plan, std::span<const Binding> given) {
    std::vector<Binding> bindings(given.begin(), given.end());
    for (Binding& binding : std::span(bindings).subspan(inputs.size())) {
      const TensorSpec& spec = plan.spec(binding.uid);
      const void* const output = output_of(context, is_written.size(), spec.dims);
      is_written.push_back(!overlaps_any(output, spec.bytes(), inputs));
      if (is_written.back()) binding.data = output;
    }
    plan.run(bindings);
  };
  const auto* const stage = std::get_if<Stage>(&*work_);
  const std::vector<Array> results = stage != nullptr ? stage->run(inputs, into_outputs)
                                                      : std::get<Model::Body>(*work_)(inputs, {});
  is_written.resize(results.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (is_written[index]) continue;
    const TensorSpec& spec = results[index].spec;
    void* const output = output_of(context, index, spec.dims);
    if (spec.elements() > 0) std::memcpy(output, results[index].data(), spec.bytes());
  }
}

}  // namespace keirin::detail::onnxruntime
