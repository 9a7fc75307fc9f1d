// The blocking for every target's vectors and panels. It runs no kernel, so any host can check all.
#include "engines/cpu/gemm/blocking.hpp"

#include <gmock/gmock.h>

#include "tests/support/devices.hpp"

namespace keirin::engines {
namespace {

struct Vectors {
  const char* name;
  int lanes;
  int panel_columns;
};

constexpr Vectors targets[] = {
    {"SSE2", 4, 8}, {"NEON", 4, 16}, {"AVX2", 8, 16}, {"AVX-512", 16, 64}};

struct Layer {
  std::string name;
  ProductShape shape;
  BlockingTerms terms;
};

// The products that the convolution engines make of one image of `side` by `side` outputs, with
// terms like theirs.

Layer pointwise(std::int64_t inputs, std::int64_t outputs, std::int64_t side) {
  return {"1x1",
          {.rows = side * side, .columns = outputs, .segment_steps = inputs},
          {.row_cycles = fetching_cycles, .column_cycles = fetching_cycles}};
}

/// `by_lines` keeps each task within one line of pixels. Otherwise it takes whole lines.
Layer direct(std::int64_t inputs, std::int64_t outputs, std::int64_t side, std::int64_t taps,
             bool by_lines) {
  return {
      "direct",
      {.rows = side * side, .columns = outputs, .segments = taps, .segment_steps = taps * inputs},
      {.row_unit = by_lines ? 1 : side,
       .row_period = by_lines ? side : side * side,
       .most_rows = 128,
       .row_cycles = copying_cycles,
       .column_cycles = fetching_cycles}};
}

Layer winograd(std::int64_t channels, std::int64_t side, std::int64_t tile, int lanes) {
  return {fmt::format("Winograd by {}", tile),
          {.rows = ceil_div(side, tile) * ceil_div(side, tile),
           .columns = channels,
           .segment_steps = (tile + 2) * (tile + 2) * channels},
          {.most_rows = 36, .row_cycles = 4.0 / lanes, .column_cycles = 2 * fetching_cycles}};
}

TEST(Blocking, SplitsOneImageFinelyEnoughForSixtyFourThreadsAtEveryVectorWidth) {
  constexpr int threads = 64;
  const Problem problem;
  for (const auto& [target, lanes, panel_columns] : targets) {
    TileKernels kernels{};
    kernels.lanes = lanes;
    kernels.panel_columns = panel_columns;
    kernels.panel_step_bytes = panel_columns * float_bytes;
    for (const Layer& layer :
         {direct(3, 64, 112, 7, false), direct(64, 64, 56, 3, true), direct(256, 256, 14, 3, true),
          direct(512, 512, 7, 3, true), pointwise(256, 64, 56), pointwise(2048, 512, 7),
          winograd(64, 56, 4, lanes), winograd(64, 56, 2, lanes), winograd(128, 28, 4, lanes),
          winograd(256, 14, 4, lanes), winograd(256, 14, 2, lanes), winograd(512, 7, 2, lanes)}) {
      for (const test::Caches& caches : test::typical_caches) {
        const DeviceFacts device{.l2_bytes = caches.l2_bytes};
        const Blocking blocking(layer.shape, layer.terms, kernels, {problem, device, threads});
        // A few idle threads can be better than a second round of tasks for some.
        EXPECT_GE(blocking.tasks(), threads * 3 / 4)
            << layer.name << ", " << layer.shape.rows << " rows by " << layer.shape.columns
            << ", on " << target << " with " << (caches.l2_bytes >> 10) << " KiB of L2";
      }
    }
  }
}

}  // namespace
}  // namespace keirin::engines
