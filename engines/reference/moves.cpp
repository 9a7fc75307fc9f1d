// The operations that only move elements: the anchor of a pointwise problem, and concat.
#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {

Element define(const Pointwise& /*pointwise*/, const Inputs& inputs, Role /*output*/) {
  return [x = inputs.quantized(Role::x)](const Dims& index) -> Number {
    if (x.is_plain()) return x.stored.number(index);
    const double offset =
        x.zero_point.for_group(index, x.dims()) * x.scale.for_group(index, x.dims());
    return rounded(x(index), arithmetic_error * std::abs(offset));
  };
}

Element define(const Concat& concat, const Inputs& inputs, Role /*output*/) {
  std::vector<Stored> parts;
  for (int slot = 0; slot < std::ssize(inputs.problem.operands); ++slot) {
    if (inputs.problem.operands[slot].role == Role::x) parts.push_back(inputs.in_slot(slot));
  }
  return [parts, axis = concat.axis](Dims index) {
    auto part = parts.begin();
    for (; index[axis] >= part->dims()[axis]; ++part) index[axis] -= part->dims()[axis];
    return part->number(index);
  };
}

}  // namespace keirin::engines::definitions
