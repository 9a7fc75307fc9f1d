#include "cli/check/compare.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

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
  if (type == boolean && std::abs(expected) <= allowance) return got == 0 || allowance > 0;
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

/// benchdnn's fallback for an output that fails element by element.
class NormOfErrors {
 public:
  explicit NormOfErrors(const Strictness& strictness) : strictness_(strictness) {}

  void add(double got, double expected) {
    if (!std::isfinite(got - expected)) return;
    const Strictness plain = {strictness_.relative, strictness_.absolute};
    needed_ |= !agrees(f32, got, expected, allowance_for({expected}, plain, 0));
    squared_errors_ += (got - expected) * (got - expected);
    squared_values_ += expected * expected;
  }

  double share() const { return needed_ ? std::sqrt(squared_errors_ / squared_values_) : 0; }

 private:
  Strictness strictness_;
  bool needed_ = false;
  double squared_errors_ = 0;
  double squared_values_ = 0;
};

/// Ascending: a quarter from each end, where kernels have their borders and their tails, and the
/// others one from each equal part of what lies between.
std::vector<std::int64_t> choose_indices(std::int64_t size, std::int64_t count, Random& random) {
  const std::int64_t at_end = (count + 3) / 4;
  const std::int64_t parts = count - 2 * at_end;
  const auto boundary = [&](std::int64_t part) {
    return at_end + part * (size - 2 * at_end) / parts;
  };
  std::vector<std::int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::iota(indices.end() - at_end, indices.end(), size - at_end);
  for (std::int64_t part = 0; part < parts; ++part) {
    indices[at_end + part] = boundary(part) + random.below(boundary(part + 1) - boundary(part));
  }
  return indices;
}

}  // namespace

void Comparison::complain(std::string complaint) {
  ++errors;
  if (complaints.size() < most_complaints) complaints.push_back(std::move(complaint));
}

std::vector<std::int64_t> choose_positions(const Dims& dims, std::int64_t count, Random random) {
  constexpr std::int64_t both_ends_and_one_more = 3;
  Dims counts = dims;
  while (counts.product() > count) {
    std::int64_t& most = *std::ranges::max_element(counts);
    if (most <= both_ends_and_one_more) break;
    most -= (most + 15) / 16;
  }
  std::vector<std::int64_t> positions = {0};
  for (int axis = 0; axis < dims.size(); ++axis) {
    const std::vector<std::int64_t> indices = choose_indices(dims[axis], counts[axis], random);
    std::vector<std::int64_t> finer;
    finer.reserve(positions.size() * indices.size());
    for (const std::int64_t outer : positions) {
      for (const std::int64_t index : indices) finer.push_back(outer * dims[axis] + index);
    }
    positions = std::move(finer);
  }
  return positions;
}

void compare(std::string_view name, const TensorSpec& spec, const std::byte* data,
             const Sample& sample, const Strictness& strictness, Comparison& comparison) {
  const double largest = strictness.of_largest > 0 ? largest_finite(sample.expected) : 0;
  const bool row_major_order = spec.has_layout(row_major);
  const std::int64_t count = std::ssize(sample.positions);
  const std::int64_t earlier_errors = comparison.errors;
  std::int64_t zeros = 0;
  NormOfErrors norm(strictness);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t position = sample.positions[i];
    const Expected& expected = sample.expected[i];
    const double got =
        read_element(spec.type, data, row_major_order ? position : spec.offset_of(position));
    zeros += got == 0;
    if (strictness.of_norm > 0 && spec.type == f32) norm.add(got, expected.value);
    if (got == expected.value) continue;
    if (agrees(spec.type, got, expected.value, allowance_for(expected, strictness, largest))) {
      continue;
    }
    comparison.complain(describe_mismatch(name, spec, position, expected.value, got));
  }
  if (comparison.errors == earlier_errors && norm.share() > strictness.of_norm) {
    comparison.complain(
        fmt::format("[{}] the errors' L2 norm is {:g} of the values'", name, norm.share()));
  }
  comparison.total += count;
  comparison.too_many_zeros |=
      count >= fewest_elements_to_mistrust && zeros > strictness.most_zeros * count;
}

}  // namespace keirin::cli
