// The operations that choose elements by their values. Their results are exact.
#include <numeric>

#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
namespace {

/// A NaN is larger than any number.
bool is_less(const Number& a, const Number& b) {
  if (a.is_beyond_s64() != b.is_beyond_s64()) return b.is_beyond_s64();
  if (a.integer) return *a.integer < *b.integer;
  return a.value < b.value || (std::isnan(b.value) && !std::isnan(a.value));
}

/// The positions of a line's elements from the best to the worst, with equal ones in their order.
std::vector<std::int64_t> ranking(const Stored& x, const Dims& index, int axis, bool largest) {
  std::vector<std::int64_t> positions(x.dims()[axis]);
  std::iota(positions.begin(), positions.end(), 0);
  std::vector<Number> line(positions.size());
  for (const std::int64_t at : positions) line[at] = x.number(with(index, axis, at));
  std::ranges::stable_sort(positions, [&](std::int64_t a, std::int64_t b) {
    return largest ? is_less(line[b], line[a]) : is_less(line[a], line[b]);
  });
  return positions;
}

/// The count of a list, or its rows, which are followed by rows of -1.
Element listed(std::vector<Dims> rows, Role output) {
  return [rows = std::move(rows), output](const Dims& index) {
    if (output == Role::count) return Number::whole(std::ssize(rows));
    return Number::whole(index[0] < std::ssize(rows) ? rows[index[0]][index[1]] : -1);
  };
}

/// Where a box begins and ends along one of its two axes.
template <class Real>
std::pair<Real, Real> span_of(const Stored& boxes, const Dims& box, int axis, bool centred) {
  const auto first = static_cast<Real>(boxes({box[0], box[2], axis}));
  const auto second = static_cast<Real>(boxes({box[0], box[2], axis + 2}));
  if (centred) return {first - second / 2, first + second / 2};
  return first < second ? std::pair(first, second) : std::pair(second, first);
}

template <class Real>
Real intersection_over_union(const Stored& boxes, const Dims& a, const Dims& b, bool centred) {
  Real a_area = 1;
  Real b_area = 1;
  Real shared = 1;
  for (const int axis : {0, 1}) {
    const auto [a_begin, a_end] = span_of<Real>(boxes, a, axis, centred);
    const auto [b_begin, b_end] = span_of<Real>(boxes, b, axis, centred);
    const Real begin = std::max(a_begin, b_begin);
    const Real end = std::min(a_end, b_end);
    if (end <= begin) return 0;
    a_area *= a_end - a_begin;
    b_area *= b_end - b_begin;
    shared *= end - begin;
  }
  return shared / (a_area + b_area - shared);
}

/// A rounding can decide whether a box is kept, so this computes in the operation's own type.
template <class Real>
std::vector<Dims> kept_boxes(const NonMaxSuppression& options, const Inputs& inputs) {
  const Stored boxes = inputs(Role::boxes);
  const Stored scores = inputs(Role::scores);
  std::vector<Dims> rows;
  whole_of(with(scores.dims(), 2, 1)).for_each([&](const Dims& line) {
    std::vector<Dims> kept;
    for (const std::int64_t position : ranking(scores, line, 2, true)) {
      const Dims box = with(line, 2, position);
      const auto overlaps = [&](const Dims& better) {
        return intersection_over_union<Real>(boxes, box, better, options.centred) >
               static_cast<Real>(options.iou_threshold);
      };
      if (std::ssize(kept) < options.most_per_class &&
          scores(box) > static_cast<Real>(options.score_threshold) &&
          std::ranges::none_of(kept, overlaps)) {
        kept.push_back(box);
      }
    }
    rows.insert(rows.end(), kept.begin(), kept.end());
  });
  return rows;
}

}  // namespace

Element define(const TopK& top, const Inputs& inputs, Role output) {
  const Stored x = inputs(Role::x);
  const Memo<std::vector<std::int64_t>> rankings(
      with(x.dims(), top.axis, 1),
      [=](const Dims& index) { return ranking(x, index, top.axis, top.largest); });
  return [=](const Dims& index) {
    const std::int64_t position = rankings(index)[index[top.axis]];
    return output == Role::indices ? Number::whole(position)
                                   : x.number(with(index, top.axis, position));
  };
}

Element define(const ArgExtreme& extreme, const Inputs& inputs, Role /*output*/) {
  return [extreme, x = inputs(Role::x)](const Dims& index) {
    const auto at = [&](std::int64_t position) {
      return x.number(with(index, extreme.axis, position));
    };
    const auto beats = [&](const Number& a, const Number& b) {
      if (std::isnan(a.value) || std::isnan(b.value)) return !std::isnan(b.value);
      return extreme.largest ? is_less(b, a) : is_less(a, b);
    };
    std::int64_t best = 0;
    for (std::int64_t next = 1; next < x.dims()[extreme.axis]; ++next) {
      if (extreme.last ? !beats(at(best), at(next)) : beats(at(next), at(best))) best = next;
    }
    return Number::whole(best);
  };
}

Element define(const Nonzero& /*nonzero*/, const Inputs& inputs, Role output) {
  const Stored x = inputs(Role::x);
  std::vector<Dims> rows;
  whole_of(x.dims()).for_each([&](const Dims& index) {
    if (x(index) != 0) rows.push_back(index);
  });
  return listed(std::move(rows), output);
}

Element define(const NonMaxSuppression& options, const Inputs& inputs, Role output) {
  const bool is_double = inputs.problem[Role::boxes].type == f64;
  return listed(
      is_double ? kept_boxes<double>(options, inputs) : kept_boxes<float>(options, inputs), output);
}

}  // namespace keirin::engines::definitions
