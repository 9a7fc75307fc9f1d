// Two of the GPU's targets: the bandwidth of our kernels, and the time that a call adds.
#include <fmt/format.h>

#include <chrono>
#include <keirin/keirin.hpp>

#include "engines/cuda/status.hpp"

namespace keirin {
namespace {

constexpr double bandwidth_target = 0.8;
constexpr double overhead_target = 3e-6;
constexpr int rounds = 10;

/// A plan of one input and one output, with its buffers.
class Job {
 public:
  using Build = std::function<Tensor(Graph&, const Tensor&)>;

  Job(const Runtime& runtime, const Dims& dims, const Layout& layout, const Build& build,
      const std::optional<Layout>& result_layout = {}) {
    Graph graph;
    const Tensor x = graph.input("x", f16, dims, layout);
    const Tensor y = graph.output("y", build(graph, x), result_layout);
    plan_ = runtime.plan(graph);
    for (const Uid uid : {x.uid(), y.uid()}) {
      const std::size_t size = plan_->spec(uid).bytes();
      bindings_.push_back({uid, memory_.emplace_back(runtime.device().allocate(size)).get()});
      KEIRIN_CUDA(cudaMemsetAsync(memory_.back().get(), 0x3c, size, nullptr));  // About 1.06.
      bytes += size;
    }
  }

  void operator()() const { plan_->run(bindings_); }
  std::string tag() const { return plan_->steps().front().tag; }

  std::size_t bytes = 0;

 private:
  std::optional<Plan> plan_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<Binding> bindings_;
};

double best_of_rounds(const std::function<double()>& seconds) {
  double best = seconds();
  for (int round = 1; round < rounds; ++round) best = std::min(best, seconds());
  return best;
}

/// A few runs in a row, so that launching overlaps with running.
double device_seconds(Device& device, const std::function<void()>& work) {
  constexpr int runs = 8;
  return best_of_rounds([&] {
    return device.time([&] {
      for (int run = 0; run < runs; ++run) work();
    }) / runs;
  });
}

/// Few enough calls that the GPU's queue never fills.
double host_seconds(Device& device, const std::function<void()>& call) {
  constexpr int calls = 200;
  return best_of_rounds([&] {
    std::chrono::duration<double> taken{};
    device.time([&] {
      const auto start = std::chrono::steady_clock::now();
      for (int index = 0; index < calls; ++index) call();
      taken = std::chrono::steady_clock::now() - start;
    });
    return taken.count() / calls;
  });
}

const char* verdict(bool is_met) { return is_met ? "met" : "MISSED"; }

void report_bandwidth(const Runtime& runtime, std::int64_t batch) {
  Device& device = runtime.device();
  const Dims image = {batch, 64, 112, 112};
  const Dims rows = {batch * 196, 4096};
  const std::size_t size = image.product() * bits_of(f16) / 8;
  const std::array buffers = {device.allocate(size), device.allocate(size)};
  const double copy_rate = 2.0 * size / device_seconds(device, [&] {
                             KEIRIN_CUDA(cudaMemcpyAsync(buffers[0].get(), buffers[1].get(), size,
                                                         cudaMemcpyDeviceToDevice, nullptr));
                           });
  fmt::print("A device copy moves {:.0f} GB/s. The target is {:.0f}% of that.\n", 1e-9 * copy_rate,
             100 * bandwidth_target);
  const auto report = [&](const char* name, const Job& job) {
    const double share = job.bytes / device_seconds(device, job) / copy_rate;
    fmt::print("  {:<26}{:>4.0f}%  {:<8}{}\n", name, 100 * share,
               verdict(share >= bandwidth_target), job.tag());
  };
  const auto pooled = [](Graph&, const Tensor& x) {
    return pool(x, {.window = {3, 3}, .stride = {2, 2}, .padding = {1, 1}});
  };
  report("max pool, channels-last", {runtime, image, channels_last, pooled});
  report("max pool, channels-first", {runtime, image, channels_first, pooled});
  report("layout copy", {runtime, image, channels_first, [](Graph&, const Tensor& x) { return x; },
                         channels_last});
  report("group norm", {runtime, image, channels_first,
                        [](Graph&, const Tensor& x) { return group_norm(x, 32); }});
  const std::pair<const char*, Job::Build> of_rows[] = {
      {"pointwise chain", [](Graph&, const Tensor& x) { return relu(linear(x, 2, 1)); }},
      {"conversion", [](Graph&, const Tensor& x) { return convert(x, f32); }},
      {"softmax", [](Graph&, const Tensor& x) { return softmax(x); }},
      {"layer norm", [](Graph&, const Tensor& x) { return layer_norm(x); }},
      {"RMS norm", [](Graph&, const Tensor& x) { return rms_norm(x); }},
      {"sum", [](Graph&, const Tensor& x) { return reduce(x, {ReduceMode::sum, {1}}); }}};
  for (const auto& [name, build] : of_rows) report(name, {runtime, rows, row_major, build});
}

/// The vendors' own time in a call cannot be told from ours, so theirs have no verdict.
void report_overhead(const Runtime& runtime) {
  Device& device = runtime.device();
  const std::shared_ptr<void> word = device.allocate(sizeof(int));
  const double bare = host_seconds(
      device, [&] { KEIRIN_CUDA(cudaMemsetAsync(word.get(), 0, sizeof(int), nullptr)); });
  fmt::print("A bare launch takes the host {:.1f} us. The target is to add under {:.0f} us.\n",
             1e6 * bare, 1e6 * overhead_target);
  const auto report = [&](bool is_ours, const Job::Build& build) {
    const Job job(runtime, {1, 8, 8, 8}, channels_last, build);
    const double added = host_seconds(device, job) - bare;
    fmt::print("  {:>+6.1f} us  {:<8}{}\n", 1e6 * added,
               is_ours ? verdict(added < overhead_target) : "", job.tag());
  };
  const std::array<std::uint16_t, 64> zeros = {};
  report(true, [](Graph&, const Tensor& x) { return relu(x); });
  report(false, [&](Graph& graph, const Tensor& x) {
    return conv(x, graph.constant("w", f16, {8, 8, 1, 1}, zeros.data()));
  });
  report(false, [&](Graph& graph, const Tensor& x) {
    return matmul(transpose(x, {0, 2, 3, 1}), graph.constant("w", f16, {8, 8}, zeros.data()));
  });
}

}  // namespace
}  // namespace keirin

/// The one argument is the batch size. By default the tensors are eight times an H100's cache.
int main(int count, char** arguments) try {
  const keirin::Runtime runtime({.device = keirin::cuda(), .store = ""});
  keirin::report_bandwidth(runtime, count > 1 ? std::stoi(arguments[1]) : 256);
  keirin::report_overhead(runtime);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
