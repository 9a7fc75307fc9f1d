// Checks oneDNN against the reference engine on each problem of benchdnn's smoke files that it
// runs.
//
// Keirin's own engines compute in f32 and round once, and `keirin bench` holds them to that. Which
// of oneDNN's kernels runs depends on the CPU, and some round more often. So oneDNN is held to what
// any of them may do. That follows from the output's type and the length of its sums, not from the
// driver, the algorithm or the CPU.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <iostream>

#include "cli/batch/reader.hpp"
#include "cli/check/checks.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"
#include "cli/planning.hpp"
#include "cli/session.hpp"

namespace keirin::cli {
namespace {

/// A result near zero may be a difference of terms as large as the fills' largest, about 100, and
/// then has their rounding in f32.
constexpr double cancelled_error = 2e-5;
/// A kernel may add to a 16-bit result in memory, once for each tap of a window of up to this many.
/// Longer sums stay in f32 for most of their way.
constexpr double most_roundings = 16;

void allow_for_any_kernel(Setup::Output& output, Type type) {
  Strictness& strictness = output.strictness;
  strictness.absolute = std::max(strictness.absolute, cancelled_error);
  if (type != bf16 && type != f16) return;
  // Each rounding is of up to half a step. They fall either way, so they grow with their root.
  const double roundings = std::clamp(output.terms, 1.0, most_roundings);
  strictness.relative = std::max(strictness.relative, std::sqrt(roundings) * epsilon_of(type));
}

/// Throws Skip for a problem that the engines of --global-impl do not run.
Findings judge(const Session& session, const Case& given) {
  Setup setup = translate(given);
  PlanOptions options = session.plan_options(given, setup);
  options.hint = session.hint(given, setup);
  Side side;
  Plan plan = plan_principal(session.runtime(), setup.graph, options, side);
  if (has_note(plan, Note::saturates)) {
    setup = translate(given, true);
    plan = plan_principal(session.runtime(), setup.graph, options, side);
  }
  for (Setup::Output& output : setup.outputs)
    allow_for_any_kernel(output, plan.spec(output.uid).type);
  Rig rig(session.runtime(), setup.graph, plan, fills_of(session.runtime(), setup, options.hint));
  Phases phases;
  return check(rig, setup, usual_coverage, phases);
}

TEST(SecondOpinion, OfOneDnnAgreesWithTheReference) {
  const std::string inputs = BENCHDNN_FOLDER "/inputs";
  if (!std::filesystem::exists(inputs)) GTEST_SKIP() << "benchdnn's files are not in " << inputs;
  Console console(std::cout, std::cerr, false);
  // oneDNN has no primitive for attention on the CPU.
  for (const std::string& driver : split(
           "pool conv deconv matmul ip eltwise binary softmax lnorm bnorm gnorm reduction reorder "
           "concat resampling lrn prelu shuffle sum rnn",
           ' ')) {
    // Its reference code takes seconds over each 16-bit matmul. Without it, the planner widens
    // them.
    const std::string engines = driver == "matmul" ? "brg_matmul,gemm:" : "onednn";
    const std::string file = driver == "rnn"
                                 ? SOURCE_FOLDER "/tests/cli/batches/rnn"  // It has no smoke file.
                                 : fmt::format("{0}/{1}/test_{1}_smoke", inputs, driver);
    const Batch batch = read_batch(
        {"--plugin=onednn", "--global-impl=" + engines, "--" + driver, "--batch=" + file},
        drivers());
    const Session session(batch.last_settings, console);
    int judged = 0;
    for (const Case& given : batch.cases) {
      SCOPED_TRACE(given.reproducer());
      try {
        EXPECT_THAT(judge(session, given).faults, testing::IsEmpty());
        ++judged;
      } catch (const Skip&) {
        continue;
      }
    }
    console.print(fmt::format("{}: oneDNN ran {} of {}", driver, judged, batch.cases.size()));
    EXPECT_GT(judged, 0) << driver;
  }
}

/// Whether a problem passes when the faulty engine of this name runs it.
bool passes(const std::string& fault, const std::string& problem) {
  Words arguments = {"--plugin=" FAULTY_ENGINES, "--global-impl=faulty." + fault};
  std::ranges::copy(split(problem, ' '), std::back_inserter(arguments));
  const Case given = read_batch(arguments, drivers()).cases.at(0);
  Console console(std::cout, std::cerr, false);
  return judge(Session(given, console), given).errors == 0;
}

TEST(TheBound, AllowsTheRoundingsOfSixteenBitSumsAndNoMore) {
  for (const std::string type : {"bf16", "f16"}) {
    const std::string gradient = "--pool --dir=BWD_D --alg=avg_np --dt=" + type + " ic16ih9kh3ph1";
    EXPECT_TRUE(passes("two_steps", gradient));
    EXPECT_FALSE(passes("eight_steps", gradient));
    EXPECT_FALSE(passes("two_steps", "--eltwise --alg=abs --dt=" + type + " 9x16"));
  }
}

TEST(TheBound, GivesOtherTypesNoneOfThat) {
  for (const std::string problem :
       {"--pool --dir=BWD_D --alg=avg_np ic16ih9kh3ph1", "--softmax --alg=LOGSOFTMAX 9x16",
        "--matmul --dt=bf16:bf16:f32 9x16:16x8"}) {
    EXPECT_TRUE(passes("none", problem)) << problem;
    EXPECT_FALSE(passes("one_element", problem)) << problem;
  }
}

}  // namespace
}  // namespace keirin::cli
