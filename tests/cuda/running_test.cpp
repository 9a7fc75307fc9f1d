// Running on a GPU, real or mock. Without KEIRIN_TEST_GPU these are skipped.
#include <cuda_runtime_api.h>

#include <cmath>
#include <thread>

#include "tests/cli/invoke.hpp"
#include "tests/cuda/graphs.hpp"
#include "tests/support/devices.hpp"

namespace keirin::test {
namespace {

const Runtime& gpu() { return *gpu_under_test(); }

class OnAGpu : public cli::WithFiles {
 protected:
  void SetUp() override {
    if (gpu_under_test() == nullptr) GTEST_SKIP() << "KEIRIN_TEST_GPU is not set";
  }
};

const Filter with_all_notes = {.allow = {Note::drops_nan, Note::saturates}};

/// Checks the plan that prefers the vendor's engine for each piece, which must take `kind`.
void expect_right(const Trial& trial, OpKind kind, const Filter& filter = {}) {
  PlanOptions options = {.filter = filter};
  Filter vendors = filter;
  vendors.keep = {"cuda.cudnn", "cuda.cublaslt"};
  vendors.limit = 1;
  for (const Candidate& candidate : gpu().candidates(trial.graph, vendors))
    options.pin.push_back(candidate.tag());
  const Plan plan = gpu().plan(trial.graph, options);
  const auto step =
      std::ranges::find(plan.steps(), kind, [](const PlanStep& it) { return it.problem.kind(); });
  ASSERT_NE(step, plan.steps().end());
  EXPECT_THAT(step->tag, StartsWith("cuda.cu")) << plan;
  EXPECT_EQ(faults_of(trial.run(plan, gpu()), trial.expectations(plan)), "") << plan;
}

TEST_F(OnAGpu, ConvolutionsAreRightInThreeDirections) {
  const std::pair<Dims, ConvOptions> cases[] = {
      {{3, 3}, {.stride = {2, 1}, .padding = {1, 0}, .padding_end = {0, 2}}},
      {{2, 3}, {.dilation = {2, 1}, .groups = 2}},
      {{3}, {.padding = {1}}},
      {{2, 1, 2}, {.stride = {2, 3, 1}}}};
  for (const auto& [taps, options] : cases) {
    for (const Layout& layout : {channels_last, channels_first}) {
      Dims image = {2, 8};
      Dims filter = {16, 8 / options.groups};
      for (const std::int64_t size : taps) {
        image.push_back(size + 3);
        filter.push_back(size);
      }
      Trial trial;
      const Tensor x = trial.input("x", f16, image, uniform(-1, 1, 1), layout);
      const Tensor w = trial.input("w", f16, filter, uniform(-1, 1, 2));
      add_outputs(trial, conv(x, w, options), {x, w}, true, layout);
      expect_right(trial, OpKind::conv_weight_gradient);
    }
  }
}

TEST_F(OnAGpu, EpiloguesAreRightFusedOrSplit) {
  using enum Function;
  for (const Formula& activation : std::initializer_list<Formula>{{relu},
                                                                  {relu, 0.1},
                                                                  {clip, -1, 2},
                                                                  {hardswish, 0.25, 0.5},
                                                                  {swish, 1.5},
                                                                  {elu, 0.5},
                                                                  {linear, 2, 1},
                                                                  {gelu_erf},
                                                                  {mish}}) {
    Trial trial;
    add_residual_block(trial, f16, activation);
    expect_right(trial, OpKind::conv, with_all_notes);
  }
}

TEST_F(OnAGpu, ByDefaultANaNSurvivesARelu) {
  Trial block;
  add_residual_block(block, f16, {Function::relu},
                     [](std::int64_t position) { return position == 7 ? NAN : 0.5; });
  expect_right(block, OpKind::conv);
  Trial layer;
  const Tensor x = layer.input("x", f32, {2, 2}, listed({1, NAN, -3, 4}));
  layer.output("y", relu(matmul(x, layer.constant("w", f32, {2, 2}, listed({1, 2, 3, -4})))));
  expect_right(layer, OpKind::matmul);
}

TEST_F(OnAGpu, PoolingNormsAndAttentionAreRightInBothDirections) {
  const auto expect_both = [](OpKind forward, OpKind backward, const auto& add) {
    for (const OpKind kind : {forward, backward}) {
      Trial trial;
      add(trial, kind == backward);
      expect_right(trial, kind, with_all_notes);
    }
  };
  for_each_vendor_operation(expect_both);
}

TEST_F(OnAGpu, MatmulsAreRightInEveryArrangement) {
  struct Arrangement {
    Dims x;
    Dims w;
    Dims addend;
    Layout x_layout = row_major;
    Layout w_layout = row_major;
    Layout y_layout = row_major;
  };
  const Arrangement arrangements[] = {
      {{5, 8}, {8, 6}, {6}},
      {{5, 8}, {8, 6}, {5, 6}, ordered({1, 0}), ordered({1, 0})},
      {{5, 8}, {8, 6}, {5, 6}, strided({11, 1}), row_major, ordered({1, 0})},
      {{1, 8}, {8, 1}, {1}},
      {{2, 3, 5, 8}, {8, 6}, {2, 3, 5, 6}},
      {{4, 1, 8}, {8, 6}, {6}},
      {{2, 3, 5, 8}, {2, 1, 8, 6}, {3, 5, 6}},
      {{2, 3, 5, 8}, {2, 3, 8, 6}, {5, 1}, ordered({0, 2, 1, 3}), ordered({0, 3, 1, 2})}};
  for (const Type type : {f16, f32, f64}) {
    for (const Arrangement& each : arrangements) {
      Trial trial;
      const Tensor x = trial.input("x", type, each.x, uniform(-1, 1, 1), each.x_layout);
      const Tensor w = trial.input("w", type, each.w, uniform(-1, 1, 2), each.w_layout);
      const Tensor addend =
          trial.input("addend", type, each.addend, uniform(-1, 1, 3), each.y_layout);
      trial.output("y", pointwise({Function::gelu_tanh}, {addend + linear(matmul(x, w), 0.5)}),
                   each.y_layout);
      expect_right(trial, OpKind::matmul, with_all_notes);
    }
  }
}

TEST_F(OnAGpu, AMatmulAddsIntoItsResultInPlace) {
  Trial trial;
  const Tensor sum = trial.input("sum", f32, {5, 6}, uniform(-1, 1, 1));
  const Tensor product = matmul(trial.input("x", f32, {5, 8}, uniform(-1, 1, 2)),
                                trial.input("w", f32, {8, 6}, uniform(-1, 1, 3)));
  trial.output("y", product + trial.input("bias", f32, {6}, uniform(-1, 1, 4)) + sum, {},
               {.alias = sum});
  expect_right(trial, OpKind::matmul, with_all_notes);
  EXPECT_EQ(gpu().plan(trial.graph, {.filter = with_all_notes}).steps().size(), 1U);
}

/// Checks that all outputs are 1, on every candidate that a default plan may take.
void expect_ones(Trial& trial, const Tensor& value) {
  const Tensor y = trial.output("y", value);
  int candidates = 0;
  for (const Candidate& candidate : gpu().candidates(trial.graph)) {
    EXPECT_THAT(trial.run(gpu().plan(trial.graph, candidate), gpu())[y], Each(1))
        << candidate.tag();
    ++candidates;
  }
  EXPECT_GT(candidates, 0);
}

TEST_F(OnAGpu, ByDefaultAResidualIsAddedAfterTheBias) {
  for (const bool convolves : {false, true}) {
    Trial trial;
    const Dims dims = convolves ? Dims{1, 16, 4, 4} : Dims{4, 16};
    const Layout layout = convolves ? channels_last : row_major;
    const Tensor x = trial.input("x", bf16, dims, all_equal(0x1p56), layout);
    const Tensor w =
        trial.constant("w", bf16, convolves ? Dims{16, 16, 1, 1} : Dims{16, 16}, all_equal(1));
    const Tensor bias = trial.constant("bias", bf16, {16}, all_equal(-0x1p60));
    const Tensor zeros = convolves ? conv(x, w, {.bias = bias}) : matmul(x, w) + bias;
    expect_ones(trial, zeros + trial.input("residual", bf16, dims, all_equal(1), layout));
  }
}

TEST_F(OnAGpu, ByDefaultNoNaNOfAHiddenKeyOrValueGetsThrough) {
  for (const bool is_masked : {false, true}) {
    Trial trial;
    const Tensor keys = trial.input("keys", f16, {1, 1, 8, 16},
                                    [](std::int64_t at) { return at < 2 * 16 ? 1 : NAN; });
    AttentionOptions options = {.causal = is_masked ? Causal::none : Causal::top_left};
    if (is_masked) {
      options.mask = trial.input("mask", f16, {1, 1, 2, 8},
                                 [](std::int64_t at) { return at % 8 < 2 ? 0 : -INFINITY; });
    }
    const Tensor query = trial.input("query", f16, {1, 1, 2, 16}, all_equal(1));
    expect_ones(trial, attention(query, keys, keys, options).y);
  }
}

/// A convolution, a softmax and a matmul, so all three engines, on an input of equal values. Each
/// of the outputs is then that value plus one.
class Network {
 public:
  static constexpr std::int64_t channels = 8;
  static constexpr std::int64_t pixels = 16;

