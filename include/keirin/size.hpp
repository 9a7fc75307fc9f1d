// Sizes that may depend on those of a model's inputs.
#pragma once

#include <concepts>
#include <keirin/tensor.hpp>

namespace KEIRIN_API keirin {

namespace detail {
struct Expression;
}

/// An integer that is either fixed, or a symbolic expression of the sizes of a Model's inputs.
///
/// A Model builds its graph for the inputs of one call, and reuses it for others. So a symbolic
/// size always has a value, its hint, which is the one in that call. Arithmetic gives further
/// expressions. A comparison answers for the hints and records a guard: the graph is reused only
/// for inputs that give the same answer. For example, with a length n of 7:
///
///   Size half = (n + 1) / 2;   // Symbolic, with a hint of 4.
///   if (half > 2) ...          // True, and lengths below 5 will get another graph.
///
/// A symbolic size is valid only while its graph is being built. Arithmetic throws if it overflows
/// or divides by 0.
class Size {
 public:
  constexpr Size() = default;
  constexpr Size(std::integral auto value) : hint_(static_cast<std::int64_t>(value)) {}

  bool is_fixed() const { return expression_ == nullptr; }
  /// Records nothing, so it may steer only choices that are right at any size.
  std::int64_t hint() const { return hint_; }
  /// The hint, with a guard that the size has just that value.
  std::int64_t fix() const {
    if (!is_fixed()) guard_equality(*this, hint_);
    return hint_;
  }

  friend Size operator+(Size a, Size b) {
    std::int64_t sum = 0;
    return are_fixed(a, b) && !__builtin_add_overflow(a.hint_, b.hint_, &sum) ? sum : add(a, b, 1);
  }
  friend Size operator*(Size a, Size b) {
    std::int64_t product = 0;
    const bool is_plain = are_fixed(a, b) && !__builtin_mul_overflow(a.hint_, b.hint_, &product);
    return is_plain ? product : multiply(a, b);
  }
  friend Size operator-(Size a, Size b) { return add(a, b, -1); }
  friend Size operator-(Size a) { return 0 - a; }
  /// Division rounds down, so the remainder has the sign of b.
  friend Size operator/(Size a, Size b) { return divide(a, b); }
  friend Size operator%(Size a, Size b) { return a - a / b * b; }
  Size& operator+=(Size other) { return *this = *this + other; }
  Size& operator-=(Size other) { return *this = *this - other; }
  Size& operator*=(Size other) { return *this = *this * other; }
  Size& operator/=(Size other) { return *this = *this / other; }

  friend bool operator==(Size a, Size b) {
    if (!are_fixed(a, b)) guard_equality(a, b);
    return a.hint_ == b.hint_;
  }
  friend bool operator<(Size a, Size b) {
    if (!are_fixed(a, b)) guard_order(a, b);
    return a.hint_ < b.hint_;
  }
  friend bool operator>(Size a, Size b) { return b < a; }
  friend bool operator<=(Size a, Size b) { return !(b < a); }
  friend bool operator>=(Size a, Size b) { return !(a < b); }

 private:
  friend struct detail::Expression;

  static bool are_fixed(Size a, Size b) { return a.is_fixed() && b.is_fixed(); }
  static Size add(Size a, Size b, int sign_of_b);
  static Size multiply(Size a, Size b);
  static Size divide(Size a, Size b);
  static void guard_equality(Size a, Size b);
  static void guard_order(Size a, Size b);

  std::int64_t hint_ = 0;
  const detail::Expression* expression_ = nullptr;
};

/// Dimensions that may be symbolic. `Dims` convert to it.
using Shape = PerAxis<Size>;
extern template class PerAxis<Size>;

// `Size::hint` and `Size::fix` for each axis.
Dims hints_of(const Shape& shape);
Dims fix(const Shape& shape);

std::string to_string(const Shape& shape);  ///< Of its hints.

}  // namespace keirin
