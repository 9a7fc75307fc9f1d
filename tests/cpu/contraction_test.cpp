// Convolution and matmul at sizes that the random problems do not reach: several blocks in each
// direction, split sums, and many threads.
#include <cmath>

#include "tests/support/devices.hpp"
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

/// Runs the tasks one after the other, under every worker number in turn, and counts them.
class CountingPool : public ThreadPool {
 public:
  explicit CountingPool(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }
  void run(std::int64_t tasks, int workers, LoopBody body) override {
    most_tasks = std::max(most_tasks, tasks);
    for (std::int64_t task = 0; task < tasks; ++task) body(task, static_cast<int>(task % workers));
  }

  std::int64_t most_tasks = 0;

 private:
  int threads_;
};

struct Layer {
  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t side;
  std::int64_t taps;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
};

Tensor add_layer(Trial& trial, const Layer& layer, const Layout& layout = channels_last) {
  const Tensor x =
      trial.input("x", f32, {1, layer.inputs, layer.side, layer.side}, uniform(-1, 1), layout);
  const Tensor w =
      trial.constant("w", f32, {layer.outputs, layer.inputs / layer.groups, layer.taps, layer.taps},
                     uniform(-1, 1, 2));
  return trial.output("y", conv(x, w,
                                {.stride = {layer.stride, layer.stride},
                                 .padding = {layer.taps / 2, layer.taps / 2},
                                 .groups = layer.groups}));
}

/// For an output without an epilogue. Winograd is held to its documented bound.
void expect_every_candidate_right(const Trial& trial, Uid output, int threads) {
  const std::vector<Outcome> outcomes = trial.run_every_candidate(threads);
  const Expectations expected = {{output, trial.expectations(outcomes.front().plan).at(output)}};
  for (const Outcome& outcome : outcomes) {
    const bool is_winograd = std::ranges::count(notes_of(outcome.plan), Note::winograd) > 0;
    EXPECT_EQ(faults_of(outcome, expected, is_winograd ? winograd_error : 0), "")
        << threads << " threads";
  }
}

/// Expects the very values of the reference from every candidate, and gives all their tags.
std::string expect_exact(const Trial& trial, Uid output, int threads = 1) {
  const Numbers expected = trial.run_reference()[output];
  std::string tags;
  for (const Outcome& outcome : trial.run_every_candidate(threads)) {
    EXPECT_EQ(outcome[output], expected) << outcome.tag;
    tags += outcome.tag;
  }
  return tags;
}

TEST(CpuContraction, IsRightOnAnyNumberOfThreads) {
  for (const int threads : {1, 3, 7, 64}) {
    for (const Layer& layer : {Layer{40, 72, 14, 3}, Layer{24, 40, 23, 1},
                               Layer{32, 32, 17, 3, 1, 8}, Layer{72, 72, 19, 5, 2, 72}}) {
      Trial trial;
      const Tensor y = add_layer(trial, layer, threads % 2 == 0 ? channels_first : channels_last);
      expect_every_candidate_right(trial, y, threads);
    }
  }
}

TEST(CpuContraction, OffersOtherBlockingsToARace) {
  Trial trial;
  const Tensor x = trial.input("x", f32, {100, 600}, whole_numbers(-4, 4));
  const Tensor w = trial.constant("w", f32, {600, 200}, whole_numbers(-4, 4, 2));
  const std::string tags = expect_exact(trial, trial.output("y", matmul(x, w)), 2);
  EXPECT_THAT(tags, ContainsRegex("cpu.matmul.tiled.reblocked[^ ]*kc=200"));
  EXPECT_THAT(tags, ContainsRegex("cpu.matmul.tiled.reblocked[^ ]*kc=600"));
  EXPECT_EQ(trial.plan(2).steps().back().tag, "cpu.matmul.tiled");

  Trial layer;
  const Tensor y = add_layer(layer, {72, 80, 12, 3, 2});
  expect_every_candidate_right(layer, y, 2);
  EXPECT_THAT(layer.run_every_candidate(2),
              Contains(testing::Field(&Outcome::tag, HasSubstr("cpu.conv.direct.reblocked"))));
}

