// Which of the caller's buffers may share memory in a run.
#include <fmt/format.h>

#include <set>

#include "tests/support/dice.hpp"
#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

/// The error's message, or nothing.
std::string complaint_of(const Plan& plan, const std::vector<Binding>& bindings,
                         const RunOptions& options = {}) {
  const std::optional<Error> error = plan.try_run(bindings, options);
  return error ? error->what() : "";
}

TEST(Overlap, OfAnOutputWithAnInputIsAnErrorThatNamesBoth) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {8, 4});
  const std::vector<float> weights(16, 1);
  const Tensor y = graph.output("y", matmul(x, graph.constant("w", f32, {4, 4}, weights.data())));
  const Plan plan = shared_runtime().plan(graph);
  std::vector<float> memory(96);
  for (int distance = -32; distance <= 32; ++distance) {
    EXPECT_EQ(
        complaint_of(plan, {{x, &memory[32]}, {y, &memory[32 + distance]}}),
        std::abs(distance) == 32
            ? ""
            : fmt::format("run: output \"y\" (UID {}) overlaps input \"x\" (UID {}), which it "
                          "was not declared to alias",
                          y.uid(), x.uid()));
  }
}

TEST(Overlap, WithADeclaredAliasMustBeWholeOrNone) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {4});
  const Tensor y = graph.output("y", relu(x), row_major, {.alias = x});
  const Plan plan = shared_runtime().plan(graph);
  float memory[8] = {};
  EXPECT_EQ(complaint_of(plan, {{x, memory}, {y, memory}}), "");
  EXPECT_EQ(complaint_of(plan, {{x, memory}, {y, memory + 4}}), "");
  EXPECT_THAT(
      complaint_of(plan, {{x, memory + 1}, {y, memory}}),
      AllOf(HasSubstr("output \"y\""), HasSubstr("input \"x\""), HasSubstr("same address")));
}

TEST(Overlap, WithThePartOfTheWorkspaceThatIsUsedIsAnError) {
  const Plan plan = runtime_with({engine_that_runs([](const Context&) {}, {.workspace = 1024})})
                        .plan(softmax_graph());
  alignas(Device::allocation_alignment) float arena[1024] = {};
  const RunOptions options{std::as_writable_bytes(std::span(arena))};
  EXPECT_EQ(complaint_of(plan, {{x_uid, arena + 256}, {y_uid, arena + 260}}, options), "");
  EXPECT_THAT(complaint_of(plan, {{x_uid, arena + 255}, {y_uid, arena + 260}}, options),
              HasSubstr("the workspace overlaps input \"x\""));
  EXPECT_THAT(complaint_of(plan, {{x_uid, arena + 256}, {y_uid, arena}}, options),
              HasSubstr("the workspace overlaps output \"y\""));
}

TEST(Overlap, IsNoneAmongThousandsOfColumnsOfOneMatrix) {
  constexpr int rows = 3;
  constexpr int columns = 16384;
  // The odd columns, from their second row on, are made of the even ones. So the rows of the one
  // start at other places than those of the other.
  std::vector<float> matrix((rows + 1) * columns, -1);
  Graph graph;
  std::vector<Binding> bindings;
  for (int column = 0; column < columns; column += 2) {
    const Tensor x = graph.input("x", f32, {rows}, strided({columns}));
    bindings.push_back({x, &matrix[column]});
    bindings.push_back(
        {graph.output("y", linear(x, -1), strided({columns})), &matrix[columns + column + 1]});
  }
  const Plan plan = shared_runtime().plan(graph);
  EXPECT_EQ(complaint_of(plan, bindings), "");
  EXPECT_EQ(std::ranges::count(matrix, 1), rows * columns / 2);
  bindings[5001].data = &matrix[columns + 78];
  EXPECT_THAT(complaint_of(plan, bindings), HasSubstr("overlaps input"));
}

/// A view of a small array. Half of them take their strides from one nest, as slices do.
TensorSpec random_view(Dice& dice, Type type, bool may_repeat) {
  const bool is_slice = dice.one_in(2);
  TensorSpec spec{type};
  std::int64_t span = 1;
  for (const std::int64_t pitch : {2, 12, 72}) {
    const std::int64_t size = dice.between(1, 3);
    std::int64_t stride = may_repeat ? dice.between(0, 30) : span + dice.between(0, 9);
    if (is_slice) stride = pitch;
    spec.dims.push_back(size);
    spec.strides.push_back(stride);
    span += (size - 1) * stride;
  }
  return spec;
}

TEST(Overlap, IsAnErrorJustIfAWrittenElementIsShared) {
  const Runtime runtime = runtime_with({stand_in("test.copy", {OpKind::pointwise})});
  std::vector<std::uint64_t> memory(1024);
  int refused = 0;
  int accepted = 0;
  for (const std::uint64_t seed : seeds(200)) {
    Dice dice(seed);
    const Type usual = dice.pick({f32, f16, u8, u4});
    Graph graph;
    std::vector<Tensor> ports;  // Each input is followed by an output.
    for (int pair = dice.between(1, 3); pair > 0; --pair) {
      const TensorSpec y = random_view(dice, dice.one_in(5) ? u8 : usual, false);
      const TensorSpec x = random_view(dice, usual, true);
      ports.push_back(graph.input("x", x.type, y.dims, strided(x.strides)));
      ports.push_back(graph.output("y", convert(ports.back(), y.type), strided(y.strides)));
    }
    const Plan plan = runtime.plan(graph);
    for (int placing = 0; placing < 20; ++placing) {
      std::vector<Binding> bindings;
      std::multiset<std::int64_t> written;
      std::set<std::int64_t> read;
      for (std::size_t port = 0; port < ports.size(); ++port) {
        const TensorSpec& spec = plan.spec(ports[port]);
        const int bits = bits_of(spec.type);
        const int first_byte = dice.between(0, 150) * std::max(bits / 8, 1);
        bindings.push_back({ports[port], reinterpret_cast<char*>(memory.data()) + first_byte});
        for (std::int64_t position = 0; position < spec.elements(); ++position) {
          for (int bit = 0; bit < bits; bit += 4) {
            const std::int64_t at = 8 * first_byte + spec.offset_of(position) * bits + bit;
            port % 2 == 0 ? read.insert(at).first : written.insert(at);
          }
        }
      }
      const bool is_shared = std::ranges::any_of(
          written, [&](std::int64_t at) { return written.count(at) + read.count(at) > 1; });
      const std::string complaint = complaint_of(plan, bindings);
      ASSERT_EQ(!complaint.empty(), is_shared) << "seed " << seed << ": " << complaint;
      ++(is_shared ? refused : accepted);
    }
  }
  EXPECT_GT(refused, accepted / 10);
  EXPECT_GT(accepted, refused / 10);
}

}  // namespace
}  // namespace keirin::test
