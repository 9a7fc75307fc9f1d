// Comparing an output with its expected values.
#include <cmath>

#include "src/check/elements.hpp"
#include "src/core/fail.hpp"

namespace keirin {
namespace {

// benchdnn's own figures.
constexpr double tiny_value = 1e-5;
constexpr std::size_t most_faults = 10;
constexpr std::int64_t fewest_elements_to_mistrust = 10;

double rounded(Type type, double value) {
  std::uint64_t element = 0;
  write_element(type, &element, 0, value);
  return read_element(type, &element, 0);
}

double largest_finite(std::span<const Expected> values) {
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
                   strictness.of_largest * largest, strictness.of_tolerance * bound}) +
         strictness.declared * largest;
}

/// Whether some value within the allowance rounds to `got`.
bool agrees(Type type, double got, double expected, double allowance) {
  if (type == boolean && std::abs(expected) <= allowance) {
    return got == 0 || (got == 1 && allowance > 0);
  }
  const double low = rounded(type, expected - allowance);
  if (std::isnan(low)) return std::isnan(got);
  return low <= got && got <= rounded(type, expected + allowance);
}

/// benchdnn's further test of an output that passes only beside its largest value.
class NormOfErrors {
 public:
  explicit NormOfErrors(const Strictness& strictness)
      : plain_{strictness.relative, strictness.absolute} {}

  void add(double got, double expected) {
    if (!std::isfinite(got - expected)) return;
    is_needed_ |= !agrees(f32, got, expected, allowance_for({expected}, plain_, 0));
    squared_errors_ += (got - expected) * (got - expected);
    squared_values_ += expected * expected;
  }

  double share() const { return is_needed_ ? std::sqrt(squared_errors_ / squared_values_) : 0; }

 private:
  Strictness plain_;
  bool is_needed_ = false;
  double squared_errors_ = 0;
  double squared_values_ = 0;
};

}  // namespace

double declared_error(std::span<const Note> notes) {
  const auto has = [&](Note note) { return std::ranges::count(notes, note) > 0; };
  return (has(Note::winograd) ? winograd_error : 0) +
         (has(Note::reduced_precision) ? epsilon_of(bf16) : 0);
}

void Findings::add_fault(std::string fault) {
  ++errors;
  if (faults.size() < most_faults) faults.push_back(std::move(fault));
}

void compare(const PlanPort& output, const void* data, std::span<const std::int64_t> positions,
             std::span<const Expected> expected, const Strictness& strictness, Findings& findings) {
  const TensorSpec& spec = output.spec;
  const std::int64_t count = std::ssize(expected);
  if (!positions.empty() && std::ssize(positions) != count) {
    fail("compare: got {} positions, but {} expected values", positions.size(), count);
  }
  // Read as a boolean, any byte but 0 would pass for true, and the poison too.
  const Type stored = spec.type == boolean ? u8 : spec.type;
  const bool is_row_major = spec.has_layout(row_major);
  const double largest = largest_finite(expected);
  const std::int64_t elements = spec.elements();
  const std::int64_t earlier_errors = findings.errors;
  std::int64_t zeros = 0;
  NormOfErrors norm(strictness);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t position = positions.empty() ? i : positions[i];
    if (position < 0 || position >= elements) {
      fail("compare: \"{}\" {} has no element {}", output.name, to_string(spec.dims), position);
    }
    const Expected& right = expected[i];
    const double got =
        read_element(stored, data, is_row_major ? position : spec.offset_of(position));
    zeros += got == 0;
    if (strictness.of_norm > 0 && spec.type == f32) norm.add(got, right.value);
    if (got == right.value && spec.type != boolean) continue;
    const double allowance = allowance_for(right, strictness, largest);
    if (agrees(spec.type, got, right.value, allowance)) continue;
    const bool is_excused = strictness.excuses != nullptr
                                ? strictness.excuses(spec.type, got, right, allowance)
                                : std::isinf(right.tolerance);
    if (is_excused) continue;
    findings.add_fault(fmt::format("gave {:.9g} for {}, not {:.9g} within {:.2g}", got,
                                   detail::element_name(output, position), right.value, allowance));
  }
  if (findings.errors == earlier_errors && norm.share() > strictness.of_norm) {
    findings.add_fault(fmt::format("gave errors in {} whose L2 norm is {:g} of the values'",
                                   output.name, norm.share()));
  }
  findings.compared += count;
  findings.too_many_zeros |=
      count >= fewest_elements_to_mistrust && zeros > strictness.most_zeros * count;
}

}  // namespace keirin