TEST(CpuContraction, LeavesOutTapsThatSeeOnlyPadding) {
  struct Window {
    Dims image;
    ConvOptions options;
  };
  for (const auto& [image, options] :
       {Window{{1, 1}, {.padding = {1, 1}}}, Window{{1, 9}, {.padding = {1, 1}}},
        Window{{2, 2}, {.stride = {2, 2}, .padding = {1, 1}}},
        Window{{5, 3}, {.dilation = {6, 4}, .padding = {6, 4}}},
        Window{{1, 1}, {.stride = {5, 5}, .padding = {4, 4}}}}) {
    for (const auto& [x_type, w_type] : {std::pair{f32, f32}, {bf16, bf16}, {u8, s8}}) {
      Trial trial;
      const Tensor x =
          trial.input("x", x_type, {2, 10, image[0], image[1]}, whole_numbers(0, 3), channels_last);
      const Tensor w = trial.constant("w", w_type, {21, 10, 3, 3}, whole_numbers(-2, 2, 2));
      expect_exact(trial, trial.output("y", conv(x, w, options)));
    }
  }
}

TEST(CpuContraction, LeavesOutThePaddingOfEdgeLines) {
  struct Window {
    Dims x;
    Dims w;
    ConvOptions options;
  };
  // Several images in a task, depth blocks within a segment, lines of only padding, and a volume.
  for (const auto& [x_dims, w_dims, options] :
       {Window{{3, 10, 7, 9}, {21, 10, 7, 3}, {.padding = {3, 1}}},
        Window{{1, 1400, 5, 7}, {5, 1400, 3, 3}, {.padding = {1, 1}}},
        Window{{1, 6, 9, 20},
               {70, 6, 3, 2},
               {.stride = {2, 1}, .dilation = {2, 2}, .padding = {7, 1}}},
        Window{{2, 5, 3, 4, 6}, {9, 5, 3, 3, 2}, {.padding = {2, 1, 0}}}}) {
    for (const auto& [x_type, w_type] : {std::pair{f32, f32}, {bf16, bf16}, {u8, s8}}) {
      Trial trial;
      const Tensor x = trial.input("x", x_type, x_dims, whole_numbers(0, 3), channels_last);
      // A few weights are large, so that bytes have corrections.
      const Tensor w = trial.constant(
          "w", w_type, w_dims,
          [small = whole_numbers(-2, 2, 2)](auto at) { return at % 997 < 30 ? 100 : small(at); });
      expect_exact(trial, trial.output("y", conv(x, w, options)), 2);
    }
  }
}

TEST(CpuContraction, MultipliesAnInfiniteWeightByThePaddingOfEdgeLines) {
  for (const Type type : {f32, bf16, f16}) {
    Trial trial;
    const Tensor x = trial.input("x", type, {1, 4, 3, 20}, whole_numbers(1, 3), channels_last);
    const Tensor w = trial.constant("w", type, {70, 4, 3, 1},
                                    [](std::int64_t at) { return at == 69 * 12 ? inf : 1.0; });
    const Tensor y = trial.output("y", conv(x, w, {.padding = {1, 0}}));
    for (const Outcome& outcome : trial.run_every_candidate()) {
      const auto is_nan = [](double value) { return std::isnan(value); };
      EXPECT_EQ(std::ranges::count_if(outcome[y], is_nan), 20) << outcome.tag;
    }
  }
}

TEST(CpuContraction, TakesBlocksOfPixelsThroughAllNarrowGroups) {
  for (const Layer& layer : {Layer{12, 20, 33, 3, 1, 4}, Layer{35, 45, 41, 1, 2, 5}}) {
    Trial trial;
    expect_every_candidate_right(trial, add_layer(trial, layer), 3);
  }
}

TEST(CpuContraction, IsRightInEveryShapeOfTile) {
  // Up to six vectors of 16, and the last of them ragged, by every way of cutting rows into tiles.
  for (const std::int64_t columns : {3, 16, 21, 41, 53, 64, 75, 93}) {
    for (const std::int64_t rows : {1, 3, 5, 6, 7, 8, 11, 15, 23}) {
      for (const auto& [x_type, w_type] : {std::pair{f32, f32}, {bf16, bf16}, {u8, s8}}) {
        Trial trial;
        const Tensor x = trial.input("x", x_type, {rows, 22}, uniform(0, 9));
        const Tensor w = trial.constant("w", w_type, {22, columns}, uniform(-9, 9, 2));
        const Tensor bias = trial.constant("bias", f32, {columns}, uniform(-1, 1, 3));
        const Tensor old = trial.input("old", f32, {rows, columns}, uniform(-1, 1, 4));
        trial.output("y", relu(matmul(x, w) + bias + old), row_major, {.alias = old});
        EXPECT_EQ(trial.faults_of_every_candidate(), "") << rows << " by " << columns;
      }
    }
  }
}

