// Seeded random numbers.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs random_numbers_outputs(Call& call) {
  const Tensor seed = call.with_dims(Role::seed, {2});
  if (seed.type() != s64) call.builder.fail("the seed must be s64, got {}", name_of(seed.type()));
  return {{Role::result, f32, {call.size(call.as<RandomNumbers>().count)}}};
}

}  // namespace

const Definition random_numbers_definition = {
    .outputs = random_numbers_outputs,
    .resize = resize_count<RandomNumbers, &RandomNumbers::count>,
    .is_foldable = false};

}  // namespace detail

Tensor random_numbers(const Tensor& seed, const Shape& dims, Distribution distribution) {
  detail::Builder builder("random_numbers", seed);
  if (!detail::is_countable(dims)) {
    builder.fail("{} has a negative dimension or more than 2^56 elements", to_string(dims));
  }
  const Tensor wide = is_integer(seed.type()) ? builder.converted(seed, s64) : seed;
  const Size count = dims.product();
  const RandomNumbers operation{distribution, count.hint()};
  return builder.reshape(builder.add_operation(operation, {{Role::seed, wide}}, {count}), dims);
}

}  // namespace keirin
