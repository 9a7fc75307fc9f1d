#include "engines/cpu/filter/axis_filter.hpp"

namespace keirin::engines::filter {

void AxisFilter::find_runs() {
  for (std::int64_t output = outputs() - period - 1; output >= 0; --output) {
    Taps& own = taps[output];
    const Taps& next = taps[output + period];
    bool alike = own.count == next.count && (own.count == 0 || own.first + advance == next.first) &&
                 own.first_label == next.first_label && own.divisor == next.divisor;
    for (std::int64_t tap = 0; alike && weight_step != 0 && tap < own.count; ++tap) {
      alike = weight(own, tap) == weight(next, tap);
    }
    own.run = alike ? next.run + 1 : 1;
  }
}

void AxisFilter::find_pivots() {
  has_pivots = step == 1 && std::ranges::count(taps, 0, &Taps::count) == 0;
  std::int64_t pivot = -1;
  for (Taps& own : taps) {
    if (own.first >= pivot) pivot = own.first + own.count;
    own.pivot = pivot;
  }
}

bool AxisFilter::is_identity(std::int64_t inputs) const {
  if (outputs() != inputs) return false;
  for (std::int64_t output = 0; output < inputs; ++output) {
    const Taps& own = taps[output];
    if (own.count != 1 || own.first != output || label(own, 0) != 0 || weight(own, 0) != 1) {
      return false;
    }
  }
  return true;
}

std::int64_t AxisFilter::most_taps() const {
  return taps.empty() ? 0 : std::ranges::max(taps, {}, &Taps::count).count;
}

Range AxisFilter::reach(Range outputs) const {
  Range reached;
  for (std::int64_t output = outputs.begin; output < outputs.end; ++output) {
    const Taps& own = taps[output];
    if (own.count == 0) continue;
    reached.begin = reached.size() == 0 ? own.first : std::min(reached.begin, own.first);
    reached.end = std::max(reached.end, own.first + (own.count - 1) * step + 1);
  }
  return reached;
}

}  // namespace keirin::engines::filter