TEST(CpuContraction, IsRightDepthwiseForAnyChannelsAndWidth) {
  for (const std::int64_t channels : {3, 12, 24, 33, 54}) {
    for (const auto& [side, taps, stride] : {std::array{5, 3, 1},
                                             {12, 2, 1},
                                             {22, 4, 1},
                                             {27, 7, 2},
                                             {18, 3, 1},
                                             {37, 3, 2},
                                             {21, 5, 1},
                                             {31, 5, 2},
                                             {19, 7, 1},
                                             {13, 1, 1}}) {
      Trial trial;
      const Tensor y = add_layer(trial, {channels, channels, side, taps, stride, channels});
      expect_every_candidate_right(trial, y, 2);
    }
  }
}

TEST(CpuContraction, TakesLongDepthwiseLinesWithRaggedChannelsInPieces) {
  for (const std::int64_t channels : {19, 37, 70}) {
    for (const auto& [taps, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {1, 1}}) {
      Trial trial;
      const Tensor x = trial.input("x", f32, {1, channels, 4, 431}, uniform(-1, 1), channels_last);
      const Tensor w = trial.constant("w", f32, {channels, 1, 3, taps}, uniform(-1, 1, 2));
      const Tensor y = trial.output(
          "y", conv(x, w, {.stride = {1, stride}, .padding = {1, taps / 2}, .groups = channels}));
      expect_every_candidate_right(trial, y, 2);
    }
  }
}

TEST(CpuContraction, IsRightDepthwiseWithADilationOrInThreeDimensions) {
  for (const Layout& layout : {channels_last, channels_first}) {
    for (const std::int64_t dilation : {1, 2, 3, 13}) {
      for (const std::int64_t padding : {std::int64_t{0}, dilation, 2 * dilation + 1}) {
        Trial trial;
        const Tensor x = trial.input("x", f32, {2, 19, 4, 5, 29}, uniform(-1, 1), layout);
        const Tensor w = trial.constant("w", f32, {19, 1, 3, 2, 3}, uniform(-1, 1, 2));
        const Tensor sums =
            conv(x, w, {.dilation = {1, 1, dilation}, .padding = {1, 0, padding}, .groups = 19});
        const Tensor old = trial.input("old", f32, sums.dims(), uniform(-1, 1, 3), layout);
        trial.output("y", relu(sums + old), layout, {.alias = old});
        EXPECT_EQ(trial.faults_of_every_candidate(3), "") << dilation << ", " << padding;
      }
    }
  }
}

TEST(CpuContraction, WidensBytesAndBf16AsADepthwiseLayerReadsThem) {
  for (const Type type : {u8, s8, bf16}) {
    for (const std::int64_t channels : {5, 24, 70}) {
      for (const auto& [side, stride] : {std::pair{5, 1}, {19, 1}, {30, 2}}) {
        Trial trial;
        const Values values =
            type == bf16 ? uniform(-9, 9) : uniform(lowest_of(type), highest_of(type));
        Tensor x = trial.input("x", type, {2, channels, 4, side}, values, channels_last);
        if (type != bf16) {
          x = dequantize(
              x, {.zero_point = trial.input("zero", type, {1}, all_equal(type == u8 ? 200 : -77))});
        }
        const Tensor w =
            trial.constant("w", type == bf16 ? bf16 : s8, {channels, 1, 3, 3}, uniform(-99, 99, 2));
        const Tensor y = trial.output(
            "y", conv(x, w, {.stride = {1, stride}, .padding = {1, 1}, .groups = channels}));
        expect_every_candidate_right(trial, y, 2);
      }
    }
  }
}

TEST(CpuContraction, FetchesAheadWithinLargeImagesAndChangesNoResult) {
  // Rows of tiles that several tasks share, and tasks of several rows.
  for (const Dims& dims : {Dims{1, 16, 41, 1030}, Dims{3, 16, 210, 70}}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, dims, uniform(-1, 1), channels_last);
    const Tensor w = trial.constant("w", f32, {3, 16, 3, 3}, uniform(-1, 1, 2));
    expect_every_candidate_right(trial, trial.output("y", conv(x, w, {.padding = {1, 1}})), 3);
  }
}

