// keirin run, on examples/scale.onnx.
#include <nlohmann/json.hpp>

#include "tests/cli/invoke.hpp"

namespace keirin::cli {
namespace {

using RunCommand = WithFiles;

Invocation run(const std::string& options, Words last = {}) {
  last.emplace_back(SCALE_ONNX);
  return invoke("run --seconds=0 " + options, last);
}

TEST_F(RunCommand, ProfilesAndTimesAModelAtABatchOfOne) {
  const Invocation result = run("--threads=1", {"--trace", path("trace.json")});
  EXPECT_EQ(result.exit, 0) << result.errors;
  EXPECT_THAT(result.output, HasSubstr("\n\ninput   x f32 [1, 3]\noutput"));
  EXPECT_THAT(result.after("output  "), ElementsAre("y f32 [1, 3]", "sums f32 [1]"));
  EXPECT_THAT(result.output, HasSubstr("cpu.pointwise"));
  EXPECT_THAT(result.output, HasSubstr("with 1 threads"));
  EXPECT_THAT(result.output, ContainsRegex("\nkeirin +[0-9.]+ ms\n$"));
  EXPECT_THAT(nlohmann::json::parse(std::ifstream(path("trace.json"))).dump(),
              HasSubstr("cpu.pointwise"));
}

TEST_F(RunCommand, AShapeIsOfADimensionOrOfAnInput) {
  for (const std::string shape : {"--shape=batch=5", "--shape batch=5", "--shape=x=5x3"}) {
    EXPECT_THAT(run(shape).after("output  "), ElementsAre("y f32 [5, 3]", "sums f32 [5]"));
  }
}

TEST_F(RunCommand, AnEffortRacesIntoTheStore) {
  const std::string store = "--store=" + path("races");
  EXPECT_EQ(run("--shape=batch=300", {store}).exit, 0);
  EXPECT_FALSE(std::filesystem::exists(path("races")));
  EXPECT_EQ(run("--shape=batch=300 --effort=measure", {store}).exit, 0);
  EXPECT_TRUE(std::filesystem::exists(path("races")));
}

TEST_F(RunCommand, AMistakeIsNamed) {
  const std::tuple<Invocation, int, std::string> cases[] = {
      {run("--shape=depth=3"), 1, "dynamic dimension, which are: batch, x"},
      {run("--shape=batch=2x3"), 1, "\"batch\" needs one size"},
      {run("--shape=x=2x4"), 1, "[2, 4]"},
      {run("--shape=batch"), 1, "NAME=SIZE"},
      {run("--shape=batch=-1"), 1, "\"-1\" is not an integer"},
      {run("--seconds=inf"), 1, "finite"},
      {run("--effort=hard"), 1, "unknown effort"},
      {run("--treads=1"), 2, "did you mean \"--threads\"?"},
      {run("", {"--trace=" + path("no/such/folder")}), 1, "no/such/folder"},
      {run("other.onnx"), 1, "name one model"},
      {invoke("run"), 1, "name one model"},
      {invoke("run model.onnx --shape"), 1, "--shape needs a value"},
      {invoke("run", {path("missing.onnx")}), 1, "missing.onnx"}};
  for (const auto& [result, exit, message] : cases) {
    EXPECT_EQ(result.exit, exit) << message;
    EXPECT_THAT(result.errors, HasSubstr(message));
  }
}

}  // namespace
}  // namespace keirin::cli
