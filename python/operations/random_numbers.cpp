// Seeded random numbers.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  bind_enumeration<Distribution>(module, "Distribution", "Uniform in [0, 1), or standard normal.");
  module.def("random_numbers", &random_numbers, "seed"_a, "dims"_a,
             "distribution"_a = Distribution::uniform,
             "f32. The seed is two integers, a key and a stream, and decides every number.");
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
