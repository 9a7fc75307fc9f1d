#include "cli/drivers/skip.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace keirin::cli {

void require(bool condition, std::string_view what) {
  if (!condition) throw Skip{"Invalid case", std::string(what)};
}

void lack(std::string_view feature) { throw Skip{fmt::format("Case not supported: {}", feature)}; }

void require_memory(double bytes) {
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE);
  if (bytes > memory) throw Skip{"Not enough RAM", fmt::format("it needs {:.3g} bytes", bytes)};
}

}  // namespace keirin::cli
