#include "engines/cpu/gemm/reblocking.hpp"

namespace keirin::engines {

Engine reblocked(Engine engine, Config (*config_with)(const Request&, Premise)) {
  engine.name += ".reblocked";
  engine.priority = {{.priority = 10}};
  // Such a plan is never raced, and which blocks differ depends on the threads.
  engine.needs.push_back({"a plan that need not be deterministic", [](const Request& request) {
                            return !request.problem.numerics.deterministic;
                          }});
  engine.configs = [config_with](const Request& request) {
    std::vector<Config> list;
    for (const Premise premise :
         {Premise::usual, Premise::cold_right, Premise::cold_left, Premise::short_depth}) {
      Config config = config_with(request, premise);
      const auto has_its_blocks = [&](const Config& earlier) {
        return std::ranges::equal(earlier.knobs, config.knobs, {}, &Knob::value, &Knob::value);
      };
      if (std::ranges::none_of(list, has_its_blocks)) list.push_back(std::move(config));
    }
    list.erase(list.begin());
    return list;
  };
  return engine;
}

}  // namespace keirin::engines
