#include "src/graph/definition.hpp"

namespace keirin::detail {
const Definition scan_definition = {.outputs = nullptr};
const Definition arange_definition = {.outputs = nullptr};
const Definition pad_definition = {.outputs = nullptr};
const Definition real_fft_definition = {.outputs = nullptr};
}  // namespace keirin::detail
