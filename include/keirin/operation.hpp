// The kinds of operation that engines implement, with their attributes and the roles of their
// tensors. docs/operations.md has the mathematics. Graphs are built with <keirin/functions.hpp>.
#pragma once

#include <keirin/formula.hpp>
#include <variant>

namespace KEIRIN_API keirin {

/// The part that a tensor plays in an operation. Each operation below lists its roles as
/// `inputs -> outputs`, with the optional ones in brackets.
enum class Role : std::uint8_t {
  result,  ///< The principal output, to which the epilogue applies.
  x,
  w,
  y,   ///< The forward operation's result, as an input of its gradient.
  dy,  ///< The gradient with respect to that result.
  // A quantised x or w stands for (value - zero point) * scale. Scale and zero point have their
  // tensor's rank, and each of their dimensions divides the tensor's: one value covers a group.
  x_scale,
  x_zero_point,
  w_scale,
  w_zero_point,
  indices,
  scale,
  shift,
  mean,
  variance,
  dscale,
  dshift,
  query,
  key,
  value,
  mask,
  key_length,
  log_sum_exp,
  dkey,
  dvalue,
  updates,
  count,
  boxes,
  scores,
  grid,
  dgrid,
  start,
  step,
  recurrence,
  bias,
  recurrence_bias,
  peepholes,
  lengths,
  initial_hidden,
  initial_cell,
  hidden,
  cell,
  dhidden,
  dcell,
  dw,
  drecurrence,
  dbias,
  drecurrence_bias,
  dpeepholes,
  dinitial_hidden,
  dinitial_cell,
  seed,
  zero_point,
  extra,  ///< Read by the epilogue.
};
KEIRIN_NAMES(Role, result, x, w, y, dy, x_scale, x_zero_point, w_scale, w_zero_point, indices,
             scale, shift, mean, variance, dscale, dshift, query, key, value, mask, key_length,
             log_sum_exp, dkey, dvalue, updates, count, boxes, scores, grid, dgrid, start, step,
             recurrence, bias, recurrence_bias, peepholes, lengths, initial_hidden, initial_cell,
             hidden, cell, dhidden, dcell, dw, drecurrence, dbias, drecurrence_bias, dpeepholes,
             dinitial_hidden, dinitial_cell, seed, zero_point, extra);

/// A sliding window, with one entry for each spatial axis. Tap t of output o reads the input at
/// o * stride - padding + t * dilation. Negative padding crops.
struct Window {
  Dims size = {};
  Dims stride = {};
  Dims dilation = {};  ///< 1 for adjacent taps.
  Dims padding = {};
  Dims padding_end = {};
};
KEIRIN_FIELDS(Window, size, stride, dilation, padding, padding_end);

/// x -> result, a copy: the work is all in the epilogue. x has the result's dimensions, with
/// stride 0 where it is broadcast, and may be quantised. Without quantisation, epilogue or a
/// change of type, every bit is kept.
struct Pointwise {};

/// x, w -> result. In a Problem, w is always [groups, outputs / groups, inputs / groups, taps...].
/// x and w may be quantised.
struct Conv {
  Window window = {};
};
KEIRIN_FIELDS(Conv, window);

/// x, w -> result: the transposed convolution, which is the gradient with respect to a
/// convolution's input. x is shaped like that convolution's result, and w and the window are that
/// convolution's. x and w may be quantised.
struct ConvDataGradient {
  Window window = {};
  Dims input_size = {};  ///< The result's spatial dimensions.
};
KEIRIN_FIELDS(ConvDataGradient, window, input_size);

/// x, dy -> result. In a Problem, the result is shaped like Conv's w.
struct ConvWeightGradient {
  Window window = {};
  std::int64_t groups = 1;
};
KEIRIN_FIELDS(ConvWeightGradient, window, groups);

/// x [batch..., M, K], w [batch..., K, N] -> result [batch..., M, N]. In a Problem all three have
/// one rank, and a batch dimension of x or w is the result's or 1. x and w may be quantised.
struct Matmul {
  bool byte_activations = false;  ///< As `Numerics::byte_activations`, for this product alone.
};
KEIRIN_FIELDS(Matmul, byte_activations);

enum class PoolMode : std::uint8_t {
  max,
  average,         ///< Divides by the taps inside the input.
  average_padded,  ///< Divides by the taps inside the input or its declared padding.
  average_window,  ///< Divides by all taps.
};
KEIRIN_NAMES(PoolMode, max, average, average_padded, average_window);

/// x -> result, [indices]. An index is the row-major position in the window of the first maximum,
/// and has all bits set when no tap is inside the input. Indices are shaped like the result, u8
/// for windows of fewer than 256 taps and s32 otherwise.
struct Pool {
  PoolMode mode = PoolMode::max;
  Window window = {};
  bool ceil_mode = false;
};
KEIRIN_FIELDS(Pool, mode, window, ceil_mode);

/// dy, [indices] -> result. Max pooling needs the indices.
struct PoolGradient {
  Pool forward = {};
  Dims input_size = {};  ///< The result's spatial dimensions.
};
KEIRIN_FIELDS(PoolGradient, forward, input_size);

enum class SoftmaxForm : std::uint8_t {
  plain,
  log,
  inf_as_zero,  ///< As plain, but a row of -inf gives zeros instead of NaN.
};
KEIRIN_NAMES(SoftmaxForm, plain, log, inf_as_zero);

/// x -> result.
struct Softmax {
  int axis = -1;  ///< Negative counts from the end; in a Problem it is never negative.
  SoftmaxForm form = SoftmaxForm::plain;
};
KEIRIN_FIELDS(Softmax, axis, form);

/// y, dy -> result.
struct SoftmaxGradient {
  Softmax forward = {};
};
KEIRIN_FIELDS(SoftmaxGradient, forward);

/// x [N, C, ...] -> result. Local response normalisation divides each element by
/// (bias + alpha * the mean square of its window) ^ beta.
struct LocalNorm {
  std::int64_t size = 5;  ///< Along each axis of the window. An even one reaches further ahead.
  double alpha = 1e-4;
  double beta = 0.75;
  double bias = 1;
  bool within_channel = false;  ///< The window spans the spatial axes, and not the channels.
};
KEIRIN_FIELDS(LocalNorm, size, alpha, beta, bias, within_channel);

/// x, dy -> result.
struct LocalNormGradient {
  LocalNorm forward = {};
};
KEIRIN_FIELDS(LocalNormGradient, forward);

/// x, [scale], [shift] -> result, [mean], [variance]; with `given_statistics`, mean and variance
/// are inputs instead. Layer, RMS, batch and group norm differ only in these attributes.
/// Scale and shift have x's rank, with each dimension x's or 1. So have the statistics, with 1
/// along `axes`, except that their axis 1 has `groups` entries if it is among `axes`.
struct Norm {
  Dims axes = {};           ///< Those that the statistics are taken over, ascending.
  std::int64_t groups = 1;  ///< Axis 1 is normalised in this many consecutive parts.
  double epsilon = 1e-5;
  bool centred = true;  ///< False for RMS norm, which has no mean.
  bool given_statistics = false;
};
KEIRIN_FIELDS(Norm, axes, groups, epsilon, centred, given_statistics);

/// x, dy, [mean], variance, [scale] -> result, [dscale], [dshift].
struct NormGradient {
  Norm forward = {};
  Dims parameter_dims = {};  ///< Of scale, dscale and dshift.
};
KEIRIN_FIELDS(NormGradient, forward, parameter_dims);

enum class ReduceMode : std::uint8_t {
  sum,
  product,
  min,
  max,
  mean,
  power_sum,  ///< The sum of |x|^power, from which an epilogue makes any Lp norm.
};
KEIRIN_NAMES(ReduceMode, sum, product, min, max, mean, power_sum);

/// x -> result, which keeps x's rank, with 1 along `axes`.
struct Reduce {
  ReduceMode mode = ReduceMode::sum;
  Dims axes = {};  ///< Ascending.
  double power = 2;
};
KEIRIN_FIELDS(Reduce, mode, axes, power);

enum class ResampleMode : std::uint8_t { nearest, linear, cubic };
KEIRIN_NAMES(ResampleMode, nearest, linear, cubic);

/// x -> result, with half-pixel centres. The mode is never `cubic`: see `Interpolate`.
struct Resample {
  ResampleMode mode = ResampleMode::nearest;
  Dims size = {};  ///< The result's spatial dimensions.
};
KEIRIN_FIELDS(Resample, mode, size);

/// dy -> result.
struct ResampleGradient {
  ResampleMode mode = ResampleMode::nearest;
  Dims input_size = {};  ///< The result's spatial dimensions.
};
KEIRIN_FIELDS(ResampleGradient, mode, input_size);

/// x, x, ... -> result.
struct Concat {
  int axis = 0;
};
KEIRIN_FIELDS(Concat, axis);

/// x, indices -> result: x's slices along `axis`, in the order of the indices. Those are s32 or
/// s64, and of rank 1. A negative one counts from the end. One outside the axis is an error when
/// the plan runs. A GPU reads a zero there, and its next copy, profile or gather throws the error.
struct Gather {
  int axis = 0;
};
KEIRIN_FIELDS(Gather, axis);

enum class Causal : std::uint8_t {
  none,
  top_left,      ///< Query q sees keys 0..q.
  bottom_right,  ///< The last query sees every valid key, and each earlier one a key less.
};
KEIRIN_NAMES(Causal, none, top_left, bottom_right);

/// An entry of attention's mask that is this or less hides its key.
inline constexpr float hiding_mask = -1e30F;

/// What a query gives when its softmax is not defined, because its scores are all -inf or one is
/// NaN or +inf. Frameworks differ in this, and the planner keeps what a graph spelt out.
enum class UndefinedSoftmax : std::uint8_t {
  zero_if_unseen,  ///< Zeros if the scores are all -inf, as when it sees no key. Otherwise NaN.
  nan,
  zero,  ///< Every weight is 0.
};
KEIRIN_NAMES(UndefinedSoftmax, zero_if_unseen, nan, zero);

/// query [B, H, Sq, D], key [B, Hkv, Sk, D], value [B, Hkv, Sk, Dv], [mask], [key_length]
/// -> result [B, H, Sq, Dv], [log_sum_exp [B, H, Sq, 1]].
/// In a Problem the mask is [B, H, Sq, Sk], with stride 0 where it is broadcast. It is added to the
/// scaled scores, except that an entry of `hiding_mask` or less takes its score's place. A boolean
/// mask stands for 0 where it is true and -inf where it is false. key_length is s32 [B], clamped to
/// 0..Sk. Nothing of a hidden key or its value reaches the result, not even a NaN.
struct Attention {
  double scale = 1;
  Causal causal = Causal::none;
  UndefinedSoftmax undefined = UndefinedSoftmax::zero_if_unseen;
};
KEIRIN_FIELDS(Attention, scale, causal, undefined);

/// query, key, value, [mask], [key_length], y, dy, log_sum_exp -> result (the query's gradient),
/// [dkey], [dvalue].
struct AttentionGradient {
  Attention forward = {};
};
KEIRIN_FIELDS(AttentionGradient, forward);

/// x -> result: resampling with any placement of the outputs. The lists have an entry for each
/// spatial axis, along which output o lies at input (o * step + offset) / divisor. `nearest` reads
/// the input at or before that place, and keeps x's type. Taps beyond the edge read the edge.
struct Interpolate {
  ResampleMode mode = ResampleMode::linear;
  Dims size = {};  ///< The result's spatial dimensions.
  Dims step = {};
  Dims offset = {};
  Dims divisor = {};
  /// Antialiasing widens the filter by this over the divisor, which is 1 or more.
  Dims widening = {};
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;  ///< Taps beyond the edge are dropped, and the rest scaled up.
};
KEIRIN_FIELDS(Interpolate, mode, size, step, offset, divisor, widening, cubic_coefficient,
              exclude_outside);

/// dy -> result.
struct InterpolateGradient {
  Interpolate forward = {};
  Dims input_size = {};  ///< The result's spatial dimensions.
};
KEIRIN_FIELDS(InterpolateGradient, forward, input_size);

/// What grid sampling finds outside the image.
enum class GridPadding : std::uint8_t { zeros, border, reflection };
KEIRIN_NAMES(GridPadding, zeros, border, reflection);

/// x [N, C, space...], grid [N, outputs..., spatial axes] -> result [N, C, outputs...]. A point of
/// the grid lists its coordinates from the last spatial axis to the first, with the image in -1..1.
struct GridSample {
  ResampleMode mode = ResampleMode::linear;
  GridPadding padding = GridPadding::zeros;
  bool align_corners = false;  ///< -1 and 1 are the outermost pixels' centres, not their edges.
};
KEIRIN_FIELDS(GridSample, mode, padding, align_corners);

/// x, grid, dy -> result, [dgrid].
struct GridSampleGradient {
  GridSample forward = {};
};
KEIRIN_FIELDS(GridSampleGradient, forward);

/// x [N, C, H, W], boxes [R, 4], indices [R] -> result [R, C, size...]. A box is (x1, y1, x2, y2)
/// in the image that its index names, and each of its bins pools bilinear samples.
struct RoiAlign {
  Dims size = {};                     ///< The bins along each axis.
  PoolMode mode = PoolMode::average;  ///< Or `max`.
  std::int64_t samples = 0;  ///< Along each axis of a bin, up to 1,024. 0 is its size, rounded up.
  double scale = 1;          ///< From a box's coordinates to pixels.
  bool aligned = true;       ///< Pixels' centres lie at halves, not at whole numbers.
};
KEIRIN_FIELDS(RoiAlign, size, mode, samples, scale, aligned);

/// dy, boxes, indices -> result, for the mode `average`.
struct RoiAlignGradient {
  RoiAlign forward = {};
  Dims input_dims = {};  ///< The result's.
};
KEIRIN_FIELDS(RoiAlignGradient, forward, input_dims);

enum class PadMode : std::uint8_t {
  constant,
  edge,     ///< Repeats the outermost element.
  reflect,  ///< Mirrors about the outermost element.
  wrap,
};
KEIRIN_NAMES(PadMode, constant, edge, reflect, wrap);

/// x -> result. The lists have an entry for each axis, and none is negative. The mode is never
/// `constant`, since such padding is a concat.
struct Pad {
  Dims before = {};
  Dims after = {};
  PadMode mode = PadMode::edge;
};
KEIRIN_FIELDS(Pad, before, after, mode);

/// x, indices -> result, shaped like the indices: each is x's element at its own place, but at the
/// index along `axis`. The indices have x's rank, and are as in `Gather` otherwise.
struct GatherElements {
  int axis = 0;
};
KEIRIN_FIELDS(GatherElements, axis);

/// x [batch..., picked..., slice...], indices [batch..., count, picked axes]
/// -> result [batch..., count, slice...]. Each row of the indices has the coordinates of a slice.
struct GatherCoordinates {
  int batch_axes = 0;
};
KEIRIN_FIELDS(GatherCoordinates, batch_axes);

/// Which gather a scatter undoes. Its indices are that gather's, and its updates like its result.
enum class Indexing : std::uint8_t { slices, elements, coordinates };
KEIRIN_NAMES(Indexing, slices, elements, coordinates);

/// What a scatter makes of an element and the updates that meet it, which come in their order.
enum class ScatterMode : std::uint8_t { replace, sum, product, min, max, mean };
KEIRIN_NAMES(ScatterMode, replace, sum, product, min, max, mean);

/// x, indices, updates -> result: x, with the updates put where the indices say.
struct Scatter {
  Indexing indexing = Indexing::slices;
  int axis = 0;  ///< With `coordinates`, the number of batch axes.
  ScatterMode mode = ScatterMode::replace;
};
KEIRIN_FIELDS(Scatter, indexing, axis, mode);

/// x, updates, start -> result: x, with the updates in place of the slice along `axis` that begins
/// at `start`. That is s32 or s64, and one position or one for each entry of axis 0. If the result
/// is x's buffer, only the slice is written.
struct UpdateSlice {
  int axis = 0;
};
KEIRIN_FIELDS(UpdateSlice, axis);

/// x -> result, [indices]: the k best elements along `axis`, best first, and their s64 positions.
/// A NaN is larger than any number, and equal elements keep their order.
struct TopK {
  int axis = 0;
  std::int64_t k = 1;
  bool largest = true;
};
KEIRIN_FIELDS(TopK, axis, k, largest);

/// x -> result: the s64 position of the largest or smallest element along `axis`, which the result
/// keeps with one entry. A NaN wins either way.
struct ArgExtreme {
  int axis = 0;
  bool largest = true;
  bool last = false;  ///< Of equal elements the last wins, not the first.
};
KEIRIN_FIELDS(ArgExtreme, axis, largest, last);

/// x -> result: running sums or products along `axis`.
struct Scan {
  ReduceMode mode = ReduceMode::sum;  ///< Or `product`.
  int axis = 0;                       ///< Negative counts from the end, but not in a Problem.
  bool exclusive = false;             ///< An element's result leaves the element itself out.
  bool reverse = false;
};
KEIRIN_FIELDS(Scan, mode, axis, exclusive, reverse);

/// x -> result [capacity, x's rank], [count]: the s64 coordinates of the first elements that are
/// not 0, in row-major order. The rows after them hold -1. `count` is an s64 scalar, and counts
/// those that had no room too.
struct Nonzero {
  std::int64_t capacity = 0;
};
KEIRIN_FIELDS(Nonzero, capacity);

/// boxes [B, N, 4], scores [B, C, N] -> result [B * C * min(most_per_class, N), 3], [count]: the
/// s64 (batch, class, box) of each box that is kept, and rows of -1 after `count` of them.
struct NonMaxSuppression {
  std::int64_t most_per_class = 0;
  double iou_threshold = 0;  ///< A box that overlaps a better one by more than this is dropped.
  /// So is one whose score is not above this.
  double score_threshold = -std::numeric_limits<double>::infinity();
  bool centred = false;  ///< A box is its centre and its size, not two opposite corners.
};
KEIRIN_FIELDS(NonMaxSuppression, most_per_class, iou_threshold, score_threshold, centred);

/// start, step -> result [count], whose element i is start + i * step. The inputs are scalars of
/// one type. It is made in each run, even from constants, so that no plan holds it.
struct Arange {
  std::int64_t count = 0;
};
KEIRIN_FIELDS(Arange, count);

enum class Cell : std::uint8_t {
  plain,
  gru,                ///< The gates are reset, update and new. The reset applies to the state.
  gru_reset_product,  ///< It applies to the state's product and bias, as in PyTorch and cuDNN.
  lstm,               ///< The gates are input, forget, cell and output.
};
KEIRIN_NAMES(Cell, plain, gru, gru_reset_product, lstm);

enum class Direction : std::uint8_t { forward, reverse, both };
KEIRIN_NAMES(Direction, forward, reverse, both);

/// One layer over T steps, with D directions, G gates and H units.
/// x [T, B, I], w [D, G * H, I], recurrence [D, G * H, H], [bias], [recurrence_bias], [peepholes],
/// [lengths], [initial_hidden], [initial_cell] -> result [T, B, D * H], [hidden], [cell].
/// The biases are [D, G * H], the peepholes [D, 3 * H], the lengths s32 [B], and states [D, B, H].
/// The peepholes are of the input, forget and output gates. An activation is logistic, tanh or
/// relu.
struct Recurrent {
  Cell cell = Cell::lstm;
  Direction direction = Direction::forward;
  Function gate_activation = Function::logistic;
  Function activation = Function::tanh;                   ///< Of the new state.
  Function output_activation = Function::tanh;            ///< Of an LSTM's cell.
  double clip = std::numeric_limits<double>::infinity();  ///< Bounds the gates' sums.
  bool coupled_gates = false;  ///< An LSTM's forget gate is 1 less its input gate.
};
KEIRIN_FIELDS(Recurrent, cell, direction, gate_activation, activation, output_activation, clip,
              coupled_gates);

/// The inputs of `Recurrent`, dy, [dhidden], [dcell] -> result (x's gradient), and the gradient of
/// any other input but the lengths.
struct RecurrentGradient {
  Recurrent forward = {};
};
KEIRIN_FIELDS(RecurrentGradient, forward);

/// x [..., length] -> result [..., length / 2 + 1, 2]: the real and imaginary parts of the Fourier
/// transform of real rows. The inverse goes from the second shape to the first.
struct RealFft {
  std::int64_t length = 0;
  bool inverse = false;  ///< It divides by the length.
};
KEIRIN_FIELDS(RealFft, length, inverse);

enum class Distribution : std::uint8_t {
  uniform,  ///< Multiples of 2^-24, from 0 up to but not including 1.
  normal,   ///< With mean 0 and variance 1.
};
KEIRIN_NAMES(Distribution, uniform, normal);

/// seed -> result [count], of f32. The seed is s64 [2], a key and a stream, and an element depends
/// only on those and on its position. Like `Arange`, it is made in each run.
struct RandomNumbers {
  Distribution distribution = Distribution::uniform;
  std::int64_t count = 0;
};
KEIRIN_FIELDS(RandomNumbers, distribution, count);

/// x -> result, [scale], [zero_point]. x is f32, and the result u8. The f32 scale and the u8 zero
/// point are scalars, with which 255 steps span x's range, widened to include 0.
struct DynamicQuantize {};

/// Calls `EACH(attributes' type, kind)` for every operation.
#define KEIRIN_OPERATIONS(EACH)                   \
  EACH(Pointwise, pointwise)                      \
  EACH(Conv, conv)                                \
  EACH(ConvDataGradient, conv_data_gradient)      \
  EACH(ConvWeightGradient, conv_weight_gradient)  \
  EACH(Matmul, matmul)                            \
  EACH(Pool, pool)                                \
  EACH(PoolGradient, pool_gradient)               \
  EACH(Softmax, softmax)                          \
  EACH(SoftmaxGradient, softmax_gradient)         \
  EACH(Norm, norm)                                \
  EACH(NormGradient, norm_gradient)               \
  EACH(Reduce, reduce)                            \
  EACH(Resample, resample)                        \
  EACH(ResampleGradient, resample_gradient)       \
  EACH(Concat, concat)                            \
  EACH(Gather, gather)                            \
  EACH(Attention, attention)                      \
  EACH(AttentionGradient, attention_gradient)     \
  EACH(Interpolate, interpolate)                  \
  EACH(InterpolateGradient, interpolate_gradient) \
  EACH(GridSample, grid_sample)                   \
  EACH(GridSampleGradient, grid_sample_gradient)  \
  EACH(RoiAlign, roi_align)                       \
  EACH(RoiAlignGradient, roi_align_gradient)      \
  EACH(Pad, pad)                                  \
  EACH(GatherElements, gather_elements)           \
  EACH(GatherCoordinates, gather_coordinates)     \
  EACH(Scatter, scatter)                          \
  EACH(UpdateSlice, update_slice)                 \
  EACH(TopK, top_k)                               \
  EACH(ArgExtreme, arg_extreme)                   \
  EACH(Scan, scan)                                \
  EACH(Nonzero, nonzero)                          \
  EACH(NonMaxSuppression, non_max_suppression)    \
  EACH(Arange, arange)                            \
  EACH(Recurrent, recurrent)                      \
  EACH(RecurrentGradient, recurrent_gradient)     \
  EACH(RealFft, real_fft)                         \
  EACH(RandomNumbers, random_numbers)             \
  EACH(DynamicQuantize, dynamic_quantize)         \
  EACH(LocalNorm, local_norm)                     \
  EACH(LocalNormGradient, local_norm_gradient)

namespace detail {
template <class Ignored, class... Alternatives>
using VariantOfRest = std::variant<Alternatives...>;
}

#define KEIRIN_ALTERNATIVE(Attributes, kind) , Attributes
/// A variant of all the structs above.
using Operation = detail::VariantOfRest<void KEIRIN_OPERATIONS(KEIRIN_ALTERNATIVE)>;
#undef KEIRIN_ALTERNATIVE

#define KEIRIN_KIND(Attributes, kind) kind,
/// In the order of `Operation`'s alternatives.
enum class OpKind : std::uint8_t { KEIRIN_OPERATIONS(KEIRIN_KIND) };
#undef KEIRIN_KIND

#define KEIRIN_NAME(Attributes, kind) std::string_view(#kind),
template <>
struct detail::Listing<OpKind> {
  static constexpr std::array names = {KEIRIN_OPERATIONS(KEIRIN_NAME)};
};
#undef KEIRIN_NAME

inline OpKind kind_of(const Operation& operation) { return static_cast<OpKind>(operation.index()); }

std::string_view name_of(Role role);
std::string_view name_of(OpKind kind);

}  // namespace keirin
