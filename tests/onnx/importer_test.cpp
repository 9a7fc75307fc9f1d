// The importer on the models of write_models.py, for the builds that have no Python. Every input
// counts from 1. tests/python/onnx has the operators' tests.
#include <fstream>
#include <thread>

#include "tests/support/assertions.hpp"
#include "tests/support/small_call.hpp"

namespace keirin::test {
namespace {

std::filesystem::path path_of(const std::string& name) { return ONNX_MODELS "/" + name; }

std::string bytes_of(const std::string& name) {
  std::string bytes(std::filesystem::file_size(path_of(name)), 0);
  std::ifstream(path_of(name), std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

std::vector<double> result_of(const Model& model, int size, const std::string& output = "y") {
  const Array y = call_small(model, size).at(output);
  std::vector<double> values(y.spec.elements());
  for (int offset = 0; offset < std::ssize(values); ++offset) {
    values[offset] = read_element(y.spec.type, y.data(), offset);
  }
  return values;
}

TEST(Importer, RunsOneGraphAtAnySize) {
  const Model model = onnx::load(path_of("image"));
  EXPECT_THAT(result_of(model, 1), ElementsAre(12, 4));
  EXPECT_THAT(result_of(model, 2), ElementsAre(12, 4, 48, 13));
  EXPECT_THAT(model.signature().files, ElementsAre(path_of("image")));
}

TEST(Importer, ReadsRawListedAndSparseWeights) {
  EXPECT_THAT(result_of(onnx::load(path_of("weights")), 0), ElementsAre(-5, 20));
}

TEST(Importer, CutsWhereASizeDependsOnData) {
  const Model model = onnx::load(path_of("selection"));
  EXPECT_THAT(result_of(model, 5), ElementsAre(3, 4, 5));
  EXPECT_THAT(result_of(model, 2), IsEmpty());
  EXPECT_THAT(result_of(model, 3), ElementsAre(3));
}

TEST(Importer, TakesEitherBranch) {
  const Model model = onnx::load(path_of("branches"));
  EXPECT_THAT(result_of(model, 3), ElementsAre(2, 4, 6));
  EXPECT_THAT(result_of(model, 4), ElementsAre(1, 2, 3, 4));
}

TEST(Importer, ScansAndLoops) {
  EXPECT_THAT(result_of(onnx::load(path_of("scan")), 3), ElementsAre(1, 4, 9, 2, 6, 12));
  const Model model = onnx::load(path_of("loop"));
  EXPECT_THAT(result_of(model, 3), ElementsAre(1, 1, 2, 2, 3, 3));
  EXPECT_THAT(result_of(model, 3, "trips"), ElementsAre(0, 1, 2));
  EXPECT_REFUSED("(ConcatFromSequence): the sequence is empty", result_of(model, 0));
}

TEST(Importer, LoopsOnManyThreadsAtOnce) {
  const Model model = onnx::load(path_of("loop"));
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int size = 1; size <= 4; ++size) {
    threads.emplace_back([&model, size] {
      for (int call = 0; call < 20; ++call) EXPECT_EQ(result_of(model, size).back(), size);
    });
  }
}

TEST(Importer, SaysWhyItCannotLoad) {
  EXPECT_REFUSED("depends on its own result", onnx::load(path_of("bad_cycle")));
  EXPECT_REFUSED("No such file", onnx::load(path_of("absent")));
  EXPECT_REFUSED("is not a file", onnx::load(ONNX_MODELS));
  EXPECT_REFUSED("is not an ONNX model", parse_small(bytes_of("loop").substr(0, 99)));
}

TEST(Importer, GivesAResultOrAReasonAfterAFlippedBit) {
  constexpr std::size_t stride = 3;  // It meets each place within a byte in turn.
  for (const char* name : {"image", "selection", "branches", "loop", "scan", "weights"}) {
    const std::string bytes = bytes_of(name);
    int results = 0;
    for (std::size_t bit = 0; bit < 8 * bytes.size(); bit += stride) {
      std::string damaged = bytes;
      damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
      try {
        call_small(parse_small(damaged), 4);
        ++results;
      } catch (const Error& error) {
        // A model reports the standard library's exceptions as errors, but they name no cause.
        EXPECT_THAT(error.what(), Not(ContainsRegex("::|bad optional|bad_")))
            << name << ", bit " << bit;
      }
    }
    EXPECT_GT(results, 0) << name;
  }
}

}  // namespace
}  // namespace keirin::test
