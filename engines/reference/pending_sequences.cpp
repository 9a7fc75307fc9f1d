#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
Element define(const Scan&, const Inputs&, Role) { return {}; }
Element define(const Arange&, const Inputs&, Role) { return {}; }
Element define(const Pad&, const Inputs&, Role) { return {}; }
Element define(const RealFft&, const Inputs&, Role) { return {}; }
}  // namespace keirin::engines::definitions
