#include <keirin/engine.hpp>

namespace keirin::engines {

#define KEIRIN_ENGINE(name) Engine name();
#include "engines/registry.def"
#undef KEIRIN_ENGINE

std::vector<Engine> built_in() {
#define KEIRIN_ENGINE(name) name(),
  return {
#include "engines/registry.def"
  };
#undef KEIRIN_ENGINE
}

}  // namespace keirin::engines
