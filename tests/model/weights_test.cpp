// A model keeps its weights only in their packed form, and gets every bit of them back from it.
#include <future>
#include <random>

#include "tests/model/models.hpp"

namespace keirin::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Layer = std::function<Tensor(Graph&, const Tensor& x, const Constant& w)>;

/// Any bits, so floats include signalling NaNs. With `small`, few bytes are far from 0.
Bytes random_bytes(std::size_t count, bool small = false) {
  std::mt19937 random(count);
  Bytes bytes(count);
  for (std::uint8_t& byte : bytes) byte = small && random() % 30 != 0 ? random() % 9 - 4 : random();
  return bytes;
}

Bytes bytes_of(const Constant& constant) {
  const auto* const data = static_cast<const std::uint8_t*>(constant.data());
  return {data, data + constant.bytes()};
}

std::size_t packed_bytes(const Runtime& runtime) { return runtime.cache_statistics().packed_bytes; }

Stage stage_of(const Layer& layer, const Constant& w, const ModelOptions& options) {
  const auto tracer = [=](Trace& trace) {
    return std::vector{layer(trace.graph(), trace.inputs()[0], w)};
  };
  return {{{"x", {0}}}, {{"y", row_major}}, tracer, options};
}

Array run(const Stage& stage, const Array& x) { return stage.run({&x, 1})[0]; }

/// Whether the constant has given up its bytes, which shows in a packing that outlives the stage.
/// Either way it must still have them to give.
bool is_given_up(const Layer& layer, const Array& x, const Bytes& bytes,
                 const ModelOptions& options = {Runtime({.threads = 2})}) {
  const Constant w = Constant::copy(bytes.data(), bytes.size());
  run(stage_of(layer, w, options), x);
  const bool has_packing = packed_bytes(*options.runtime) > 0;
  EXPECT_TRUE(bytes_of(w) == bytes);
  EXPECT_EQ(packed_bytes(*options.runtime), 0);
  return has_packing;
}

/// The heuristic's choice must be lossless. The other candidates must at least do no harm.
void expect_lossless(const Layer& layer, const Array& x, const Bytes& bytes) {
  for (const std::string& set : cpu_instruction_sets()) {
    const Runtime runtime({.device = cpu(set), .threads = 2});
    Graph graph;
    graph.output("y",
                 layer(graph, graph.input("x", x.spec.type, x.spec.dims, row_major),
                       Constant::borrow(bytes.data(), bytes.size(), {})),
                 row_major);
    bool is_first = true;
    for (const Candidate& candidate : runtime.candidates(graph, {.skip = {"reference"}})) {
      SCOPED_TRACE(set + " " + candidate.tag());
      const bool given_up = is_given_up(layer, x, bytes, {runtime, {.pin = {candidate.tag()}}});
      EXPECT_TRUE(given_up || !is_first);
      is_first = false;
    }
  }
}

TEST(PackedWeights, GiveBackEveryBitOfAMatrixOfAnyTypeAndLayout) {
  const std::pair<Type, Type> types[] = {{f32, f32}, {bf16, bf16}, {f16, f16}, {u8, s8}, {s8, u8},
                                         {f32, s8},  {f32, u8},    {f32, s4},  {u8, u4}};
  const Dims dims = {2, 331, 203};
  for (const auto& [x_type, w_type] : types) {
    for (const Layout& layout : {row_major, ordered({0, 2, 1})}) {
      SCOPED_TRACE(std::string(name_of(x_type)) + " by " + std::string(name_of(w_type)));
      const Layer layer = [&, type = w_type](Graph& graph, const Tensor& x, const Constant& data) {
        const Tensor w = graph.constant("w", type, dims, data, layout);
        if (!is_integer(type) || x.type() != f32) return matmul(x, w);
        const float scale = 0.3F;
        return matmul(x, dequantize(w, {graph.constant("", f32, {}, &scale)}));
      };
      const std::size_t count = dims.product() * bits_of(w_type) / 8;
      expect_lossless(layer, whole_numbers({2, 3, 331}, x_type), random_bytes(count));
      if (x_type != u8) continue;
      expect_lossless(layer, whole_numbers({2, 3, 331}, x_type), random_bytes(count, true));
    }
  }
}

