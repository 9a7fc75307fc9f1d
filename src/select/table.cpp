#include "src/select/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

namespace keirin::detail {

void print_table(std::ostream& stream, const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("  {:{}}", row[column], widths[column]);
    }
    stream << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

std::string bytes_text(std::size_t bytes) {
  constexpr std::size_t kibibyte = 1024;
  if (bytes < kibibyte) return fmt::format("{} B", bytes);
  const double kibibytes = static_cast<double>(bytes) / kibibyte;
  return kibibytes < kibibyte ? fmt::format("{:.0f} KiB", kibibytes)
                              : fmt::format("{:.1f} MiB", kibibytes / kibibyte);
}

std::string seconds_text(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.2f} us", seconds * 1e6)
                        : fmt::format("{:.3f} ms", seconds * 1e3);
}

}  // namespace keirin::detail
