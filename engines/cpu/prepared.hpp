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

/// The kernel of a Schedule, with any tables as the last argument of its functions that run.
template <class Schedule>
Kernel kernel_of_schedule(const std::shared_ptr<const Schedule>& schedule, const auto&... tables) {
  Kernel kernel{[=](const Context& context) { schedule->run(context, *tables...); }};
  if constexpr (requires(Context context) { schedule->pack(context); }) {
    kernel.pack = [=](const Context& context) { schedule->pack(context); };
  }
  if constexpr (requires { schedule->is_lossless(); }) {
    if (schedule->is_lossless()) {
      kernel.unpack = [=](const Context& context) { schedule->unpack(context); };
    }
  }
  if constexpr (requires { schedule->does_shares(); }) {
    if (schedule->does_shares()) {
      kernel.run_share = [=](const Context& context, auto share, auto shares, int worker) {
        schedule->run_share(context, share, shares, worker, *tables...);
      };
    }
  }
  if constexpr (requires { schedule->share_pattern(); }) {
    kernel.share_pattern = schedule->share_pattern();
  }
  if constexpr (requires { schedule->does_lines(); }) {
    if (schedule->does_lines()) {
      kernel.run_lines = [=](const Context& context, auto first, auto end, int worker) {
        schedule->run_lines(context, {first, end}, worker, *tables...);
      };
    }
  }
  return kernel;
}

/// The same for a new object that has `run(context)`, and any of a Schedule's other functions.
template <class Object, class... Parameters>
Kernel kernel_of(Parameters&&... parameters) {
  return kernel_of_schedule(
      std::make_shared<const Object>(std::forward<Parameters>(parameters)...));
}

/// The config of a Schedule: a class that is quick to construct, and has `workspace()` and
/// `run(context)`. It may have `knobs()`; `packing()` and `pack`; `is_lossless()` and `unpack`;
/// `does_shares()`, `run_share` and `share_pattern()`; and `does_lines()` and `run_lines`. If it
/// has `tables(request)`, they are made when the kernel is built.
template <class Schedule, class... Parameters>
Config prepared(Parameters&&... parameters) {
  const auto schedule = std::make_shared<const Schedule>(std::forward<Parameters>(parameters)...);
  Config config{.workspace = schedule->workspace()};
  if constexpr (requires { schedule->knobs(); }) config.knobs = schedule->knobs();
  if constexpr (requires { schedule->packing(); }) config.packing = schedule->packing();
  config.detail = Recipe([schedule]([[maybe_unused]] const Request& request) {
    if constexpr (requires { schedule->tables(request); }) {
      using Tables = decltype(schedule->tables(request));
      return kernel_of_schedule(schedule,
                                std::make_shared<const Tables>(schedule->tables(request)));
    } else {
      return kernel_of_schedule(schedule);
    }
  });
  return config;
}

}  // namespace keirin::engines
