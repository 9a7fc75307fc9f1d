#include "frontends/onnxruntime/host.hpp"

#include <mutex>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/file/file.hpp"

namespace keirin::detail::onnxruntime {
namespace {

const OrtApi* host_functions = nullptr;

OrtErrorCode code_for(ErrorCode code) {
  if (code == ErrorCode::invalid_argument) return ORT_INVALID_ARGUMENT;
  // Not ORT_EP_FAIL, after which the Python package would quietly go on without the provider.
  return code == ErrorCode::unsupported ? ORT_NOT_IMPLEMENTED : ORT_FAIL;
}

}  // namespace

std::shared_ptr<void> adopt(const OrtApi& functions) {
  static std::mutex mutex;
  static std::weak_ptr<void> in_use;
  const std::lock_guard lock(mutex);
  if (std::shared_ptr<void> use = in_use.lock())
    return host_functions == &functions ? use : nullptr;
  host_functions = &functions;
  const auto use = std::make_shared<bool>();
  in_use = use;
  return use;
}

const OrtApi& api() { return *host_functions; }

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, api().ReleaseStatus);
  onnx::fail("ONNX Runtime: {}", api().GetErrorMessage(status));
}

OrtStatus* status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return api().CreateStatus(code_for(error.code()), error.what());
  } catch (const std::exception& error) {
    return api().CreateStatus(ORT_FAIL, error.what());
  }
}

Array array_in(const OrtValue* tensor) {
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, void (*)(OrtTensorTypeAndShapeInfo*)> info(
      ask(api().GetTensorTypeAndShape, tensor), api().ReleaseTensorTypeAndShapeInfo);
  const OrtTensorTypeAndShapeInfo* const shape = info.get();
  const std::vector dims = list(api().GetDimensionsCount, api().GetDimensions, shape);
  if (dims.size() > max_rank) onnx::refuse(fmt::format("a rank of {}", dims.size()));
  const Type type = onnx::type_with_code(ask(api().GetTensorElementType, shape));
  return Array::borrow(type, Dims(std::span(dims)), ask(api().GetTensorData, tensor));
}

void log(const OrtLogger* logger, OrtLoggingLevel level, std::string_view line) {
  const std::string text(line);
  api().ReleaseStatus(api().Logger_LogMessage(logger, level, text.c_str(), "keirin", 0, ""));
}

}  // namespace keirin::detail::onnxruntime
