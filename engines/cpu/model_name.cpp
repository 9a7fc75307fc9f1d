#include "engines/cpu/model_name.hpp"

#include <fmt/ranges.h>

#include <istream>
#include <map>
#include <set>

namespace keirin::engines {

std::string model_name(std::istream&& cpuinfo) {
  std::map<std::string, std::string> fields;  // As the latest core has them.
  std::set<std::string> arm_cores;            // A chip may have several kinds.
  for (std::string line; std::getline(cpuinfo, line);) {
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    const std::string name = line.substr(0, line.find_last_not_of(" \t:", colon) + 1);
    const std::string& value = fields[name] = line.substr(colon + 2);
    // An Arm core has only numbers: its "model name", if it has one, is the architecture's.
    if (name == "CPU part") arm_cores.insert(fields["CPU implementer"] + ":" + value);
    if (name == "model name" && fields.contains("vendor_id")) return value;
  }
  if (!arm_cores.empty()) return fmt::format("Arm {}", fmt::join(arm_cores, "+"));
  // The last two are RISC-V's and POWER's.
  for (const char* name : {"model name", "uarch", "cpu"}) {
    if (fields.contains(name)) return fields[name];
  }
  return "unknown CPU";
}

}  // namespace keirin::engines
