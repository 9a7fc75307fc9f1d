// Python's options for planning. Its Filter and Tuning own the callables that the library's borrow.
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

/// An effort may be given by its name.
using EffortOrName = std::variant<Effort, std::string>;
Effort effort_from(const EffortOrName& effort);

/// Cancels the races on Ctrl-C, and when the caller's own `progress` raises.
Tuning interruptible(Tuning tuning);

/// From the keywords of `Runtime.plan`. The result borrows callables from their values.
PlanOptions plan_options_from(const nb::dict& keywords);

}  // namespace bindings
