// A Runtime: a device, its engines, its threads, the plan cache and the store.
#pragma once

#include <keirin/candidate.hpp>
#include <keirin/plan.hpp>

namespace KEIRIN_API keirin {

namespace detail {
struct RuntimeData;
}

enum class LogLevel : std::uint8_t { warning, info };
using LogSink = std::function<void(LogLevel, std::string_view line)>;

/// Calls `body` with each number below `count`, at once if it can, and returns when all are done.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& body)>;
/// A pool that runs on a framework's threads, through that framework's parallel loop.
std::shared_ptr<ThreadPool> lent_threads(int threads, ParallelFor parallel_for);

struct RuntimeOptions {
  std::shared_ptr<Device> device = {};    ///< `cpu()` by default.
  int threads = 0;                        ///< 0 is one for each core.
  std::shared_ptr<ThreadPool> pool = {};  ///< The caller's threads, in place of the library's.
  /// For the plan cache, which also holds the plans of models. 0 turns it off.
  std::size_t cache_bytes = std::size_t{16} << 20;
  /// By default warnings go to standard error, and so does the rest if KEIRIN_LOG is set.
  LogSink log = {};
  /// Where races are kept, or empty for nowhere. The file is made by the first race.
  std::string store = Store::default_path();
  std::vector<std::string> shipped_stores = {};  ///< Read as well, but never written.
};

struct PlanOptions {
  Filter filter = {};
  Numerics numerics = {};
  int threads = 0;  ///< The most that the plan will run on. 0 is the runtime's.
  /// A forward plan. Tensors with open layouts take the layouts of their namesakes in it.
  std::optional<Plan> hint = {};
  Effort effort = Effort::heuristic;
  Tuning tuning = {};
  /// Whole tags. A piece that has one of these among its candidates takes the first that builds,
  /// whatever priorities and races say. Other pieces are not affected.
  std::vector<std::string> pin = {};
};

struct CacheStatistics {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::size_t bytes = 0;         ///< Held by the plan cache.
  std::size_t packed_bytes = 0;  ///< Of packed constants, held by living plans.
};

/// Every member may be called from many threads at once.
class Runtime {
 public:
  Runtime() : Runtime(RuntimeOptions{}) {}
  /// Loads the plugins that KEIRIN_PLUGINS lists, with colons between them.
  explicit Runtime(RuntimeOptions options);

  /// With no engine left for some problem, the error carries every engine's reason.
  Plan plan(const Graph& graph, const PlanOptions& options = {}) const;
  Result<Plan> try_plan(const Graph& graph, const PlanOptions& options = {}) const noexcept;
  /// A plan in which this candidate does its piece of the graph, or an error if it fails to build.
  Plan plan(const Graph& graph, const Candidate& candidate, const PlanOptions& options = {}) const;

  /// For each piece of the graph in turn, its candidates, best first.
  Candidates candidates(const Graph& graph, const Filter& filter = {},
                        const Numerics& numerics = {}) const;
  /// Races as `plan` would.
  Explanation explain(const Graph& graph, const PlanOptions& options = {}) const;

  /// The right values of chosen elements of an output, by their logical row-major positions.
  /// `inputs` are in host memory, laid out as `plan.spec` says; `plan` is any plan of the graph.
  /// The piece that gives the output is computed for those elements alone.
  std::vector<Expected> reference(const Graph& graph, const Plan& plan,
                                  std::span<const Binding> inputs, Uid output,
                                  std::span<const std::int64_t> positions) const;

  void add_engine(Engine engine);  ///< `Engine` is in <keirin/engine.hpp>.
  /// The rule goes before those that the engine has.
  void add_priority_rule(const std::string& engine, PriorityRule rule);
  /// `name` is a path, or the name of a plugin that came with the library, such as "onednn".
  /// Loading one twice does nothing.
  void load_plugin(const std::string& name);

  std::vector<Engine> engines() const;
  Device& device() const;
  int threads() const;
  CacheStatistics cache_statistics() const;

 private:
  friend struct detail::RuntimeData;
  std::shared_ptr<detail::RuntimeData> data_;
};

std::string_view version();

}  // namespace keirin
