// Random graphs of the patterns that rules look for, in any order, along any axis and with any
// value read again. Each must keep the values that it has as written.
#include "tests/rewrite/rules.hpp"
#include "tests/support/dice.hpp"

namespace keirin::test {
namespace {

class RandomRules : public RulesTest {
 protected:
  /// Plans a graph for each seed, and gives the outlines of all, a line each.
  std::string outlines(const auto& first, const auto& after, double tolerance) {
    std::string text;
    for (const std::uint64_t seed : seeds(400)) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      dice = Dice(seed);
      made_ = {first()};
      for (int count = dice.between(2, 9); count > 0; --count) {
        made_.push_back(after(dice.one_in(5) ? earlier() : made_.back()));
      }
      text += planned({made_.back(), earlier()}, tolerance) + '\n';
      if (HasFailure()) break;
    }
    return text;
  }

  Tensor earlier() { return made_[dice.bits() % made_.size()]; }

  Dice dice{0};

 private:
  std::vector<Tensor> made_;
};

/// Of rank 3. Every step keeps the values small, so that one tolerance suits them all.
class RandomFloatRules : public RandomRules {
 protected:
  Tensor after(const Tensor& x) {
    switch (dice.between(0, 5)) {
      case 0:
        return contracted(x);
      case 1:
        return rearranged(x);
      case 2:
        return normalised(x);
      case 3:
        return activated(x);
      case 4:
        return dice.one_in(2) ? attended(x) : activated(combined(contracted(x)));
      default:
        return combined(x);
    }
  }

 private:
  int axis() { return dice.between(0, 2); }
  double factor() { return dice.pick({-1.0, 0.0, 0.5, 1.0, 2.0}); }

  Tensor contracted(const Tensor& x) {
    const Dims dims = x.dims();
    const auto small = [&](const Dims& size) { return weights(size, -0.5, 0.5); };
    switch (dice.between(0, 4)) {
      case 0:
        return conv(x, small({4, dims[1], 1}), {.bias = weights({4})});
      case 1:
        return conv(pad(x, {{0, 0, 1}, {0, 0, dice.between(0, 1)}}), small({2, dims[1], 2}));
      case 2:
        return conv_transposed(x, small({dims[1], 1, 1}), {.groups = dims[1]});
      case 3: {
        const Tensor flat = reshape(x, {dims[0], dims[1] * dims[2]});
        return reshape(matmul(flat, small({dims[1] * dims[2], 6})), {dims[0], 2, 3});
      }
      default:
        return matmul(x, small({dims[2], 2}));
    }
  }

  Tensor rearranged(const Tensor& x) {
    const Dims dims = x.dims();
    if (dice.one_in(2)) return transpose(x, dice.pick<Dims>({{0, 2, 1}, {1, 2, 0}}));
    if (dice.one_in(2)) return reshape(x, {dims[0], dims[2], dims[1]});
    const Tensor merged = transpose(reshape(x, {dims[0] * dims[1], dims[2]}), {1, 0});
    return reshape(merged, {dims[2], dims[0], dims[1]});
  }

  /// Where a norm is spelt out, its two axes may differ.
  Tensor normalised(const Tensor& x) {
    const Dims channels = {x.dims()[1]};
    const int along = axis();
    const auto reduced = [&](const Tensor& values, ReduceMode mode) {
      return reduce(values, {mode, {dice.one_in(4) ? axis() : along}});
    };
    switch (dice.between(0, 4)) {
      case 0:
        return batch_norm(x, {weights(channels), weights(channels), 1e-3, weights(channels),
                              weights(channels, 0.5, 2)});
      case 1:
        return layer_norm(x, {.epsilon = 0.5});
      case 2: {
        const std::int64_t groups = std::gcd(channels[0], 2);
        const Dims flat = {x.dims()[0], groups, x.dims().from(1).product() / groups};
        return reshape(layer_norm(reshape(x, flat), {.epsilon = 0.5}), x.dims());
      }
      case 3: {
        const Tensor y = dice.one_in(2) ? x - reduced(x, ReduceMode::mean) : x;
        const Tensor variance = reduced(y * y, ReduceMode::mean);
        return y / of(Function::sqrt, variance + scalar(dice.pick({0.25, 0.5})));
      }
      default: {
        const Tensor bounded = of(Function::tanh, x);
        const Tensor powers = of(Function::exp, bounded - reduced(bounded, ReduceMode::max));
        return powers / reduced(powers, ReduceMode::sum);
      }
    }
  }