  explicit Network(const Runtime& runtime)
      : device_(runtime.device()), plan_(runtime.plan(graph())) {}

  /// One caller's buffers and stream.
  class Caller {
   public:
    Caller(const Network& network, float value) : network_(network), value_(value) {
      EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
      set(value);
    }
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller() { cudaStreamDestroy(stream); }

    /// Also spoils the output.
    void set(float value) {
      value_ = value;
      network_.device_.upload(x_.get(), std::vector(elements, value).data(), bytes);
      network_.device_.upload(y_.get(), std::vector(elements, NAN).data(), bytes);
    }
    void submit() const {
      const std::span workspace(static_cast<std::byte*>(workspace_.get()),
                                network_.plan_.workspace_bytes());
      network_.plan_.run({{0, x_.get()}, {1, y_.get()}},
                         {.workspace = workspace, .stream = stream});
    }
    std::vector<float> output() const {
      std::vector<float> values(elements);
      network_.device_.download(values.data(), y_.get(), bytes);
      return values;
    }
    void expect_done() const {
      EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
      EXPECT_THAT(output(), Each(testing::FloatNear(value_ + 1, 1e-4)));
    }

    cudaStream_t stream = nullptr;

   private:
    static constexpr std::size_t elements = channels * pixels;
    static constexpr std::size_t bytes = elements * sizeof(float);