TEST(CpuContraction, StoresADepthwiseResultPastACacheThatCannotHoldIt) {
  for (const std::string& set : cpu_instruction_sets()) {
    const auto device = std::make_shared<DisguisedCpu>(cpu(set)->facts());
    device->told.l3_bytes = 1 << 10;
    const Runtime runtime({.device = device, .threads = 2, .store = ""});
    for (const std::int64_t channels : {16, 40, 80}) {
      Trial trial;
      add_layer(trial, {channels, channels, 21, 3, 1, channels});
      const Plan plan = runtime.plan(trial.graph);
      EXPECT_EQ(faults_of(trial.run(plan, runtime), trial.expectations(plan)), "") << set;
    }
  }
}

TEST(CpuContraction, MultipliesFewRowsByWeightsThatNoCacheHolds) {
  for (const std::string& set : cpu_instruction_sets()) {
    const auto device = std::make_shared<DisguisedCpu>(cpu(set)->facts());
    device->told.l3_bytes = 1 << 10;
    const Runtime runtime({.device = device, .threads = 2, .store = ""});
    for (const std::int64_t rows : {4, 6, 11, 32}) {
      Trial trial;
      const Tensor x = trial.input("x", f32, {rows, 1101}, uniform(-1, 1));
      trial.output("y", matmul(x, trial.constant("w", f32, {1101, 150}, uniform(-1, 1, 2))));
      const Plan plan = runtime.plan(trial.graph);
      EXPECT_EQ(faults_of(trial.run(plan, runtime), trial.expectations(plan)), "") << set;
    }
  }
}

TEST(CpuContraction, CarriesSumsAcrossDepthBlocksAndParts) {
  for (const Dims& sizes : {Dims{3, 9000, 10}, Dims{50, 2500, 37}}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {sizes[0], sizes[1]}, uniform(-1, 1));
    const Tensor w = trial.constant("w", f32, {sizes[1], sizes[2]}, uniform(-1, 1, 2));
    const Tensor old = trial.input("old", f32, {sizes[0], sizes[2]}, uniform(-1, 1, 3));
    trial.output("y", relu(matmul(x, w) + old), row_major, {.alias = old});
    EXPECT_EQ(trial.faults_of_every_candidate(3), "");
  }
}

TEST(CpuContraction, GivesWeightGradientsOverManyBlocksAndTiles) {
  for (const Layer& layer : {Layer{136, 140, 5, 3}, Layer{9, 20, 70, 3}}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {1, layer.inputs, layer.side, layer.side},
                                 uniform(-1, 1), channels_last);
    const Tensor dy = trial.input("dy", f32, {1, layer.outputs, layer.side, layer.side},
                                  uniform(-1, 1, 2), channels_last);
    const Tensor dw = trial.output(
        "dw",
        conv_weight_gradient(x, dy, {layer.outputs, layer.inputs, 3, 3}, {.padding = {1, 1}}));
    expect_every_candidate_right(trial, dw, 3);
  }
}

TEST(CpuContraction, GivesWeightGradientsOfBf16InPairsOfPixels) {
  // An odd number of pixels, in several depth blocks.
  for (const Layout& layout : {channels_last, channels_first}) {
    for (const std::int64_t taps : {1, 3}) {
      Trial trial;
      const Tensor x = trial.input("x", bf16, {3, 21, 19, 19}, uniform(-1, 1), layout);
      const Tensor dy = trial.input("dy", bf16, {3, 13, 19, 19}, uniform(-1, 1, 2), layout);
      const Tensor dw = trial.output("dw", conv_weight_gradient(x, dy, {13, 21, taps, taps},
                                                                {.padding = {taps / 2, taps / 2}}));
      expect_every_candidate_right(trial, dw, 3);
    }
  }
}

TEST(CpuContraction, TransposesWindowsThatTileTheResultInOneProduct) {
  for (const auto& [window, groups] :
       {std::pair{Dims{4, 3}, 2}, {Dims{2, 3, 2}, 1}, {Dims{5}, 1}}) {
    Dims x_dims = {2, 10};
    Dims w_dims = {10, 3};
    for (const std::int64_t taps : window) {
      x_dims.push_back(taps + 1);
      w_dims.push_back(taps);
    }
    Trial trial;
    const Tensor x = trial.input("x", f32, x_dims, uniform(-1, 1), channels_last);
    const Tensor w = trial.constant("w", f32, w_dims, uniform(-1, 1, 2));
    const Tensor bias = trial.constant("bias", f32, {3 * groups}, uniform(-1, 1, 3));
    const Tensor y = conv_transposed(x, w, {.stride = window, .groups = groups, .bias = bias});
    trial.output("y", y + trial.input("residual", f32, y.dims(), uniform(-1, 1, 4)));
    EXPECT_THAT(trial.plan().steps()[0].tag, HasSubstr("patches"));
    EXPECT_EQ(trial.faults_of_every_candidate(3), "");
  }
}

