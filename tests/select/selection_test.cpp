#include <sstream>

#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

using Tags = std::vector<std::string>;

Engine softmax_engine(const std::string& name, int priority, std::vector<Note> notes = {}) {
  Engine engine = stand_in(name, {OpKind::softmax}, {}, priority);
  engine.notes = std::move(notes);
  return engine;
}

Engine with_tiles(Engine engine) {
  engine.configs = [](const Request&) {
    return std::vector<Config>{
        {.knobs = {{"tile", "4"}, {"fast", "1"}}, .workspace = 4000},
        {.knobs = {{"tile", "2"}}, .workspace = 2000, .notes = {Note::tf32}}};
  };
  return engine;
}

Engine failing_to_build(Engine engine) {
  engine.build = [](const Request&, const Config&) -> Kernel {
    throw std::runtime_error("no luck");
  };
  return engine;
}

/// Hides the built-in fast engines, unless the filter already says what to keep.
Filter ours(Filter filter = {}) {
  if (filter.keep.empty()) filter.keep = {"test.", "reference"};
  return filter;
}

Tags tags_of(const Runtime& runtime, const Filter& filter = {}, const Numerics& numerics = {},
             const Graph& graph = softmax_graph()) {
  Tags tags;
  for (const Candidate& candidate : runtime.candidates(graph, ours(filter), numerics)) {
    tags.push_back(candidate.tag());
  }
  return tags;
}

Graph strided_conv(const Layout& layout) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {1, 2, 6, 6}, layout);
  graph.output("y", relu(conv(x, graph.input("w", f32, {2, 2, 3, 3}), {.stride = {2, 2}})));
  return graph;
}

std::string reason_of(const std::vector<Refusal>& refusals, const std::string& engine) {
  const auto found = std::ranges::find(refusals, engine, &Refusal::engine);
  return found == refusals.end() ? "not refused" : found->reason;
}

TEST(Ranking, GoesByPriorityThenNameThenConfigWithTheReferenceLast) {
  const Runtime runtime =
      runtime_with({softmax_engine("test.c", 5), softmax_engine("test.fallback", -500),
                    with_tiles(softmax_engine("test.z", 9)), softmax_engine("test.b", 5)});
  EXPECT_THAT(tags_of(runtime), ElementsAre("test.z[tile=4,fast=1]", "test.z[tile=2]", "test.b",
                                            "test.c", "test.fallback", "reference"));
}

TEST(Ranking, TakesThePriorityOfTheFirstRuleThatHolds) {
  Engine threaded = softmax_engine("test.threaded", 1);
  threaded.priority = {
      {"several threads", [](const Request& asked) { return asked.threads > 1; }, 9},
      {.priority = 1}};
  const Runtime runtime = runtime_with({threaded, softmax_engine("test.plain", 5)}, {.threads = 2});
  const auto chosen = [&](PlanOptions options) {
    options.filter = ours();
    return runtime.plan(softmax_graph(), options).steps()[0].tag;
  };
  EXPECT_EQ(chosen({}), "test.threaded");
  EXPECT_EQ(chosen({.threads = 1}), "test.plain");
  EXPECT_EQ(chosen({.numerics = {.deterministic = true}}), "test.plain");
}

TEST(Ranking, AsksForConfigsAndReasonsOnlyWhenTheyAreWanted) {
  int asked = 0;
  Engine second = softmax_engine("test.second", 999);
  second.configs = [&](const Request&) { return std::vector<Config>(++asked); };
  const Need never{"the moon", [](const Request&) { return false; },
                   [&](const Request&) { return std::to_string(++asked); }};
  const Runtime runtime = runtime_with({softmax_engine("test.first", 1000), second,
                                        stand_in("test.picky", {OpKind::softmax}, {never})});
  runtime.plan(softmax_graph());
  Candidates candidates = runtime.candidates(softmax_graph());
  auto candidate = candidates.begin();
  EXPECT_EQ(asked, 0);
  EXPECT_EQ((++candidate)->tag(), "test.second");
  EXPECT_EQ(asked, 1);
}

TEST(Ranking, PrefersLayoutCopiesToAFallback) {
  const Runtime runtime = runtime_with(
      {stand_in("test.fallback", {OpKind::conv}, {}, -1),
       stand_in("test.picky", {OpKind::conv}, {needs::layout(Role::x, channels_last)}, 0)});
  EXPECT_THAT(tags_of(runtime, {}, {}, strided_conv(row_major)),
              ElementsAre("test.picky", "test.fallback", "reference"));
}

