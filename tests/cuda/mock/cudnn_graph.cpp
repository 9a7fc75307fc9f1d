// cuDNN's operations as its documentation defines them, in plain loops.
#include "tests/cuda/mock/cudnn_graph.hpp"

#include <cmath>
#include <numbers>

#include "tests/cuda/mock/gpu.hpp"

namespace keirin::mock {
namespace {

void for_each_index(const Dims& dims, const auto& visit) {
  Dims index = Dims::filled(dims.size(), 0);
  for (std::int64_t left = dims.product(); left > 0; --left) {
    visit(index);
    for (int axis = dims.size() - 1; axis >= 0 && ++index[axis] == dims[axis]; --axis)
      index[axis] = 0;
  }
}

/// A tensor's elements as doubles. An axis of one element is broadcast.
struct Array {
  Dims dims;
  std::vector<double> values = std::vector<double>(dims.product());

  double& operator[](const Dims& index) {
    std::int64_t position = 0;
    for (int axis = 0; axis < dims.size(); ++axis) {
      position = position * dims[axis] + (dims[axis] == 1 ? 0 : index[axis]);
    }
    return values[position];
  }
};

/// One operation, with its tensors. Those that it has not read start as zeros.
class Step {
 public:
  Step(const Record& record, const std::map<std::int64_t, void*>& memory)
      : record(record), memory_(memory) {}