TEST(CpuContraction, TakesAHeadOfFewChannelsAsDotProducts) {
  for (const Layer& layer : {Layer{77, 3, 21, 1}, Layer{64, 1, 9, 1, 2}, Layer{64, 2, 1, 1}}) {
    Trial trial;
    const Tensor y = add_layer(trial, layer);
    EXPECT_EQ(trial.plan().steps()[0].tag, "cpu.conv.dots");
    expect_every_candidate_right(trial, y, 3);
  }
}

TEST(CpuContraction, CopiesOnlyWhatWidelyDilatedTapsRead) {
  for (const std::int64_t groups : {1, 16}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {1, 16, 9, 40}, uniform(-1, 1));
    const Tensor w = trial.constant("w", f32, {16, 16 / groups, 3, 3}, uniform(-1, 1, 2));
    const Dims far = {10'000'000, 20'000'000};
    trial.output("y",
                 conv(x, w, {.stride = {1, 2}, .dilation = far, .padding = far, .groups = groups}));
    ASSERT_LT(trial.plan().workspace_bytes(), std::size_t{1} << 20);
    EXPECT_EQ(trial.faults_of_every_candidate(), "");
  }
}

TEST(CpuContraction, IntegerSumsAreExactAtTheirLargestInEveryAlgorithm) {
  constexpr std::int64_t channels = 1200;
  Trial trial;
  const Tensor x = trial.input("x", u8, {1, channels, 4, 4}, all_equal(255), channels_last);
  const Tensor zero = trial.constant("zero", s8, {1}, all_equal(-128));
  const Tensor w = trial.constant("w", s8, {2, channels, 3, 3}, all_equal(-128));
  const Tensor y = trial.output("y", conv(dequantize(x, {.zero_point = zero}), w));
  std::string tags;
  for (const Outcome& outcome : trial.run_every_candidate()) {
    EXPECT_THAT(outcome[y], Each(383.0 * -128 * 9 * channels)) << outcome.tag;
    tags += outcome.tag;
  }
  EXPECT_THAT(tags, HasSubstr("winograd"));
}

TEST(CpuContraction, WeightsThatWouldSaturateAreExactWhetherFewOrMany) {
  // Two depth blocks, and a last vector that is ragged.
  constexpr std::int64_t inputs = 600;
  constexpr std::int64_t outputs = 43;
  for (const std::int64_t taps : {1, 3}) {
    for (const std::int64_t period : {2, 401}) {
      const Values weights = [=](std::int64_t position) {
        const std::int64_t input = position / (taps * taps);
        const bool large = input % period < 2;
        return input / inputs % 2 == 0 ? (large ? 127 : 64) : (large ? -128 : -64);
      };
      Trial trial;
      const Tensor x = trial.input("x", u8, {1, inputs, 8, 8}, uniform(250, 255), channels_last);
      const Tensor w = trial.constant("w", s8, {outputs, inputs, taps, taps}, weights);
      const Tensor y = trial.output("y", conv(x, w));
      EXPECT_THAT(expect_exact(trial, y, 2), HasSubstr("corrected_quads_or_s16_pairs"));
    }
  }
}

TEST(CpuContraction, PacksWeightsThatFillTheirRangeAsBytes) {
  constexpr std::int64_t side = 512;
  for (const std::string& set : cpu_instruction_sets()) {
    Trial trial;
    const Tensor x = trial.input("x", u8, {64, side}, uniform(0, 255));
    trial.output("y", matmul(x, trial.constant("w", s8, {side, side}, uniform(-128, 127, 2))));
    const Runtime runtime({.device = cpu(set), .store = ""});
    const Plan plan = runtime.plan(trial.graph);
    EXPECT_GE(runtime.cache_statistics().packed_bytes, side * side) << set;
    EXPECT_LE(runtime.cache_statistics().packed_bytes, side * side * 5 / 4) << set;
  }
}

