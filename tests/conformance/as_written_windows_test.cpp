// Nothing leaks across a window, an edge or a mask.
#include <cmath>

#include "tests/conformance/as_written.hpp"

namespace keirin::test {
namespace {

using enum Function;

/// A 3x3 convolution of an image of 24x24 in four groups, which Winograd would take as one.
class Windows : public AsWritten {
 protected:
  static constexpr std::int64_t side = 24;
  static constexpr std::int64_t channels = 32;

  Windows() { uses_host_gpu = false; }

  /// `pixel(channel, row, column)`.
  Tensor image(const std::function<double(int, int, int)>& pixel) {
    const auto values = [=](std::int64_t at) {
      return pixel(at / side / side, at / side % side, at % side);
    };
    return trial.input("", f32, {1, channels, side, side}, values, channels_last);
  }

  /// `holds(value, channel, row, column)`.
  void expect_each(const Tensor& y, const std::function<bool(double, int, int, int)>& holds,
                   const OutputOptions& options = {}) {
    const std::int64_t width = y.dims().back();
    const auto check = [&](const Numbers& found) {
      std::int64_t wrong = 0;
      for (std::int64_t at = 0; at < std::ssize(found); ++at) {
        wrong += holds(found[at], at / width / width, at / width % width, at % width) ? 0 : 1;
      }
      EXPECT_EQ(wrong, 0);
    };
    for_each_result(y, check, options);
    EXPECT_THAT(tags, HasSubstr("winograd"));
  }
};

TEST_F(Windows, AValueThatIsNotFiniteOrWouldOverflowStaysInItsWindows) {
  for (const double odd : {nan, inf, 3e38}) {
    for (const int form : {0, 1, 2}) {
      const std::int64_t groups = form == 0 ? 1 : 8;
      const Tensor x =
          image([=](int c, int h, int w) { return c == 1 && h == 9 && w == 9 ? odd : 0.5; });
      const Tensor w =
          trial.constant("", f32, {channels, channels / groups, 3, 3}, uniform(0.1, 0.9));
      const ConvOptions options = {.padding = {1, 1}, .groups = groups};
      const Tensor y = form == 1 ? conv_transposed(x, w, options) : conv(x, w, options);
      const auto holds = [&](double value, int c, int h, int column) {
        const bool sees_it =
            c < channels / groups && std::abs(h - 9) <= 1 && std::abs(column - 9) <= 1;
        if (!sees_it) return value > 0 && value < 200;
        return std::isnan(odd)   ? std::isnan(value)
               : std::isinf(odd) ? value == inf
                                 : value > 1e37 && value < inf;
      };
      if (form < 2) {
        expect_each(y, holds);
      } else {
        const Tensor residual = image([](int, int, int) { return 1; });
        expect_each(y + residual, holds, {.alias = residual});
      }
    }
  }
}

TEST_F(Windows, SumsOfWholeNumbersAreExact) {
  const auto in_hole = [](int at) { return at >= 5 && at < 18; };
  const auto mask = [&] {
    return image([=](int, int h, int w) { return !(in_hole(h) && in_hole(w)); });
  };
  const auto is_inside = [&](int h, int w) {
    return in_hole(h - 1) && in_hole(h + 1) && in_hole(w - 1) && in_hole(w + 1);
  };
  const Tensor ones = trial.constant("", f32, {channels, channels, 3, 3}, all_equal(1));
  expect_each(of(gt, conv(mask(), ones, {.padding = {1, 1}}), number(0)),
              [&](double value, int, int h, int w) { return value == !is_inside(h, w); });

  // One whole channel among others, in weights that may change.
  const auto weight = [](std::int64_t at) { return at / (9 * channels) == 5 ? 1 : 0.3; };
  expect_each(
      conv(mask(), trial.input("", f32, {channels, channels, 3, 3}, weight), {.padding = {1, 1}}),
      [](double value, int c, int, int) { return c != 5 || value == std::round(value); });
}

TEST_F(Windows, TheWeightGradientIsExactOnWholeNumbersAndKeepsANaNToItsTaps) {
  const auto gradient = [&](const Tensor& x, const Tensor& dy) {
    return conv_weight_gradient(x, dy, {channels, channels, 3, 3}, {.padding = {1, 1}});
  };
  const auto whole = [&] {
    return image([](int c, int h, int w) { return (c + 3 * h + 5 * w) % 7; });
  };
  expect_each(gradient(whole(), whole()),
              [](double value, int, int, int) { return value == std::round(value); });
  const Tensor x = image([](int c, int h, int w) { return c == 0 && h + w == 0 ? nan : 0.5; });
  expect_each(gradient(x, image([](int, int, int) { return 0.25; })),
              [](double value, int c, int h, int w) {
                return std::isnan(value) == (c % channels == 0 && h < 2 && w < 2);
              });
}

TEST_F(Windows, AHugeEdgeThatMeetsOnlyZerosLeavesNoTrace) {
  for (const std::int64_t padding : {-1, 0, 1}) {
    for (const int tap : {0, 8}) {
      for (const bool is_transposed : {false, true}) {
        const int edge = (tap == 0) != is_transposed ? side - 1 : 0;
        const Tensor x = image([=](int, int, int w) { return w == edge ? 1e7 : 0.3; });
        const Tensor w = trial.constant("", f32, {channels, channels, 3, 3},
                                        [=](std::int64_t at) { return at % 9 == tap ? 0.7 : 0; });
        const std::int64_t both = is_transposed ? 2 - padding : padding;
        const ConvOptions options = {.padding = {both, both}};
        expect_each(is_transposed ? conv_transposed(x, w, options) : conv(x, w, options),
                    [](double value, int, int, int) {
                      return std::min(std::abs(value), std::abs(value - channels * 0.21)) < 1e-4;
                    });
      }
    }
  }
}

TEST_F(Windows, AHugePixelThatMeetsNoGradientLeavesNoTraceInTheWeights) {
  const Tensor x = image([](int, int h, int w) { return h == 9 && w == 8 ? 1e8 : 0.3; });
  const Tensor dy = image(
      [](int, int h, int w) { return std::abs(h - 9) <= 1 && std::abs(w - 8) <= 1 ? 0 : 0.7; });
  expect_each(conv_weight_gradient(x, dy, {channels, channels, 3, 3}, {.padding = {1, 1}}),
              [](double value, int, int h, int w) {
                const auto pixels = (side - std::abs(h - 1)) * (side - std::abs(w - 1)) - 9;
                return std::abs(value - 0.21 * pixels) < 2e-3;
              });
}

/// Groups, and the channels in each, that bring in every algorithm.
constexpr std::array<std::array<std::int64_t, 2>, 3> channel_groups = {{{1, 70}, {2, 3}, {19, 1}}};

/// The first tap of the first weight is infinite, and all else is positive.
TEST_F(AsWritten, AnInfiniteWeightMeetsPaddingButNoPixelThatATransposedConvolutionLacks) {
  constexpr std::int64_t side = 8;
  std::string all_tags;
  for (const auto& [groups, channels] : channel_groups) {
    for (const Type type : {f32, bf16}) {
      for (const bool is_transposed : {false, true}) {
        const Tensor x =
            trial.input("", type, {1, groups * channels, side, side}, all_equal(2), channels_last);
        const Tensor w = trial.constant("", type, {groups * channels, channels, 3, 3},
                                        [](std::int64_t at) { return at == 0 ? inf : 0.5; });
        const ConvOptions options = {.padding = {1, 1}, .groups = groups};
        const Tensor y = is_transposed ? conv_transposed(x, w, options) : conv(x, w, options);
        const auto taps = [](std::int64_t at) { return at == 0 || at == side - 1 ? 2 : 3; };
        Numbers wanted;
        for (std::int64_t at = 0; at < y.dims().product(); ++at) {
          const std::int64_t row = at / side % side;
          const std::int64_t column = at % side;
          wanted.push_back(channels * taps(row) * taps(column));
          if (at >= side * side) continue;
          if (!is_transposed) wanted.back() = row == 0 || column == 0 ? nan : inf;
          if (is_transposed && row < side - 1 && column < side - 1) wanted.back() = inf;
        }
        expect(keirin::convert(y, f32), wanted);
        all_tags += tags;
      }
    }
  }
  for (const char* const engine : {"direct", "winograd", "kn2row", "depthwise", "cuda"}) {
    EXPECT_THAT(all_tags, HasSubstr(engine));
  }
}

TEST_F(AsWritten, AnInfiniteWeightThatMeetsOnlyPaddingGivesNaN) {
  const Tensor x = trial.input("", f32, {1, 4, 1, 1}, all_equal(2), channels_last);
  const Tensor w =
      trial.constant("", f32, {3, 4, 3, 3}, [](std::int64_t at) { return at == 0 ? inf : 0.5; });
  expect(conv(x, w, {.padding = {1, 1}}), {nan, 4, 4});
}

TEST_F(AsWritten, AnInfiniteWeightOfAStridedTransposedConvolutionReachesOnlyItsOwnOutputs) {
  const Tensor w = trial.input("", f32, {1, 1, 3}, listed({inf, 2, 3}));
  const Tensor residual = filled({1, 1, 5}, 10);
  expect(conv_transposed(trial.input("", f32, {1, 1, 2}, listed({1, -1})), w, {.stride = {2}}) +
             residual,
         {inf, 12, -inf, 8, 7});
}

TEST_F(AsWritten, AnInfiniteGradientMeetsPaddingInTheWeightGradient) {
  for (const auto& [groups, channels] : channel_groups) {
    // With a padding of 3, the first window misses the image.
    for (const std::int64_t padding : {1, 3}) {
      const std::int64_t side = 4 + 2 * padding;
      const Tensor x = trial.input("", f32, {1, groups * channels, 6, 6}, all_equal(0.5));
      const Tensor dy = trial.input("", f32, {1, groups * channels, side, side},
                                    [](std::int64_t at) { return at == 0 ? inf : 0; });
      const Dims dims = {groups * channels, channels, 3, 3};
      Numbers wanted(dims.product(), 0);
      for (std::int64_t at = 0; at < 9 * channels; ++at) {
        wanted[at] = at / 3 % 3 < padding || at % 3 < padding ? nan : inf;
      }
      expect(conv_weight_gradient(x, dy, dims, {.padding = {padding, padding}, .groups = groups}),
             wanted);
    }
  }
}

TEST_F(AsWritten, AScoreThatASelectionDropsIsNeverRead) {
  for (const double odd : {nan, inf, 3e38}) {
    for (const double fill : {-inf, lowest_of(f32), -1e30}) {
      const Tensor scores = matmul(filled({1, 1}, 2), reshape(given({1, odd}), {1, 2}));
      const Tensor weights = softmax(keirin::select(given({1, 0}, boolean), scores, number(fill)));
      expect(matmul(weights, reshape(given({5, 7}), {2, 1})), {5});
      EXPECT_THAT(tags, HasSubstr("cpu.attention"));
    }
  }
}

TEST_F(AsWritten, ASoftmaxThatIsNotDefinedGivesWhatTheGraphSpeltOut) {
  const auto attended = [&](double query, const std::function<Tensor(const Tensor&)>& weigh,
                            double value = 7) {
    const Tensor scores = matmul(filled({1, 1}, query), filled({1, 2}, 1));
    return matmul(weigh(scores), reshape(given({5, value}), {2, 1}));
  };
  const auto plain = [](const Tensor& scores) { return softmax(scores); };
  const auto lenient = [](const Tensor& scores) {
    return softmax(scores, {.form = SoftmaxForm::inf_as_zero});
  };
  const auto guarded = [&](const Tensor& scores) {
    const Tensor weights = softmax(scores);
    return keirin::select(of(ne, weights, weights), number(0), weights);
  };
  expect(attended(-inf, plain), {nan});
  expect(attended(-inf, lenient), {0});
  expect(attended(nan, lenient), {nan});
  expect(attended(nan, guarded), {0});
  expect(attended(nan, guarded, inf), {nan});
  EXPECT_THAT(tags, HasSubstr("cpu.attention"));
}

/// Attention and its gradients, where the keys from `first_odd` on hold `odd` in key and value.
struct Hidden {
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t first_odd;
  Type mask_type;
  double fill;  ///< 0 leaves the hiding to a causal mask.

