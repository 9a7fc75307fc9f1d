// Pointwise chains, layout copies and concat, at sizes that take several tiles and threads.
#include <cstring>

#include "tests/support/functions.hpp"
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

constexpr int threads = 3;

/// Random values, after the special ones.
Values with_specials(std::uint64_t seed) {
  return [seed, random = uniform(-9, 9, seed)](std::int64_t position) {
    constexpr std::array specials = {0.0, 1.0, -1.0, inf, -inf, nan};
    if (position >= 36) return random(position);
    return specials[seed == 1 ? position % 6 : position / 6];
  };
}

TEST(Pointwise, EveryFunctionAndDerivativeMatchesTheReference) {
  for (const Function function : functions_of(f32)) {
    for (const Form form : {Form::value, Form::derivative, Form::derivative_from_result}) {
      const bool has_result_form = function <= Function::sqrt || function == Function::clip_open;
      if (form != Form::value && arity_of(function) > 1) continue;
      if (form == Form::derivative_from_result && !has_result_form) continue;
      Trial trial;
      std::vector<Tensor> arguments;
      for (int count = 1; count <= arity_of(function); ++count) {
        arguments.push_back(
            trial.input("x" + std::to_string(count), f32, {301}, with_specials(count)));
      }
      trial.output("y", pointwise({function, 0.25, 1.5, form}, arguments));
      EXPECT_EQ(trial.faults_of_every_candidate(), "") << name_of(function) << ' ' << int(form);
    }
  }
}

TEST(Pointwise, EveryFunctionOfEveryOtherTypeMatchesTheReference) {
  for (const Type type : {f64, s64, s32, s8, u8, s4, boolean}) {
    const std::vector<double> edges = {0,
                                       1,
                                       -1,
                                       2,
                                       -2,
                                       7,
                                       -13,
                                       31,
                                       32,
                                       33,
                                       63,
                                       64,
                                       100,
                                       0x1p40,
                                       lowest_of(type),
                                       highest_of(type),
                                       highest_of(type) - 1};
    const std::int64_t count = std::ssize(edges);
    for (const Function function : functions_of(type)) {
      Trial trial;
      std::vector<Tensor> arguments;
      for (const Dims& dims : {Dims{count}, {count, 1}, {count}}) {
        if (std::ssize(arguments) == arity_of(function)) break;
        arguments.push_back(trial.input("", type, dims, listed(edges)));
      }
      trial.output("y", pointwise({function, 1, 3}, arguments));
      EXPECT_EQ(trial.faults_of_every_candidate(), "") << name_of(function) << ' ' << name_of(type);
      EXPECT_FALSE(trial.plan().uses_reference()) << name_of(function);
    }
  }
}

TEST(Pointwise, LongChainsKeepValuesThatAreReadLater) {
  for (const Layout& layout : {channels_first, channels_last}) {
    const Dims dims = {2, 37, 9, 21};
    Trial trial;
    const Tensor x = trial.input("x", f32, dims, uniform(-2, 2), layout);
    const Tensor scale = trial.input("scale", f16, {37, 1, 1}, uniform(1, 2, 2));
    const Tensor bias = trial.input("bias", f32, {37, 1, 1}, uniform(-1, 1, 3));
    const Tensor residual = trial.input("residual", bf16, dims, uniform(-1, 1, 4));
    const Tensor scalar = trial.input("scalar", s8, {1}, all_equal(3));
    const Tensor scaled = x * scale;
    const Tensor block = relu(residual + (scaled + bias));
    const Tensor twice = block + block;
    trial.output("y", (twice * scalar + scaled) - gelu(block) * twice, layout, {.alias = x});
    EXPECT_EQ(trial.faults_of_every_candidate(threads), "");
  }
}

