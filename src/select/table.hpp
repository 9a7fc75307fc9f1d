// Aligned tables, for people.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace keirin::detail {

using Row = std::vector<std::string>;

/// The last cell of a row runs on, and does not widen its column.
void print_table(std::ostream& stream, const std::vector<Row>& rows);

/// "12 KiB"
std::string bytes_text(std::size_t bytes);
/// "3.20 us" or "1.500 ms"
std::string seconds_text(double seconds);

}  // namespace keirin::detail
