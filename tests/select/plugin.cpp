// A plugin for the tests. It is built twice, once with the wrong interface version.
#include <keirin/engine.hpp>

#ifdef FROM_THE_FUTURE
extern "C" KEIRIN_API int keirin_plugin_interface() { return keirin::plugin_interface_version + 1; }
extern "C" KEIRIN_API void keirin_plugin_engines(void* /*engines*/) { std::terminate(); }
#else
KEIRIN_PLUGIN(engines) {
  const auto answer = [](const keirin::Context& context) {
    *context.arguments.get<float>(keirin::Role::result) = 42;
  };
  engines.push_back({.name = "plugged.softmax",
                     .ops = {keirin::OpKind::softmax},
                     .priority = {{.priority = 1000}},
                     .build = [=](const auto&, const auto&) { return keirin::Kernel{answer}; }});
}
#endif
