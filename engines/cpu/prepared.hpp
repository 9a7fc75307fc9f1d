// For engines whose kernel is a light object that knows its own workspace. It is made when the
// configs are listed and travels in its config, so its sizes are worked out in one place.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::engines {

template <class Prepared, class... Parameters>
Config prepared(Parameters&&... parameters) {
  const auto object = std::make_shared<const Prepared>(std::forward<Parameters>(parameters)...);
  Config config{.workspace = object->workspace()};
  Kernel kernel{.run = [object](const Context& context) { object->run(context); }};
  if constexpr (requires { object->packing(); }) {
    config.packing = object->packing();
    if (config.packing) kernel.pack = [object](const Context& context) { object->pack(context); };
  }
  config.detail = std::move(kernel);
  return config;
}

/// The `build` of such an engine.
inline Kernel take_prepared(const Request& /*request*/, const Config& config) {
  return std::any_cast<Kernel>(config.detail);
}

}  // namespace keirin::engines
