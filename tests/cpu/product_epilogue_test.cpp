// Steps that a tile does in its registers must give the bits of the same steps on their own.
#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

/// A layer whose sums are small whole numbers, which every type and algorithm gets exactly.
struct Layer {
  Type factors;
  std::int64_t pixels;
  std::int64_t channels;
  bool is_depthwise = false;

  Dims dims() const { return {1, channels, 1, pixels}; }

  Tensor sums(Trial& trial) const {
    const std::int64_t inputs = is_depthwise ? channels : 6;
    const Tensor x =
        trial.input("x", factors, {1, inputs, 1, pixels}, whole_numbers(0, 3), channels_last);
    const Tensor w =
        trial.constant("w", factors == u8 ? s8 : factors,
                       {channels, is_depthwise ? 1 : inputs, 1, 3}, whole_numbers(-4, 4, 2));
    return convert(conv(x, w, {.padding = {0, 1}, .groups = is_depthwise ? channels : 1}), f32);
  }
};

using Steps = std::function<Tensor(Trial&, const Tensor& sums)>;

Tensor by_channel(Trial& trial, const Tensor& like, const Values& values) {
  return trial.constant("", f32, {1, like.dims()[1], 1, 1}, values);
}

Tensor residual(Trial& trial, const Tensor& like, Type type) {
  const Values values =
      is_integer(type) ? uniform(lowest_of(type), highest_of(type), 3) : uniform(-99, 99, 3);
  return convert(trial.input("residual", type, like.dims(), values, channels_last), f32);
}

/// Halves make ties for rounding, and the first channels are not finite.
double bias_at(std::int64_t channel) {
  return channel < 3 ? std::array{NAN, INFINITY, -INFINITY}[channel] : (channel % 9 - 4) / 2.0;
}

void expect_bits_of_steps_alone(const Layer& layer, const Steps& steps) {
  Trial plain;
  const Tensor sums = plain.output("sums", layer.sums(plain));
  Trial alone;
  const Values stored = [values = plain.run_reference()[sums]](std::int64_t at) {
    return values[at];
  };
  const Tensor wanted =
      alone.output("y", steps(alone, alone.input("sums", f32, layer.dims(), stored)));
  const std::vector<double> expected = alone.run(alone.plan())[wanted];

  Trial fused;
  const Tensor y = fused.output("y", steps(fused, layer.sums(fused)), channels_last);
  EXPECT_EQ(fused.plan().steps().size(), 1U) << fused.plan();
  for (const Outcome& outcome : fused.run_every_candidate()) {
    if (outcome.tag.find("reference") != std::string::npos) continue;
    EXPECT_EQ(outcome.faults, "");
    EXPECT_TRUE(std::ranges::equal(outcome[y], expected, is_same))
        << outcome.tag << ": " << outcome.plan.steps()[0].problem.text();
  }
}

/// In the main tiles and in the others, with a ragged end in either half of a pair of vectors.
void expect_bits_in_every_tile(Type factors, const Steps& steps) {
  for (const std::int64_t channels : {5, 29, 41, 59, 75}) {
    for (const std::int64_t pixels : {2, 23}) {
      expect_bits_of_steps_alone({factors, pixels, channels}, steps);
    }
    expect_bits_of_steps_alone({factors, 23, channels, true}, steps);
  }
}

TEST(CpuProductEpilogue, ReadsAndStoresEveryNarrowTypeAfterEveryArithmetic) {
  for (const Type factors : {f32, bf16, u8}) {
    for (const Type type : {bf16, f16, u8, s8}) {
      expect_bits_in_every_tile(factors, [=](Trial& trial, const Tensor& sums) {
        const Tensor scaled =
            by_channel(trial, sums, uniform(-9, 9)) * (sums + by_channel(trial, sums, bias_at));
        return convert(residual(trial, sums, type) + scaled, type);
      });
    }
  }
}

TEST(CpuProductEpilogue, GoesToBytesAndBackWithAZeroPointOfBytes) {
  for (const Type type : {u8, s8}) {
    expect_bits_in_every_tile(u8, [=](Trial& trial, const Tensor& sums) {
      const Quantization by{by_channel(trial, sums,
                                       [](std::int64_t at) {
                                         return at == 20   ? -1e-30
                                                : at == 55 ? 1e30
                                                           : std::array{1.0, 0.1, 9.0, 3.0}[at % 4];
                                       }),
                            trial.constant("", type, {1, sums.dims()[1], 1, 1},
                                           uniform(lowest_of(type), highest_of(type)))};
      return dequantize(quantize(sums + by_channel(trial, sums, bias_at), type, by), by);
    });
  }
}

TEST(CpuProductEpilogue, SaturatesWhatIsBeyondS32AndLeavesNoNegativeZeroInBytes) {
  for (const Type type : {u8, s8}) {
    for (const Type result : {type, f32}) {
      expect_bits_in_every_tile(u8, [=](Trial& trial, const Tensor& sums) {
        const Tensor scale = by_channel(
            trial, sums, [](std::int64_t at) { return std::array{0.01, 1e20, -7.0}[at % 3]; });
        return convert(convert(convert(sums * scale, type), f32) * scale, result);
      });
    }
  }
}

TEST(CpuProductEpilogue, RequantisesWithScalesByChannelWhicheverWayRoundTheStepsAre) {
  for (const bool residual_first : {false, true}) {
    expect_bits_in_every_tile(u8, [=](Trial& trial, const Tensor& sums) {
      const auto scale = [&](int seed) { return by_channel(trial, sums, uniform(0.1, 0.9, seed)); };
      const auto zero = [&](int value) { return by_channel(trial, sums, all_equal(value)); };
      const auto other = [&] { return scale(4) * (residual(trial, sums, s8) - zero(7)); };
      const auto own = [&] {
        const Tensor quotient = (sums + by_channel(trial, sums, bias_at)) / scale(5);
        return (convert(convert(zero(3) + pointwise({Function::round}, {quotient}), u8), f32) -
                zero(3)) *
               scale(5);
      };
      const Tensor first = residual_first ? other() : own();
      const Tensor second = residual_first ? own() : other();
      return convert(relu(first + second) / scale(6), s8);
    });
  }
}

TEST(CpuProductEpilogue, LeavesWhatIsNoChainToTheGeneralEpilogue) {
  const Steps reads_a_value_twice = [](Trial& trial, const Tensor& sums) {
    const Tensor biased = sums + by_channel(trial, sums, bias_at);
    return convert(relu(biased + residual(trial, sums, bf16)) * biased, bf16);
  };
  const Steps divides_by_the_sums = [](Trial& trial, const Tensor& sums) {
    return by_channel(trial, sums, bias_at) / (by_channel(trial, sums, uniform(1, 2)) - sums);
  };
  const Steps reads_the_residual_twice = [](Trial& trial, const Tensor& sums) {
    const Tensor other = residual(trial, sums, u8) * by_channel(trial, sums, uniform(1, 2));
    return (sums + other) * other;
  };
  for (const Steps& steps : {reads_a_value_twice, divides_by_the_sums, reads_the_residual_twice}) {
    expect_bits_of_steps_alone({f32, 11, 70}, steps);
  }
}

}  // namespace
}  // namespace keirin::test