struct Scaling {
  float scale;
  float zero_point;

  float quantized(float x, Type type) const {
    const float steps = std::nearbyint(x / scale) + zero_point;
    return std::isnan(steps) ? 0 : std::clamp<float>(steps, lowest_of(type), highest_of(type));
  }
  float dequantized(float x) const { return (x - zero_point) * scale; }
};

/// The bias runs through the multiples of half a step, after a NaN and two infinities, and each row
/// of the residual is another byte. So every pair of bytes meets. The last block is ragged.
void expect_requantized(Type type, Scaling of_sums, Scaling of_residual, Scaling of_result) {
  constexpr int rows = 256;
  constexpr int columns = 1064;
  const auto bias_at = [&](std::int64_t column) {
    return column < 3 ? std::array{NAN, INFINITY, -INFINITY}[column]
                      : (column - columns / 2.0F) * of_sums.scale / 2;
  };
  const auto residual_at = [&](std::int64_t at) {
    return lowest_of(type) + static_cast<int>(at / columns);
  };
  for (const bool has_residual : {false, true}) {
    Trial trial;
    const auto parameters = [&](const Scaling& by) -> Quantization {
      return {trial.constant("", f32, {1}, all_equal(by.scale)),
              trial.constant("", s32, {1}, all_equal(by.zero_point))};
    };
    const Tensor w =
        dequantize(trial.constant("w", s8, {4, columns}, all_equal(1)), parameters({1, 0}));
    const Tensor sums = matmul(trial.input("x", u8, {rows, 4}, all_equal(0)), w) +
                        trial.constant("bias", f32, {columns}, bias_at);
    Tensor stored = quantize(sums, type, parameters(of_sums));
    if (has_residual) {
      const Tensor residual = trial.input("residual", type, sums.dims(), residual_at);
      stored = quantize(
          dequantize(stored, parameters(of_sums)) + dequantize(residual, parameters(of_residual)),
          type, parameters(of_result));
    }
    const Tensor y = trial.output("y", stored);
    std::vector<double> expected;
    for (int at = 0; at < rows * columns; ++at) {
      const float own = of_sums.quantized(bias_at(at % columns), type);
      const volatile float term = of_sums.dequantized(own);  // So that no product is fused.
      const volatile float other = of_residual.dequantized(residual_at(at));
      expected.push_back(has_residual ? of_result.quantized(term + other, type) : own);
    }
    for (const std::string& set : cpu_instruction_sets()) {
      const Plan plan = Runtime({.device = cpu(set), .threads = 2}).plan(trial.graph);
      EXPECT_EQ(plan.steps().size(), 1U);
      EXPECT_TRUE(trial.run(plan)[y] == expected)
          << set << (has_residual ? ", with a residual" : "");
    }
  }
}

TEST(CpuContraction, RequantisesEveryPairOfBytesAsWritten) {
  for (const Type type : {u8, s8}) {
    expect_requantized(type, {0.7F, 3}, {0.3F, 0}, {0.2F, 101});  // Many totals are nearly ties.
    expect_requantized(type, {41, 120}, {41, 7}, {82, 1});
  }
}

