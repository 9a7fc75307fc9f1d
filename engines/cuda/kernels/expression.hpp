// Pointwise steps on tensors, from which chains are made for the kernels.
#pragma once

#include "engines/cuda/kernels/device/pointwise.hpp"
#include "engines/cuda/kernels/schedule.hpp"

namespace keirin::cuda_plugin::kernels {

struct Expression {
  /// The anchor. If it is absent, that is zero or what some kernel computes.
  Strided x = {};
  Tensors operands = {};
  std::vector<EpilogueStep> steps = {};

  Value last() const;
  Value input(const Strided& tensor);

  // Each adds steps, whose value is then `last()`.
  Expression& then(const Formula& formula, const std::array<Value, 3>& arguments);
  Expression& then(const Formula& formula) { return then(formula, {last()}); }
  /// Adds nothing if the second argument is absent.
  Expression& then_with(Function function, const Strided& second);
  Expression& then_epilogue(const Problem& problem);

  /// `first`, and then all that the expression reads.
  Tensors tensors_after(Tensors first) const;
  bool fits_vectors() const;
  VectorChain vector_chain(const Space& space) const;
  ScalarMap::Steps scalar_chain(const Space& space) const;
  Output output(const Space& space, const Strided& result) const {
    return {vector_chain(space), space.view(result)};
  }
};

inline Expression epilogue_of(const Problem& problem) {
  return Expression().then_epilogue(problem);
}

/// Indices that choose x's coordinate along one axis.
struct Lookup {
  Strided indices = {};
  int axis = -1;
  std::int64_t extent = 0;
  std::int64_t* bad_index = nullptr;
};

/// Stores the expression's value at each element, by the kernel that suits it.
void schedule_map(Schedule& schedule, const Dims& dims, Expression expression, Strided result,
                  const Lookup& lookup = {});

}  // namespace keirin::cuda_plugin::kernels
