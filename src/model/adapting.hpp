// A model's stage, adapted to a call that has a State or wants only the last position.
//
// The model's own tracer knows of neither. It is handed the filled part of each buffer, in the type
// that it declares. Where it then appends to that, its graph is changed to write into the buffer:
//
//   as traced                            as run
//   past = buffer[:length]               written = update_slice(buffer, new, length)
//   present = concat(past, new)          present = written[:length + n]
//
// and `written` is an output that aliases the buffer.
#pragma once

#include "src/model/pairs.hpp"

namespace keirin::detail {

struct Adaptation {
  std::vector<Pair> pairs;  ///< With positions among the stage's own inputs and outputs.
  std::vector<Type> types;  ///< That the model declares for each pair.
  bool last_position = false;
};

/// With pairs, it has one more input and output: the s64 length of each. For one with slack,
/// the input has the positions that the call must add, and the output means nothing.
Stage adapted(const Stage& stage, const Adaptation& adaptation);

}  // namespace keirin::detail
