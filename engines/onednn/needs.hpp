// What oneDNN cannot do, or would get wrong, whichever of its implementations ran.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::onednn {

std::vector<Need> engine_needs();

}  // namespace keirin::onednn
