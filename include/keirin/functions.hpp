// The functions that add operations to a graph. docs/operations.md defines each.
//
// A result has the widest float type among the arguments: f32 for a mix of bf16 and f16, and for
// f8, which is a storage type. Where all arguments are integers or booleans:
// - Arithmetic whose results are whole is done in the narrowest integer type that holds them all,
//   and wraps. Other pointwise functions, such as `div` and `exp`, give f32, or f64 from s64.
// - A convolution or matmul gives s32, or s64 from s64. A sum or product by `reduce` gives s64.
// - What only picks elements (views, gather, concat, a maximum or minimum) keeps their type.
// Comparisons give booleans.
//
// A 16-bit float that only feeds pointwise functions may be held as f32; `convert` and
// `quantize` always round. Negative axes count from the end.
#pragma once

#include <keirin/graph.hpp>

namespace KEIRIN_API keirin {

using OptionalTensor = std::optional<Tensor>;

// Convolution and matmul ------------------------------------------------------------------------

/// Each list has one entry for each spatial axis, or is empty for the default beside it.
struct ConvOptions {
  Dims stride = {};       ///< 1
  Dims dilation = {};     ///< 1
  Dims padding = {};      ///< 0
  Dims padding_end = {};  ///< As `padding`.
  std::int64_t groups = 1;
  OptionalTensor bias = {};  ///< [output channels]
};

/// w is [outputs, inputs / groups, taps...] or [groups, outputs / groups, inputs / groups,
/// taps...].
Tensor conv(const Tensor& x, const Tensor& w, const ConvOptions& options = {});
/// The gradient with respect to the input of `conv(input, w, options)`, where x is the gradient
/// of its result. `size` is the result's spatial dimensions, by default the smallest that fit.
Tensor conv_transposed(const Tensor& x, const Tensor& w, const ConvOptions& options = {},
                       const Dims& size = {});
Tensor conv_weight_gradient(const Tensor& x, const Tensor& dy, const Dims& w_dims,
                            const ConvOptions& options = {});
/// Of rank 2 or more. Batch dimensions broadcast as in NumPy.
Tensor matmul(const Tensor& x, const Tensor& w);

// Pooling and resampling ------------------------------------------------------------------------

/// The lists are as in `ConvOptions`, and `window` is required.
struct PoolOptions {
  PoolMode mode = PoolMode::max;
  Dims window = {};
  Dims stride = {};       ///< As `window`.
  Dims dilation = {};     ///< 1
  Dims padding = {};      ///< 0
  Dims padding_end = {};  ///< As `padding`.
  bool ceil_mode = false;
};

struct PoolResult {
  Tensor y;
  Tensor indices;
};

Tensor pool(const Tensor& x, const PoolOptions& options);
PoolResult max_pool_with_indices(const Tensor& x, const PoolOptions& options);
/// `size` is the forward input's spatial dimensions. Max pooling needs its indices.
Tensor pool_gradient(const Tensor& dy, const Dims& size, const PoolOptions& options,
                     const OptionalTensor& indices = {});
Tensor resample(const Tensor& x, const Dims& size, ResampleMode mode);
Tensor resample_gradient(const Tensor& dy, const Dims& size, ResampleMode mode);

// Softmax, norms and reductions -----------------------------------------------------------------

Tensor softmax(const Tensor& x, const Softmax& options = {});
Tensor softmax_gradient(const Tensor& y, const Tensor& dy, const Softmax& options = {});

/// Which norm: the elements that share statistics, and the axes that scale and shift run along.
struct NormKind {
  enum class Family : std::uint8_t { layer, rms, batch, group };
  Family family = Family::layer;
  std::int64_t count = 1;  ///< The trailing axes of layer and RMS norm, or the groups.
};

/// Scale and shift are shaped like the trailing axes for layer and RMS norm, and [channels]
/// otherwise. Statistics are f32 (f64 for f64 data) and shaped like the leading axes for layer and
/// RMS norm, [channels] for batch norm and [batch, groups] for group norm. The variance is biased.
struct NormOptions {
  OptionalTensor scale = {};
  OptionalTensor shift = {};
  double epsilon = 1e-5;
  OptionalTensor mean = {};      ///< Given statistics, as at inference.
  OptionalTensor variance = {};  ///< For RMS norm, the mean square.
};

struct NormResult {
  Tensor y;
  OptionalTensor mean;  ///< RMS norm has none.
  Tensor variance;
};

struct NormGradients {
  Tensor dx;
  Tensor dscale;
  Tensor dshift;
};

/// Outputs that the graph does not use are never computed, here or anywhere.
NormResult norm(const Tensor& x, NormKind kind, const NormOptions& options = {});
Tensor layer_norm(const Tensor& x, const NormOptions& options = {});
Tensor rms_norm(const Tensor& x, const NormOptions& options = {});
Tensor batch_norm(const Tensor& x, const NormOptions& options = {});
Tensor group_norm(const Tensor& x, std::int64_t groups, const NormOptions& options = {});
/// `options` holds the statistics of the forward pass. `given_statistics` says that they were
/// given to it, and so do not depend on x.
NormGradients norm_gradient(const Tensor& x, const Tensor& dy, NormKind kind,
                            const NormOptions& options, bool given_statistics = false);

/// Keeps the rank, with 1 along the axes. With no axes, each element is reduced alone.
Tensor reduce(const Tensor& x, const Reduce& options);

// Attention -------------------------------------------------------------------------------------

struct AttentionOptions {
  std::optional<double> scale = {};  ///< 1 / sqrt(head size)
  Causal causal = Causal::none;
  /// Booleans that are true where a query sees a key, or numbers to add to the scores. It
  /// broadcasts to [B, H, Sq, Sk].
  OptionalTensor mask = {};
  OptionalTensor key_length = {};  ///< s32 [B] or [1]: how many keys are valid in this run.
};

struct AttentionResult {
  Tensor y;
  Tensor log_sum_exp;
};

struct AttentionGradients {
  Tensor dquery;
  Tensor dkey;
  Tensor dvalue;
};

/// query [B, H, Sq, D], key [B, Hkv, Sk, D] and value [B, Hkv, Sk, Dv], where Hkv divides H.
AttentionResult attention(const Tensor& query, const Tensor& key, const Tensor& value,
                          const AttentionOptions& options = {});
AttentionGradients attention_gradient(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionResult& forward, const Tensor& dy,
                                      const AttentionOptions& options = {});

// Pointwise: arguments broadcast as in NumPy ----------------------------------------------------

Tensor pointwise(const Formula& formula, const std::vector<Tensor>& arguments);

/// A number takes the type of the tensor beside it, as in NumPy. So an integer must fit in a tensor
/// of integers, unless it is compared with it or the function gives floats.
using Number = std::variant<std::int64_t, double>;
Tensor pointwise(Function function, const Tensor& a, Number b);
Tensor pointwise(Function function, Number a, const Tensor& b);

Tensor bit_not(const Tensor& x);  ///< Of booleans, the logical not.
Tensor relu(const Tensor& x);
Tensor gelu(const Tensor& x);  ///< The exact form, with erf.
/// The product and the sum may be rounded as one. The default offset, -0, adds nothing even to -0.
Tensor linear(const Tensor& x, double factor, double offset = -0.0);
Tensor select(const Tensor& condition, const Tensor& yes, const Tensor& no);
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);

