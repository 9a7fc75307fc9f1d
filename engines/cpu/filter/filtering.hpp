// The kernel that pooling, resampling and their gradients share.
#pragma once

#include "engines/cpu/filter/folds.hpp"

namespace keirin::engines::filter {

struct FilterWork {
  Fold fold = Fold::blend;
  SeparableFilter filter = {};
  double without_taps = 0;
};

/// An engine that applies the filter which `describe` makes of each problem.
Engine filter_engine(std::string name, OpKind op, FilterWork (*describe)(const Problem&));

}  // namespace keirin::engines::filter