TEST(Ranking, AHigherPriorityWinsEvenIfItNeedsLayoutCopies) {
  const Need picky = needs::layout(Role::x, channels_last);
  const Runtime runtime = runtime_with({stand_in("test.high", {OpKind::conv}, {picky}, 9),
                                        stand_in("test.middle", {OpKind::conv}, {}, 5),
                                        stand_in("test.low", {OpKind::conv}, {picky}, 1)});
  EXPECT_THAT(tags_of(runtime, {}, {}, strided_conv(row_major)),
              ElementsAre("test.high", "test.middle", "test.low", "reference"));
}

TEST(Ranking, AnEngineKeepsItsPriorityIfOnlyFurtherCopiesGiveItAConfig) {
  Engine picky = stand_in("test.picky", {OpKind::conv}, {needs::layout(Role::x, channels_last)}, 9);
  picky.configs = [](const Request& request) {
    return std::vector<Config>(request.problem[Role::result].has_layout(channels_last) ? 1 : 0);
  };
  const Runtime runtime = runtime_with({picky, stand_in("test.middle", {OpKind::conv}, {}, 5)});
  Graph graph;
  const Tensor w = graph.input("w", f32, {4, 3, 1, 1});
  graph.output("y", conv(graph.input("x", f32, {1, 3, 5, 5}, row_major), w), row_major);
  EXPECT_THAT(tags_of(runtime, {}, {}, graph),
              ElementsAre("test.picky", "test.middle", "reference"));
}

TEST(Ranking, MakesNoCopiesJustToRaiseAnEnginesOwnPriority) {
  Engine flexible = stand_in("test.flexible", {OpKind::conv});
  flexible.priority = {{"channels-last", needs::layout(Role::x, channels_last).holds, 900},
                       {.priority = 100}};
  const Runtime runtime =
      runtime_with({flexible, stand_in("test.middle", {OpKind::conv}, {}, 500),
                    stand_in("test.never", {OpKind::conv}, {needs::unstrided()}, 1000)});
  const Plan plan = runtime.plan(strided_conv(row_major));
  ASSERT_EQ(plan.steps().size(), 1U);
  EXPECT_EQ(plan.steps()[0].tag, "test.middle");
}

/// Its tag tells the type that it was given.
Engine matmul_engine(const std::string& name, std::vector<Need> needs, int priority) {
  Engine engine = stand_in(name, {OpKind::matmul}, std::move(needs), priority);
  engine.configs = [](const Request& request) {
    const std::string type(name_of(request.problem[Role::x].type));
    return std::vector<Config>{{.knobs = {{"x", type}}}};
  };
  return engine;
}

TEST(Ranking, WidensOperandsOnlyForAnEngineThatNeedsIt) {
  const Runtime runtime = runtime_with(
      {matmul_engine("test.any", {}, 9), matmul_engine("test.f32", {needs::types({f32})}, 5)});
  Graph graph;
  graph.output("y", matmul(graph.input("x", bf16, {2, 3}), graph.input("w", bf16, {3, 2})));
  EXPECT_THAT(tags_of(runtime, {}, {}, graph),
              ElementsAre("test.any[x=bf16]", "test.f32[x=f32]", "reference"));
}

TEST(Ranking, SumsIntegersInFloatOnlyIfNoEngineIsExact) {
  const Runtime runtime =
      runtime_with({matmul_engine("test.exact", {needs::type(Role::x, {s8})}, -1),
                    matmul_engine("test.f32", {needs::types({f32})}, 5)});
  Graph graph;
  const Tensor x = dequantize(graph.input("x", s8, {2, 3}), {graph.input("scale", f32, {1, 1})});
  graph.output("y", matmul(x, graph.input("w", s8, {3, 2})));
  EXPECT_THAT(tags_of(runtime, {}, {}, graph), ElementsAre("test.exact[x=s8]", "reference"));
  EXPECT_THAT(tags_of(runtime, {.skip = {"exact"}}, {}, graph),
              ElementsAre("test.f32[x=f32]", "reference"));
}

