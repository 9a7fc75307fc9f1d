#include <fmt/ranges.h>

#include <keirin/samples.hpp>
#include <random>
#include <set>

#include "src/core/fail.hpp"

namespace keirin {
namespace {

using Sizes = std::map<std::string, Dims>;

/// Any real vocabulary has this many tokens.
constexpr int tokens = 100;
// For dimensions that are neither a batch nor a cache.
constexpr std::int64_t sequence_length = 128;
constexpr std::int64_t image_size = 224;

bool mentions(const ModelPort& port, std::string_view word) {
  return port.name.find(word) != std::string::npos;
}

void check_names(std::span<const ModelPort> ports, const Sizes& sizes) {
  std::set<std::string> names;
  for (const ModelPort& port : ports) {
    if (port.has_default) continue;
    names.insert(port.name);
    for (const std::int64_t axis : port.open_axes()) {
      names.insert(std::get<std::string>((*port.dims)[axis]));
    }
  }
  for (const auto& [name, dims] : sizes) {
    if (names.contains(name)) continue;
    fail("\"{}\" is not an input or a dynamic dimension, which are: {}", name,
         fmt::join(names, ", "));
  }
}

std::int64_t size_along(const ModelPort& port, int axis, const Sizes& sizes) {
  const Dimension& dimension = (*port.dims)[axis];
  if (const auto* fixed = std::get_if<std::int64_t>(&dimension)) return *fixed;
  if (const auto given = sizes.find(std::get<std::string>(dimension)); given != sizes.end()) {
    if (given->second.size() == 1) return given->second[0];
    fail("the dimension \"{}\" needs one size, got {}", given->first, to_string(given->second));
  }
  if (axis == 0) return 1;
  if (mentions(port, "past")) return 0;
  if (port.dims->size() == 4 && !mentions(port, "mask")) return axis == 1 ? 3 : image_size;
  return sequence_length;
}

Dims dims_for(const ModelPort& port, const Sizes& sizes) {
  if (const auto given = sizes.find(port.name); given != sizes.end()) return given->second;
  if (!port.dims) {
    fail("the model does not give the rank of \"{}\", so give its shape", port.name);
  }
  Dims dims;
  while (dims.size() < std::ssize(*port.dims)) dims.push_back(size_along(port, dims.size(), sizes));
  return dims;
}

/// Gives the element at a row-major position.
std::function<double(std::int64_t)> values_for(const ModelPort& port, const Dims& dims,
                                               std::mt19937& random) {
  if (mentions(port, "mask")) return [](std::int64_t) { return 1; };
  if (!is_integer(port.type)) {
    return [&, normal = std::normal_distribution<float>()](std::int64_t) mutable {
      return normal(random);
    };
  }
  if (mentions(port, "type") || port.type == boolean) return [](std::int64_t) { return 0; };
  if (mentions(port, "position")) {
    return [length = dims.empty() ? 1 : dims.back()](std::int64_t at) { return at % length; };
  }
  const int end = std::min<double>(tokens, highest_of(port.type) + 1);
  return [&, end](std::int64_t) { return random() % end; };
}

}  // namespace

Arrays sample_inputs(std::span<const ModelPort> ports, const Sizes& sizes) {
  check_names(ports, sizes);
  std::mt19937 random;
  Arrays arrays;
  for (const ModelPort& port : ports) {
    if (port.has_default) continue;
    const Array array = Array::allocate(port.type, dims_for(port, sizes));
    const auto value_at = values_for(port, array.spec.dims, random);
    for (std::int64_t at = 0, count = array.spec.elements(); at < count; ++at) {
      write_element(port.type, array.data(), at, value_at(at));
    }
    arrays.emplace(port.name, array);
  }
  return arrays;
}

}  // namespace keirin
