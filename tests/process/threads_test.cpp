// The library's threads among the process's own: forks, idleness and the number of cores.
#include <dlfcn.h>
#include <fmt/format.h>
#include <sched.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <thread>

#include "engines/cpu/affinity.hpp"
#include "engines/cpu/cores.hpp"
#include "tests/cli/invoke.hpp"
#include "tests/process/child.hpp"
#include "tests/support/layer.hpp"

namespace keirin::test {
namespace {

/// Holds up the first thread that passes, until it is opened.
class Turnstile {
 public:
  void pass() {
    if (is_used_.exchange(true)) return;
    reached_.set_value();
    opened_.get_future().wait();
  }
  void wait_until_reached() { reached_.get_future().wait(); }
  void open() { opened_.set_value(); }

 private:
  std::atomic<bool> is_used_ = false;
  std::promise<void> reached_;
  std::promise<void> opened_;
};

enum class Stage : std::uint8_t { building, packing, running };

class Forking : public cli::WithFiles {
 protected:
  /// The built-in engine for matmul, with a turnstile at one stage.
  static Engine held_up(Stage stage, Turnstile& turnstile) {
    Engine engine = *std::ranges::find(built_in, "cpu.matmul.tiled", &Engine::name);
    engine.name = "test.held_up";
    engine.priority = {{.priority = 1000}};
    engine.build = [stage, &turnstile, build = engine.build](const Request& request,
                                                             const Config& config) {
      Kernel kernel = build(request, config);
      if (stage == Stage::building) turnstile.pass();
      auto& call = stage == Stage::packing ? kernel.pack : kernel.run;
      call = [&turnstile, call](const Context& context) {
        turnstile.pass();
        call(context);
      };
      return kernel;
    };
    return engine;
  }

  bool plans_and_runs(const Runtime& runtime, int shape, Effort effort) const {
    return layer.is_right(runtime.plan(layer.graph(shape % Layer::shapes), {.effort = effort}));
  }

