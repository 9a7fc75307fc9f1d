// A problem in oneDNN's terms: a primitive, its attributes, and the operand behind each argument.
#pragma once

#include "engines/onednn/call.hpp"

/// Calls one of oneDNN's `*_primitive_desc_create` functions with what follows its engine.
#define KEIRIN_DESCRIBE(function, ...)                                              \
  [&] {                                                                             \
    dnnl_primitive_desc_t made = nullptr;                                           \
    const dnnl_status_t status = function(&made, cpu_engine(), __VA_ARGS__);        \
    if (status == dnnl_unimplemented) refuse(#function " finds no implementation"); \
    check(status, #function, __FILE__, __LINE__);                                   \
    return Implementation(made, dnnl_primitive_desc_destroy);                       \
  }()

namespace keirin::onednn {

/// What a primitive takes of an epilogue beyond eltwise and binary post-ops.
struct Fusion {
  int first_step = 0;  ///< Those before it are the primitive's own work.
  bool sum = false;
  bool result_zero_point = false;
};

/// Members that meet something which oneDNN cannot express throw, through `refuse`.
class Translation {
 public:
  /// `in_place` is the argument that may share the result's buffer.
  explicit Translation(const Problem& problem, int in_place = DNNL_ARG_UNDEF);

  /// Makes an operand, seen as `view`, the argument of this name, and returns its descriptor.
  const_dnnl_memory_desc_t bind(int name, int slot, const TensorSpec& view);
  const_dnnl_memory_desc_t bind(int name, Role role);
  /// The same, but the implementation chooses a layout, and a reorder makes up the difference.
  const_dnnl_memory_desc_t bind_open(int name, Role role, const TensorSpec& view);
  int slot_of(Role role) const;

  /// Makes a scale or a zero point an attribute of the argument `name`, which has these `dims`.
  void bind_quantization(int kind, int name, const Dims& dims, int slot, const TensorSpec& view);
  /// Does that for whichever the problem has of the scale and the zero point of x or w.
  void dequantize(int name, Role role);
  /// Turns the epilogue into attributes, and returns all of them.
  const_dnnl_primitive_attr_t fuse(const Fusion& fusion = {});

  const Problem& problem;
  Attributes attributes = new_attributes();
  std::vector<Argument> arguments;
  int summed_slot = -1;  ///< The operand that a sum post-op expects in the result's buffer.
  int open_argument = DNNL_ARG_UNDEF;
  Implementation implementation;  ///< oneDNN's first choice, from which the others follow.
  Implementation hint;  ///< A gradient's forward primitive, which must outlive that enumeration.

 private:
  int in_place_;
  Descriptor open_;
};

TensorSpec without_axis(const TensorSpec& spec, int axis);
/// The eltwise or binary algorithm for a function.
dnnl_alg_kind_t algorithm_of(const Formula& formula);

/// A window as oneDNN wants it: dilation counts from 0, and the trailing padding is exact.
Window window_of(Window window, const Dims& input, const Dims& output);

using Translator = Translation (*)(const Problem&);

// contractions.cpp
Translation convolution(const Problem& problem);
Translation convolution_data_gradient(const Problem& problem);
Translation deconvolution(const Problem& problem);
Translation convolution_weight_gradient(const Problem& problem);
Translation matmul(const Problem& problem);
// pointwise.cpp
Translation eltwise(const Problem& problem);
Translation eltwise_gradient(const Problem& problem);
Translation binary(const Problem& problem);
Translation reorder(const Problem& problem);
Translation sum(const Problem& problem);
Translation concat(const Problem& problem);
// images.cpp
Translation pooling(const Problem& problem);
Translation pooling_gradient(const Problem& problem);
Translation resampling(const Problem& problem);
Translation resampling_gradient(const Problem& problem);
// statistics.cpp
Translation softmax(const Problem& problem);
Translation softmax_gradient(const Problem& problem);
Translation normalization(const Problem& problem);
Translation normalization_gradient(const Problem& problem);
Translation local_normalization(const Problem& problem);
Translation local_normalization_gradient(const Problem& problem);
Translation reduction(const Problem& problem);

}  // namespace keirin::onednn
