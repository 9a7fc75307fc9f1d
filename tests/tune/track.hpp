// A device whose time passes only when a kernel says so, and engines that say so.
#pragma once

#include <sstream>

#include "tests/support/devices.hpp"
#include "tests/support/engines.hpp"

namespace keirin::test {

class Track final : public DisguisedCpu {
 public:
  Track() : DisguisedCpu({.kind = "cpu", .model = "it's a \"track\"", .l3_bytes = 1 << 16}) {}

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    allocated += bytes;
    return DisguisedCpu::allocate(bytes);
  }
  void upload(void* destination, const void* source, std::size_t bytes) override {
    uploaded += bytes;
    DisguisedCpu::upload(destination, source, bytes);
  }
  double time(const std::function<void()>& work) override {
    const double start = now;
    work();
    return now - start;
  }

  double now = 0;
  std::size_t allocated = 0;
  std::size_t uploaded = 0;
};

class OnATrack : public testing::Test {
 protected:
  using Aftermath = std::function<void(const Context&)>;

  /// A right engine whose runs take so many milliseconds. Each ranks below those made before it.
  Engine runner(const std::string& name, double milliseconds, const Aftermath& aftermath = {}) {
    Engine engine = stand_in("test." + name, {OpKind::softmax}, {}, next_priority_--);
    engine.build = [=, this, right = engine.build](const Request& request, const Config& config) {
      return Kernel{[=, this, kernel = right(request, config)](const Context& context) {
        kernel.run(context);
        track->now += milliseconds * 1e-3;
        runs.push_back(name);
        if (aftermath) aftermath(context);
      }};
    };
    return engine;
  }

  Runtime runtime_of(const std::vector<Engine>& engines, RuntimeOptions options = {}) {
    options.device = track;
    options.threads = std::max(options.threads, 1);
    options.log = [this](LogLevel level, std::string_view line) {
      if (level == LogLevel::warning) warnings.emplace_back(line);
    };
    return runtime_with(engines, options);
  }

  PlanOptions at(Effort effort, std::vector<std::string> keep = {"test."}) const {
    return {.filter = {.keep = std::move(keep)}, .effort = effort, .tuning = {.clock = [this] {
                                                                     return track->now;
                                                                   }}};
  }

  std::string chosen(const Runtime& runtime, Effort effort, std::int64_t length = 4) const {
    return runtime.plan(softmax_graph(length), at(effort)).steps()[0].tag;
  }

  std::shared_ptr<Track> track = std::make_shared<Track>();
  std::vector<std::string> runs;
  std::vector<std::string> warnings;

 private:
  int next_priority_ = 1000;
};

}  // namespace keirin::test
