// Where oneDNN's numerics depart from Keirin's.
#pragma once

#include <keirin/engine.hpp>

#include "engines/onednn/translation.hpp"

namespace keirin::onednn {

std::string name_of(const Implementation& implementation);
std::vector<Note> notes_of(const Translation& translation, const Implementation& implementation);

}  // namespace keirin::onednn
