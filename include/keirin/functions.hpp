// The functions that add operations to a graph. docs/operations.md defines each.
//
// A result has the widest float type among the arguments: f32 for a mix of bf16 and f16, and for
// f8, which is a storage type. Where all arguments are integers or booleans:
// - Arithmetic whose results are whole is done in the narrowest integer type that holds them all,
//   and wraps; u64 with a signed type gives f64. Other pointwise functions, such as `div` and
//   `exp`, give f32, or f64 from 64 bits.
// - A convolution or matmul gives s32, or 64 bits from u32 or wider. A sum or product by `reduce`
//   gives s64, or u64 from u64.
// - What only picks elements (views, gather, concat, a maximum or minimum) keeps their type.
// Comparisons give booleans.
//
// A 16-bit float that only feeds pointwise functions may be held as f32; `convert` and
// `quantize` always round. Negative axes count from the end. A `Size` or a `Shape` takes plain
// integers and `Dims`, and in a Model symbolic sizes too.
#pragma once

#include <concepts>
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
                       const Shape& size = {});
Tensor conv_weight_gradient(const Tensor& x, const Tensor& dy, const Dims& w_dims,
                            const ConvOptions& options = {});
/// Of rank 2 or more. Batch dimensions broadcast as in NumPy.
Tensor matmul(const Tensor& x, const Tensor& w, const Matmul& options = {});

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
Tensor pool_gradient(const Tensor& dy, const Shape& size, const PoolOptions& options,
                     const OptionalTensor& indices = {});
Tensor resample(const Tensor& x, const Shape& size, ResampleMode mode);
Tensor resample_gradient(const Tensor& dy, const Shape& size, ResampleMode mode);

/// Where output o lies among the inputs of an axis that grows by the factor s.
enum class Coordinates : std::uint8_t {
  half_pixel,            ///< (o + 0.5) / s - 0.5
  half_pixel_symmetric,  ///< The same, but centred where s does not give a whole size.
  pytorch_half_pixel,    ///< As `half_pixel`, but a single output lies at 0.
  half_pixel_edge,       ///< (o + 0.5) / s
  asymmetric,            ///< o / s
  align_corners,         ///< The first and the last output lie at the ends of the region.
};
KEIRIN_NAMES(Coordinates, half_pixel, half_pixel_symmetric, pytorch_half_pixel, half_pixel_edge,
             asymmetric, align_corners);

/// Which input `nearest` reads.
enum class Rounding : std::uint8_t { half_up, half_down, floor, ceil };
KEIRIN_NAMES(Rounding, half_up, half_down, floor, ceil);

struct InterpolateOptions {
  ResampleMode mode = ResampleMode::linear;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::half_up;
  std::vector<double> scales = {};  ///< s for each spatial axis. By default it is outputs / inputs.
  /// For `align_corners`: where each axis starts, then where each ends, as shares from 0 to 1.
  /// A single output lies half way.
  std::vector<double> region = {};
  double cubic_coefficient = -0.75;
  bool antialias = false;  ///< Where s is below 1, the filter widens by 1 / s.
  bool exclude_outside = false;
};

/// `resample` with all the choices that ONNX and PyTorch have.
Tensor interpolate(const Tensor& x, const Shape& size, const InterpolateOptions& options = {});
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSample& options = {});
Tensor roi_align(const Tensor& x, const Tensor& boxes, const Tensor& indices,
                 const RoiAlign& options);

// Softmax, norms and reductions -----------------------------------------------------------------

Tensor softmax(const Tensor& x, const Softmax& options = {});
Tensor softmax_gradient(const Tensor& y, const Tensor& dy, const Softmax& options = {});

Tensor local_norm(const Tensor& x, const LocalNorm& options = {});
Tensor local_norm_gradient(const Tensor& x, const Tensor& dy, const LocalNorm& options = {});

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

/// Running sums or products. Those of integers are s64, or u64 from u64.
Tensor scan(const Tensor& x, const Scan& options = {});

// Selection -------------------------------------------------------------------------------------

struct Sorted {
  Tensor values;
  Tensor indices;  ///< The s64 position that each value had along the axis.
};

/// Best first. A NaN is larger than any number, and equal elements keep their order.
Sorted top_k(const Tensor& x, Size k, int axis = -1, bool largest = true);
Sorted sort(const Tensor& x, int axis = -1, bool descending = false);
/// These two give s64, and keep the axis with one entry. Of equal elements the first wins, or the
/// last.
Tensor argmax(const Tensor& x, int axis = -1, bool last = false);
Tensor argmin(const Tensor& x, int axis = -1, bool last = false);

/// A list whose length depends on the data. The rows from `count` on hold -1.
struct Found {
  Tensor rows;
  Tensor count;  ///< An s64 scalar.
};

/// A row of coordinates for each element that is not 0. By default there is room for all elements.
Found nonzero(const Tensor& x, std::optional<Size> capacity = {});
Found non_max_suppression(const Tensor& boxes, const Tensor& scores,
                          const NonMaxSuppression& options);

// Sequences -------------------------------------------------------------------------------------

/// `Recurrent` gives their shapes. Biases and states that are absent are 0.
struct RecurrentInputs {
  OptionalTensor bias = {};
  OptionalTensor recurrence_bias = {};
  OptionalTensor peepholes = {};
  OptionalTensor lengths = {};  ///< Beyond its length, a sequence keeps its state and gives zeros.
  OptionalTensor initial_hidden = {};
  OptionalTensor initial_cell = {};
};

struct RecurrentResult {
  Tensor y;
  Tensor hidden;        ///< After the last step.
  OptionalTensor cell;  ///< Only an LSTM has one.
};

