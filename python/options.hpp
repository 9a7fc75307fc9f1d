// Python's Filter and Tuning, which own the callables that the library's only borrow.
#pragma once

#include "python/bindings.hpp"

namespace bindings {

struct OwningFilter {
  Filter filter = {};
  nb::object predicate = {};
};

struct OwningTuning {
  Tuning tuning = {};
  nb::object progress = {};
};

}  // namespace bindings