TEST(CpuContraction, RequantisesWithScalesAndZeroPointsOfAnySize) {
  expect_requantized(u8, {1, 0}, {1, 0}, {1e-9F, 5});
  expect_requantized(u8, {0x1p-140F, 0}, {0x1p-140F, 0}, {0x1p-139F, 5});
  expect_requantized(s8, {1, 300}, {3e38F, 0}, {-2, 40'000});
}

/// An arithmetic for x of this type that some instruction set of the host has or emulates.
std::string dot_product_of(Type type) {
  const std::vector<std::string> sets = cpu_instruction_sets();
#ifdef __aarch64__
  if (sets.front() == "portable") return "s16_pairs";
  return sets.front() == "neon_i8mm" && type == u8 ? "byte_quads" : "signed_quads";
#else
  // A build for AVX2 and up lacks the portable target, which emulates the dot products.
  if (sets.back() != "portable") return "s16_pairs";
  return type == u8 ? "byte_quads" : "signed_quads";
#endif
}

TEST(CpuContraction, PadsWithTheZeroPointInEveryArithmetic) {
  for (const Type type : {u8, s8}) {
    Trial trial;
    const Tensor x = trial.input("x", type, {2, 19, 6, 7},
                                 uniform(lowest_of(type), highest_of(type)), channels_last);
    const Tensor zero = trial.input("zero", type, {1}, all_equal(37));
    const Tensor w = trial.constant("w", s8, {21, 19, 3, 3}, uniform(-128, 127, 2));
    const Tensor y =
        trial.output("y", conv(dequantize(x, {.zero_point = zero}), w, {.padding = {1, 1}}));
    EXPECT_THAT(expect_exact(trial, y), HasSubstr(dot_product_of(type)));
  }
}

TEST(CpuContraction, TakesAZeroPointBeyondAByteWithOrWithoutPadding) {
  for (const Type type : {u8, s8}) {
    for (const double zero_point : {-700, 3, 300}) {
      for (const std::int64_t padding : {0, 1}) {
        Trial trial;
        const Tensor x = trial.input("x", type, {1, 6, 7, 8},
                                     uniform(lowest_of(type), highest_of(type)), channels_last);
        const Tensor zero = trial.input("zero", s32, {1}, all_equal(zero_point));
        const Tensor w = trial.constant("w", s8, {21, 6, 3, 3}, uniform(-128, 127, 2));
        const Tensor y = trial.output(
            "y", conv(dequantize(x, {.zero_point = zero}), w, {.padding = {padding, padding}}));
        EXPECT_EQ(expect_exact(trial, y).find("_quads") != std::string::npos, padding == 0);
      }
    }
  }
}

TEST(CpuContraction, KeepsBytesOfFewChannelsApartAcrossPixelsAndPadding) {
  for (const std::int64_t channels : {1, 3, 5}) {
    for (const Layout& layout : {channels_last, channels_first}) {
      Trial trial;
      const Tensor x = trial.input("x", u8, {2, channels, 9, 70}, uniform(0, 255), layout);
      const Tensor zero = trial.input("zero", u8, {1}, all_equal(37));
      const Tensor w = trial.constant("w", s8, {5, channels, 3, 7}, uniform(-128, 127, 2));
      const Tensor y = trial.output(
          "y", conv(dequantize(x, {.zero_point = zero}), w, {.stride = {1, 2}, .padding = {1, 3}}));
      expect_exact(trial, y, 2);
    }
  }
}

TEST(CpuContraction, SharesASmallImageBetweenTwoThreadsWhateverItsChannels) {
  for (const std::int64_t outputs : {72, 96, 160, 192}) {
    Trial trial;
    add_layer(trial, {96, outputs, 33, 3, 2});
    for (const std::shared_ptr<Device>& device : typical_cpus()) {
      const auto pool = std::make_shared<CountingPool>(2);
      const Plan plan = Runtime({.device = device, .pool = pool}).plan(trial.graph);
      pool->most_tasks = 0;
      trial.run(plan);
      // One task, or three, would leave a thread idle for a quarter of the time or more.
      EXPECT_THAT(pool->most_tasks, testing::AnyOf(2, testing::Ge(4))) << outputs;
    }
  }
}

TEST(CpuContraction, WinogradTakesThreeTapsWithAStrideOfTwoAlongEitherAxis) {
  // One constant for all, whose packings have equally many points but must not be confused.
  for (const Layout& layout : {channels_last, row_major}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {2, 19, 21, 17}, uniform(-1, 1), layout);
    const Tensor w = trial.constant("w", f32, {21, 19, 3, 3}, uniform(-1, 1, 2));
    std::vector<Tensor> parts;
    for (const Dims& stride : {Dims{2, 2}, Dims{2, 1}, Dims{1, 2}}) {
      const Tensor y = conv(x, w, {.stride = stride, .padding = {1, 0}});
      parts.push_back(reshape(y, {y.dims().product()}));
    }
    const Tensor y = trial.output("y", concat(parts, 0));
    for (const std::string& set : cpu_instruction_sets()) {
      for (const std::string tag : {"cpu.conv.winograd[tile=2]", "cpu.conv.winograd[tile=4]"}) {
        const Plan plan = shared_runtime(2, set).plan(trial.graph, {.pin = {tag}});
        EXPECT_EQ(std::ranges::count(plan.steps(), tag, &PlanStep::tag), 3);
        const Expectations expected = {{y, trial.expectations(plan).at(y)}};
        EXPECT_EQ(faults_of(trial.run(plan), expected, winograd_error), "") << tag << ' ' << set;
      }
    }
  }
}

TEST(CpuContraction, ALineThatNoWindowReadsDoesNotHideATinyImageFromWinograd) {
  constexpr std::int64_t side = 18;
  const Values tiny = uniform(-1e-42, 1e-42);
  const auto values = [&](std::int64_t at) { return at / side % side == side - 1 ? 1 : tiny(at); };
  Trial trial;
  const Tensor x = trial.input("x", f32, {1, 16, side, side}, values, channels_last);
  const Tensor w = trial.constant("w", f32, {16, 16, 3, 3}, uniform(-1e5, 1e5, 2));
  expect_every_candidate_right(trial, trial.output("y", conv(x, w, {.stride = {2, 2}})), 1);
}

TEST(CpuContraction, ALargeLastColumnUnderZerosDoesNotDisturbStridedWinograd) {
  const Values ordinary = uniform(-1, 1);
  for (const std::int64_t side : {12, 14, 16}) {
    Trial trial;
    const auto pixels = [&](std::int64_t at) {
      return ordinary(at) * (at % side == side - 1 ? 1e4 : 1);
    };
    const auto weights = [&](std::int64_t at) { return at % 3 == 2 ? 0 : ordinary(at); };
    const Tensor x = trial.input("x", f32, {1, 16, side, side}, pixels, channels_last);
    const Tensor w = trial.constant("w", f32, {16, 16, 3, 3}, weights);
    const Tensor y = trial.output("y", conv(x, w, {.stride = {2, 2}, .padding = {1, 1}}));
    expect_every_candidate_right(trial, y, 1);
  }
}

TEST(CpuContraction, LeavesWinogradToLayersWithChannelsToSpreadItsTransformsOver) {
  for (const std::string& set : cpu_instruction_sets()) {
    const auto tag_of = [&](const Layer& layer) {
      Trial trial;
      add_layer(trial, layer);
      return shared_runtime(1, set).plan(trial.graph).steps()[0].tag;
    };
    EXPECT_THAT(tag_of({2, 4, 139, 3}), Not(HasSubstr("winograd"))) << set;
    EXPECT_THAT(tag_of({64, 64, 56, 3}), HasSubstr("winograd")) << set;
    EXPECT_EQ(tag_of({128, 1, 64, 3}), "cpu.conv.kn2row") << set;
  }
}

// blocking_test.cpp asks the same of the vector widths that this host lacks.
TEST(CpuContraction, SplitsOneImageFinelyEnoughForSixtyFourThreads) {
  constexpr int threads = 64;
  for (const Layer& layer :
       {Layer{3, 64, 224, 7, 2}, Layer{64, 64, 56, 3}, Layer{256, 64, 56, 1},
        Layer{256, 256, 14, 3}, Layer{512, 512, 14, 3, 2}, Layer{2048, 512, 7, 1},
        Layer{512, 512, 7, 3}, Layer{128, 128, 56, 3, 1, 128}}) {
    Trial trial;
    add_layer(trial, layer);
    for (const std::shared_ptr<Device>& device : typical_cpus()) {
      const auto pool = std::make_shared<CountingPool>(threads);
      const Plan plan = Runtime({.device = device, .pool = pool}).plan(trial.graph);
      pool->most_tasks = 0;
      trial.run(plan);
      // A few idle threads can be better than a second round of tasks for some.
      EXPECT_GE(pool->most_tasks, threads * 3 / 4)
          << plan.steps()[0].problem.text() << " on " << device->facts().model;
    }
  }
}

TEST(CpuContraction, WorkspaceDoesNotGrowWithTheBatchOrTheImage) {
  for (const std::int64_t stride : {1, 2}) {
    for (const Dims& dims : {Dims{1, 64, 56, 56}, Dims{100, 64, 56, 56}, Dims{1, 64, 2000, 2000}}) {
      Graph graph;
      const Tensor w = graph.constant("w", f32, {64, 64, 3, 3},
                                      std::vector<float>(std::size_t{64} * 64 * 9).data());
      graph.output("y", conv(graph.input("x", f32, dims), w,
                             {.stride = {stride, stride}, .padding = {1, 1}}));
      for (const std::shared_ptr<Device>& device : typical_cpus()) {
        EXPECT_LT(Runtime({.device = device, .threads = 1}).plan(graph).workspace_bytes(),
                  std::size_t{3} << 20)
            << device->facts().model;
      }
    }
  }
}

}  // namespace
}  // namespace keirin::test
