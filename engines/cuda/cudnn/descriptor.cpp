#include "engines/cuda/cudnn/descriptor.hpp"

#include <cstring>

namespace keirin::cuda_plugin::cudnn {
namespace {

std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &Descriptor::get);
  return handles;
}

std::vector<std::shared_ptr<void>> referents_of(const std::vector<Attribute>& attributes) {
  std::vector<std::shared_ptr<void>> all;
  for (const Attribute& attribute : attributes) {
    all.insert(all.end(), attribute.referents.begin(), attribute.referents.end());
  }
  return all;
}

}  // namespace

const Library& library() {
  static const Library cudnn("cuDNN", "libcudnn.so.9", "KEIRIN_CUDNN_LIBRARY");
  return cudnn;
}

int version() { return static_cast<int>(KEIRIN_IMPORT(library(), cudnnGetVersion)()); }

std::string last_error() {
  constexpr std::size_t longest = 1 << 15;  // After a search, it has a line for each engine.
  std::string text(longest, '\0');
  KEIRIN_IMPORT(library(), cudnnGetLastErrorString)(text.data(), text.size() - 1);
  text.resize(std::strlen(text.c_str()));
  return text;
}

void check(cudnnStatus_t status, const CallSite& site) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const bool is_refusal = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  const std::string text = last_error();
  throw failure(site, status, KEIRIN_IMPORT(library(), cudnnGetErrorString)(status), text,
                is_refusal ? ErrorCode::unsupported : ErrorCode::device);
}

Attribute::Attribute(Name name, const Descriptor& value) : Attribute(name, std::vector{value}) {}

Attribute::Attribute(Name name, const std::vector<Descriptor>& values)
    : Attribute(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(values).data(),
                std::ssize(values)) {
  for (const Descriptor& value : values) referents.push_back(value.handle_);
}

Descriptor::Descriptor(std::vector<std::shared_ptr<void>> referents, Kind kind) {
  const auto destroy = KEIRIN_IMPORT(library(), cudnnBackendDestroyDescriptor);
  cudnnBackendDescriptor_t made = nullptr;
  KEIRIN_CUDNN(cudnnBackendCreateDescriptor, kind, &made);
  handle_.reset(made, [destroy, referents = std::move(referents)](void* it) { destroy(it); });
}

Descriptor::Descriptor(Kind kind, const std::vector<Attribute>& attributes, const char* file,
                       int line)
    : Descriptor(referents_of(attributes), kind) {
  for (const auto& [name, type, count, bytes, referents] : attributes) {
    KEIRIN_CUDNN(cudnnBackendSetAttribute, get(), name, type, count, bytes.data());
  }
  check(KEIRIN_IMPORT(library(), cudnnBackendFinalize)(get()),
        {"cudnnBackendFinalize(descriptor)", file, line});
}

std::int64_t Descriptor::integer(Attribute::Name name) const {
  return read<std::int64_t>(name, CUDNN_TYPE_INT64, 1).at(0);
}

std::vector<Descriptor> Descriptor::parts(Attribute::Name name, Kind kind,
                                          std::int64_t most) const {
  std::vector<Descriptor> parts;
  while (std::ssize(parts) < most) parts.push_back(Descriptor({handle_}, kind));
  const std::int64_t count = read_into(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                                       static_cast<void*>(handles_of(parts).data()));
  parts.erase(parts.begin() + std::min(count, most), parts.end());
  return parts;
}

std::int64_t Descriptor::size_of(Attribute::Name name, cudnnBackendAttributeType_t type) const {
  return read_into(name, type, 0, nullptr);
}

std::int64_t Descriptor::read_into(Attribute::Name name, cudnnBackendAttributeType_t type,
                                   std::int64_t most, void* values) const {
  std::int64_t count = 0;
  KEIRIN_CUDNN(cudnnBackendGetAttribute, get(), name, type, most, &count, values);
  return count;
}

}  // namespace keirin::cuda_plugin::cudnn