TEST(Pointwise, ConvertsBetweenLayoutsWhateverTheEdges) {
  for (const auto& [from, to] : {std::pair(f32, f32), {f32, bf16}, {s8, f32}, {u4, s4}}) {
    for (const Dims& dims : {Dims{1, 3, 50}, {2, 5, 2}, {1, 13, 7}, {2, 70, 67}}) {
      for (const Layout& layout : {channels_last, strided({2 * 70 * 67 + 1, 2 * 67, 2})}) {
        for (const bool reading : {true, false}) {
          Trial trial;
          trial.skew = 2;
          const Tensor x =
              trial.input("x", from, dims, uniform(-9, 9), reading ? layout : row_major);
          trial.output("y", convert(x, to), reading ? row_major : layout);
          EXPECT_EQ(trial.faults_of_every_candidate(threads), "")
              << name_of(from) << to_string(dims);
        }
      }
    }
  }
}

TEST(Pointwise, ConvertsInPlace) {
  for (const auto& [from, to] : {std::pair(f32, s32), {s32, f32}, {bf16, f16}}) {
    Trial trial;
    const Tensor x = trial.input("x", from, {37}, uniform(-99, 99));
    trial.output("y", convert(x, to), row_major, {.alias = x});
    EXPECT_EQ(trial.faults_of_every_candidate(), "") << name_of(from);
  }
}

TEST(Pointwise, DequantisesGroupsAlongEitherAxis) {
  for (const Dims& groups : {Dims{1, 1}, {3, 96}, {96, 3}, {48, 24}}) {
    for (const Layout& layout : {row_major, ordered({1, 0})}) {
      Trial trial;
      const Tensor x = trial.input("x", s4, {96, 96}, uniform(-8, 7), layout);
      const Tensor scale = trial.input("scale", f16, groups, uniform(1, 2, 2));
      const Tensor zero_point = trial.input("zero_point", s8, groups, uniform(-3, 3, 3));
      trial.output("y", dequantize(x, {scale, zero_point}), row_major);
      EXPECT_EQ(trial.faults_of_every_candidate(), "") << to_string(groups);
    }
  }
}

TEST(Pointwise, APlainCopyKeepsEveryBit) {
  constexpr std::int64_t side = 257;
  std::vector<std::uint16_t> input(4 * side * side);
  for (std::size_t index = 0; index < input.size(); ++index) input[index] = index * 40503;
  for (const std::string& set : cpu_instruction_sets()) {
    for (const Type type : {f64, s64, f32, s32, bf16, f16, f8_e5m2, f8_e4m3, s8}) {
      Graph graph;
      const Tensor x = graph.input("x", type, {side, side});
      const Tensor y = graph.output("y", x, ordered({1, 0}));
      const Plan plan = shared_runtime(threads, set).plan(graph);
      std::vector<std::uint16_t> once(input.size());
      std::vector<std::uint16_t> twice(input.size());
      plan.run({{x, input.data()}, {y, once.data()}});
      plan.run({{x, once.data()}, {y, twice.data()}});
      const std::size_t bytes = plan.spec(x).bytes();
      EXPECT_FALSE(plan.uses_reference());
      EXPECT_NE(std::memcmp(input.data(), once.data(), bytes), 0);
      EXPECT_EQ(std::memcmp(input.data(), twice.data(), bytes), 0) << set << ' ' << name_of(type);
    }
  }
}

TEST(Concat, JoinsPartsOfAnyLayoutAlongAnyAxis) {
  for (int axis = 0; axis < 3; ++axis) {
    for (const Type type : {f32, s4}) {
      for (const Layout& layout : {channels_first, channels_last}) {
        Trial trial;
        std::vector<Tensor> parts;
        for (const std::int64_t size : {11, 0, 1, 21}) {
          Dims dims = {3, 19, 71};
          dims[axis] = size;
          parts.push_back(trial.input("x" + std::to_string(size), type, dims, uniform(-8, 7, size),
                                      size == 11 ? channels_last : channels_first));
        }
        const Tensor joined = concat(parts, axis);
        const Tensor extra = trial.input("extra", f32, joined.dims(), uniform(-1, 1));
        trial.output("y", type == f32 ? joined + extra : joined, layout);
        EXPECT_EQ(trial.faults_of_every_candidate(threads), "") << name_of(type) << ' ' << axis;
      }
    }
  }
}

}  // namespace
}  // namespace keirin::test