/// Integers wrap into a narrower integer type. Any other conversion is as `write_element`'s: it
/// rounds to nearest even, and floats saturate in an integer type.
Tensor convert(const Tensor& x, Type type);

/// After leading 1s make up the rank, each dimension of the scale and the zero point divides the
/// tensor's, so one value covers the whole axis, a group along it or one element.
struct Quantization {
  OptionalTensor scale = {};
  OptionalTensor zero_point = {};
};

/// (x - zero point) * scale, as f32. A convolution or matmul reads the stored values directly.
Tensor dequantize(const Tensor& x, const Quantization& quantization);
/// round(x / scale) + zero point, saturated to `type`. For a float type there is no `round`.
Tensor quantize(const Tensor& x, Type type, const Quantization& quantization);

// Rearranging: the views cost nothing where strides can express them ----------------------------

Tensor concat(const std::vector<Tensor>& parts, int axis);
/// x's slices along `axis`, whose place the axes of `indices` take. See `Gather` for the indices.
Tensor gather(const Tensor& x, const Tensor& indices, int axis = 0);

enum class PadMode : std::uint8_t {
  constant,
  edge,     ///< Repeats the outermost element.
  reflect,  ///< Mirrors about the outermost element.
  wrap,
};

/// Each list has one entry for each axis. A negative one crops.
struct PadOptions {
  Dims before = {};
  Dims after = {};  ///< As `before`.
  PadMode mode = PadMode::constant;
  double value = 0;
};

Tensor pad(const Tensor& x, const PadOptions& options);

Tensor reshape(const Tensor& x, const Dims& dims);
/// Axis i of the result is axis `axes[i]` of x.
Tensor transpose(const Tensor& x, const Dims& axes);
/// Elements `begin` up to but not including `end`, every `step`th.
Tensor slice(const Tensor& x, int axis, std::int64_t begin, std::int64_t end,
             std::int64_t step = 1);
/// Consecutive slices of these sizes, which add up to the axis.
std::vector<Tensor> split(const Tensor& x, int axis, const std::vector<std::int64_t>& sizes);
Tensor broadcast(const Tensor& x, const Dims& dims);

}  // namespace keirin
