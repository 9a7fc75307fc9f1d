#include "src/graph/definition.hpp"

namespace keirin::detail {
const Definition recurrent_definition = {.outputs = nullptr};
const Definition recurrent_gradient_definition = {.outputs = nullptr};
}  // namespace keirin::detail
