#include "cli/check/setup.hpp"

#include "cli/time/stopwatch.hpp"

namespace keirin::cli {

Constant Setup::make_constant(const Fill& fill, std::string_view name, const TensorSpec& spec) {
  const Stopwatch stopwatch(fill_seconds);
  constant_bytes += spec.bytes();
  constant_elements += spec.elements();
  return keirin::make_constant(name, spec, fill);
}

}  // namespace keirin::cli
