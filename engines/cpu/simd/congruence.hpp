// Which tap or window of a strided, dilated axis falls on a position, without trying each.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

namespace keirin::engines {

/// Solves `n * factor = value` modulo `modulus`. Factor and modulus are from 1 to 2^31.
class Congruence {
 public:
  /// Euclid's extended algorithm.
  Congruence(std::int64_t factor, std::int64_t modulus) : common_(factor) {
    for (std::int64_t rest = modulus, next = 0; rest != 0;) {
      inverse_ = std::exchange(next, inverse_ - common_ / rest * next);
      common_ = std::exchange(rest, common_ % rest);
    }
    period_ = modulus / common_;
  }

  /// The least solution from `first` on. The others follow it a period apart.
  std::optional<std::int64_t> solve(std::int64_t value, std::int64_t first = 0) const {
    if (value % common_ != 0) return std::nullopt;
    const std::int64_t past_first = (value / common_ % period_ * inverse_ - first) % period_;
    return first + (past_first < 0 ? past_first + period_ : past_first);
  }

 private:
  std::int64_t common_;       // The greatest common divisor.
  std::int64_t inverse_ = 1;  // Of factor / common, modulo the period.
  std::int64_t period_ = 1;
};

}  // namespace keirin::engines
