#include "tests/conformance/as_written.hpp"

#include <cmath>

#include "tests/kernels/host_gpu.hpp"

namespace keirin::test {
namespace {

/// Every candidate of a runtime whose tag has this part. The device may lack an engine.
void run_candidates_of(const Runtime& runtime, const std::string& part, const Trial& trial,
                       std::vector<Outcome>& outcomes) try {
  for (const Candidate& candidate : runtime.candidates(trial.graph, {.keep = {part}})) {
    outcomes.push_back(trial.run(runtime.plan(trial.graph, candidate)));
  }
} catch (const Error& error) {
  if (error.code() != ErrorCode::unsupported) throw;
}

}  // namespace

void AsWritten::for_each_result(const Tensor& value,
                                const std::function<void(const Numbers&)>& check,
                                const OutputOptions& options) {
  const Tensor output = trial.output("", value, {}, options);
  std::vector<Outcome> outcomes = trial.run_every_candidate(3);
  if (uses_host_gpu) run_candidates_of(host_gpu_runtime(), "cuda", trial, outcomes);
#ifdef KEIRIN_HAS_ONEDNN
  static const Runtime with_onednn = [] {
    Runtime made({.threads = 1});
    made.load_plugin("onednn");
    return made;
  }();
  if (uses_onednn) run_candidates_of(with_onednn, "onednn", trial, outcomes);
#endif
  tags.clear();
  for (const Outcome& outcome : outcomes) {
    SCOPED_TRACE(outcome.tag);
    EXPECT_EQ(outcome.faults, "");
    check(outcome[output]);
    tags += outcome.tag + '\n';
  }
  trial = {};
}

void AsWritten::expect(const Tensor& value, const Numbers& wanted, double tolerance) {
  for_each_result(value, [&](const Numbers& found) {
    ASSERT_THAT(found, testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), wanted));
    for (std::size_t at = 0; tolerance == 0 && at < found.size(); ++at) {
      EXPECT_TRUE(std::isnan(found[at]) || std::signbit(found[at]) == std::signbit(wanted[at]));
    }
  });
}

}  // namespace keirin::test
