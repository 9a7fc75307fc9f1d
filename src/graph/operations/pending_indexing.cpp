#include "src/graph/definition.hpp"

namespace keirin::detail {
const Definition gather_elements_definition = {.outputs = nullptr};
const Definition gather_coordinates_definition = {.outputs = nullptr};
const Definition scatter_definition = {.outputs = nullptr};
const Definition update_slice_definition = {.outputs = nullptr};
}  // namespace keirin::detail
