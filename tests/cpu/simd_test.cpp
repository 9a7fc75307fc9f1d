// The CPU device, and the conversions and functions under every CPU engine, on every target.
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

TEST(CpuDevice, TakesTheBestInstructionSetUpToTheCap) {
  const std::vector<std::string> sets = cpu_instruction_sets();
  ASSERT_FALSE(sets.empty());
  EXPECT_EQ(cpu("avx512_bf16")->facts().instruction_set, sets.front());
  EXPECT_EQ(cpu("portable")->facts().instruction_set, sets.back());
  for (const std::string& set : sets) EXPECT_EQ(cpu(set)->facts().instruction_set, set);
}

TEST(CpuDevice, ListsTheValidNamesForAnUnknownCap) {
  EXPECT_REFUSED("\"avx3\"", cpu("avx3"));
  EXPECT_REFUSED("avx2_vnni, avx2", cpu("avx3"));
}

TEST(CpuDevice, AllocatesAlignedMemoryOrSaysThatItCannot) {
  const std::shared_ptr<Device> device = cpu();
  for (const std::size_t bytes : {0, 1, 1000, 3 << 20}) {
    const std::shared_ptr<void> memory = device->allocate(bytes);
    ASSERT_NE(memory, nullptr);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory.get()) % Device::allocation_alignment, 0U);
    std::memset(memory.get(), 1, bytes);
  }
  EXPECT_REFUSED("cannot allocate", device->allocate(std::size_t{1} << 62));
}

/// Runs `make(x)` over a vector of `count` elements, on the CPU engine of one instruction set.
void run_on(const std::string& set, Type type, std::int64_t count, const void* input, void* output,
            const std::function<Tensor(const Tensor&)>& make) {
  Graph graph;
  const Tensor x = graph.input("x", type, {count});
  const Tensor y = graph.output("y", make(x));
  const Plan plan = shared_runtime(1, set).plan(graph, {.filter = {.keep = {"cpu."}}});
  plan.run({{x, input}, {y, output}});
}

constexpr std::array narrow_types = {bf16, f16, f8_e5m2, f8_e4m3, s32, s8, u8, s4, u4};

TEST(Conversion, WidensEveryCodeAsReadElementDoes) {
  constexpr std::int64_t count = 1 << 16;
  std::vector<std::uint16_t> codes(2 * count);
  for (std::size_t index = 0; index < codes.size(); ++index) codes[index] = index * 40503;
  std::vector<float> widened(count);
  for (const std::string& set : cpu_instruction_sets()) {
    for (const Type type : narrow_types) {
      run_on(set, type, count, codes.data(), widened.data(),
             [](const Tensor& x) { return convert(x, f32); });
      for (std::int64_t index = 0; index < count; ++index) {
        const auto expected = static_cast<float>(read_element(type, codes.data(), index));
        if (is_same(widened[index], expected)) continue;
        FAIL() << set << ' ' << name_of(type) << ": " << widened[index] << " for " << expected;
      }
    }
  }
}

/// In every binade: ties for each narrow mantissa and for the integers, and their neighbours.
std::vector<float> hard_to_round() {
  std::vector<float> values;
  for (std::uint32_t sign_and_exponent = 0; sign_and_exponent < 512; ++sign_and_exponent) {
    for (int bit = 12; bit <= 23; ++bit) {
      for (const std::uint32_t mantissa :
           {1U << bit, 3U << bit, 0U - (1U << bit), 0U - (3U << bit)}) {
        for (const int nudge : {-1, 0, 1}) {
          values.push_back(
              std::bit_cast<float>(sign_and_exponent << 23 | ((mantissa + nudge) & 0x7fffff)));
        }
      }
    }
  }
  return values;
}

TEST(Conversion, RoundsAndSaturatesAsWriteElementDoes) {
  const std::vector<float> values = hard_to_round();
  std::vector<float> narrowed(values.size());
  for (const std::string& set : cpu_instruction_sets()) {
    for (const Type type : narrow_types) {
      run_on(set, f32, std::ssize(values), values.data(), narrowed.data(),
             [type](const Tensor& x) { return convert(x, type); });
      for (std::size_t index = 0; index < values.size(); ++index) {
        const double got = read_element(type, narrowed.data(), index);
        if (is_same(got, rounded_to(type, values[index]))) continue;
        FAIL() << set << ' ' << name_of(type) << ": " << got << " for " << values[index];
      }
    }
  }
}

/// Floats of every size, more of them where functions bend, and the special values.
std::vector<float> arguments() {
  std::vector<float> values = {0.0F, -0.0F, 1, -1, INFINITY, -INFINITY, NAN, 0x1p-149F, FLT_MAX};
  for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32; bits += 500009) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  for (int step = -4000; step <= 4000; ++step) {
    values.push_back(step * 0.00151F);
    values.push_back(step * 0.0271F);
  }
  return values;
}