  static inline const std::vector<Engine> built_in = Runtime({.store = ""}).engines();
  const Layer layer;
};

TEST_F(Forking, AChildDoesAgainWhatAnotherThreadWasInTheMiddleOf) {
  for (const Effort effort : {Effort::heuristic, Effort::measure}) {
    for (const Stage stage : {Stage::building, Stage::packing, Stage::running}) {
      Turnstile turnstile;
      const Runtime runtime = runtime_with({held_up(stage, turnstile)}, {.threads = 2});
      const auto work = [&] { EXPECT_TRUE(plans_and_runs(runtime, Layer::shapes - 1, effort)); };
      const std::jthread other(work);
      turnstile.wait_until_reached();
      EXPECT_TRUE(in_child(work)) << "at stage " << static_cast<int>(stage);
      turnstile.open();
    }
  }
}

TEST_F(Forking, AChildUsesTheRuntimeAndTheStoreThatOtherThreadsWereBusyWith) {
  Runtime runtime({.threads = 2, .cache_bytes = 12'000, .store = path("store")});
  Store store(path("store"));
  const auto add_race = [&](const std::string& problem) {
    const Race race{.problem = problem, .device = "any", .measurements = {{"tag"}}};
    EXPECT_EQ(store.merge({&race, 1}), 1U);
  };
  const auto repeat = [](const std::function<void(int)>& job) {
    return std::jthread([job](const std::stop_token& stop) {
      for (int round = 0; !stop.stop_requested(); ++round) {
        job(round);
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    });
  };
  const std::array others = {
      repeat([&](int round) { EXPECT_TRUE(plans_and_runs(runtime, round, Effort::heuristic)); }),
      repeat([&](int round) { EXPECT_TRUE(plans_and_runs(runtime, round, Effort::measure)); }),
      repeat([&](int /*round*/) { store.prune([](const Race& /*race*/) { return false; }); })};
  constexpr int children = 24;
  for (int child = 0; child < children; ++child) {
    ASSERT_TRUE(in_child([&] {
      runtime.add_priority_rule("reference", {});
      EXPECT_TRUE(plans_and_runs(runtime, child, Effort::measure));
      add_race(fmt::format("of child {}", child));
    }));
  }
  EXPECT_EQ(std::ranges::count(store.races(), "any", &Race::device), children);
}

/// The state letters of the process's other threads: S for one that sleeps, R for one that runs.
std::string states_of_other_threads() {
  std::string states;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string line;
    std::getline(std::ifstream(task.path() / "stat"), line);
    if (std::stoi(line) != gettid()) states += line.at(line.rfind(')') + 2);
  }
  return states;
}

TEST(IdleThreads, UseNoProcessorTime) {
  const Layer layer;
  const Plan plan = Runtime({.threads = 2}).plan(layer.graph(Layer::shapes - 1));
  EXPECT_TRUE(layer.is_right(plan));
  constexpr std::chrono::milliseconds pause{100};
  for (int wait = 0; wait < 100 && states_of_other_threads() != "S"; ++wait) {
    std::this_thread::sleep_for(pause);
  }
  ASSERT_EQ(states_of_other_threads(), "S");
  const auto others_nanoseconds = [] {
    timespec all{};
    timespec own{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
    return 1e9 * (all.tv_sec - own.tv_sec) + (all.tv_nsec - own.tv_nsec);
  };
  const double before = others_nanoseconds();
  std::this_thread::sleep_for(pause);
  EXPECT_LT(others_nanoseconds() - before, 1e6);  // The two clocks are not read at one moment.
}

class Cores : public cli::WithFiles {
 protected:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    std::ofstream(path(name)) << text;
  }
  int cores() const { return engines::usable_cores(path("")); }

  const int in_affinity = cores();
};

/// How many cores a thread may run on. 0 is this thread.
int cores_of(pid_t thread) {
  cpu_set_t allowed{};
  sched_getaffinity(thread, sizeof allowed, &allowed);
  return CPU_COUNT(&allowed);
}

void pin_this_thread() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
}

/// For a calling thread that is bound to one core, and stays so.
void expect_runtimes_on(int cores, int default_threads) {
  ASSERT_EQ(cores_of(0), 1);
  EXPECT_EQ(Runtime().threads(), default_threads);
  const Layer layer;
  const Plan plan = Runtime({.threads = 2}).plan(layer.graph(Layer::shapes - 1));
  EXPECT_TRUE(layer.is_right(plan));
  std::vector<int> of_workers;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    if (thread != gettid() && thread != getpid()) of_workers.push_back(cores_of(thread));
  }
  EXPECT_THAT(of_workers, ElementsAre(cores));
  EXPECT_EQ(cores_of(0), 1);
}

TEST_F(Cores, AreThoseOfTheAffinity) {
  EXPECT_TRUE(in_child([] {
    pin_this_thread();
    expect_runtimes_on(1, 1);
  }));
}

TEST_F(Cores, AreThoseOfTheProcessAndNotOfTheCallingThread) {
  const int all = cores_of(0);
  const int usual = Runtime().threads();
  EXPECT_TRUE(in_child([&] {
    std::jthread([&] {
      pin_this_thread();
      expect_runtimes_on(all, usual);
    });
  }));
}

/// As importing PyTorch does under OMP_PROC_BIND, which binds the main thread to one core.
bool load_binding_openmp() {
  setenv("OMP_PROC_BIND", "true", 1);
  return dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL) != nullptr && cores_of(0) == 1;
}

TEST_F(Cores, AreThoseThatTheProcessHadBeforeOpenMpBoundItsMainThread) {
  if (!in_child([] { _exit(load_binding_openmp() ? 0 : 1); })) GTEST_SKIP() << "needs libgomp";
  const int all = cores_of(0);
  const int usual = Runtime().threads();
  EXPECT_TRUE(in_child([&] {
    load_binding_openmp();
    expect_runtimes_on(all, usual);
  }));
  EXPECT_TRUE(in_child([] {
    pin_this_thread();  // As taskset does.
    load_binding_openmp();
    expect_runtimes_on(1, 1);
  }));
  EXPECT_TRUE(in_child([] {
    pin_this_thread();
    setenv("GOMP_CPU_AFFINITY", fmt::format("{},0,1", sched_getcpu()).c_str(), 1);
    load_binding_openmp();
    expect_runtimes_on(1, 1);
  }));
}

TEST_F(Cores, CountOnceHoweverManyHardwareThreadsTheyHave) {
  const std::vector<int> processors = engines::processors_in_affinity();
  if (processors.size() < 2) GTEST_SKIP() << "needs two processors";
  const auto make_siblings = [&](int processor, const std::string& list) {
    write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", processor),
          list + "\n");
  };
  // The siblings of each are outside the affinity.
  for (const int processor : processors)
    make_siblings(processor, fmt::format("{},9999", processor));
  EXPECT_EQ(cores(), std::ssize(processors));
  for (const char separator : {',', '-'}) {
    const std::string pair = fmt::format("{}{}{}", processors[0], separator, processors[1]);
    make_siblings(processors[0], pair);
    make_siblings(processors[1], pair);
    EXPECT_EQ(cores(), std::ssize(processors) - 1);
    EXPECT_EQ(engines::usable_processors(path("")), std::ssize(processors));
  }
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "100000 100000\n");
  EXPECT_EQ(engines::usable_processors(path("")), 1);
}

TEST_F(Cores, AreLimitedByAnyGroupAboveTheProcessInVersion2) {
  write("proc/self/cgroup", "0::/jobs/job:7/step\n");
  write("sys/fs/cgroup/jobs/job:7/step/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/jobs/other/cpu.max", "1000 100000\n");
  EXPECT_EQ(cores(), in_affinity);
  write("sys/fs/cgroup/jobs/job:7/cpu.max", "150000 100000\n");
  EXPECT_EQ(cores(), std::min(in_affinity, 2));
  write("sys/fs/cgroup/jobs/cpu.max", "50000 100000\n");
  EXPECT_EQ(cores(), 1);
}

TEST_F(Cores, AreLimitedByAContainerThatHidesItsGroupInVersion1) {
  write("proc/self/cgroup", "5:cpuset:/small\n4:cpuacct,cpu:/docker/1f\n1:name=systemd:/\n");
  for (const std::string group : {"sys/fs/cgroup/cpu/", "sys/fs/cgroup/cpu/small/"}) {
    write(group + "cpu.cfs_period_us", "100000\n");
    write(group + "cpu.cfs_quota_us", group.ends_with("small/") ? "1000\n" : "-1\n");
  }
  EXPECT_EQ(cores(), in_affinity);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(cores(), 1);
}

}  // namespace
}  // namespace keirin::test
