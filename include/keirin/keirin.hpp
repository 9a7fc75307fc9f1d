// Keirin: deep-learning operations, from a graph to a fast plan.
#pragma once

#include <keirin/functions.hpp>
#include <keirin/runtime.hpp>
