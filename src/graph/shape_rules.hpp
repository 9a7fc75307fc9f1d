// Each operation's shape rule: it checks attributes and inputs, in the shapes that a Problem has,
// and gives the outputs. Graph functions, gradients and parsed problems all go through these.
#pragma once

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// The inputs of an operation, by role. Those that its rule does not ask for are refused.
class Call {
 public:
  Call(const Builder& builder, std::span<const Input> inputs) : builder(builder), inputs_(inputs) {}

  OptionalTensor find(Role role);
  Tensor operator[](Role role);
  Tensor with_dims(Role role, const Dims& dims);
  std::vector<Tensor> all(Role role);
  void refuse_unread_inputs() const;

  const Builder& builder;

 private:
  static std::uint64_t bit_of(Role role) { return std::uint64_t{1} << static_cast<int>(role); }

  std::span<const Input> inputs_;
  std::uint64_t read_roles_ = 0;
};

using Outputs = std::vector<Output>;

Outputs outputs_of(const Pointwise& pointwise, Call& call);
Outputs outputs_of(const Conv& conv, Call& call);
Outputs outputs_of(const ConvDataGradient& gradient, Call& call);
Outputs outputs_of(const ConvWeightGradient& gradient, Call& call);
Outputs outputs_of(const Matmul& matmul, Call& call);
Outputs outputs_of(const Pool& pool, Call& call);
Outputs outputs_of(const PoolGradient& gradient, Call& call);
Outputs outputs_of(const Softmax& softmax, Call& call);
Outputs outputs_of(const SoftmaxGradient& gradient, Call& call);
Outputs outputs_of(const Norm& norm, Call& call);
Outputs outputs_of(const NormGradient& gradient, Call& call);
Outputs outputs_of(const Reduce& reduce, Call& call);
Outputs outputs_of(const Resample& resample, Call& call);
Outputs outputs_of(const ResampleGradient& gradient, Call& call);
Outputs outputs_of(const Concat& concat, Call& call);
Outputs outputs_of(const Gather& gather, Call& call);
Outputs outputs_of(const Attention& attention, Call& call);
Outputs outputs_of(const AttentionGradient& gradient, Call& call);

/// Of norms' statistics and attention's log_sum_exp.
inline Type statistics_type(Type data) { return widest_float({data, f32}); }

// Images: (batch, channels, one to three spatial axes).

/// The spatial dimensions of an image. Refuses anything else.
Dims space_of(const Builder& builder, const Tensor& image);
Dims image_dims(std::int64_t batch, std::int64_t channels, const Dims& space);
/// Checks spatial dimensions that the caller gave for a result like `image`.
void check_size(const Builder& builder, const Tensor& image, const Dims& size);

/// Fills in the lists that were left empty.
Window with_defaults(Window window);
void check_window(const Builder& builder, const Tensor& image, const Window& window);
/// From the first tap to the last, both included.
std::int64_t extent_of(const Window& window, int axis);
/// How many places a checked window takes in an input of these spatial dimensions.
Dims window_positions(const Window& window, const Dims& space, bool ceil_mode = false);
/// The same, but it checks the window, which must fit unless the image is empty.
Dims slide_over(const Builder& builder, const Tensor& image, const Window& window,
                bool ceil_mode = false);

}  // namespace keirin::detail
