// Planning for an H100 that is not here, against the real cuDNN.
#include <set>

#include "cli/batch/reader.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"
#include "engines/cuda/cudnn/errata.hpp"
#include "engines/cuda/h100.hpp"
#include "tests/cli/invoke.hpp"
#include "tests/cuda/graphs.hpp"

namespace keirin::test {
namespace {

const Runtime& h100() {
  static const Runtime runtime({.device = cuda_profile("h100"), .threads = 1});
  return runtime;
}

class WithAProfile : public cli::WithFiles {
 protected:
  void SetUp() override {
    try {
      h100();
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("cuDNN is missing") == std::string_view::npos) throw;
      GTEST_SKIP() << error.what();
    }
  }
};

std::vector<Candidate> vendor_candidates(const Graph& graph, Filter filter = {},
                                         const Numerics& numerics = {}) {
  filter.keep = {"cuda.cudnn", "cuda.cublaslt"};
  std::vector<Candidate> all;
  for (const Candidate& candidate : h100().candidates(graph, filter, numerics))
    all.push_back(candidate);
  return all;
}

bool has(const Candidate& candidate, Note note) {
  return std::ranges::count(candidate.notes(), note) != 0;
}

std::string refusal_by_cudnn(const Graph& graph) {
  for (const Explanation::Step& step : h100().explain(graph).steps) {
    for (const Refusal& refusal : step.refusals) {
      if (refusal.engine == "cuda.cudnn") return refusal.reason;
    }
  }
  return "no refusal";
}

/// With the knobs read back from the tag, which is all that the store keeps of them.
Config config_named(const Candidate& candidate) {
  const std::string& tag = candidate.tag();
  Config config = {.workspace = candidate.workspace_bytes(), .notes = candidate.notes()};
  for (const std::string& knob :
       cli::split(tag.substr(tag.find('[') + 1, tag.size() - tag.find('[') - 2), ',')) {
    config.knobs.push_back({cli::split(knob, '=')[0], cli::split(knob, '=')[1]});
  }
  return config;
}

TEST_F(WithAProfile, EveryLayerOfResNet50HasManyCandidatesThatTheirTagsRebuild) {
  const cli::Batch batch =
      cli::read_batch({"--conv", "--dir=FWD_D,BWD_D,BWD_W", "--dt=f16", "--stag=axb", "--dtag=axb",
                       "--mb=32", std::string("--batch=") + SOURCE_FOLDER + "/workloads/resnet50"},
                      cli::drivers());
  ASSERT_EQ(batch.cases.size(), 3 * 23U);
  for (const cli::Case& given : batch.cases) {
    SCOPED_TRACE(given.reproducer());
    const std::vector<Candidate> candidates = vendor_candidates(cli::translate(given).graph);
    ASSERT_GE(candidates.size(), 10U);
    EXPECT_EQ(candidates[0].problem()[Role::result].type, f16) << "it was split";
    // No room for a transposed image, but in the stem, whose three channels cuDNN pads.
    const Problem& problem = candidates[0].problem();
    if (problem.has(Role::w) && problem[Role::w].dims[2] > 3) {
      EXPECT_LE(candidates[0].workspace_bytes(), problem[Role::w].bytes() + (1 << 20));
    }
    for (const Candidate& candidate : {candidates[0], candidates[1], candidates.back()}) {
      EXPECT_THAT(candidate.tag(),
                  testing::MatchesRegex(R"(cuda\.cudnn\[engine=[0-9]+(,k[0-9]+=-?[0-9]+)*\])"));
      EXPECT_THAT(candidate.notes(),
                  Each(testing::AnyOf(Note::runtime_compiled, Note::nondeterministic)));
      const Request request = {candidate.problem(), h100().device().facts(), 1};
      EXPECT_NO_THROW(candidate.engine().build(request, config_named(candidate)))
          << candidate.tag();
    }
  }
}

Graph convolution(Type type, const Layout& layout = channels_last, bool constant = true) {
  Trial trial;
  const Tensor x = trial.input("x", type, {32, 64, 56, 56}, {}, layout);
  const Tensor w = constant ? trial.constant("w", type, {64, 64, 3, 3}, all_equal(1))
                            : trial.input("w", type, {64, 64, 3, 3}, {});
  trial.output("y", conv(x, w, {.padding = {1, 1}}), layout);
  return std::move(trial.graph);
}

TEST_F(WithAProfile, TheEngineListsNoConfigTwiceAndEndsWithTheFallbacks) {
  const Candidate first = vendor_candidates(convolution(f16), {.limit = 1}).at(0);
  const auto configs = first.engine().configs({first.problem(), h100().device().facts(), 1});
  std::set<std::string> distinct;
  for (const Config& config : *configs) {
    std::string text;
    for (const Knob& knob : config.knobs) text += knob.name + "=" + knob.value + ",";
    distinct.insert(text);
  }
  EXPECT_EQ(distinct.size(), configs->size());
  EXPECT_THAT(distinct, Contains("engine=0,"));  // The one that can do any convolution.
  EXPECT_NE(configs->front().knobs[0].value, "0");
}

TEST_F(WithAProfile, AKnobOutOfRangeFailsToBuildAndNamesTheCall) {
  const Candidate first = vendor_candidates(convolution(f16), {.limit = 1}).at(0);
  Config config = config_named(first);
  config.knobs.at(1).value = "1000";
  const auto build = [&] {
    first.engine().build({first.problem(), h100().device().facts(), 1}, config);
  };
  EXPECT_THAT(
      message_thrown_by(build),
      ContainsRegex(
          R"(cudnnBackendFinalize.* at .*heuristics\.cpp:[0-9]+ failed with CUDNN_STATUS_NOT_SUPPORTED.* \(3[0-9]+\))"));
}

TEST_F(WithAProfile, TF32IsUsedOnlyOnRequest) {
  const Graph graph = convolution(f32);
  const std::vector<Candidate> strict = vendor_candidates(graph);
  ASSERT_THAT(strict, Not(IsEmpty()));
  for (const Candidate& candidate : strict)
    EXPECT_FALSE(has(candidate, Note::tf32)) << candidate.tag();
  const std::vector<Candidate> relaxed = vendor_candidates(graph, {}, {.math = MathMode::tf32});
  EXPECT_TRUE(has(relaxed.at(0), Note::tf32));
  EXPECT_GT(relaxed.size(), 2 * strict.size());
}

TEST_F(WithAProfile, OnlyWeightsThatChangeAreTransposedInTheWorkspace) {
  const auto workspace = [](const Graph& graph) {
    return vendor_candidates(graph, {.limit = 1}).at(0).workspace_bytes();
  };
  constexpr std::size_t weight_bytes = 64 * 64 * 3 * 3 * 2;
  const std::size_t constant = workspace(convolution(f16));
  EXPECT_LT(constant, weight_bytes);
  EXPECT_EQ(workspace(convolution(f16, channels_last, false)), constant + weight_bytes);
  EXPECT_GT(workspace(convolution(f16, channels_first)), 32U * 64 * 56 * 56 * 2);  // cuDNN's own.
}

TEST_F(WithAProfile, ByDefaultAResidualFollowsTheBiasAndAReluRunsApart) {
  Trial trial;
  add_residual_block(trial, f16, {Function::relu});
  const auto first = [&](const std::vector<Note>& allowed) {
    const Candidate found = vendor_candidates(trial.graph, {.allow = allowed, .limit = 1}).at(0);
    EXPECT_EQ(found.problem().epilogue.size(), 3U);
    return found;
  };
  EXPECT_THAT(first({}).tag(), testing::MatchesRegex(R"(.*=[0-9]+,clamp=apart\])"));
  const Candidate reordered = first({Note::saturates});
  EXPECT_THAT(reordered.tag(), EndsWith(",residual=first,clamp=apart]"));
  EXPECT_THAT(reordered.notes(), ElementsAre(Note::saturates));
  EXPECT_THAT(first({Note::drops_nan, Note::saturates}).notes(),
              ElementsAre(Note::saturates, Note::drops_nan));
}

TEST_F(WithAProfile, AnEpilogueThatCudnnLacksIsSplitOff) {
  Trial trial;
  add_residual_block(trial, f16, {Function::mish});
  const Explanation explanation = h100().explain(trial.graph);
  ASSERT_EQ(explanation.steps.size(), 2U);
  EXPECT_EQ(explanation.steps[0].ranking.at(0).candidate.engine().name, "cuda.cudnn");
  EXPECT_THAT(explanation.steps[1].ranking.at(0).candidate.tag(), StartsWith("cuda.kernels"));
}

TEST_F(WithAProfile, PoolingNormsAndAttentionHaveCandidatesInBothDirections) {
  const auto expect_both = [](OpKind forward, OpKind backward, const auto& add) {
    for (const OpKind kind : {forward, backward}) {
      Trial trial;
      add(trial, kind == backward);
      const std::vector<Candidate> all =
          vendor_candidates(trial.graph, {.allow = {Note::drops_nan, Note::saturates}, .limit = 1});
      const auto found =
          std::ranges::find(all, kind, [](const Candidate& it) { return it.problem().kind(); });
      ASSERT_NE(found, all.end()) << name_of(kind) << ": " << refusal_by_cudnn(trial.graph);
      EXPECT_TRUE(has(*found, Note::runtime_compiled));
      EXPECT_EQ(has(*found, Note::reduced_precision), forward == OpKind::attention);
      EXPECT_EQ(has(*found, Note::drops_nan), forward == OpKind::attention);  // All hide keys.
      EXPECT_EQ(has(*found, Note::saturates), kind == OpKind::norm);
      EXPECT_NO_THROW(found->engine().build({found->problem(), h100().device().facts(), 1},
                                            config_named(*found)));
    }
  };
  for_each_vendor_operation(expect_both);
}

TEST_F(WithAProfile, AttentionsGradientNeedsAQuadraticWorkspaceOnlyToBeDeterministic) {
  Graph graph;
  const auto tensor = [&](const char* name) { return graph.input(name, f16, {4, 32, 8192, 128}); };
  const AttentionResult saved = {tensor("y"), graph.input("sums", f32, {4, 32, 8192, 1})};
  const auto gradients =
      attention_gradient(tensor("q"), tensor("k"), tensor("v"), saved, tensor("dy"));
  for (const Tensor& each : {gradients.dquery, gradients.dkey, gradients.dvalue})
    graph.output("", each);
  const Candidate usual = vendor_candidates(graph).at(0);
  EXPECT_THAT(usual.tag(), EndsWith("dquery=atomic]"));
  EXPECT_TRUE(has(usual, Note::nondeterministic));
  EXPECT_LT(usual.workspace_bytes(), 550'000'000U);
  const Candidate repeatable = vendor_candidates(graph, {}, {.deterministic = true}).at(0);
  EXPECT_FALSE(has(repeatable, Note::nondeterministic));
  EXPECT_GT(repeatable.workspace_bytes(), 17'000'000'000U);
}

TEST_F(WithAProfile, CudnnIsNotOfferedWhatNvidiaDoesNotSupport) {
  const auto attending = [](AttentionOptions options, bool is_masked) {
    Graph graph;
    const Tensor keys = graph.input("keys", f16, {1, 2, 128, 16});
    if (is_masked) options.mask = graph.input("mask", f16, {1, 1, 64, 128});
    graph.output("y", attention(graph.input("query", f16, {1, 2, 64, 16}), keys, keys, options).y);
    return refusal_by_cudnn(graph);
  };
  EXPECT_EQ(attending({.causal = Causal::bottom_right}, true),
            "cannot add a mask to a bottom-right causal one");
  EXPECT_EQ(attending({.scale = 0}, false), "needs a positive scale, got 0");
  EXPECT_EQ(attending({.scale = -2}, false), "needs a positive scale, got -2");
  EXPECT_EQ(attending({.scale = 2}, false), "no refusal");

  for (const Layout& layout : {channels_first, channels_last}) {
    Graph graph;
    const Tensor x = graph.input("x", f16, {1, 8, 10, 10}, layout);
    graph.output(
        "y",
        pool(x, {.window = {3, 3}, .stride = {2, 2}, .padding = {0, 0}, .padding_end = {1, 1}}),
        layout);
    for (const Candidate& candidate : vendor_candidates(graph)) {
      EXPECT_TRUE(candidate.problem()[Role::x].has_layout(channels_last));
    }
    EXPECT_TRUE(layout.kind != channels_last.kind || !vendor_candidates(graph).empty());
  }
}

TEST_F(WithAProfile, TheGenericEngineNeverComesFirstForAnEpilogue) {
  for (const Function function : {Function::tanh, Function::logistic, Function::elu}) {
    Graph graph;
    const Tensor x = graph.input("x", f32, {32, 64, 56, 56}, channels_last);
    const Tensor y =
        conv(x, graph.input("w", f32, {64, 64, 3, 3}, channels_last), {.padding = {1, 1}});
    graph.output("y", pointwise({function}, {y + graph.input("bias", f32, {64, 1, 1})}),
                 channels_last);
    const Plan plan = h100().plan(graph);
    EXPECT_THAT(plan.steps()[0].tag, ContainsRegex(R"(^cuda\.cudnn\[engine=[1-9])")) << plan;
  }
}

TEST_F(WithAProfile, AGpuThatIsOlderThanOurKernelsIsOfferedNothingThatNeedsThem) {
  if (KEIRIN_OLDEST_GPU <= 75) GTEST_SKIP() << "the kernels are built for that GPU too";
  std::string profile(cuda_plugin::h100);
  profile.replace(profile.find("900"), 3, "750");
  std::ofstream(path("turing.json")) << profile;
  const Runtime turing({.device = cuda_profile(path("turing.json")), .threads = 1});
  Graph graph;
  graph.output("y", softmax(graph.input("x", f32, {4, 8})));
  EXPECT_REFUSED("or later, for which our kernels are built", turing.plan(graph));

  Graph layer;
  const Tensor x = layer.input("x", f16, {8, 64, 14, 14}, channels_last);
  layer.output("y", relu(conv(x, layer.input("w", f16, {64, 64, 3, 3}, channels_last))),
               channels_last);
  const Filter allowing = {.allow = {Note::drops_nan}};
  EXPECT_TRUE(starts_with_any(turing.plan(layer, {.filter = allowing}), "cuda.cudnn"));
  for (const Candidate& candidate : turing.candidates(layer, allowing)) {
    EXPECT_THAT(candidate.tag(), Not(testing::AnyOf(HasSubstr("kernels"), HasSubstr("apart"))));
  }
}

TEST_F(WithAProfile, RefusalsGiveCudnnsReasonsOrOurs) {
  Graph odd_channels;
  const Tensor three = odd_channels.input("three", f32, {3});
  odd_channels.output("y", batch_norm(odd_channels.input("x", f32, {2, 3, 5, 5}, channels_last),
                                      {.scale = three, .shift = three}));
  EXPECT_THAT(refusal_by_cudnn(odd_channels), testing::MatchesRegex("cuDNN: [^{}]+"));
  Graph dilated;
  dilated.output("y", pool(dilated.input("x", f16, {1, 8, 9, 9}, channels_last),
                           {.window = {2, 2}, .dilation = {2, 2}}));
  EXPECT_EQ(refusal_by_cudnn(dilated), "cannot dilate a pooling window");
}

TEST_F(WithAProfile, APlanTellsItsStepsButNeitherRunsNorRaces) {
  const Graph graph = convolution(f16, channels_last, false);
  const Plan plan = h100().plan(graph);
  EXPECT_TRUE(starts_with_any(plan, "cuda.cudnn"));
  EXPECT_REFUSED("a device profile can explain a graph, but not run it",
                 h100().plan(graph, {.effort = Effort::measure}));
  Graph small;
  const Tensor x = small.input("x", f32, {4});
  const Tensor y = small.output("y", relu(x));
  alignas(16) std::array<float, 8> data = {};
  EXPECT_REFUSED("but not run it",
                 h100().plan(small).run({{x, data.data()}, {y, data.data() + 4}}));
}

TEST_F(WithAProfile, TheCommandLineExplainsByNameOrByFile) {
  const std::string problem =
      " --conv --dir=FWD_I --dt=f16 --stag=axb --dtag=axb mb8ic64ih14oc64kh3ph1";
  const cli::Invocation named = cli::invoke("explain --engine=gpu --device-profile=h100" + problem);
  EXPECT_THAT(named.after("*  1  "), ElementsAre(StartsWith("cuda.cudnn[engine=")));

  std::string older(cuda_plugin::h100);
  older.replace(older.find("900"), 3, "800");
  std::ofstream(path("older.json")) << older;
  EXPECT_THAT(
      cli::invoke("engines --engine=gpu", {"--device-profile=" + path("older.json")}).output,
      HasSubstr("sm_80"));
  std::ofstream(path("broken.json")) << "{}";
  EXPECT_THAT(message_thrown_by([&] { cuda_profile(path("broken.json")); }),
              ContainsRegex(R"(cannot use the device profile.*BAD_PARAM \(2000\): .+)"));
  EXPECT_REFUSED("neither \"h100\" nor a file", cuda_profile(path("absent.json")));
  EXPECT_THAT(cli::invoke("explain --device-profile=h100" + problem).errors,
              HasSubstr("needs --engine=gpu"));
}

TEST(DenyList, AnEntryHoldsOnlyForItsVersionsAndItsArchitecture) {
  const auto is_denied = [](int version, int architecture, const Dims& image, std::int64_t engine) {
    const Problem problem = {Conv{}, {{Role::x, {f16, image}}}};
    return cuda_plugin::cudnn::erratum_for({version, architecture, problem, engine, false}) !=
           nullptr;
  };
  EXPECT_TRUE(is_denied(91002, 90, {1, 8, 4, 4, 4}, 1));
  EXPECT_FALSE(is_denied(91500, 90, {1, 8, 4, 4, 4}, 1));
  EXPECT_FALSE(is_denied(91002, 90, {1, 8, 4, 4}, 1));
  EXPECT_TRUE(is_denied(92301, 86, {1, 8, 4, 4}, 5));
  EXPECT_FALSE(is_denied(92301, 90, {1, 8, 4, 4}, 5));
  EXPECT_FALSE(is_denied(92301, 86, {1, 8, 4, 4}, 6));
}

TEST_F(WithAProfile, ADeniedProblemIsRefusedWithItsErratum) {
  Graph graph;
  const Tensor keys = graph.input("keys", f16, {1, 2, 64, 64});
  graph.output("y", attention(graph.input("query", f16, {1, 4, 1, 64}), keys, keys,
                              {.causal = Causal::top_left})
                        .y);
  EXPECT_THAT(refusal_by_cudnn(graph), HasSubstr("can get a causal mask wrong"));
}

}  // namespace
}  // namespace keirin::test