struct Accuracy {
  Formula formula;
  std::function<double(double)> exact;
  double relative_error;
  double absolute_error = 0x1p-149;
};

void expect_accurate(const Accuracy& accuracy) {
  static const std::vector<float> x = arguments();
  std::vector<float> y(x.size());
  for (const std::string& set : cpu_instruction_sets()) {
    run_on(set, f32, std::ssize(x), x.data(), y.data(),
           [&](const Tensor& input) { return pointwise(accuracy.formula, {input}); });
    for (std::size_t index = 0; index < x.size(); ++index) {
      const double exact = accuracy.exact(x[index]);
      const double allowed = accuracy.relative_error * std::abs(exact) + accuracy.absolute_error;
      if (is_same(y[index], static_cast<float>(exact))) continue;
      if (std::isfinite(exact) && std::abs(y[index] - exact) <= allowed) continue;
      FAIL() << set << ' ' << name_of(accuracy.formula.function) << '(' << x[index]
             << ") with beta " << accuracy.formula.beta << " is " << y[index] << ", off by "
             << y[index] - exact;
    }
  }
}

constexpr double ulp = 0x1p-23;
constexpr double flushed = 0x1p-126;

TEST(VectorMath, ElementaryFunctionsAreWithinAFewUlps) {
  expect_accurate({{Function::exp}, [](double x) { return std::exp(x); }, 2 * ulp});
  expect_accurate({{Function::log}, [](double x) { return std::log(x); }, 3 * ulp});
  expect_accurate({{Function::expm1}, [](double x) { return std::expm1(x); }, 3 * ulp, 0});
  expect_accurate({{Function::log1p}, [](double x) { return std::log1p(x); }, 3 * ulp, 0});
  expect_accurate({{Function::tanh}, [](double x) { return std::tanh(x); }, 3 * ulp});
  expect_accurate({{Function::erf}, [](double x) { return std::erf(x); }, 3 * ulp});
  expect_accurate({{Function::round}, [](double x) { return std::rint(x); }, 0, 0});
  expect_accurate(
      {{Function::elu, 1}, [](double x) { return x > 0 ? x : std::expm1(x); }, 3 * ulp});
  expect_accurate(
      {{Function::logistic}, [](double x) { return 1 / (1 + std::exp(-x)); }, 5 * ulp, flushed});
  expect_accurate({{Function::soft_relu, 1},
                   [](double x) { return x > 50 ? x : std::log1p(std::exp(x)); },
                   5 * ulp,
                   flushed});
}

TEST(VectorMath, TrigonometricFunctionsAreWithinAFewUlps) {
  expect_accurate({{Function::sin}, [](double x) { return std::sin(x); }, 2 * ulp});
  expect_accurate({{Function::cos}, [](double x) { return std::cos(x); }, 2 * ulp});
  expect_accurate({{Function::tan}, [](double x) { return std::tan(x); }, 4 * ulp});
  expect_accurate({{Function::asin}, [](double x) { return std::asin(x); }, 4 * ulp});
  expect_accurate({{Function::acos}, [](double x) { return std::acos(x); }, 4 * ulp});
  expect_accurate({{Function::atan}, [](double x) { return std::atan(x); }, 2 * ulp});
  expect_accurate({{Function::sinh}, [](double x) { return std::sinh(x); }, 4 * ulp});
  expect_accurate({{Function::cosh}, [](double x) { return std::cosh(x); }, 4 * ulp});
  expect_accurate({{Function::asinh}, [](double x) { return std::asinh(x); }, 4 * ulp});
  expect_accurate({{Function::acosh}, [](double x) { return std::acosh(x); }, 4 * ulp});
  expect_accurate({{Function::atanh}, [](double x) { return std::atanh(x); }, 4 * ulp});
}

TEST(VectorMath, GeluKeepsItsRelativeAccuracyInTheNegativeTail) {
  expect_accurate({{Function::gelu_erf},
                   [](double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; },
                   3e-6,
                   2e-11});
}

TEST(VectorMath, PowersFollowTheCLibrary) {
  for (const float power : {0.0F, 1.0F, 2.0F, 3.0F, 7.0F, 10.0F, -1.0F, -5.0F, 0.3F, 1.5F, -2.7F}) {
    expect_accurate({{Function::pow, 1, power},
                     [power](double x) { return std::pow(x, power); },
                     (3 + std::abs(power)) * ulp,
                     flushed});
  }
}

TEST(VectorMath, InfinitePowersGiveZeroOneOrInfinity) {
  for (const double power : {inf, -inf}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {5}, listed({-2, -1, 0, 0.5, 1}));
    const Tensor y = trial.output("y", pointwise({Function::pow, 1, power}, {x}));
    const double large = power > 0 ? inf : 0;
    const double small = power > 0 ? 0 : inf;
    expect_values(trial, y, {large, 1, small, small, 1});
  }
}

}  // namespace
}  // namespace keirin::test
