#include "cli/check/compare.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "cli/batch/random.hpp"

namespace keirin::cli {
namespace {

// benchdnn's own figures.
constexpr double tiny_value = 1e-5;
constexpr std::size_t most_complaints = 10;
constexpr std::int64_t fewest_elements_to_mistrust = 10;

double rounded(Type type, double value) {
  std::uint64_t element = 0;
  write_element(type, &element, 0, value);
  return read_element(type, &element, 0);
}

double largest_finite(const std::vector<Expected>& values) {
  double largest = 0;
  for (const Expected& each : values) {
    if (std::isfinite(each.value)) largest = std::max(largest, std::abs(each.value));
  }
  return largest;
}

double allowance_for(const Expected& expected, const Strictness& strictness, double largest) {
  if (!std::isfinite(expected.value)) return 0;
  const double size = std::abs(expected.value);
  const double bound = strictness.of_tolerance > 0 ? expected.tolerance : 0;
  return std::max({strictness.relative * (size > tiny_value ? size : 1), strictness.absolute,
                   strictness.of_largest * largest, strictness.of_tolerance * bound});
}

/// Whether some value within the allowance rounds to `got`. That one rule covers ties, saturation
/// and overflow, and gives narrow types no slack beyond their rounding.
bool agrees(Type type, double got, double expected, double allowance) {
  // What NaN becomes as an integer is unspecified in the format.
  if (std::isnan(expected)) return std::isnan(got) || is_integer(type);
  // Beyond f32's range, the arithmetic itself overflows.
  if (type != f64 && std::abs(expected) + allowance > highest_of(f32) && got * expected > 0) {
    return std::abs(got) >=
           rounded(type, std::min(std::abs(expected) - allowance, highest_of(f32)));
  }
  const double low = rounded(type, expected - allowance);
  const double high = rounded(type, expected + allowance);
  // f8_e4m3 has no infinity, and may overflow to NaN.
  if (std::isnan(got)) return std::isnan(low) || std::isnan(high);
  return got == low || got == high || (low < got && got < high);
}

std::string describe_mismatch(std::string_view name, const TensorSpec& spec, std::int64_t position,
                              double exact, double got) {
  Dims index = spec.dims;
  std::int64_t rest = position;
  for (int axis = spec.rank() - 1; axis >= 0; rest /= spec.dims[axis--]) {
    index[axis] = rest % spec.dims[axis];
  }
  const double expected = rounded(spec.type, exact);
  const double difference = std::abs(got - expected);
  return fmt::format("[{:4}][{}][{}] exp_f32:{:12g} exp:{:12g} got:{:12g} diff:{:8g} rdiff:{:8g}",
                     position, name, fmt::join(index.begin(), index.end(), ":"), exact, expected,
                     got, difference, difference / (expected == 0 ? 1 : std::abs(expected)));
}

/// Adds positions along each edge that meets in the first or the last corner. Each has its ends,
/// where kernels have their tails, and at most `most` elements.
void add_edges(const Dims& dims, std::int64_t most, std::vector<std::int64_t>& positions) {
  const Dims strides = row_major.strides_for(dims);
  const std::int64_t last = dims.product() - 1;
  for (int axis = 0; axis < dims.size(); ++axis) {
    for (std::int64_t i = 0; i < std::min((dims[axis] + 1) / 2, most / 2); ++i) {
      for (const std::int64_t step : {i, dims[axis] - 1 - i}) {
        positions.push_back(step * strides[axis]);
        positions.push_back(last - step * strides[axis]);
      }
    }
  }
}

std::vector<std::int64_t> corners_of(const Dims& dims) {
  const Dims strides = row_major.strides_for(dims);
  std::vector<std::int64_t> corners = {0};
  for (int axis = 0; axis < dims.size(); ++axis) {
    for (std::size_t i = 0, known = corners.size(); i < known; ++i) {
      corners.push_back(corners[i] + (dims[axis] - 1) * strides[axis]);
    }
  }
  return corners;
}

}  // namespace

void Comparison::complain(std::string complaint) {
  ++errors;
  if (complaints.size() < most_complaints) complaints.push_back(std::move(complaint));
}

std::vector<std::int64_t> choose_positions(const Dims& dims, std::int64_t count) {
  const std::int64_t elements = dims.product();
  if (elements <= count) {
    std::vector<std::int64_t> all(elements);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  std::vector<std::int64_t> positions = corners_of(dims);
  add_edges(dims, count / (4 * std::max(dims.size(), 1)), positions);
  Random random(elements);
  while (std::ssize(positions) < count) positions.push_back(random.below(elements));
  std::ranges::sort(positions);
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  return positions;
}

void compare(std::string_view name, const TensorSpec& spec, const std::byte* data,
             const Sample& sample, const Strictness& strictness, Comparison& comparison) {
  const double largest = strictness.of_largest > 0 ? largest_finite(sample.expected) : 0;
  const bool row_major_order = spec.has_layout(row_major);
  const std::int64_t count = std::ssize(sample.positions);
  std::int64_t zeros = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t position = sample.positions[i];
    const Expected& expected = sample.expected[i];
    const double got =
        read_element(spec.type, data, row_major_order ? position : spec.offset_of(position));
    zeros += got == 0;
    if (got == expected.value) continue;
    if (agrees(spec.type, got, expected.value, allowance_for(expected, strictness, largest)))
      continue;
    comparison.complain(describe_mismatch(name, spec, position, expected.value, got));
  }
  comparison.total += count;
  comparison.too_many_zeros |=
      count >= fewest_elements_to_mistrust && zeros > strictness.most_zeros * count;
}

}  // namespace keirin::cli
