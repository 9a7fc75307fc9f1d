// Random types, layouts, quantisation and epilogues: all that surrounds an operation.
#pragma once

#include <keirin/functions.hpp>

#include "tests/support/dice.hpp"
#include "tests/support/functions.hpp"

namespace keirin::test {

/// Draws the tensors around an operation. Most of a graph's tensors share its type and layout, as
/// in a real network, so that the specialised engines get their turn.
class Tensors {
 public:
  explicit Tensors(Dice& dice)
      : dice_(dice),
        usual_type_(dice.pick({f32, f32, f32, f32, bf16, f16})),
        usual_layout_(dice.pick({row_major, channels_last})),
        irregular_(dice.one_in(3)) {}

  Type float_type() {
    return irregular_ && dice_.one_in(4) ? dice_.pick({f32, bf16, f16}) : usual_type_;
  }
  Type any_type() {
    return dice_.one_in(4) ? dice_.pick({s8, u8, s8, u8, s16, u16, s32, f8_e5m2, f8_e4m3})
                           : float_type();
  }

  /// For pointwise steps, and for what only moves elements.
  Type any_type_at_all() {
    return dice_.one_in(5) ? dice_.pick({boolean, s32, u32, s64, u64, f64}) : any_type();
  }

  Tensor input(Type type, const Dims& dims) {
    const Layout layout = layout_for(dims);
    const bool repeats = irregular_ && !dims.empty() && dice_.one_in(10);
    if (!repeats) return overwritable_.emplace_back(graph.input("", type, dims, layout));
    Dims strides = layout.strides_for(dims);
    strides[dice_.between(0, dims.size() - 1)] = 0;
    return graph.input("", type, dims, strided(strides));
  }

  Tensor floats(const Dims& dims) { return input(float_type(), dims); }
  Tensor dense(Type type, const Dims& dims) { return graph.input("", type, dims); }
  OptionalTensor maybe(const Dims& dims) {
    return dice_.one_in(3) ? OptionalTensor() : input(dice_.one_in(2) ? f32 : float_type(), dims);
  }

  /// The dimensions, with some turned to 1.
  Dims broadcast_from(Dims dims) {
    for (std::int64_t& size : dims) size = dice_.one_in(2) ? 1 : size;
    return dims;
  }

  /// Stored values that may have a scale and a zero point, each with about `groups` entries.
  Tensor quantized(Type type, const Dims& dims, const Dims& groups) {
    const Tensor stored = input(type, dims);
    Quantization quantization;
    const auto entries = [&] { return dice_.one_in(3) ? Dims{1} : groups; };
    if (!dice_.one_in(4)) quantization.scale = dense(dice_.pick({f32, f32, f16}), entries());
    if (dice_.one_in(3) && is_integer(type))
      quantization.zero_point = dense(dice_.pick({s32, type}), entries());
    return quantization.scale || quantization.zero_point ? dequantize(stored, quantization)
                                                         : stored;
  }

  /// Makes the result an output, after some pointwise steps and perhaps a conversion.
  void finish(Tensor result) {
    const Tensor anchor = result;
    for (int steps = dice_.pick({0, 0, 0, 1, 1, 2, 3, 6}); steps > 0; --steps)
      result = step(result, anchor);
    if (dice_.one_in(2)) result = convert(result, any_type_at_all());
    std::erase_if(overwritable_, [&](const Tensor& input) {
      return input.dims() != result.dims() || bits_of(input.type()) != bits_of(result.type());
    });
    if (overwritable_.empty() || dice_.one_in(2)) {
      graph.output("", result, layout_for(result.dims()));
    } else {
      graph.output("", result, {}, {.alias = overwritable_[dice_.bits() % overwritable_.size()]});
    }
  }

  void maybe_output(const OptionalTensor& value) {
    if (value && !dice_.one_in(3)) graph.output("", *value, layout_for(value->dims()));
  }

  Graph graph;

 private:
  Layout layout_for(const Dims& dims) {
    if (!irregular_ || dice_.one_in(2)) return usual_layout_;
    Dims order;
    for (int axis = 0; axis < dims.size(); ++axis) {
      order.push_back(axis);
      std::swap(order[axis], order[dice_.between(0, axis)]);
    }
    Dims with_gaps = dims;
    for (std::int64_t& size : with_gaps) size += dice_.one_in(4) ? dice_.between(1, 3) : 0;
    Dims strides = dice_.pick({row_major, channels_last, ordered(order)}).strides_for(with_gaps);
    const int spacing = dice_.one_in(8) ? 2 : 1;
    for (std::int64_t& stride : strides) stride *= spacing;
    return strided(strides);
  }

  Tensor step(const Tensor& value, const Tensor& anchor) {
    using enum Function;
    const std::vector<Function> functions = functions_of(value.type());
    Formula formula{dice_.one_in(2) ? dice_.pick({relu, add, mul, clip})
                                    : functions[dice_.bits() % functions.size()]};
    if (dice_.one_in(12)) return keirin::convert(value, any_type_at_all());
    const bool stays_whole =
        needs_integers(formula.function) ||
        (is_integer(value.type()) && (dice_.one_in(2) || formula.function == trunc_div));
    std::vector<Tensor> arguments = {value};
    while (std::ssize(arguments) < arity_of(formula.function)) {
      const Dims dims = dice_.one_in(2) ? value.dims() : broadcast_from(value.dims());
      // No integer type holds both u64 and a signed one.
      const Type whole = value.type() == u64 ? dice_.pick({u64, u8, u32})
                                             : dice_.pick({value.type(), s8, u16, s32});
      const Type type = stays_whole ? whole : any_type_at_all();
      const Tensor other = !stays_whole && dice_.one_in(8) ? anchor : input(type, dims);
      arguments.insert(dice_.one_in(4) ? arguments.begin() : arguments.end(), other);
    }
    if (arguments.size() == 1 && !(formula.function == relu && dice_.one_in(2))) {
      formula.alpha = dice_.pick({-0.5, 0.1, 0.25, 1.0});
      formula.beta = dice_.pick({1.0, 1.5, 2.0});
      if (dice_.one_in(5)) formula.form = Form::derivative;
      if (formula.function <= sqrt && dice_.one_in(8)) formula.form = Form::derivative_from_result;
    }
    return pointwise(formula, arguments);
  }

  Dice& dice_;
  Type usual_type_;
  Layout usual_layout_;
  bool irregular_;
  std::vector<Tensor> overwritable_;
};

}  // namespace keirin::test
