// A Runtime: a device, its engines, its threads and the plan cache. No other state is global.
#pragma once

#include <keirin/candidate.hpp>
#include <keirin/plan.hpp>

namespace KEIRIN_API keirin {

namespace detail {
struct RuntimeData;
}

enum class LogLevel : std::uint8_t { warning, info };
using LogSink = std::function<void(LogLevel, std::string_view line)>;

struct RuntimeOptions {
  std::shared_ptr<Device> device = {};    ///< `cpu()` by default.
  int threads = 0;                        ///< 0 is one for each core.
  std::shared_ptr<ThreadPool> pool = {};  ///< The caller's threads, in place of the library's.
  std::size_t cache_bytes = std::size_t{16} << 20;  ///< For the plan cache. 0 turns it off.
  /// By default warnings go to standard error, and so does the rest if KEIRIN_LOG is set.
  LogSink log = {};
};

struct PlanOptions {
  Filter filter = {};
  Numerics numerics = {};
  int threads = 0;  ///< The most that the plan will run on. 0 is the runtime's.
  /// A forward plan. Tensors with open layouts take the layouts of their namesakes in it.
  std::optional<Plan> hint = {};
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
  explicit Runtime(RuntimeOptions options);

  /// With no engine left for some problem, the error carries every engine's reason.
  Plan plan(const Graph& graph, const PlanOptions& options = {}) const;
  Result<Plan> try_plan(const Graph& graph, const PlanOptions& options = {}) const noexcept;
  /// A plan in which this candidate does its piece of the graph, or an error if it fails to build.
  Plan plan(const Graph& graph, const Candidate& candidate, const PlanOptions& options = {}) const;

  /// For each piece of the graph in turn, its candidates, best first.
  Candidates candidates(const Graph& graph, const Filter& filter = {},
                        const Numerics& numerics = {}) const;
  Explanation explain(const Graph& graph, const PlanOptions& options = {}) const;

  /// The right values of chosen elements of an output, by their logical row-major positions.
  /// `inputs` are in host memory, laid out as `plan.spec` says; `plan` is any plan of the graph.
  /// The piece that gives the output is computed for those elements alone.
  std::vector<Expected> reference(const Graph& graph, const Plan& plan,
                                  std::span<const Binding> inputs, Uid output,
                                  std::span<const std::int64_t> positions) const;

  void add_engine(Engine engine);
  /// `name` is a path, or the name of a plugin that came with the library, such as "onednn".
  /// Loading one twice does nothing.
  void load_plugin(const std::string& name);

  std::vector<Engine> engines() const;
  Device& device() const;
  int threads() const;
  CacheStatistics cache_statistics() const;

 private:
  std::shared_ptr<detail::RuntimeData> data_;
};

std::string_view version();

}  // namespace keirin
