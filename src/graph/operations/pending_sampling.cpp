#include "src/graph/definition.hpp"

namespace keirin::detail {
const Definition interpolate_definition = {.outputs = nullptr};
const Definition interpolate_gradient_definition = {.outputs = nullptr};
const Definition grid_sample_definition = {.outputs = nullptr};
const Definition grid_sample_gradient_definition = {.outputs = nullptr};
const Definition roi_align_definition = {.outputs = nullptr};
const Definition roi_align_gradient_definition = {.outputs = nullptr};
}  // namespace keirin::detail
