#include "cli/time/rotation.hpp"

#include <cmath>

#include "cli/batch/words.hpp"

namespace keirin::cli {
namespace {

/// The copies fill the caches this many times over.
constexpr double cache_fillings = 2;
/// Each copy has a plan, so a tiny problem stops here, and is then cold only in the inner caches.
constexpr double most_cold_copies = 4096;

}  // namespace

double rotation_bytes(std::string_view cold_cache, const DeviceFacts& device) {
  if (cold_cache == "none") return 0;
  const double caches = cache_fillings * (device.l3_bytes + device.cores * device.l2_bytes);
  if (cold_cache.find("+tlb") == std::string_view::npos) return caches;
  const std::string size = cold_cache.ends_with("tlb") ? "1G" : split(cold_cache, ':').back();
  return caches + std::stod(size) * (size.ends_with('G') ? 0x1p30 : 0x1p20);
}

int copies_for(double rotation_bytes, double bytes_of_one) {
  if (bytes_of_one == 0) return 1;
  return std::clamp(std::ceil(rotation_bytes / bytes_of_one), 1.0, most_cold_copies);
}

std::function<void()> in_rotation(const std::vector<Rig>& rigs) {
  return [&rigs, next = std::size_t{0}]() mutable {
    rigs[next].run();
    if (++next == rigs.size()) next = 0;
  };
}

}  // namespace keirin::cli
