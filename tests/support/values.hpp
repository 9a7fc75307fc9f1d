// Data for the inputs of tests.
#pragma once

#include <functional>
#include <keirin/tensor.hpp>
#include <vector>

namespace keirin::test {

/// A tensor's elements, by their logical row-major positions.
using Values = std::function<double(std::int64_t position)>;

Values listed(std::vector<double> values);
Values all_equal(double value);
/// Evenly spread over low..high, and the same for the same seed.
Values uniform(double low, double high, std::uint64_t seed = 1);
/// The same, rounded. Every algorithm sums these exactly.
Values whole_numbers(double low, double high, std::uint64_t seed = 1);

/// The value that a tensor of this type would hold.
double rounded_to(Type type, double value);
/// All NaNs are the same, and the two zeros are not.
bool is_same(double a, double b);

}  // namespace keirin::test