TEST(PackedWeights, GiveBackWeightsWithGroupedScalesForFewRowsAndMany) {
  const Array scales = whole_numbers({12, 343});
  for (const Type type : {s4, u4, s8, u8}) {
    const Layer layer = [&](Graph& graph, const Tensor& x, const Constant& data) {
      const Bytes zero_points = random_bytes(std::size_t{12} * 343);
      return matmul(x, dequantize(graph.constant("w", type, {384, 343}, data),
                                  {graph.constant("", f32, {12, 343}, scales.data()),
                                   graph.constant("", type, {12, 343}, zero_points.data())}));
    };
    for (const std::int64_t rows : {1, 40}) {
      expect_lossless(layer, whole_numbers({rows, 384}),
                      random_bytes(std::size_t{48} * 343 * bits_of(type)));
    }
  }
}

TEST(PackedWeights, GiveBackScalesWhetherOrNotTheyFitInSixteenBits) {
  const Dims groups = {48, 343};
  const Bytes codes = random_bytes(groups.product() * 16);
  const Layer layer = [&](Graph& graph, const Tensor& x, const Constant& scales) {
    const Tensor w = graph.constant("w", u4, {groups[0] * 32, groups[1]},
                                    Constant::borrow(codes.data(), codes.size(), {}));
    return matmul(x, dequantize(w, {graph.constant("", f32, groups, scales, ordered({1, 0}))}),
                  {.byte_activations = true});
  };
  for (const double last : {0.5, 1025.0, 0.1}) {  // bf16 holds the first, and f16 the second.
    const Array scales = array_of(f32, groups, [&](std::int64_t at) {
      return at + 1 == groups.product() ? last : static_cast<double>(at % 200);
    });
    const auto* const bytes = scales.data<std::uint8_t>();
    const Array x = whole_numbers({2, groups[0] * 32});
    EXPECT_TRUE(is_given_up(layer, x, {bytes, bytes + scales.spec.bytes()}));
  }
}

TEST(PackedWeights, GiveBackTheWeightsOfAConvolution) {
  for (const Dims& dims : {Dims{70, 67, 3, 5}, Dims{2, 21, 803, 2, 1}, Dims{3000, 3, 4, 2}}) {
    const std::int64_t groups = dims.size() == 5 ? 2 : 1;
    for (const auto& [x_type, w_type] : {std::pair(f32, f32), {bf16, bf16}, {u8, s8}}) {
      const Layer layer = [&, type = w_type](Graph& graph, const Tensor& x, const Constant& w) {
        return conv(x, graph.constant("w", type, dims, w), {.stride = {2, 2}, .groups = groups});
      };
      expect_lossless(layer, whole_numbers({1, groups * dims[dims.size() - 3], 6, 6}, x_type),
                      random_bytes(dims.product() * bits_of(w_type) / 8));
    }
  }
}

constexpr std::int64_t width = 128;
constexpr std::size_t wide_bytes = sizeof(float) * width * 3 * width;

/// The sum of products with these ranges of columns, each as wide as x, of one matrix.
Layer with_columns_from(const std::vector<std::int64_t>& starts) {
  return [=](Graph& graph, const Tensor& x, const Constant& data) {
    const Tensor w = graph.constant("w", f32, {width, 3 * width}, data);
    Tensor sum = x;
    for (const std::int64_t start : starts) sum = matmul(sum, slice(w, 1, start, start + width));
    return sum;
  };
}

