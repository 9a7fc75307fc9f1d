// The operations that only move elements: the anchor of a pointwise problem, concat and gather.
#include <fmt/format.h>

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

Element define(const Gather& gather, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  const Stored indices = inputs(Role::indices);
  const std::int64_t length = x.dims()[gather.axis];
  std::vector<std::int64_t> sources;
  for (std::int64_t position = 0; position < indices.dims()[0]; ++position) {
    const double index = indices({position});
    if (index < -length || index >= length) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("gather: index {} at position {} is outside an axis of {}", index,
                              position, length));
    }
    sources.push_back(static_cast<std::int64_t>(index < 0 ? index + length : index));
  }
  return [x, sources, axis = gather.axis](const Dims& index) {
    return x.number(with(index, axis, sources[index[axis]]));
  };
}

}  // namespace keirin::engines::definitions