    const Network& network_;
    float value_;
    std::shared_ptr<void> x_ = network_.device_.allocate(bytes);
    std::shared_ptr<void> y_ = network_.device_.allocate(bytes);
    std::shared_ptr<void> workspace_ = network_.device_.allocate(network_.plan_.workspace_bytes());
  };

 private:
  static Graph graph() {
    Trial trial;
    const Tensor x = trial.input("x", f32, {1, channels, 4, 4}, {}, channels_last, {.uid = 0});
    const Tensor mean =
        conv(x, trial.constant("mean", f32, {channels, channels, 1, 1}, all_equal(1.0 / channels)));
    const Tensor rows = reshape(transpose(mean, {0, 2, 3, 1}), {pixels, channels});
    const Tensor ones =
        matmul(softmax(rows), trial.constant("ones", f32, {channels, channels}, all_equal(1)));
    trial.output("y", rows + ones, row_major, {.uid = 1});
    return std::move(trial.graph);
  }

  Device& device_;
  Plan plan_;
};

TEST_F(OnAGpu, ARunCanBeCapturedEvenOnANewThreadAndReplayed) {
  const Network network(gpu());
  Network::Caller caller(network, 1);
  caller.submit();
  caller.expect_done();
  caller.set(1);
  cudaGraph_t graph = nullptr;
  std::thread([&] {
    ASSERT_EQ(cudaStreamBeginCapture(caller.stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    caller.submit();
    ASSERT_EQ(cudaStreamEndCapture(caller.stream, &graph), cudaSuccess);
  }).join();
  EXPECT_THAT(caller.output(), Each(IsNan())) << "something ran outside the stream";
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
  for (const float value : {2, 3}) {
    caller.set(value);
    ASSERT_EQ(cudaGraphLaunch(executable, caller.stream), cudaSuccess);
    caller.expect_done();
  }
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_F(OnAGpu, ThreadsShareAPlanOnStreamsOfTheirOwn) {
  const Network network(gpu());
  std::vector<std::jthread> threads;
  for (const float value : {1, 2, 3, 4}) {
    threads.emplace_back([&network, value] {
      const Network::Caller caller(network, value);
      for (int run = 0; run < 20; ++run) caller.submit();
      caller.expect_done();
    });
  }
}

/// A plan whose one kernel notes its stream and its workspace.
class OnAGpusStreams : public OnAGpu {
 protected:
  void SetUp() override {
    OnAGpu::SetUp();
    if (IsSkipped()) return;
    Runtime runtime({.device = cuda(0), .threads = 1});
    const auto note = [this](const Context& context) {
      streams.push_back(context.stream);
      workspaces.push_back(context.workspace);
    };
    runtime.add_engine(
        {.name = "noting",
         .device = "cuda",
         .ops = {OpKind::softmax},
         .configs = [](const Request&) { return std::vector{Config{.workspace = 1024}}; },
         .build = [=](const Request&, const Config&) { return Kernel{note}; }});
    Graph graph;
    const Tensor x = graph.input("x", f32, {4});
    const Tensor y = graph.output("y", softmax(x));
    plan = runtime.plan(graph, {.filter = {.keep = {"noting"}}});
    memory = runtime.device().allocate(512);
    bindings = {{x, memory.get()}, {y, static_cast<char*>(memory.get()) + 256}};
  }

  std::optional<Plan> plan;
  std::shared_ptr<void> memory;
  std::vector<Binding> bindings;
  std::vector<void*> streams;
  std::vector<void*> workspaces;
};

TEST_F(OnAGpusStreams, ThreadsOnTheirOwnDefaultStreamsShareNoWorkspace) {
  const auto run_twice = [&] {
    for (int run = 0; run < 2; ++run) plan->run(bindings, {.stream = cudaStreamPerThread});
  };
  for (int thread = 0; thread < 2; ++thread) std::thread(run_twice).join();
  EXPECT_THAT(workspaces,
              ElementsAre(workspaces[1], workspaces[0], workspaces[3], Not(workspaces[0])));
}

TEST_F(OnAGpusStreams, AProfileRunsOnTheStreamThatItIsGiven) {
  EXPECT_GE(plan->profile(bindings, {.stream = cudaStreamPerThread}).seconds.at(0), 0);
  EXPECT_THAT(streams, ElementsAre(cudaStreamPerThread));
}

TEST_F(OnAGpu, AnyPlansNextRunReportsAGathersBadIndex) {
  const Network network(gpu());
  const Network::Caller caller(network, 1);
  Trial trial;
  const Tensor at = trial.input("at", s32, {1}, {});
  const Tensor y = trial.output("y", gather(trial.constant("x", f32, {3}, listed({1, 2, 3})), at));
  const Plan plan = gpu().plan(trial.graph);
  const std::shared_ptr<void> index = gpu().device().allocate(4);
  const std::shared_ptr<void> result = gpu().device().allocate(4);
  gpu().device().upload(index.get(), std::array{7}.data(), 4);
  plan.run({{at, index.get()}, {y, result.get()}});
  cudaStreamSynchronize(nullptr);
  EXPECT_REFUSED("index 7 of an earlier run is outside its axis", caller.submit());
  caller.submit();
  caller.expect_done();
}

TEST_F(OnAGpu, AttentionsGradientIsRightInItsDeterministicFormToo) {
  Trial trial;
  add_attention(trial, Causal::top_left, /*masked=*/false, /*backward=*/true);
  expect_right(trial, OpKind::attention_gradient,
               {.exclude = {Note::nondeterministic}, .allow = with_all_notes.allow});
}

TEST_F(OnAGpu, ASecondGpuLeavesTheThreadsOwnCurrent) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count < 2) GTEST_SKIP() << "there is one GPU";
  const Runtime second({.device = cuda(1), .threads = 1});
  Trial trial;
  add_residual_block(trial, f16, {Function::relu});
  const Plan plan = second.plan(trial.graph);
  EXPECT_EQ(faults_of(trial.run(plan, second), trial.expectations(plan)), "");
  int current = -1;
  cudaGetDevice(&current);
  EXPECT_EQ(current, 0);
}

TEST_F(OnAGpu, ADownloadReportsAGathersBadIndexOnce) {
  const auto gathered = [](double index) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {3}, listed({1, 2, 3}));
    const Tensor y = trial.output("y", gather(x, trial.input("at", s32, {2}, listed({0, index}))));
    return trial.run(gpu().plan(trial.graph), gpu())[y];
  };
  EXPECT_REFUSED("index -4 of an earlier run is outside its axis", gathered(-4));
  EXPECT_THAT(gathered(-2), ElementsAre(1, 2));
}

TEST_F(OnAGpu, ALackOfMemoryNamesTheCall) {
  const auto allocate = [] { gpu().device().allocate(std::size_t{1} << 50); };
  EXPECT_THAT(
      message_thrown_by(allocate),
      testing::MatchesRegex(
          R"(cudaMalloc.* at .*device\.cpp:[0-9]+ failed with cudaErrorMemoryAllocation \(2\): out of memory)"));
}

TEST_F(OnAGpu, ARaceChecksItsWinnerAndAnotherRuntimeRebuildsItFromTheStore) {
  Trial trial;
  add_residual_block(trial, f16, {Function::relu});
  const auto runtime = [&] {
    return Runtime({.device = cuda(), .threads = 1, .store = path("store")});
  };
  const Explanation::Step raced =
      runtime().explain(trial.graph, {.effort = Effort::measure}).steps.at(0);
  ASSERT_TRUE(raced.race);
  const std::vector<Measurement>& results = raced.race->measurements;
  EXPECT_EQ(std::ranges::count(results, Verdict::disqualified, &Measurement::verdict), 0);
  const auto winner = std::ranges::find(results, Verdict::won, &Measurement::verdict);
  ASSERT_NE(winner, results.end());
  EXPECT_GT(winner->seconds, 0);
  const Runtime later = runtime();
  EXPECT_TRUE(later.explain(trial.graph).steps.at(0).race_is_stored);
  EXPECT_TRUE(starts_with_any(later.plan(trial.graph), winner->tag));
}

/// A GPU in the host's memory, whose clock shows only what its kernels add to it.
class ScriptedGpu final : public DisguisedCpu {
 public:
  ScriptedGpu() : DisguisedCpu({.kind = "cuda", .host_memory = false}) {}

