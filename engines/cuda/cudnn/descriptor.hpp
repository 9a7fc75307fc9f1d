// cuDNN's backend API, in which every object is a descriptor: a kind and a list of attributes.
#pragma once

#include <cudnn_graph.h>

#include <keirin/tensor.hpp>
#include <memory>
#include <vector>

#include "engines/cuda/library.hpp"
#include "engines/cuda/status.hpp"

/// Calls one of cuDNN's functions, and throws unless it succeeds.
#define KEIRIN_CUDNN(function, ...)                                                  \
  ::keirin::cuda_plugin::cudnn::check(                                               \
      KEIRIN_IMPORT(::keirin::cuda_plugin::cudnn::library(), function)(__VA_ARGS__), \
      {#function "(" #__VA_ARGS__ ")", __FILE__, __LINE__})

namespace keirin::cuda_plugin::cudnn {

const Library& library();
/// Of the library that was opened, as in 91900 for 9.19.0.
int version();
/// What cuDNN last complained of on this thread. Reading clears it.
std::string last_error();
/// An error of code `unsupported` if that is the status's category.
void check(cudnnStatus_t status, const CallSite& site);

class Descriptor;

/// One attribute of a descriptor, with a copy of its values.
struct Attribute {
  using Name = cudnnBackendAttributeName_t;

  template <class Element>
  Attribute(Name name, cudnnBackendAttributeType_t type, const Element* values, std::int64_t count)
      : name(name),
        type(type),
        count(count),
        bytes(reinterpret_cast<const char*>(values), count * sizeof(Element)) {}
  template <class Element>
  Attribute(Name name, cudnnBackendAttributeType_t type, Element value)
      : Attribute(name, type, &value, 1) {}
  Attribute(Name name, std::int64_t value) : Attribute(name, CUDNN_TYPE_INT64, value) {}
  Attribute(Name name, cudnnDataType_t value) : Attribute(name, CUDNN_TYPE_DATA_TYPE, value) {}
  Attribute(Name name, const Dims& values)
      : Attribute(name, CUDNN_TYPE_INT64, values.begin(), values.size()) {}
  Attribute(Name name, const Descriptor& value);
  Attribute(Name name, const std::vector<Descriptor>& values);

  Name name;
  cudnnBackendAttributeType_t type;
  std::int64_t count;
  std::string bytes;
  std::vector<std::shared_ptr<void>> referents = {};
};

/// A finalised descriptor. It keeps alive those that it refers to.
class Descriptor {
 public:
  using Kind = cudnnBackendDescriptorType_t;

  /// A failure names the caller's file and line.
  Descriptor(Kind kind, const std::vector<Attribute>& attributes,
             const char* file = __builtin_FILE(), int line = __builtin_LINE());

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  /// Up to `most` values of an attribute.
  template <class Element>
  std::vector<Element> read(Attribute::Name name, cudnnBackendAttributeType_t type,
                            std::int64_t most) const {
    std::vector<Element> values(most);
    values.resize(std::min(most, read_into(name, type, most, values.data())));
    return values;
  }
  std::int64_t integer(Attribute::Name name) const;
  /// Up to `most` descriptors of this kind.
  std::vector<Descriptor> parts(Attribute::Name name, Kind kind, std::int64_t most = 1) const;
  /// The most values that the attribute can have. Fewer may arrive.
  std::int64_t size_of(Attribute::Name name, cudnnBackendAttributeType_t type) const;

 private:
  friend struct Attribute;

  /// An empty one, for cuDNN to fill.
  Descriptor(std::vector<std::shared_ptr<void>> referents, Kind kind);
  std::int64_t read_into(Attribute::Name name, cudnnBackendAttributeType_t type, std::int64_t most,
                         void* values) const;

  std::shared_ptr<void> handle_;
};

}  // namespace keirin::cuda_plugin::cudnn
