#pragma once

#include <chrono>

namespace keirin::cli {

/// Adds the seconds of its own life to a total.
class Stopwatch {
 public:
  explicit Stopwatch(double& total) : total_(total) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { total_ += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  double& total_;
  Clock::time_point start_ = Clock::now();
};

/// Calls `work`, adds the seconds that it takes to `total`, and gives its result.
template <class Work>
auto timed(double& total, const Work& work) {
  const Stopwatch stopwatch(total);
  return work();
}

/// Where the time of a case, or of a whole run, went. In seconds.
struct Phases {
  double graph = 0;
  double plan = 0;
  double fill = 0;
  double execute = 0;
  double reference = 0;
  double compare = 0;
};

}  // namespace keirin::cli