TEST(Ranking, AUsersRuleGoesBeforeTheEnginesOwn) {
  Runtime runtime = runtime_with({softmax_engine("test.a", 1000), softmax_engine("test.b", 1)});
  const auto chosen = [&](int length) {
    return runtime.plan(softmax_graph(length)).steps()[0].tag;
  };
  EXPECT_EQ(chosen(9), "test.a");
  const auto is_long = [](const Request& asked) { return asked.problem[Role::x].elements() > 8; };
  runtime.add_priority_rule("test.b", {"long rows", is_long, 2000});
  EXPECT_EQ(chosen(9), "test.b");
  EXPECT_EQ(chosen(8), "test.a");
  EXPECT_REFUSED("no engine named \"test.c\"", runtime.add_priority_rule("test.c", {}));
}

TEST(Filters, NarrowTheCandidates) {
  const Runtime runtime = runtime_with({with_tiles(softmax_engine("test.a", 9)),
                                        softmax_engine("test.b", 8, {Note::nondeterministic}),
                                        softmax_engine("test.c", 7, {Note::drops_nan})});
  const std::string a4 = "test.a[tile=4,fast=1]";
  const std::string a2 = "test.a[tile=2]";
  EXPECT_EQ(tags_of(runtime), (Tags{a4, a2, "test.b", "reference"}));
  EXPECT_EQ(tags_of(runtime, {.keep = {"tile=2", "test.b"}}), (Tags{a2, "test.b"}));
  EXPECT_EQ(tags_of(runtime, {.skip = {"fast", "ref"}}), (Tags{a2, "test.b"}));
  EXPECT_EQ(tags_of(runtime, {.deny = {"test.a", a2}}), (Tags{a4, "test.b", "reference"}));
  EXPECT_EQ(tags_of(runtime, {.exclude = {Note::tf32, Note::reference}}), (Tags{a4, "test.b"}));
  EXPECT_EQ(tags_of(runtime, {.keep = {"test.c"}, .allow = {Note::drops_nan}}), Tags{"test.c"});
  EXPECT_EQ(tags_of(runtime, {.workspace_limit = 2000}), (Tags{a2, "test.b", "reference"}));
  EXPECT_EQ(tags_of(runtime, {.predicate = [](const Candidate& it) { return it.priority() == 8; }}),
            Tags{"test.b"});
  EXPECT_EQ(tags_of(runtime, {.skip_first = 1, .limit = 2}), (Tags{a2, "test.b"}));
  EXPECT_EQ(tags_of(runtime, {}, {.deterministic = true}), (Tags{a4, a2, "reference"}));
  EXPECT_REFUSED("negative", tags_of(runtime, {.limit = -1}));
}

TEST(Filters, CountLayoutCopiesAsWorkspace) {
  const Runtime runtime = runtime_with(
      {stand_in("test.picky", {OpKind::conv}, {needs::layout(Role::x, channels_last)})});
  const Graph graph = strided_conv(row_major);
  EXPECT_EQ(runtime.candidates(graph, ours()).begin()->workspace_bytes(),
            2 * 6 * 6 * sizeof(float));
  EXPECT_EQ(tags_of(runtime, {.workspace_limit = 0}, {}, graph), Tags{"reference"});
}

TEST(Needs, NameTheOffendingValue) {
  const std::vector<std::pair<Need, std::string>> cases = {
      {needs::unstrided(), "needs stride 1, got 2x2"},
      {needs::window({1, 1}), "needs window 1x1, got 3x3"},
      {needs::types({s8, u8}), "needs s8 or u8, got f32 for x"},
      {needs::type(Role::w, {bf16}), "needs w of type bf16, got f32"},
      {needs::constant(Role::w), "needs w constant, got one that changes"},
      {needs::layout(Role::x, row_major), "needs x row-major, got channels-last"},
      {needs::unit_stride(Role::x, -1),
       "needs x with stride 1 along axis -1, got strides [72, 1, 12, 2]"},
      {needs::undilated(), "not refused"},
      {needs::unquantized(), "not refused"},
      {needs::single_precision(), "not refused"},
      {needs::type(Role::mask, {s8}), "not refused"}};
  for (const auto& [need, reason] : cases) {
    const Runtime runtime = runtime_with({stand_in("test.picky", {OpKind::conv}, {need})});
    const Explanation explanation = runtime.explain(strided_conv(channels_last));
    EXPECT_EQ(reason_of(explanation.steps[0].refusals, "test.picky"), reason);
  }
}

