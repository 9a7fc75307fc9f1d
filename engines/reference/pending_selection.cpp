#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
Element define(const TopK&, const Inputs&, Role) { return {}; }
Element define(const ArgExtreme&, const Inputs&, Role) { return {}; }
Element define(const Nonzero&, const Inputs&, Role) { return {}; }
Element define(const NonMaxSuppression&, const Inputs&, Role) { return {}; }
}  // namespace keirin::engines::definitions
