#include "engines/cpu/cores.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <set>

#include "engines/cpu/affinity.hpp"

namespace keirin::engines {
namespace {

constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

/// The cores' worth of time that one group grants, rounded up.
std::int64_t quota_of(const std::string& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : unlimited;
}

/// A scheduler limits a group above the job's own, and a container sees only the mount's top.
std::int64_t least_quota(const std::string& mount, std::string group) {
  std::int64_t least = quota_of(mount);
  for (; group.size() > 1 && group.starts_with('/'); group.resize(group.rfind('/'))) {
    least = std::min(least, quota_of(mount + group));
  }
  return least;
}

int within_quota(std::int64_t cores, const std::string& root) {
  // Each line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controllers.
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string controllers, group;
       std::getline(lines.ignore(std::numeric_limits<int>::max(), ':'), controllers, ':') &&
       std::getline(lines, group);) {
    const bool is_version_1 = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!is_version_1 && !controllers.empty()) continue;
    const char* const mount = is_version_1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
    cores = std::min(cores, least_quota(root + mount, group));
  }
  return static_cast<int>(cores);
}

/// The first of the hardware threads that share a processor's core, or itself if that is unknown.
/// Highway's `Topology` knows this too, but it aborts the process where a NUMA node lists more
/// processors than are reported online.
int first_sibling(int processor, const std::string& root) {
  std::ifstream siblings(root + "/sys/devices/system/cpu/cpu" + std::to_string(processor) +
                         "/topology/thread_siblings_list");
  int first = 0;
  return siblings >> first ? first : processor;
}

}  // namespace

int usable_cores(const std::string& root) {
  std::set<int> cores;
  for (const int processor : processors_in_affinity()) cores.insert(first_sibling(processor, root));
  return within_quota(std::ssize(cores), root);
}

int usable_processors(const std::string& root) {
  return within_quota(std::ssize(processors_in_affinity()), root);
}

}  // namespace keirin::engines
