// The engines that read strips, with weights that change and so are not packed.
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

TEST(QuantizedWeights, AreReadWhereTheyLieIfTheyAreWordsAlongTheDepth) {
  for (const Type type : {u4, u8}) {
    for (const auto& [rows, group] : {std::pair(1, 32), {2, 64}, {5, 32}, {11, 384}}) {
      Trial trial;
      const Layout columns = ordered({1, 0});
      const Values codes = uniform(0, highest_of(type), rows);
      const Dims groups = {384 / group, 77};
      const Tensor w = trial.input("w", type, {384, 77}, codes, columns, {.alignment = 4});
      const Quantization quantization = {
          trial.input("scale", rows == 2 ? f16 : f32, groups, uniform(-1, 1), columns),
          trial.input("zero", type, rows == 1 ? Dims{1} : groups, codes)};
      const Tensor x = trial.input("x", f32, {rows, 384}, uniform(-2, 2));
      trial.output("y", matmul(x, dequantize(w, quantization), {.byte_activations = rows != 5}));
      EXPECT_EQ(trial.faults_of_every_candidate(3), "");
      EXPECT_THAT(trial.plan().steps().back().tag,
                  testing::HasSubstr(rows == 5 ? "weight_only" : "byte_activations"));
    }
  }
}

}  // namespace
}  // namespace keirin::test
