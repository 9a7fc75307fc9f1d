#include "src/select/registry.hpp"

#include "src/core/fail.hpp"
#include "src/select/candidate.hpp"
#include "src/select/plugin.hpp"

namespace keirin::detail {
namespace {

void validate(const Engine& engine) {
  // Tags add brackets to the name, and commands put them between quotes.
  if (engine.name.empty() || engine.name.find_first_of("[]'\" \t\n") != std::string::npos) {
    fail("engine \"{}\" needs a name without spaces, quotes or brackets", engine.name);
  }
  if (!engine.build) fail("engine \"{}\" has no build function", engine.name);
  for (const Need& need : engine.needs) {
    if (!need.holds) fail("engine \"{}\" has no test for its need \"{}\"", engine.name, need.name);
  }
}

}  // namespace

const Engine& EngineList::reference_for(OpKind kind) const {
  for (const auto& entry : entries) {
    const Engine& engine = entry->engine;
    if (engine.evaluate && contains(engine.notes, Note::reference) && contains(engine.ops, kind)) {
      return engine;
    }
  }
  fail(ErrorCode::unsupported, "reference: no engine can evaluate {}", name_of(kind));
}

std::shared_ptr<const EngineList> Registry::list() const {
  const std::lock_guard lock(list_mutex_);
  return list_;
}

void Registry::add(std::vector<Engine> engines, const std::string& plugin) {
  const std::lock_guard lock(list_mutex_);
  EngineList list = *list_;
  ++list.generation;
  for (Engine& engine : engines) {
    validate(engine);
    const auto next = std::ranges::find_if(
        list.entries, [&](const auto& entry) { return entry->engine.name >= engine.name; });
    if (next != list.entries.end() && (*next)->engine.name == engine.name) {
      fail("there is already an engine named \"{}\"", engine.name);
    }
    list.entries.insert(
        next, std::make_shared<RegisteredEngine>(RegisteredEngine{std::move(engine), plugin}));
  }
  list_ = std::make_shared<EngineList>(std::move(list));
}

void Registry::add_priority_rule(const std::string& engine, PriorityRule rule) {
  const std::lock_guard lock(list_mutex_);
  EngineList list = *list_;
  ++list.generation;
  const auto entry = std::ranges::find_if(
      list.entries, [&](const auto& each) { return each->engine.name == engine; });
  if (entry == list.entries.end()) fail("there is no engine named \"{}\"", engine);
  const auto changed = std::make_shared<RegisteredEngine>(**entry);
  changed->engine.priority.insert(changed->engine.priority.begin(), std::move(rule));
  *entry = changed;
  list_ = std::make_shared<EngineList>(std::move(list));
}

bool Registry::load_plugin(const std::string& name) {
  const std::lock_guard lock(plugins_mutex_);
  void* const append = entry_point_of(name, "keirin_plugin_engines");
  if (contains(plugins_, append)) return false;
  try {
    std::vector<Engine> engines;
    reinterpret_cast<void (*)(std::vector<Engine>&)>(append)(engines);
    add(std::move(engines), name);
  } catch (const std::exception& exception) {
    fail(ErrorCode::plugin, "cannot load plugin \"{}\": {}", name, exception.what());
  }
  plugins_.push_back(append);
  return true;
}

}  // namespace keirin::detail
