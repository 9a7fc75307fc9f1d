#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
Element define(const Recurrent&, const Inputs&, Role) { return {}; }
Element define(const RecurrentGradient&, const Inputs&, Role) { return {}; }
}  // namespace keirin::engines::definitions