TEST(Needs, TheReasonGivenIsTheOneThatNoAlternativeCanMend) {
  const Runtime runtime = runtime_with({stand_in(
      "test.picky", {OpKind::conv},
      {needs::layout(Role::x, channels_last), needs::no_epilogue(), needs::unstrided()})});
  const Error error = runtime.try_plan(strided_conv(row_major), {{.keep = {"test."}}}).error();
  EXPECT_EQ(reason_of(error.refusals(), "test.picky"), "needs stride 1, got 2x2");
}

TEST(Failure, ABuildThatFailsIsLoggedAndPassedOver) {
  std::vector<std::string> warnings;
  const auto log = [&](LogLevel level, std::string_view line) {
    if (level == LogLevel::warning) warnings.emplace_back(line);
  };
  const Runtime runtime = runtime_with(
      {failing_to_build(softmax_engine("test.a", 9)), softmax_engine("test.b", 8)}, {.log = log});
  EXPECT_EQ(runtime.plan(softmax_graph(), {ours({.limit = 1})}).steps()[0].tag, "test.b");
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("no luck"), HasSubstr("--impl='test.a'"))));
}

TEST(Failure, TheErrorCarriesEveryEnginesReason) {
  Engine vendor = softmax_engine("test.vendor", 1);
  vendor.configs = [](const Request&) { return Error(ErrorCode::unsupported, "not today"); };
  Engine remote = softmax_engine("test.remote", 1);
  remote.device = "cuda";
  const Runtime runtime =
      runtime_with({vendor, remote, failing_to_build(softmax_engine("test.a", 9)),
                    softmax_engine("test.lossy", 1, {Note::saturates})});
  const PlanOptions options{ours({.exclude = {Note::reference}})};
  const Error error = runtime.try_plan(softmax_graph(), options).error();
  EXPECT_EQ(error.code(), ErrorCode::unsupported);
  EXPECT_EQ(reason_of(error.refusals(), "test.a"), "failed to build: no luck");
  EXPECT_EQ(reason_of(error.refusals(), "test.vendor"), "not today");
  EXPECT_EQ(reason_of(error.refusals(), "test.remote"), "needs a cuda device, got cpu");
  EXPECT_THAT(reason_of(error.refusals(), "test.lossy"), HasSubstr("saturates"));
  EXPECT_THAT(error.what(), AllOf(HasSubstr("softmax"), HasSubstr("test.vendor: not today")));

  const Explanation explanation = runtime.explain(softmax_graph(), options);
  EXPECT_THAT(explanation.steps.at(0).ranking, IsEmpty());
  EXPECT_EQ(explanation.steps[0].refusals.size(), error.refusals().size());
}

TEST(Pinning, BuildsOneCandidateForItsPieceOnly) {
  const Runtime runtime =
      runtime_with({softmax_engine("test.a", 1000), softmax_engine("test.ab", 999),
                    failing_to_build(softmax_engine("test.broken", 998))});
  Graph graph;
  graph.output("y", softmax(softmax(graph.input("x", f32, {4}))));
  std::vector<Candidate> candidates;
  for (const Candidate& it : runtime.candidates(graph, {.keep = {"test."}}))
    candidates.push_back(it);
  ASSERT_EQ(candidates.size(), 6);
  const Plan plan = runtime.plan(graph, candidates[4]);
  EXPECT_EQ(plan.steps()[0].tag, "test.a");
  EXPECT_EQ(plan.steps()[1].tag, "test.ab");
  EXPECT_EQ(runtime.plan(graph, candidates[1]).steps()[0].tag, "test.ab");
  EXPECT_REFUSED("no luck", runtime.plan(graph, candidates[2]));
  EXPECT_REFUSED("which this graph lacks", runtime.plan(softmax_graph(), candidates[4]));
}

TEST(Pinning, ATagBindsOnlyThePiecesThatHaveIt) {
  const Runtime runtime = runtime_with(
      {with_tiles(softmax_engine("test.a", 1)), stand_in("test.matmul", {OpKind::matmul})});
  Graph graph;
  const Tensor x = graph.input("x", f32, {4, 4});
  graph.output("y", softmax(matmul(x, x)));
  EXPECT_NE(runtime.plan(graph).steps()[1].tag, "test.a[tile=2]");
  const Plan plan = runtime.plan(graph, {.pin = {"absent", "test.a[tile=2]"}});
  EXPECT_EQ(plan.steps()[0].tag, "test.matmul");
  EXPECT_EQ(plan.steps()[1].tag, "test.a[tile=2]");
}