  Tensor activated(const Tensor& x) {
    switch (dice.between(0, 4)) {
      case 0:
        return of(Function::relu, x, dice.pick({0.0, 0.5, -1.0}));
      case 1:
        return x * of(Function::logistic, linear(x, factor()));
      case 2:
        return x * (of(Function::erf, x / scalar(1.41421354)) + scalar(1)) *
               scalar(dice.one_in(2) ? 0.5 : factor());
      case 3:
        return x * of(Function::clip, x + scalar(dice.one_in(2) ? 3 : factor()), 0, 6) / scalar(6);
      default: {
        const double slope = factor();
        return linear(x, slope, factor());
      }
    }
  }

  Tensor attended(const Tensor& x) {
    const Dims dims = x.dims();
    const Tensor query = linear(of(Function::tanh, x), factor());
    Tensor scores = matmul(query, transpose(x, {0, 2, 1}));
    for (int count = dice.between(0, 3); count > 0; --count) {
      if (dice.one_in(3)) {
        scores = scores * scalar(factor());
      } else if (dice.one_in(2)) {
        scores = weights({dice.one_in(2) ? dims[0] : 1, 1, dims[1]}) + scores;
      } else {
        const Tensor fill = scalar(dice.pick({-1e30, -3.0}));
        scores = select(weights({dims[1], dims[1]}, 0, 2, u8), scores, fill);
      }
    }
    return matmul(softmax(scores), x);
  }

  Tensor combined(const Tensor& x) {
    if (dice.one_in(5)) return x / weights({x.dims()[1], 1}, 1, 2);
    const Tensor other = partner(x);
    const Function function = dice.pick({Function::add, Function::sub, Function::mul});
    return dice.one_in(2) ? pointwise({function}, {x, other}) : pointwise({function}, {other, x});
  }

  Tensor partner(const Tensor& x) {
    if (const Tensor known = earlier(); known.dims() == x.dims() && dice.one_in(2)) {
      return of(Function::tanh, known);
    }
    if (dice.one_in(4)) return scalar(factor());
    Dims dims = dice.one_in(3) ? x.dims() : Dims{1, 1, 1};
    const int varied = axis();
    dims[varied] = dice.one_in(3) ? 1 : x.dims()[varied];
    return dice.one_in(5) ? input(dims) : weights(dims);
  }
};

TEST_F(RandomFloatRules, KeepTheValuesOfTheGraphAsWritten) {
  const std::string steps =
      outlines([&] { return input({2, 4, 3}); }, [&](const Tensor& x) { return after(x); }, 1e-3);
  for (const char* found : {"gelu_erf", " swish", "hardswish", "attention", "conv add relu"}) {
    EXPECT_NE(steps.find(found), std::string::npos) << "no graph gave " << found;
  }
}

/// Dequantised images. The scales are powers of two, so every order of the arithmetic is exact.
class RandomByteRules : public RandomRules {
 protected:
  Tensor requantized(const Tensor& x) {
    const Type type = dice.pick({u8, s8});
    const Quantization quantization = {scalar(dice.pick({0.5, 1.0, 2.0})),
                                       scalar(dice.pick({0, 7, 100}), type)};
    return dequantize(quantize(x, type, quantization), quantization);
  }

  Tensor after(const Tensor& x) {
    const Tensor other = earlier();
    const bool is_alike = other.dims() == x.dims();
    switch (dice.between(0, 5)) {
      case 0:
        return requantized(pool(x, {.mode = dice.up_to(PoolMode::average_window),
                                    .window = {2, 2},
                                    .stride = {1, 1},
                                    .padding = {1, 0},
                                    .padding_end = {0, 1}}));
      case 1:
        return dice.one_in(2) ? transpose(x, {0, 1, 3, 2}) : requantized(x);
      case 2:
        return is_alike && x.dims()[1] < 16 ? requantized(concat({x, other}, 1)) : layer(x);
      case 3:
        return layer(x);
      default: {
        const Tensor sum = layer(x) + (is_alike ? other : x);
        return requantized(dice.one_in(2) ? relu(sum) : sum);
      }
    }
  }

 private:
  Tensor layer(const Tensor& x) {
    const std::int64_t channels = x.dims()[1];
    const Tensor w = dequantize(weights({channels, channels, 1, 1}, -9, 9, s8), {scalar(0.125)});
    const Tensor y = conv(x, w, {.bias = weights({channels}, -9, 9, s32)});
    return requantized(dice.one_in(2) ? relu(y) : y);
  }
};

TEST_F(RandomByteRules, KeepTheValuesOfTheGraphAsWritten) {
  const auto first = [&] { return requantized(linear(input({1, 4, 3, 3}, channels_last), 16)); };
  const std::string steps = outlines(first, [&](const Tensor& x) { return after(x); }, 0);
  for (const char* found : {"convert sub mul", "pool sub mul", "concat"}) {
    EXPECT_NE(steps.find(found), std::string::npos) << "no graph gave " << found;
  }
}

}  // namespace
}  // namespace keirin::test
