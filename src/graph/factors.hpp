// For the gradients of products, which divide each factor out of the whole.
#pragma once

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// A zero, an infinity or a NaN cannot be divided out again. So its sign stands in for it, and each
/// of those three kinds is accounted for apart.
class Factors {
 public:
  static constexpr std::array special_values = {0.0, std::numeric_limits<double>::infinity(),
                                                std::numeric_limits<double>::quiet_NaN()};

  Factors(Builder& builder, const Tensor& x)
      : builder_(builder),
        are_special_{pointwise(Function::eq, x, 0),
                     pointwise(Function::eq, pointwise({Function::abs}, {x}), special_values[1]),
                     pointwise({Function::ne}, {x, x})},
        divisors_(select(pointwise({Function::max},
                                   {pointwise({Function::max}, {are_special_[0], are_special_[1]}),
                                    are_special_[2]}),
                         select(pointwise(Function::lt, x, 0), number(x, -1), number(x, 1)), x)) {}

  /// The factors, with a sign in the place of each special one.
  const Tensor& divisors() const { return divisors_; }
  /// Booleans, for one of `special_values`.
  const Tensor& are_special(std::size_t kind) const { return are_special_[kind]; }
  Tensor one_if_special(std::size_t kind) const { return convert(are_special_[kind], f32); }

  /// For each factor, the product of the others in its group. `product` is that of the group's
  /// divisors, and `count(kind)` the number of its special factors of a kind.
  Tensor others(const Tensor& product, const auto& count) const {
    Tensor others = product / divisors_;
    for (std::size_t kind = 0; kind < special_values.size(); ++kind) {
      const Tensor has_another = pointwise({Function::gt}, {count(kind), one_if_special(kind)});
      others =
          others * select(has_another, number(others, special_values[kind]), number(others, 1));
    }
    return others;
  }

 private:
  Tensor number(const Tensor& like, double value) const {
    return builder_.add_scalar(float_type(like.type()), value);
  }

  Builder& builder_;
  std::array<Tensor, special_values.size()> are_special_;
  Tensor divisors_;
};

}  // namespace keirin::detail
