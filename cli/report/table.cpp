#include "cli/report/table.hpp"

namespace keirin::cli {

std::string tabulate(const std::vector<Words>& rows, std::string_view right) {
  std::vector<std::size_t> widths;
  for (const Words& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  Words lines;
  for (Words row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const bool to_right = i < right.size() && right[i] == 'r';
      if (!to_right && i + 1 == row.size()) continue;
      row[i].insert(to_right ? 0 : row[i].size(), widths[i] - row[i].size(), ' ');
    }
    lines.push_back(join(row, "  "));
  }
  return join(lines, "\n");
}

}  // namespace keirin::cli
