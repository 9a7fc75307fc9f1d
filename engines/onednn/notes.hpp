// Where oneDNN's numerics depart from Keirin's.
#pragma once

#include <keirin/engine.hpp>

#include "engines/onednn/handles.hpp"

namespace keirin::onednn {

std::string name_of(const Implementation& implementation);
std::vector<Note> notes_of(const Problem& problem, const Implementation& implementation);

}  // namespace keirin::onednn
