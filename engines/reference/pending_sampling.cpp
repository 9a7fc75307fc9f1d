#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
Element define(const Interpolate&, const Inputs&, Role) { return {}; }
Element define(const InterpolateGradient&, const Inputs&, Role) { return {}; }
Element define(const GridSample&, const Inputs&, Role) { return {}; }
Element define(const GridSampleGradient&, const Inputs&, Role) { return {}; }
Element define(const RoiAlign&, const Inputs&, Role) { return {}; }
Element define(const RoiAlignGradient&, const Inputs&, Role) { return {}; }
}  // namespace keirin::engines::definitions
