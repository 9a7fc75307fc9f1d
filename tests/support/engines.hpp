// Small engines for the tests of selection and planning.
#pragma once

#include <keirin/needs.hpp>

#include "tests/support/trial.hpp"

namespace keirin::test {

/// An engine that has only its own name, needs and priority, and gets its results from the
/// reference engine.
inline Engine stand_in(std::string name, std::vector<OpKind> ops, std::vector<Need> needs = {},
                       int priority = 1000) {
  const std::vector<Engine> engines = shared_runtime().engines();
  return {.name = std::move(name),
          .ops = std::move(ops),
          .needs = std::move(needs),
          .priority = {{.priority = priority}},
          .build = std::ranges::find(engines, "reference", &Engine::name)->build};
}

/// An engine for softmax, ahead of all others, whose kernel does whatever the test wants.
inline Engine engine_that_runs(std::function<void(const Context&)> run, Config config = {}) {
  Engine engine = stand_in("test.probe", {OpKind::softmax});
  engine.configs = [config = std::move(config)](const Request&) { return std::vector{config}; };
  engine.build = [run = std::move(run)](const Request&, const Config&) { return Kernel{run}; };
  return engine;
}

inline constexpr Uid x_uid = 101;
inline constexpr Uid y_uid = 102;

inline Graph softmax_graph(std::int64_t length = 4) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {length}, row_major, {.uid = x_uid});
  graph.output("y", softmax(x), row_major, {.uid = y_uid});
  return graph;
}

inline Runtime runtime_with(const std::vector<Engine>& engines, RuntimeOptions options = {}) {
  if (!options.log) options.log = [](LogLevel, std::string_view) {};
  Runtime runtime(options);
  for (const Engine& engine : engines) runtime.add_engine(engine);
  return runtime;
}

}  // namespace keirin::test
