// What the mock cuDNN knows of an operation graph, and how it computes one.
#pragma once

#include <cudnn_graph.h>

#include <cstring>
#include <keirin/tensor.hpp>
#include <map>
#include <memory>

namespace keirin::mock {

/// The attributes that a descriptor was given.
struct Record {
  using Name = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t kind;
  std::map<Name, std::string> values = {};
  std::map<Name, std::vector<std::shared_ptr<const Record>>> parts = {};

  template <class Value>
  std::vector<Value> list(Name name) const {
    std::vector<Value> all(values.at(name).size() / sizeof(Value));
    std::memcpy(static_cast<void*>(all.data()), values.at(name).data(), values.at(name).size());
    return all;
  }
  template <class Value>
  Value value(Name name, Value otherwise = {}) const {
    return values.contains(name) ? list<Value>(name).at(0) : otherwise;
  }
  Dims dims(Name name) const { return Dims(list<std::int64_t>(name)); }
  const Record& part(Name name) const { return *parts.at(name).at(0); }
};

TensorSpec spec_of(const Record& tensor);

/// Runs the operations in turn. `memory` has the address of each tensor, by its UID.
void compute(const Record& graph, const std::map<std::int64_t, void*>& memory);

}  // namespace keirin::mock
