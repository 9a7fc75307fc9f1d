// How a config leads to its kernel, for engines whose workspace depends on how they cut up their
// work.
//
// `configs` makes that cut, and states its sizes. What only running needs, such as tables of
// offsets and the kernels under a guard, is left to a Recipe in `Config::detail`, which `build`
// follows. So listing a candidate costs little, and its sizes are still worked out in one place.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::engines {

/// It may be followed any number of times, with the request that its config was for.
using Recipe = std::function<Kernel(const Request&)>;

inline const Recipe& recipe_of(const Config& config) {
  return std::any_cast<const Recipe&>(config.detail);
}

/// The `build` of such an engine.
inline Kernel take_prepared(const Request& request, const Config& config) {
  Kernel kernel = recipe_of(config)(request);
  if (!config.packing) kernel.pack = {};
  return kernel;
}

/// The kernel of an object that has `run(context)` and `pack(context)`.
template <class Object, class... Parameters>
Kernel kernel_of(Parameters&&... parameters) {
  const auto object = std::make_shared<const Object>(std::forward<Parameters>(parameters)...);
  return {[object](const Context& context) { object->run(context); },
          [object](const Context& context) { object->pack(context); }};
}

/// The config of a Schedule: a class that is quick to construct, and has `workspace()` and
/// `run(context)`. It may have `knobs()`, and `packing()` and `pack(context)`, and with those
/// `is_lossless()` and `unpack(context)`. If it has `tables(request)`, they are made when the
/// kernel is built, and are the second argument of `run`.
template <class Schedule, class... Parameters>
Config prepared(Parameters&&... parameters) {
  const auto schedule = std::make_shared<const Schedule>(std::forward<Parameters>(parameters)...);
  Config config{.workspace = schedule->workspace()};
  if constexpr (requires { schedule->knobs(); }) config.knobs = schedule->knobs();
  if constexpr (requires { schedule->packing(); }) config.packing = schedule->packing();
  config.detail = Recipe([schedule]([[maybe_unused]] const Request& request) {
    Kernel kernel;
    if constexpr (requires { schedule->tables(request); }) {
      kernel.run = [schedule, tables = schedule->tables(request)](const Context& context) {
        schedule->run(context, tables);
      };
    } else {
      kernel.run = [schedule](const Context& context) { schedule->run(context); };
    }
    if constexpr (requires { schedule->packing(); }) {
      kernel.pack = [schedule](const Context& context) { schedule->pack(context); };
    }
    if constexpr (requires { schedule->is_lossless(); }) {
      if (schedule->is_lossless()) {
        kernel.unpack = [schedule](const Context& context) { schedule->unpack(context); };
      }
    }
    return kernel;
  });
  return config;
}

}  // namespace keirin::engines
