// malloc suits weights badly. It keeps what is freed between living blocks, so that packing a model
// would leave both copies resident, and it takes a fault for every small page. A mapping for each
// weight would give the memory back, but most weights are smaller than a huge page.
//
// So blocks are cut one after another from a long mapping of huge pages, and each unmaps its own
// range when it is freed. Only the part of the mapping that has been cut is ever touched.
#include "src/core/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <keirin/device.hpp>
#include <limits>
#include <utility>

#include "src/core/fail.hpp"
#include "src/core/fork.hpp"

namespace keirin::detail {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
/// Each mapping ends in some small pages, and one of this length has few beside its huge ones.
constexpr std::size_t mapping_bytes = 16 * huge_page;

using Pages = WeightRecycler::Pages;

thread_local WeightRecycler* recycler = nullptr;

void unmap(Pages pages) {
  if (!pages.empty()) munmap(pages.data(), pages.size());
}

/// At least so many bytes, from the start of a huge page. It is empty if the system refuses.
Pages map(std::size_t bytes) {
  const std::size_t length = bytes + huge_page;
  void* const start =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return {};
#ifdef MADV_HUGEPAGE
  madvise(start, length, MADV_HUGEPAGE);
#endif
  const Pages pages(static_cast<std::byte*>(start), length);
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % huge_page;
  unmap(pages.first(skipped));
  return pages.subspan(skipped);
}

/// Empty if there is no room.
Pages cut(std::size_t length) {
  static BriefMutex mutex;
  static Pages uncut;
  const std::lock_guard lock(mutex);
  if (uncut.size() < length) {
    unmap(uncut);
    uncut = map(std::max(length, mapping_bytes));
    if (uncut.empty()) uncut = map(length);
    if (uncut.empty()) return {};
  }
  return std::exchange(uncut, uncut.subspan(length)).first(length);
}

/// Whole pages, recycled if possible. Empty if there is no room.
Pages obtain(std::size_t bytes) {
  if (bytes > std::numeric_limits<std::size_t>::max() / 2) return {};
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t length = (bytes + page - 1) / page * page;
  if (recycler == nullptr) return cut(length);
  if (const Pages pages = recycler->take(length); !pages.empty()) return pages;
  if (const Pages pages = cut(length); !pages.empty()) return pages;
  recycler->release();
  return cut(length);
}

void dispose_of(Pages pages) { recycler != nullptr ? recycler->keep(pages) : unmap(pages); }

}  // namespace

WeightRecycler::WeightRecycler() : outer_(std::exchange(recycler, this)) {}

WeightRecycler::~WeightRecycler() {
  release();
  recycler = outer_;
}

void WeightRecycler::keep(Pages pages) {
  unmap(take(pages.size()));
  // It takes the first vacant place, or else that of the oldest.
  const auto place =
      std::find_if(spare_.begin(), spare_.end() - 1, [](Pages it) { return it.empty(); });
  unmap(std::exchange(*place, pages));
  std::rotate(spare_.begin(), place, place + 1);
}

WeightRecycler::Pages WeightRecycler::take(std::size_t length) {
  const auto found = std::ranges::find(spare_, length, [](Pages it) { return it.size(); });
  return found == spare_.end() ? Pages() : std::exchange(*found, {});
}

void WeightRecycler::release() {
  for (Pages& pages : spare_) unmap(std::exchange(pages, {}));
}

std::shared_ptr<void> allocate_weights(std::size_t bytes) {
  static constexpr std::align_val_t alignment{Device::allocation_alignment};
  if (bytes >= fewest_mapped_bytes) {
    const Pages pages = obtain(bytes);
    if (!pages.empty()) return {pages.data(), [pages](void* /*memory*/) { dispose_of(pages); }};
  } else if (void* const memory = operator new(bytes, alignment, std::nothrow)) {
    return {memory, [](void* it) { operator delete(it, alignment); }};
  }
  fail(ErrorCode::out_of_memory, "out of memory: no room for {} bytes of weights or state", bytes);
}

}  // namespace keirin::detail
