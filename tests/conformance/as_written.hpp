// A graph gives what computing each of its nodes in turn would, on every engine that accepts it.
#pragma once

#include "tests/support/trial.hpp"

namespace keirin::test {

class AsWritten : public testing::Test {
 protected:
  Tensor given(const Numbers& values, Type type = f32) {
    return trial.input("", type, {std::ssize(values)}, listed(values));
  }
  Tensor number(double value, Type type = f32) {
    return trial.constant("", type, {}, all_equal(value));
  }
  Tensor filled(const Dims& dims, double value, Type type = f32) {
    return trial.input("", type, dims, all_equal(value));
  }

  /// Calls `check` with the result of each engine, and starts a new graph.
  void for_each_result(const Tensor& value, const std::function<void(const Numbers&)>& check,
                       const OutputOptions& options = {});
  /// With no tolerance, the sign of a zero counts too.
  void expect(const Tensor& value, const Numbers& wanted, double tolerance = 0);

  Trial trial;
  std::string tags;  ///< Of the last graph's runs.
  bool uses_host_gpu = true;
  bool uses_onednn = true;
};

inline Tensor of(Function function, const Tensor& x) { return pointwise({function}, {x}); }
inline Tensor of(Function function, const Tensor& a, const Tensor& b) {
  return pointwise({function}, {a, b});
}

}  // namespace keirin::test
