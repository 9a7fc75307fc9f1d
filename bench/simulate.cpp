// `keirin_simulate MODEL.onnx [NAME=SIZE]... [THREADS]` estimates a model's time on more threads
// than the machine has. With THREADS, it lists the time of each step on that many.
//
// The model is planned for so many threads, on a pool that does each loop's tasks in turn and times
// them. The pool then deals those times to imaginary threads as the library's would, and turns a
// clock back by what they would have saved. docs/servers.md says what that leaves out.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <keirin/onnx.hpp>
#include <keirin/samples.hpp>
#include <numeric>
#include <thread>

namespace keirin::bench {
namespace {

/// An assumption: what it takes to open a loop, and to see that all its threads have left.
constexpr double loop_seconds = 1e-6;
constexpr double loop_seconds_per_thread = 30e-9;

constexpr std::array thread_counts = {1, 2, 16, 64};
constexpr int rounds = 15;
constexpr int calls_per_round = 3;
/// Longer than idle threads spin.
constexpr std::chrono::milliseconds parking_time{2};

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// When the last thread is done. Each takes its own share of the tasks, and then steals.
double finishing_time(const std::vector<double>& tasks, int threads) {
  const auto start_of = [&](int share) { return std::ssize(tasks) * share / threads; };
  std::vector<std::int64_t> next(threads);
  for (int share = 0; share < threads; ++share) next[share] = start_of(share);
  std::vector<double> free_at(threads);
  for (std::size_t claimed = 0; claimed < tasks.size(); ++claimed) {
    const auto thread = std::ranges::min_element(free_at);
    int share = static_cast<int>(thread - free_at.begin());
    while (next[share] == start_of(share + 1)) share = (share + 1) % threads;
    *thread += tasks[next[share]++];
  }
  return std::ranges::max(free_at);
}

/// Where the time of a call goes, in seconds.
struct Account {
  double serial = 0;    ///< Outside the loops.
  double tasks = 0;     ///< The mean of all threads.
  double idle = 0;      ///< Likewise, inside the loops.
  double dispatch = 0;  ///< By assumption.

  double total() const { return serial + tasks + idle + dispatch; }
};

class SimulatedPool final : public ThreadPool {
 public:
  explicit SimulatedPool(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }

  /// Every task is worker 0's, whose scratch stays in the cache as each real worker's would.
  void run(std::int64_t tasks, int workers, LoopBody body) override {
    const double start = now();
    std::vector<double> seconds(tasks);
    double before = now();
    for (std::int64_t task = 0; task < tasks; ++task) {
      body(task, 0);
      const double after = now();
      seconds[task] = after - std::exchange(before, after);
    }
    const int seats = static_cast<int>(std::clamp<std::int64_t>(tasks, 1, workers));
    const double mean = std::reduce(seconds.begin(), seconds.end()) / threads_;
    account_.tasks += mean;
    account_.idle += finishing_time(seconds, seats) - mean;
    account_.dispatch += loop_seconds + loop_seconds_per_thread * seats;
    account_.serial -= now() - start;
  }

  Account account_of(const std::function<void()>& work) {
    account_ = {};
    const double start = now();
    work();
    account_.serial += now() - start;
    return account_;
  }

 private:
  int threads_;
  Account account_;
};

/// The host, with the pool's clock, which a profile then shows.
class SimulatedCpu final : public Device {
 public:
  explicit SimulatedCpu(std::shared_ptr<SimulatedPool> pool) : pool_(std::move(pool)) {}

  const DeviceFacts& facts() const override { return host_->facts(); }
  std::shared_ptr<void> allocate(std::size_t bytes) override { return host_->allocate(bytes); }
  void upload(void* destination, const void* source, std::size_t bytes) override {
    host_->upload(destination, source, bytes);
  }
  void download(void* destination, const void* source, std::size_t bytes) override {
    host_->download(destination, source, bytes);
  }
  double time(const std::function<void()>& work) override {
    return pool_->account_of(work).total();
  }

