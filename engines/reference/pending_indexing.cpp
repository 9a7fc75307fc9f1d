#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
Element define(const GatherElements&, const Inputs&, Role) { return {}; }
Element define(const GatherCoordinates&, const Inputs&, Role) { return {}; }
Element define(const Scatter&, const Inputs&, Role) { return {}; }
Element define(const UpdateSlice&, const Inputs&, Role) { return {}; }
}  // namespace keirin::engines::definitions
