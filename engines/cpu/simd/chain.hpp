// The steps of an epilogue that update one running value by simple arithmetic. A kernel can do a
// chain of them while that value stays in a register: the tile does, and so does the affine pass.
#pragma once

#include <keirin/problem.hpp>

namespace keirin::engines {

/// A step on floats, whichever way round it has its arguments.
struct Link {
  int step = 0;
  /// `add`, `sub`, `mul` or `div` by `other`; `round`; `clip`, which stands for a relu too; or
  /// `convert` to bytes. The last two have their range as alpha and beta.
  Formula formula = {};
  Value other = {};

  Value value() const { return {Value::Source::step, step}; }
};

/// Nothing unless the step does one of those things to the running value.
std::optional<Link> link_at(const Problem& problem, int step, Value running);

/// Nothing unless a link is all that reads the running value, and so may overwrite it.
std::optional<Link> link_after(const Problem& problem, Value running);

}  // namespace keirin::engines