 private:
  std::shared_ptr<Device> host_ = cpu();
  std::shared_ptr<SimulatedPool> pool_;
};

using Sizes = std::map<std::string, Dims>;

struct Simulation {
  Simulation(const std::string& path, const Sizes& sizes, int threads)
      : pool(std::make_shared<SimulatedPool>(threads)),
        model(onnx::load(path, {Runtime({.device = std::make_shared<SimulatedCpu>(pool),
                                         .pool = pool,
                                         .store = ""})})),
        inputs(sample_inputs(model.signature().inputs, sizes)) {}

  std::shared_ptr<SimulatedPool> pool;
  Model model;
  Arrays inputs;
};

template <class Value>
Value median_of(std::vector<Value> values, const auto& key) {
  std::ranges::sort(values, {}, key);
  return values[values.size() / 2];
}

void print_steps(const Simulation& simulation) {
  std::vector<Profile> profiles(rounds);
  for (Profile& each : profiles) each = simulation.model.profile(simulation.inputs);
  Profile medians = profiles.front();
  for (std::size_t step = 0; step < medians.seconds.size(); ++step) {
    std::vector<double> seconds(rounds);
    std::ranges::transform(profiles, seconds.begin(),
                           [&](const Profile& each) { return each.seconds[step]; });
    medians.seconds[step] = median_of(seconds, std::identity());
  }
  std::cout << medians;
}

/// One number of threads: simulated, and also for real if the machine has the cores.
class Row {
 public:
  Row(const std::string& path, const Sizes& sizes, int threads)
      : simulation_(path, sizes, threads) {
    if (threads > cpu()->facts().cores) return;
    real_ = onnx::load(path, {Runtime({.threads = threads, .store = ""})});
  }

  void take_turn() {
    if (real_) take_turn(*real_, measured_);
    take_turn(simulation_.model, simulated_);
  }

  Account simulated() const { return median_of(simulated_, &Account::total); }

  void print(double seconds_alone) const {
    const Account account = simulated();
    const auto ms = [](double seconds) { return fmt::format("{:.2f}", 1e3 * seconds); };
    fmt::print("| {} | {} | {} | {:.1f}x | {} | {} | {} | {} |\n", simulation_.pool->threads(),
               real_ ? ms(median_of(measured_, &Account::total).total()) : "", ms(account.total()),
               seconds_alone / account.total(), ms(account.tasks), ms(account.idle),
               ms(account.serial), ms(account.dispatch));
  }

 private:
  void take_turn(const Model& model, std::vector<Account>& accounts) const {
    const auto call = [&] { model.run(simulation_.inputs); };
    std::this_thread::sleep_for(parking_time);
    call();  // Wakes the threads, and refills the caches.
    for (int index = 0; index < calls_per_round; ++index) {
      accounts.push_back(simulation_.pool->account_of(call));
    }
  }

  Simulation simulation_;
  std::optional<Model> real_;
  std::vector<Account> simulated_;
  std::vector<Account> measured_;
};

void print_table(const std::string& path, const Sizes& sizes) {
  std::vector<Row> rows;
  rows.reserve(thread_counts.size());
  for (const int threads : thread_counts) rows.emplace_back(path, sizes, threads);
  for (int round = 0; round < rounds; ++round) {
    for (Row& row : rows) row.take_turn();
  }
  fmt::print(
      "| Threads | Measured (ms) | Simulated (ms) | Speed-up | Tasks | Idle | Serial | Dispatch |\n"
      "|---|---|---|---|---|---|---|---|\n");
  for (const Row& row : rows) row.print(rows.front().simulated().total());
}

void simulate(const std::vector<std::string>& words) {
  if (words.empty()) throw std::invalid_argument("no model is named");
  Sizes sizes;
  std::optional<int> threads;
  for (const std::string& word : std::span(words).subspan(1)) {
    if (const std::size_t equals = word.find('='); equals != std::string::npos) {
      sizes[word.substr(0, equals)] = {std::stoll(word.substr(equals + 1))};
    } else if (threads = std::stoi(word); *threads < 1) {
      throw std::invalid_argument("there must be at least 1 thread");
    }
  }
  threads ? print_steps({words[0], sizes, *threads}) : print_table(words[0], sizes);
}

}  // namespace
}  // namespace keirin::bench

int main(int count, char** arguments) try {
  keirin::bench::simulate({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << "\nusage: keirin_simulate MODEL.onnx [NAME=SIZE]... [THREADS]\n";
  return 2;
}