  double time(const std::function<void()>& work) override {
    if (is_ruined) throw Error(ErrorCode::device, "ruined");
    seconds_ = 0;
    work();
    return seconds_;
  }
  std::vector<Engine> engines() const override { return engines_; }

  /// An engine for the ReLU of one element, which ranks below the earlier ones.
  void add_relu(const std::string& name, double seconds, double seconds_to_load = 0) {
    const auto run = [this, seconds, seconds_to_load](const Context& context) mutable {
      seconds_ += seconds + std::exchange(seconds_to_load, 0);
      const double x = read_element(f32, context.arguments.get(Role::x), 0);
      write_element(f32, context.arguments.get(Role::result), 0, std::max(x, 0.0));
    };
    engines_.push_back({.name = name,
                        .device = "cuda",
                        .ops = {OpKind::pointwise},
                        .priority = {{.priority = 50 - static_cast<int>(engines_.size())}},
                        .build = [run](const Request&, const Config&) { return Kernel{run}; }});
  }

  bool is_ruined = false;  ///< After a stray access, every call to a GPU fails.

 private:
  std::vector<Engine> engines_;
  double seconds_ = 0;
};

class AGpusRace : public cli::WithFiles {
 protected:
  Plan race() {
    Graph graph;
    graph.output("y", relu(graph.input("x", f32, {1})));
    const Runtime runtime({.device = device, .store = path("store")});
    return runtime.plan(graph, {.effort = Effort::measure});
  }

