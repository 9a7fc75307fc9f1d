#include "src/graph/definition.hpp"

namespace keirin::detail {
const Definition top_k_definition = {.outputs = nullptr};
const Definition arg_extreme_definition = {.outputs = nullptr};
const Definition nonzero_definition = {.outputs = nullptr};
const Definition non_max_suppression_definition = {.outputs = nullptr};
}  // namespace keirin::detail
