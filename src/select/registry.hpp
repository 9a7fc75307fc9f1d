// The engines that a runtime knows.
#pragma once

#include <keirin/engine.hpp>

#include "src/core/fork.hpp"

namespace keirin::detail {

struct RegisteredEngine {
  Engine engine;
  std::string plugin;  ///< The name that it was loaded by, if it came from one.
};

/// The engines at one moment, which a choice can use while more are being added.
struct EngineList {
  std::vector<std::shared_ptr<const RegisteredEngine>> entries;  ///< By name.
  int generation = 0;  ///< Differs between any two lists of one registry.

  /// The engine that can `evaluate` this operation.
  const Engine& reference_for(OpKind kind) const;
};

class Registry {
 public:
  std::shared_ptr<const EngineList> list() const;
  /// Adds all or none.
  void add(std::vector<Engine> engines, const std::string& plugin = {});
  void add_priority_rule(const std::string& engine, PriorityRule rule);
  /// False if it was loaded before.
  bool load_plugin(const std::string& name);

 private:
  mutable BriefMutex list_mutex_;
  std::shared_ptr<const EngineList> list_ = std::make_shared<EngineList>();
  BriefMutex plugins_mutex_;
  std::vector<void*> plugins_;
};

}  // namespace keirin::detail