  std::shared_ptr<ScriptedGpu> device = std::make_shared<ScriptedGpu>();
};

TEST_F(AGpusRace, EndsWhenTheGpuIsRuinedAndHoldsThatAgainstNoCandidate) {
  device->add_relu("innocent", 1e-3);
  device->is_ruined = true;
  EXPECT_REFUSED("ruined", race());
  EXPECT_THAT(Store(path("store")).races(), IsEmpty());
}

TEST_F(AGpusRace, DoesNotCountTheLoadingOfAKernel) {
  device->add_relu("loaded", 1e-3);
  device->add_relu("quicker", 0.5e-3, 20e-3);
  EXPECT_EQ(race().steps().front().tag, "quicker");
}

TEST_F(OnAGpu, OurStatisticsAndAveragesAreAsExactAsBenchdnnAsks) {
  for (const std::string problem :
       {"--lnorm --tag=axb 2x3x4x19", "--bnorm --dt=bf16 --tag=axb mb3ic11ih5",
        "--bnorm --tag=axb mb5ic3ih37", "--pool --alg=avg_np ic19ih9oh7kh3ph1dh1"}) {
    EXPECT_THAT(cli::invoke("bench --engine=gpu " + problem).output, HasSubstr("passed:1"));
  }
}

TEST_F(OnAGpu, TheCommandLineChecksTimesAndSavesTheProfile) {
  const std::string layer = " --engine=gpu --dt=f16 --stag=axb --dtag=axb mb1ic8ih5oc8kh3ph1";
  setenv("KEIRIN_SAVE_DEVICE_PROFILE", path("gpu.json").c_str(), 1);
  EXPECT_THAT(cli::invoke("bench --conv --dir=FWD_I,BWD_D,BWD_WB" + layer).output,
              HasSubstr("passed:3"));
  unsetenv("KEIRIN_SAVE_DEVICE_PROFILE");
  EXPECT_EQ(cuda_profile(path("gpu.json"))->facts().model, gpu().device().facts().model);

  const cli::Invocation versus =
      cli::invoke("bench --mode=F --effort=measure --versus=cuda.cudnn --conv --dir=FWD_I" + layer);
  EXPECT_THAT(versus.after("weighted total"), ElementsAre(HasSubstr("1 of 1 problems")))
      << versus.errors;
}

}  // namespace
}  // namespace keirin::test