TEST(PackedWeights, ReplaceAMatrixOnlyIfTheirSlicesHoldAllOfIt) {
  const Array x = whole_numbers({2, width});
  const Bytes bytes = random_bytes(wide_bytes);
  EXPECT_TRUE(is_given_up(with_columns_from({256, 0, 128}), x, bytes));
  EXPECT_TRUE(is_given_up(with_columns_from({0, 128, 0, 256}), x, bytes));
  EXPECT_FALSE(is_given_up(with_columns_from({0, 256}), x, bytes));
  EXPECT_FALSE(is_given_up(with_columns_from({0, 127, 256}), x, bytes));
}

Tensor wide_product(Graph& graph, const Tensor& x, const Constant& w) {
  return matmul(x, graph.constant("w", f32, {width, 3 * width}, w));
}

TEST(PackedWeights, DoNotReplaceBytesThatTheCallerHasOrThatAPlanWasMadeFrom) {
  const Runtime runtime;
  const Bytes bytes = random_bytes(wide_bytes);
  const Constant pinned = Constant::copy(bytes.data(), wide_bytes);
  const void* const address = pinned.data();
  for (const Constant& w : {pinned, Constant::borrow(bytes.data(), wide_bytes, {})}) {
    run(stage_of(wide_product, w, {runtime}), whole_numbers({2, width}));
    EXPECT_EQ(packed_bytes(runtime), 0);
  }
  EXPECT_EQ(pinned.data(), address);

  Graph graph;
  const Constant w = Constant::copy(bytes.data(), wide_bytes);
  graph.output("y", wide_product(graph, graph.input("x", f32, {2, width}), w));
  runtime.plan(graph);
  EXPECT_EQ(packed_bytes(runtime), 0);
}

TEST(PackedWeights, AreRestoredForOtherUsesOnManyThreadsAtOnce) {
  const Array values = whole_numbers({width, 3 * width});
  const Constant w = Constant::copy(values.data(), wide_bytes);
  const Runtime runtime({.threads = 2});
  run(stage_of(wide_product, w, {runtime}), whole_numbers({2, width}));
  const auto use = [&](int thread) {
    // Each picks the elements out of w: by a sum, or by another packing.
    const Array identity = array_of(
        f32, {width, width}, [](std::int64_t position) { return position % (width + 1) == 0; });
    const Layer sum = [](Graph& graph, const Tensor& x, const Constant& data) {
      return x + graph.constant("w", f32, {width, 3 * width}, data);
    };
    const Array y = thread % 2 == 0
                        ? run(stage_of(sum, w, {runtime}), array_of(f32, {1, 1}, all_equal(0)))
                        : run(stage_of(wide_product, w, {Runtime({.threads = 1})}), identity);
    return values_of(y) == values_of(values);
  };
  std::vector<std::future<bool>> results(8);
  for (int thread = 0; thread < std::ssize(results); ++thread) {
    results[thread] = std::async(std::launch::async, use, thread);
  }
  for (std::future<bool>& result : results) EXPECT_TRUE(result.get());
}

TEST(PackedWeights, BeyondTheFirstCountAgainstTheCache) {
  constexpr std::size_t packing_bytes = 1 << 20;
  Engine engine = stand_in("test.by_rows", {OpKind::matmul});
  engine.configs = [](const Request& request) {
    const std::string rows = std::to_string(request.problem[Role::x].dims[0]);
    return std::vector{Config{.packing = Packing{rows, packing_bytes}}};
  };
  engine.build = [](const Request&, const Config&) {
    return Kernel{[](const Context&) {}, [](const Context&) {}};
  };
  const Runtime runtime = runtime_with({engine}, {.cache_bytes = 11 * packing_bytes / 2});
  const Stage stage = stage_of(wide_product, Constant::make(wide_bytes, [](void*) {}), {runtime});
  for (std::int64_t rows = 2; rows < 20; ++rows) {
    run(stage, whole_numbers({rows, width}));
    const std::size_t packings = std::min<std::size_t>(rows - 1, 6);
    ASSERT_EQ(packed_bytes(runtime), packings * packing_bytes);
    ASSERT_EQ(runtime.cache_statistics().bytes / packing_bytes, packings - 1);
  }
}

}  // namespace
}  // namespace keirin::test
