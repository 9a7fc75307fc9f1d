// Buffers are sorted by address. Usually no two of their intervals meet, and that settles it.
//
// Views of one array, such as a matrix's columns, have intervals that meet although they share
// nothing, and may be too many to compare in pairs. So a group whose intervals meet is sorted again
// by address modulo the pitch of its rows, which lays all rows on top of each other:
//
//   in memory           a a b c . a a b c . a a b c .
//   modulo the pitch    a a b c .
//
// Buffers that are apart modulo any number are apart. Those that still meet are sorted by their
// next smaller pitch, and what no pitch separates is compared exactly, in pairs.
#include "src/plan/footprint.hpp"

#include <alloca.h>

#include <numeric>

namespace keirin::detail {
namespace {

using Axis = Footprint::Axis;

/// Whether some index along each axis gives an offset from `highest - slack` to `highest`. The
/// outermost axis comes first. Where strides nest, it leaves a choice of one or two indices.
bool has_offset(std::span<const Axis> axes, std::int64_t highest, std::int64_t slack) {
  if (axes.empty()) return 0 <= highest && highest <= slack;
  const auto [stride, last_index] = axes.front();
  std::int64_t inner_reach = 0;
  std::int64_t divisor = stride;
  for (const Axis& axis : axes.subspan(1)) {
    inner_reach += axis.stride * axis.last_index;
    divisor = std::gcd(divisor, axis.stride);
  }
  if (highest < 0 || highest % divisor > slack) return false;
  for (std::int64_t index = std::min(last_index, highest / stride);
       index >= 0 && index * stride + inner_reach >= highest - slack; --index) {
    if (has_offset(axes.subspan(1), highest - index * stride, slack)) return true;
  }
  return false;
}

/// `b` starts `distance` after `a`. An element in both is at some offset from the start of `a`, and
/// at another from the end of `b`. Those add up to a known length, over the axes of both.
bool share_an_element(const Footprint& a, const Footprint& b, std::int64_t distance) {
  if (distance >= a.reach || -distance >= b.reach) return false;
  std::array<Axis, std::size_t{2} * max_rank> both{};
  const auto end =
      std::ranges::merge(a.axes, b.axes, both.begin(), std::greater(), &Axis::stride, &Axis::stride)
          .out;
  std::size_t count = 0;
  for (const Axis axis : std::span(both.begin(), end)) {
    if (count > 0 && both[count - 1].stride == axis.stride) {
      both[count - 1].last_index += axis.last_index;
    } else {
      both[count++] = axis;
    }
  }
  return has_offset({both.data(), count}, distance + b.reach - 1, a.run + b.run - 2);
}

struct Interval {
  std::uint64_t begin;
  std::uint64_t end;
  int buffer;
};

class Search {
 public:
  Search(std::span<const Footprint> footprints, std::byte* const* bases)
      : footprints_(footprints), bases_(bases) {}

  std::uint64_t address_of(int buffer) const {
    return 2 * std::uint64_t{reinterpret_cast<std::uintptr_t>(bases_[buffer])};
  }

  /// The intervals are sorted, and taken modulo `pitch` unless that is 0.
  std::optional<Overlap> among(std::span<Interval> intervals, std::int64_t pitch) const {
    for (std::size_t first = 0, last = 0; first < intervals.size(); first = ++last) {
      for (std::uint64_t end = intervals[first].end;
           last + 1 < intervals.size() && intervals[last + 1].begin < end;) {
        end = std::max(end, intervals[++last].end);
      }
      if (last == first) continue;
      if (auto found = in_group(intervals.subspan(first, last + 1 - first), pitch)) return found;
    }
    return std::nullopt;
  }

 private:
  std::optional<Overlap> in_group(std::span<Interval> group, std::int64_t pitch) const {
    std::int64_t next_pitch = 0;
    for (const Interval& each : group) {
      const std::vector<Axis>& axes = footprints_[each.buffer].axes;
      const auto outermost = std::ranges::find_if(
          axes, [&](const Axis& axis) { return pitch == 0 || axis.stride % pitch != 0; });
      if (outermost != axes.end()) next_pitch = std::gcd(next_pitch, outermost->stride);
    }
    // Each pitch is at most half of the one before, which bounds the depth of the search.
    if (next_pitch == 0 || (pitch != 0 && next_pitch > pitch / 2)) return in_pairs(group);
    sort_modulo(group, next_pitch);
    return among(group, next_pitch);
  }

  void sort_modulo(std::span<Interval> group, std::int64_t pitch) const {
    std::uint64_t end = 0;
    for (Interval& each : group) {
      const Footprint& footprint = footprints_[each.buffer];
      each.begin = address_of(each.buffer) % pitch;
      each.end = each.begin + footprint.run;
      for (const Axis& axis : footprint.axes) each.end += axis.stride % pitch * axis.last_index;
      end = std::max(end, each.end);
    }
    std::ranges::sort(group, {}, &Interval::begin);
    // What runs past the pitch comes round again, so the intervals that it meets there go last.
    auto wrapped = group.begin();
    for (; wrapped != group.end() && wrapped->begin + pitch < end; ++wrapped) {
      wrapped->begin += pitch;
      wrapped->end += pitch;
      end = std::max(end, wrapped->end);
    }
    if (wrapped == group.end()) group.front().end = end;  // They go all the way round.
    std::rotate(group.begin(), wrapped, group.end());
  }

  std::optional<Overlap> in_pairs(std::span<const Interval> group) const {
    for (const Interval& first : group) {
      const Footprint& written = footprints_[first.buffer];
      if (!written.is_written) continue;
      for (const Interval& second : group) {
        const auto distance =
            static_cast<std::int64_t>(address_of(second.buffer) - address_of(first.buffer));
        if (&second == &first || (second.buffer == written.alias && distance == 0)) continue;
        if (share_an_element(written, footprints_[second.buffer], distance)) {
          return Overlap{first.buffer, second.buffer};
        }
      }
    }
    return std::nullopt;
  }

  std::span<const Footprint> footprints_;
  std::byte* const* bases_;
};

}  // namespace

Footprint footprint_of(const TensorSpec& spec, bool is_written) {
  if (spec.elements() == 0) return {};
  const std::int64_t element = bits_of(spec.type) / 4;
  Footprint footprint{.run = element, .reach = element, .is_written = is_written};
  Dims axes = spec.axis_order();
  std::ranges::reverse(axes);
  for (const std::int64_t axis : axes) {
    if (spec.dims[axis] == 1 || spec.strides[axis] == 0) continue;
    const Axis next{spec.strides[axis] * element, spec.dims[axis] - 1};
    footprint.reach += next.stride * next.last_index;
    if (next.stride <= footprint.run) {
      footprint.run = footprint.reach;
    } else {
      footprint.axes.insert(footprint.axes.begin(), next);
    }
  }
  return footprint;
}

// Its stack is given back before the kernels run.
[[gnu::noinline]] std::optional<Overlap> find_overlap(std::span<const Footprint> footprints,
                                                      std::byte* const* bases) {
  const Search search(footprints, bases);
  auto* const intervals =
      static_cast<Interval*>(alloca((footprints.size() + 1) * sizeof(Interval)));
  Interval* end = intervals;
  for (int buffer = 0; buffer < std::ssize(footprints); ++buffer) {
    const std::uint64_t address = search.address_of(buffer);
    if (const std::int64_t reach = footprints[buffer].reach; reach > 0) {
      *end++ = {address, address + reach, buffer};
    }
  }
  std::ranges::sort(intervals, end, {}, &Interval::begin);
  return search.among({intervals, end}, 0);
}

}  // namespace keirin::detail
