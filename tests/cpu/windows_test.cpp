// How the direct convolution reads its windows, on images too large for the random problems.
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

struct Layer {
  Dims image;
  Dims window;
  ConvOptions options;
  std::int64_t spare_channels = 0;  ///< Between the pixels of x.
  std::int64_t spare_pixels = 0;    ///< Between its lines.
};

TEST(CpuWindows, OnlyThoseAtTheEdgesOfAChannelsLastImageSeeThePadding) {
  const std::vector<Layer> layers = {
      {{1, 40, 61, 57}, {3, 3}, {.stride = {2, 2}, .padding = {1, 1}}},
      {{5, 48, 20, 22}, {3, 3}, {.stride = {2, 2}, .padding = {0, 0}, .padding_end = {1, 1}}},
      {{1, 60, 70, 75}, {3, 3}, {.stride = {2, 2}, .padding = {1, 1}, .groups = 3}},
      {{1, 33, 66, 71}, {2, 3}, {.stride = {3, 2}, .dilation = {2, 2}, .padding = {3, 1}}},
      {{1, 35, 64, 80}, {3, 2}, {.stride = {2, 2}, .padding = {1, 2}}, 41},
      {{1, 64, 70, 12}, {3, 3}, {.stride = {2, 2}, .padding = {1, 1}}, 0, 23},
      {{2, 70, 1500}, {5}, {.stride = {2}, .padding = {6}}},
      {{1, 36, 3, 44, 40}, {1, 3, 3}, {.stride = {2, 2, 2}, .padding = {0, 1, 1}}},
      {{3, 5, 32, 48}, {4, 4}, {.stride = {4, 4}}}};
  for (const auto& [image, window, options, spare_channels, spare_pixels] : layers) {
    Trial trial;
    Dims room = image;
    room[1] += spare_channels;
    room[room.size() - 1] += spare_pixels;
    const Values values = [usual = whole_numbers(-4, 4)](std::int64_t at) {
      return at % 30011 == 0 ? nan : usual(at);
    };
    const Tensor x = trial.input("x", f32, image, values, strided(channels_last.strides_for(room)));
    Dims weights = {6, image[1] / options.groups};
    for (const std::int64_t taps : window) weights.push_back(taps);
    trial.output("y", conv(x, trial.constant("w", f32, weights, whole_numbers(-3, 3, 2)), options));
    for (const int threads : {1, 7}) {
      EXPECT_EQ(trial.faults_of_every_candidate(threads), "") << to_string(image);
    }
  }
}

TEST(CpuWindows, TakeLittleWorkspaceInANarrowViewOrWithADilation) {
  for (const auto& [width, line, dilation] : {std::array{8, 1024, 1}, {64, 64, 8}}) {
    Trial trial;
    const Layout layout = strided(channels_last.strides_for({1, 64, 512, line}));
    const Tensor x = trial.graph.input("x", f32, {1, 64, 512, width}, layout);
    const Tensor w = trial.constant("w", f32, {32, 64, 3, 3}, all_equal(1));
    const ConvOptions options = {
        .stride = {2, 2}, .dilation = {dilation, dilation}, .padding = {dilation, dilation}};
    trial.graph.output("y", conv(x, w, options), channels_last);
    EXPECT_LT(trial.plan().workspace_bytes(), 4 << 20) << width;
  }
}

TEST(CpuWindows, ThreePlanesOfBytesBecomePixels) {
  for (const Type type : {u8, s8}) {
    for (const std::int64_t width : {15, 64, 149}) {
      Trial trial;
      const Tensor x = trial.input("x", type, {2, 3, 9, width}, whole_numbers(-128, 255));
      const Tensor w = trial.constant("w", s8, {5, 3, 3, 5}, whole_numbers(-127, 127, 2));
      trial.output("y", conv(x, w, {.stride = {2, 2}, .padding = {1, 2}}));
      EXPECT_EQ(trial.faults_of_every_candidate(), "") << width << " of " << name_of(type);
    }
  }
}

}  // namespace
}  // namespace keirin::test
