#include "cli/check/setup.hpp"

#include "cli/time/stopwatch.hpp"

namespace keirin::cli {

Constant Setup::make_constant(const Fill& fill, std::string_view name, const TensorSpec& spec) {
  const Stopwatch stopwatch(fill_seconds);
  const std::shared_ptr<std::byte[]> data =
      std::make_unique_for_overwrite<std::byte[]>(spec.bytes());
  write_fill(fill, name, spec, data.get());
  constant_bytes += spec.bytes();
  constant_elements += spec.elements();
  return Constant::borrow(data.get(), spec.bytes(), data);
}

}  // namespace keirin::cli