TEST(Explain, PrintsEachStepWithItsRanksAndRefusals) {
  const Runtime runtime =
      runtime_with({stand_in("test.picky", {OpKind::conv}, {needs::layout(Role::x, channels_last)}),
                    stand_in("test.dense", {OpKind::conv}, {needs::unstrided()})});
  std::ostringstream text;
  text << runtime.explain(strided_conv(row_major), {ours()});
  EXPECT_THAT(text.str(), StartsWith("step 1 of 2: layout copy\n"));
  EXPECT_THAT(text.str(), HasSubstr("step 2 of 2: conv 3x3 stride 2x2, then relu\n"));
  EXPECT_THAT(text.str(), ContainsRegex("\\*  1  test.picky +1000 +288 B  with layout"));
  EXPECT_THAT(text.str(), ContainsRegex("-  test.dense +needs stride 1, got 2x2\n"));
}

TEST(Log, TellsOfSelectionsHitsAndUnwantedFallbacks) {
  std::vector<std::string> lines;
  const auto log = [&](LogLevel level, std::string_view line) {
    lines.push_back((level == LogLevel::warning ? "! " : "") + std::string(line));
  };
  const Runtime runtime =
      runtime_with({softmax_engine("test.a", 1000)}, {.threads = 3, .log = log});
  const Plan plan = runtime.plan(softmax_graph());
  runtime.plan(softmax_graph());
  runtime.plan(softmax_graph(), {{.keep = {"reference"}}});
  EXPECT_TRUE(runtime.plan(softmax_graph(), {{.skip = {"test.", "cpu."}}}).uses_reference());
  const std::string command =
      "keirin bench --problem --threads=3 --impl='test.a' '" + plan.steps()[0].problem.text() + "'";
  EXPECT_THAT(lines, ElementsAre(AllOf(StartsWith("selected test.a"), EndsWith(command)),
                                 AllOf(StartsWith("cache hit"), EndsWith(command)),
                                 StartsWith("selected reference"), StartsWith("! fell back")));
}

TEST(Registry, ANewEngineReplacesCachedChoices) {
  Runtime runtime = runtime_with({});
  runtime.plan(softmax_graph());
  runtime.add_engine(softmax_engine("test.late", 1000));
  EXPECT_EQ(runtime.plan(softmax_graph()).steps()[0].tag, "test.late");
  EXPECT_REFUSED("already an engine named \"test.late\"",
                 runtime.add_engine(softmax_engine("test.late", 1)));
  EXPECT_REFUSED("no build function", runtime.add_engine({.name = "test.idle"}));
}

TEST(Plugins, AreFoundBesideTheLibraryAndLoadedOnce) {
  std::string line;
  Runtime runtime({.log = [&](LogLevel, std::string_view text) { line = text; }});
  runtime.load_plugin("test_current");
  runtime.load_plugin("test_current");
  float x = 0;
  float y = 0;
  runtime.plan(softmax_graph(1)).run({{x_uid, &x}, {y_uid, &y}});
  EXPECT_EQ(y, 42);
  EXPECT_THAT(line, HasSubstr("keirin bench --plugin=test_current --problem"));
}

TEST(Plugins, AreLoadedFromTheEnvironment) {
  const std::size_t built_in = Runtime().engines().size();
  setenv("KEIRIN_PLUGINS", "test_current::test_current", 1);
  EXPECT_EQ(Runtime().engines().size(), built_in + 1);
  setenv("KEIRIN_PLUGINS", "test_current:absent", 1);
  EXPECT_REFUSED("\"absent\"", Runtime());
  unsetenv("KEIRIN_PLUGINS");
}

TEST(Plugins, OneThatIsMissingOrOfAnotherVersionIsRefusedByName) {
  Runtime runtime;
  const Error stale = error_of([&] { runtime.load_plugin("test_future"); });
  EXPECT_EQ(stale.code(), ErrorCode::plugin);
  EXPECT_THAT(stale.what(), HasSubstr("\"test_future\" was built for interface version"));
  EXPECT_REFUSED("libkeirin_absent.so", runtime.load_plugin("absent"));
}

}  // namespace
}  // namespace keirin::test
