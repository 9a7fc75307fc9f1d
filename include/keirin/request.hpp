// What callers share with engines, to steer the choice among them: notes and rules of priority.
#pragma once

#include <functional>
#include <keirin/device.hpp>
#include <keirin/problem.hpp>

namespace KEIRIN_API keirin {

/// What a caller may want to know about a candidate's numerics or cost, and can filter by.
enum class Note : std::uint8_t {
  winograd,
  tf32,
  nondeterministic,
  reduced_precision,
  runtime_compiled,
  reference,
  drops_nan,         ///< Breaks Keirin's semantics, so it is excluded unless the caller allows it.
  saturates,         ///< Likewise: it saturates, or rounds otherwise than the graph says.
  byte_activations,  ///< It does what `Numerics::byte_activations` allows.
};
KEIRIN_NAMES(Note, winograd, tf32, nondeterministic, reduced_precision, runtime_compiled, reference,
             drops_nan, saturates, byte_activations);

std::string_view name_of(Note note);

/// What an engine is asked about.
struct Request {
  const Problem& problem;
  const DeviceFacts& device;
  /// The most that the kernel will run on. For a deterministic problem, neither the order of the
  /// configs nor the order of any sum may depend on it.
  int threads;
};

using Predicate = std::function<bool(const Request&)>;

/// An engine's priority comes from its first rule that holds. Higher wins. Built-in engines use
/// 10 to 90. A negative priority marks a fallback, taken only when no other engine can do the
/// work, even with layout copies or unfused.
struct PriorityRule {
  std::string when = "otherwise";
  Predicate holds = {};  ///< Empty always holds.
  int priority = 0;
};

}  // namespace keirin
