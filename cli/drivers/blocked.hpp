// The elements of a tensor that is stored in blocks.
#pragma once

#include <keirin/check.hpp>
#include <keirin/functions.hpp>

namespace keirin::cli {

/// The logical row-major position of a stored element, unless it is padding.
std::optional<std::int64_t> logical_position(std::int64_t stored, const BlockedLayout& layout,
                                             const Dims& dims);

/// For the stored form of a tensor of these dimensions: `fill` for its elements, and zeros for its
/// padding. The name seeds a fill that draws.
Fill blocked_fill(const Fill& fill, std::string_view name, const BlockedLayout& layout,
                  const Dims& dims);

}  // namespace keirin::cli
