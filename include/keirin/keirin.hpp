// Keirin: deep-learning operations, from a graph to a fast plan.
//
// To read the API, start with graph.hpp and functions.hpp, which describe the work, and go on to
// runtime.hpp and plan.hpp, which run it. model.hpp runs it at any size, and onnx.hpp loads models.
// The interface for authors of engines is apart: read problem.hpp and engine.hpp, and include
// needs.hpp.
#pragma once

#include <keirin/functions.hpp>
#include <keirin/model.hpp>
