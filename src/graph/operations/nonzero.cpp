// The coordinates of the elements that are not 0.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs nonzero_outputs(Call& call) {
  const Size capacity = call.size(call.as<Nonzero>().capacity);
  if (capacity < 0) call.builder.fail("the capacity {} is negative", capacity);
  return {{Role::result, s64, {capacity, call[Role::x].rank()}}, {Role::count, s64, {}}};
}

/// Random floats would never be 0.
std::optional<ValidValues> half_zeros(const Problem& /*problem*/, Role role) {
  if (role != Role::x) return std::nullopt;
  return ValidValues{
      .at = [](std::int64_t /*position*/, std::uint32_t random) -> double { return random % 2; }};
}

}  // namespace

const Definition nonzero_definition = {.outputs = nonzero_outputs,
                                       .resize = resize_count<Nonzero, &Nonzero::capacity>,
                                       .gives_positions = true,
                                       .anchor_type = position_type,
                                       .takes_booleans = true,
                                       .result_layout = ResultLayout::canonical,
                                       .keeps_axes = false,
                                       .valid_values = half_zeros};

}  // namespace detail

Found nonzero(const Tensor& x, std::optional<Size> capacity) {
  detail::Builder builder("nonzero", x);
  const Size room = capacity.value_or(x.shape().product());
  const Tensor rows = builder.add_operation(Nonzero{room.hint()}, {{Role::x, x}}, {room});
  return {rows, builder.output_beside(rows, Role::count).value()};
}

}  // namespace keirin