  static constexpr std::int64_t size = 9;

  Tensor result(Trial& trial, double odd, int which) const {
    const auto with_odd = [&](std::uint64_t seed) {
      const auto values = [=, *this, usual = uniform(-1, 1, seed)](std::int64_t at) {
        return is_odd(at / size) && odd != 0 ? odd : usual(at);
      };
      return trial.input("", f32, {1, 1, keys, size}, values);
    };
    const Tensor query = trial.input("", f32, {1, 1, queries, size}, uniform(-1, 1));
    const std::vector<Tensor> inputs = {query, with_odd(2), with_odd(3)};
    AttentionOptions options = {.causal = Causal::top_left};
    if (fill != 0) {
      const auto entry = [*this](std::int64_t key) {
        return mask_type == boolean ? !is_odd(key) : is_odd(key) ? fill : 0;
      };
      options = {.mask = trial.input("", mask_type, {keys}, entry)};
    }
    const Tensor y = attention(query, inputs[1], inputs[2], options).y;
    return which == 0 ? y : trial.graph.gradients({{y}}, {inputs[which - 1]})[0];
  }

  /// A mask hides the first keys, so that a whole block of them may come before any that is seen.
  bool is_odd(std::int64_t key) const { return (key >= first_odd) == (fill == 0); }
};

TEST_F(AsWritten, NothingOfAHiddenKeyOrValueGetsThrough) {
  for (const Hidden& hidden : {Hidden{3, 40, 17, boolean, 1},
                               {30, 40, 17, f32, -inf},
                               {1, 2100, 2090, f32, -1e30},
                               {14, 700, 690, bf16, lowest_of(bf16)}}) {
    for (const int which : {0, 1, 2, 3}) {
      Numbers clean;
      for_each_result(hidden.result(trial, 0, which), [&](const Numbers& found) { clean = found; });
      for (const double odd : {nan, inf, 3e38})
        expect(hidden.result(trial, odd, which), clean, 1e-5);
    }
  }
}

TEST_F(AsWritten, ALaterValueDoesNotReachAnEarlierCausalQuery) {
  for (const std::int64_t length : {8, 40}) {
    const Hidden causal{length, length, 5, f32, 0};
    for (const int which : {0, 1}) {
      for_each_result(causal.result(trial, nan, which), [](const Numbers& found) {
        for (std::size_t at = 0; at < found.size(); ++at) {
          ASSERT_EQ(std::isnan(found[at]), at / Hidden::size >= 5) << at;
        }
      });
    }
  }
}

}  // namespace
}  // namespace keirin::test