/// An RNN, GRU or LSTM layer over a whole sequence.
RecurrentResult recurrent(const Tensor& x, const Tensor& w, const Tensor& recurrence,
                          const Recurrent& options = {}, const RecurrentInputs& inputs = {});

/// The Fourier transform of real rows: [..., length] gives [..., length / 2 + 1, 2].
Tensor rfft(const Tensor& x);
/// Its inverse, which gives rows of this length.
Tensor irfft(const Tensor& spectrum, std::int64_t length);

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
struct Number : std::variant<std::int64_t, std::uint64_t, double> {
  using Variant = std::variant<std::int64_t, std::uint64_t, double>;

  Number() = default;
  Number(Variant value) : Variant(value) {}
  /// The unary plus makes an integer of an enumerator, or of a class that converts to one.
  template <class Value>
    requires std::convertible_to<const Value&, double>
  Number(const Value& value) : Variant(static_cast<Widest<decltype(+value)>>(value)) {}

 private:
  template <class Value>
  using Widest =
      std::conditional_t<std::is_unsigned_v<Value> && sizeof(Value) == 8, std::uint64_t,
                         std::conditional_t<std::is_integral_v<Value>, std::int64_t, double>>;
};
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

/// (x - zero point) * scale, as f32, or as f64 from f64. A convolution or matmul reads the stored
/// values directly.
Tensor dequantize(const Tensor& x, const Quantization& quantization);
/// round(x / scale) + zero point, saturated to `type`. For a float type there is no `round`.
Tensor quantize(const Tensor& x, Type type, const Quantization& quantization);

struct QuantizedBytes {
  Tensor values;      ///< u8
  Tensor scale;       ///< An f32 scalar.
  Tensor zero_point;  ///< A u8 scalar.
};

/// `quantize` with a scale and a zero point that follow from x's range in each run.
QuantizedBytes quantize_dynamically(const Tensor& x);

// Tensors that are made in each run, so that no plan holds them ----------------------------------

/// [count], whose element i is start + i * step. Those two are scalars.
Tensor arange(const Tensor& start, const Tensor& step, Size count);
/// Booleans [rows, columns], true where column - row is at most the integer scalar `diagonal`, or
/// with `upper` at least that.
Tensor triangular_mask(const Tensor& diagonal, Size rows, Size columns, bool upper = false);
/// f32. The seed is two integers, a key and a stream: the same seed gives the same numbers, so give
/// each use and each run a stream of its own.
Tensor random_numbers(const Tensor& seed, const Shape& dims,
                      Distribution distribution = Distribution::uniform);

// Rearranging: the views cost nothing where strides can express them ----------------------------

Tensor concat(const std::vector<Tensor>& parts, int axis);
/// x's slices along `axis`, whose place the axes of `indices` take. See `Gather` for the indices.
Tensor gather(const Tensor& x, const Tensor& indices, int axis = 0);
/// Each index picks one element along `axis`, and the result is shaped like the indices.
Tensor gather_elements(const Tensor& x, const Tensor& indices, int axis = 0);
/// The last axis of the indices has the coordinates of a slice, along x's axes after the batch's.
Tensor gather_coordinates(const Tensor& x, const Tensor& indices, int batch_axes = 0);
/// x, with the updates put where one of the three gathers would have found them. They are
/// converted to x's type, and broadcast.
Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates,
               const Scatter& options = {});
/// x, with the updates in place of its slice along `axis` that begins at `start`: one position, or
/// one for each entry of axis 0. None is negative. As an output that aliases x, it writes only that
/// slice.
Tensor update_slice(const Tensor& x, const Tensor& updates, const Tensor& start, int axis);

/// Each list has one entry for each axis. A negative one crops.
struct PadOptions {
  Shape before = {};
  Shape after = {};  ///< As `before`.
  PadMode mode = PadMode::constant;
  Number value = 0;
};

Tensor pad(const Tensor& x, const PadOptions& options);

Tensor reshape(const Tensor& x, const Shape& dims);
/// Axis i of the result is axis `axes[i]` of x.
Tensor transpose(const Tensor& x, const Dims& axes);
/// Elements `begin` up to but not including `end`, every `step`th.
Tensor slice(const Tensor& x, int axis, Size begin, Size end, std::int64_t step = 1);
/// Consecutive slices of these sizes, which add up to the axis.
std::vector<Tensor> split(const Tensor& x, int axis, const std::vector<std::int64_t>& sizes);
Tensor broadcast(const Tensor& x, const Shape& dims);

/// How a tensor is stored in blocks. oneDNN's nChw16c is `{.blocks = {{1, 16}}}`, and holds
/// [N, C, H, W] as a row-major [N, ceil(C / 16), H, W, 16] with zeros for the missing channels.
struct BlockedLayout {
  struct Block {
    std::int64_t axis;
    std::int64_t size;
  };
  std::vector<Block> blocks = {};  ///< The innermost comes last. An axis may have several.
  Dims order = {};  ///< Of the axes outside the blocks, the outermost first. By default, their own.

  /// The outer parts of the axes in their order, and then the blocks. If that would be more than
  /// `max_rank` axes, neighbours that stay together are merged.
  Shape stored_dims(const Shape& dims) const;
};

/// The stored form of x, to be a row-major output.
Tensor to_blocked(const Tensor& x, const BlockedLayout& layout);
/// The tensor of these dimensions that `stored` holds. Its padding is never read.
Tensor from_blocked(const Tensor& stored, const BlockedLayout& layout, const Shape& dims);

}  // namespace keirin