  bool has(Record::Name name) const { return record.parts.contains(name); }
  TensorSpec spec(Record::Name name) const { return spec_of(record.part(name)); }
  void* data(Record::Name name) const {
    return memory_.at(record.part(name).value<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
  }
  /// A missing tensor is `otherwise` everywhere.
  Array read(Record::Name name, double otherwise = 0) const {
    if (!has(name)) return {{}, {otherwise}};
    const TensorSpec tensor = spec(name);
    Array array = {tensor.dims};
    const void* const start = data(name);
    for (std::int64_t position = 0; position < tensor.elements(); ++position) {
      array.values[position] = read_element(tensor.type, start, tensor.offset_of(position));
    }
    return array;
  }
  Array read_unless(bool is_output, Record::Name name) const {
    return is_output ? Array{spec(name).dims} : read(name);
  }
  void write(Record::Name name, const auto& value_at) const {
    if (!has(name)) return;
    const TensorSpec tensor = spec(name);
    void* const start = data(name);
    std::int64_t position = 0;
    for_each_index(tensor.dims, [&](const Dims& index) {
      write_element(tensor.type, start, tensor.offset_of(position++), value_at(index));
    });
  }
  void write_array(Record::Name name, Array& array) const {
    write(name, [&](const Dims& index) { return array[index]; });
  }

  const Record& record;

 private:
  const std::map<std::int64_t, void*>& memory_;
};

/// Its ReLU, minimum and maximum drop NaN, as the real ones may.
double apply(const Record& function, double x, double b, double predicate, const Dims& index) {
  const auto real = [&](Record::Name name, double otherwise = 0) {
    return function.value(name, otherwise);
  };
  const double lower = real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP);
  switch (function.value<int>(CUDNN_ATTR_POINTWISE_MODE)) {
      // clang-format off
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_MIN: return std::fmin(x, b);
    case CUDNN_POINTWISE_MAX: return std::fmax(x, b);
    case CUDNN_POINTWISE_ABS: return std::abs(x);
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_TANH_FWD: return std::tanh(x);
    case CUDNN_POINTWISE_SIGMOID_FWD: return 1 / (1 + std::exp(-x));
    case CUDNN_POINTWISE_GELU_FWD: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return predicate != 0 ? x : b;
    // clang-format on
    case CUDNN_POINTWISE_GEN_INDEX:
      return index[function.value<std::int64_t>(CUDNN_ATTR_POINTWISE_AXIS)];
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD:
      return tanh_gelu(x);
    case CUDNN_POINTWISE_ELU_FWD:
      return x > 0 ? x : real(CUDNN_ATTR_POINTWISE_ELU_ALPHA, 1) * std::expm1(x);
    case CUDNN_POINTWISE_SWISH_FWD:
      return x / (1 + std::exp(-real(CUDNN_ATTR_POINTWISE_SWISH_BETA, 1) * x));
    case CUDNN_POINTWISE_RELU_FWD:
      if (x > lower) return std::fmin(x, real(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, HUGE_VAL));
      return lower + std::fmin(x - lower, 0) * real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE);
    default:
      require(false, "the mock lacks a pointwise mode");
      return 0;
  }
}

void pointwise(const Step& step) {
  Array x = step.read(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  Array b = step.read(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  Array predicate = step.read(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
  const Record& function = step.record.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  step.write(CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
             [&](const Dims& at) { return apply(function, x[at], b[at], predicate[at], at); });
}

/// Where a tap of an output's window lies in the input, unless that is in the padding.
std::optional<Dims> tapped(Dims output, const Dims& tap, const Dims& stride, const Dims& dilation,
                           const Dims& padding, const Dims& input) {
  for (int axis = 0; axis < tap.size(); ++axis) {
    std::int64_t& at = output[axis + 2];
    at = at * stride[axis] + tap[axis] * dilation[axis] - padding[axis];
    if (at < 0 || at >= input[axis + 2]) return std::nullopt;
  }
  return output;
}

/// `names` are those of the forward direction's x, w and y, and of the window.
void convolve(const Step& step, const std::array<Record::Name, 4>& names, int result) {
  std::array arrays = {step.read_unless(result == 0, names[0]),
                       step.read_unless(result == 1, names[1]),
                       step.read_unless(result == 2, names[2])};
  const Dims& input = arrays[0].dims;
  const Dims& filter = arrays[1].dims;
  const Record& window = step.record.part(names[3]);
  const Dims stride = window.dims(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const Dims dilation = window.dims(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const Dims padding = window.dims(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const std::int64_t outputs_per_group = filter[0] / (input[1] / filter[1]);
  for_each_index(arrays[2].dims, [&](const Dims& output) {
    for_each_index(filter.from(2), [&](const Dims& tap) {
      std::optional<Dims> at = tapped(output, tap, stride, dilation, padding, input);
      Dims weight = {output[1], 0};
      for (const std::int64_t each : tap) weight.push_back(each);
      for (; at && weight[1] < filter[1]; ++weight[1]) {
        (*at)[1] = output[1] / outputs_per_group * filter[1] + weight[1];
        const std::array terms = {&arrays[0][*at], &arrays[1][weight], &arrays[2][output]};
        *terms[result] += *terms[(result + 1) % 3] * *terms[(result + 2) % 3];
      }
    });
  });
  step.write_array(names[result], arrays[result]);
}

/// `names` are those of the forward direction's x, y and indices, and of the window.
void pool(const Step& step, const std::array<Record::Name, 4>& names, bool is_forward) {
  Array x = step.read_unless(!is_forward, names[0]);
  Array y = step.read_unless(is_forward, names[1]);
  Array indices = is_forward ? Array{y.dims} : step.read(names[2]);
  const Record& window = step.record.part(names[3]);
  const int mode = window.value<int>(CUDNN_ATTR_RESAMPLE_MODE);
  const Dims size = window.dims(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS);
  const Dims stride = window.dims(CUDNN_ATTR_RESAMPLE_STRIDES);
  const Dims padding = window.dims(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS);
  for_each_index(y.dims, [&](const Dims& output) {
    std::vector<std::pair<int, double*>> taps;
    int position = 0;
    for_each_index(size, [&](const Dims& tap) {
      const auto at = tapped(output, tap, stride, Dims::filled(size.size(), 1), padding, x.dims);
      if (at) taps.emplace_back(position, &x[*at]);
      ++position;
    });
    const double divisor =
        mode == CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING ? taps.size() : size.product();
    for (const auto& [index, value] : taps) {
      if (mode != CUDNN_RESAMPLE_MAXPOOL) {
        (is_forward ? y[output] : *value) += (is_forward ? *value : y[output]) / divisor;
      } else if (!is_forward) {
        *value += index == indices[output] ? y[output] : 0;
      } else if (index == taps[0].first || (!(*value <= y[output]) && !std::isnan(y[output]))) {
        y[output] = *value;
        indices[output] = index;
      }
    }
  });
  step.write_array(names[is_forward ? 1 : 0], is_forward ? y : x);
  if (is_forward) step.write_array(names[2], indices);
}

/// The mean of `term` over the elements that share each of the statistics, or else its sum.
Array fold(const Dims& into, const Dims& dims, const auto& term, bool averages = true) {
  Array sums = {into};
  const double count = averages ? dims.product() / into.product() : 1;
  for_each_index(dims, [&](const Dims& index) { sums[index] += term(index); });
  for (double& sum : sums.values) sum /= count;
  return sums;
}

void normalize(const Step& step) {
  Array x = step.read(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC);
  Array scale = step.read(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC);
  Array bias = step.read(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC);
  const double epsilon = step.read(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC).values[0];
  const int mode = step.record.value<int>(CUDNN_ATTR_OPERATION_NORM_FWD_MODE);
  const Dims statistics = mode == CUDNN_BATCH_NORM ? scale.dims : Dims{x.dims[0], 1, 1, 1};
  Array mean =
      fold(statistics, x.dims, [&](const Dims& at) { return mode == CUDNN_RMS_NORM ? 0 : x[at]; });
  Array inverse =
      fold(statistics, x.dims, [&](const Dims& at) { return std::pow(x[at] - mean[at], 2); });
  for (double& value : inverse.values) value = 1 / std::sqrt(value + epsilon);
  step.write_array(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, mean);
  step.write_array(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, inverse);
  step.write(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, [&](const Dims& at) {
    return (x[at] - mean[at]) * inverse[at] * scale[at] + bias[at];
  });
}

void normalize_backward(const Step& step) {
  Array x = step.read(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC);
  Array dy = step.read(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC);
  Array scale = step.read(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC);
  Array mean = step.read(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC);
  Array inverse = step.read(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC);
  const bool is_centred =
      step.record.value<int>(CUDNN_ATTR_OPERATION_NORM_BWD_MODE) != CUDNN_RMS_NORM;
  const auto normal = [&](const Dims& at) { return (x[at] - mean[at]) * inverse[at]; };
  Array along =
      fold(inverse.dims, x.dims, [&](const Dims& at) { return dy[at] * scale[at] * normal(at); });
  Array level = fold(inverse.dims, x.dims,
                     [&](const Dims& at) { return is_centred ? dy[at] * scale[at] : 0; });
  Array dscale =
      fold(scale.dims, x.dims, [&](const Dims& at) { return dy[at] * normal(at); }, false);
  Array dbias = fold(scale.dims, x.dims, [&](const Dims& at) { return dy[at]; }, false);
  step.write_array(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, dscale);
  step.write_array(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, dbias);
  step.write(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, [&](const Dims& at) {
    return (dy[at] * scale[at] - level[at] - normal(at) * along[at]) * inverse[at];
  });
}

/// Consecutive heads of A share one of B.
void multiply(const Step& step) {
  Array a = step.read(CUDNN_ATTR_OPERATION_MATMUL_ADESC);
  Array b = step.read(CUDNN_ATTR_OPERATION_MATMUL_BDESC);
  step.write(CUDNN_ATTR_OPERATION_MATMUL_CDESC, [&](const Dims& at) {
    double sum = 0;
    for (std::int64_t k = 0; k < a.dims[3]; ++k) {
      sum += a[{at[0], at[1], at[2], k}] * b[{at[0], at[1] / (a.dims[1] / b.dims[1]), k, at[3]}];
    }
    return sum;
  });
}

/// Consecutive elements go into each of those that remain.
void reduce(const Step& step) {
  Array x = step.read(CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
  Array y = {step.spec(CUDNN_ATTR_OPERATION_REDUCTION_YDESC).dims};
  const Record& reduction = step.record.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC);
  const bool adds = reduction.value<int>(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
  std::ranges::fill(y.values, adds ? 0 : -HUGE_VAL);
  for_each_index(x.dims, [&](const Dims& from) {
    Dims to = from;
    for (int axis = 0; axis < to.size(); ++axis) to[axis] /= x.dims[axis] / y.dims[axis];
    y[to] = adds ? y[to] + x[from] : std::max(y[to], x[from]);
  });
  step.write_array(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y);
}

/// Each element stays at its offset.
void reshape(const Step& step) {
  const TensorSpec x = step.spec(CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
  const Type type = step.spec(CUDNN_ATTR_OPERATION_RESHAPE_YDESC).type;
  const void* const from = step.data(CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
  void* const to = step.data(CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
  for (std::int64_t position = 0; position < x.elements(); ++position) {
    write_element(type, to, x.offset_of(position),
                  read_element(x.type, from, x.offset_of(position)));
  }
}

void run(const Step& step) {
  switch (step.record.kind) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return convolve(
          step,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC},
          2);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return convolve(step,
                      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC},
                      0);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return convolve(step,
                      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC},
                      1);
    case CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR:
      return pool(
          step,
          {CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC,
           CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC, CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC},
          true);
    case CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR:
      return pool(
          step,
          {CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC, CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC,
           CUDNN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC, CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC},
          false);
      // clang-format off
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return pointwise(step);
    case CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR: return normalize(step);
    case CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR: return normalize_backward(step);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return multiply(step);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return reduce(step);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return reshape(step);
    // clang-format on
    default:
      require(false, "the mock lacks an operation");
  }
}

}  // namespace

TensorSpec spec_of(const Record& tensor) {
  static const std::map<int, Type> types = {{CUDNN_DATA_DOUBLE, f64}, {CUDNN_DATA_FLOAT, f32},
                                            {CUDNN_DATA_HALF, f16},   {CUDNN_DATA_BFLOAT16, bf16},
                                            {CUDNN_DATA_INT32, s32},  {CUDNN_DATA_INT8, s8},
                                            {CUDNN_DATA_BOOLEAN, u8}};
  return {types.at(tensor.value<int>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
          tensor.dims(CUDNN_ATTR_TENSOR_DIMENSIONS), tensor.dims(CUDNN_ATTR_TENSOR_STRIDES)};
}

void compute(const Record& graph, const std::map<std::int64_t, void*>& memory) {
  for (const auto& operation : graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS))
    run({*operation, memory});
}

}  // namespace keirin::mock
