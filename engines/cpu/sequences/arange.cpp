// Ranges. Each tile is computed from its own position, so that no rounding accumulates.
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {
namespace {

/// Tiles are always filled whole, since a loop of known length is one that compilers vectorise.
constexpr int tile_elements = 256;
constexpr double cycles_per_element = 1;

/// Integers are unsigned here, so that they wrap.
template <class Wide>
Wide scalar_of(const Arguments& arguments, Role role, Type type) {
  if (type == s64 || type == u64)
    return static_cast<Wide>(*arguments.get<const std::int64_t>(role));
  const double value = read_element(type, arguments.get(role), 0);
  return type == s32 ? static_cast<Wide>(static_cast<std::int64_t>(value))
                     : static_cast<Wide>(value);
}

/// It computes in `Wide`, and hands the epilogue lanes of `Lane`.
template <class Lane, class Wide>
Kernel range_kernel(const Request& request) {
  const Problem& problem = request.problem;
  const Type anchor = problem.anchor_type();
  return {[type = problem[Role::start].type, count = problem.as<Arange>().count,
           epilogue =
               Epilogue(problem, {.rows = {}, .columns = {0}}, instruction_set_of(request.device),
                        {lanes_for(anchor), anchor})](const Context& context) {
    const Wide start = scalar_of<Wide>(context.arguments, Role::start, type);
    const Wide step = scalar_of<Wide>(context.arguments, Role::step, type);
    const double cycles = cycles_per_element * count;
    for_each_part(context, count, tile_elements, cycles, [&](Range part, int /*worker*/) {
      alignas(cache_line) Lane tile[tile_elements];
      for (std::int64_t first = part.begin; first < part.end; first += tile_elements) {
        for (int index = 0; index < tile_elements; ++index) {
          tile[index] = static_cast<Lane>(start + (static_cast<Wide>(first) + index) * step);
        }
        const Rect rect = {0, 1, first, std::min<std::int64_t>(tile_elements, part.end - first)};
        epilogue.finish(context.arguments, rect, {reinterpret_cast<const float*>(tile)});
      }
    });
  }};
}

Kernel build_arange(const Request& request, const Config& /*config*/) {
  const Type type = request.problem.anchor_type();
  if (type == s64 || type == u64) return range_kernel<std::uint64_t, std::uint64_t>(request);
  if (type == s32) return range_kernel<std::uint32_t, std::uint32_t>(request);
  return type == f64 ? range_kernel<double, double>(request) : range_kernel<float, double>(request);
}

}  // namespace

Engine cpu_arange() {
  return {.name = "cpu.arange",
          .ops = {OpKind::arange},
          .in_place = {Role::extra},
          .typed_steps = true,
          .priority = {{.priority = 50}},
          .build = build_arange};
}

}  // namespace keirin::engines
